"""What waiting costs: 10,000 runs at an Approval, against 100. Exits with 1 if a target is missed.

    python -m benchmarks.waiting [--runs 10000] [--quiet-seconds 60] [--rounds 5] [--json]

Each number has a stack and a worker of its own, so that their rounds can be interleaved. A run that
is approved is replaced. The quiet interval is a minute, to take in one of the worker's sweeps.
"""

import argparse
import asyncio
import random
import statistics
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import asyncpg
from temporalio.client import Client as Temporal

from benchmarks import rig
from benchmarks.rounds import Figures, Sample, interleave, summarize
from perdure import Approval, Client, Pipeline, RunHandle
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually
from perdure.workers.devstack import Process, Stack
from perdure.workers.devstack.postgres import ADMIN, DATABASE

PIPELINE = Pipeline("waiting", steps=[Approval("sign_off", over=["input"])], local_activities=True)
FEW = 100
# Enough to keep the worker busy, and too few for a workflow task to time out in the queue.
_BATCH = 40
_APPROVALS_A_ROUND = 8
_HISTORIES_WATCHED = 200
# An idle connection reports its statistics up to 10 seconds late.
_SETTLING_SECONDS = 11
_OPEN = "SELECT count(*) FROM perdure.requests WHERE status = 'open'"
_ACTIVITY = """SELECT xact_commit + xact_rollback AS transactions, tup_returned + tup_fetched AS rows_read
    FROM pg_stat_database WHERE datname = $1"""


@dataclass
class Crowd:
    stack: Stack
    client: Client
    temporal: Temporal
    admin: "asyncpg.Connection[Any]"
    # To another database, so that counting is not counted.
    observer: "asyncpg.Connection[Any]"
    processes: dict[str, Process]
    runs: list[RunHandle] = field(default_factory=list)

    async def fill(self, count: int) -> None:
        while missing := min(count - len(self.runs), _BATCH):
            self.runs += await asyncio.gather(*(self.client.start(PIPELINE, "Sign.") for _ in range(missing)))
            await self._until_waiting(len(self.runs) - _BATCH)
        await self._until_waiting(count)

    async def _until_waiting(self, count: int) -> None:
        async def enough() -> bool:
            return bool(await self.admin.fetchval(_OPEN) >= count)

        await eventually(enough, timeout=300, interval=0.05)

    async def quiet(self, seconds: float) -> dict[str, float]:
        """What is done while nothing is asked."""
        watched = random.sample(self.runs, min(len(self.runs), _HISTORIES_WATCHED))
        await asyncio.sleep(_SETTLING_SECONDS)
        events, before = await self._events(watched), await self._counters()
        await asyncio.sleep(seconds)
        added = {name: count - before[name] for name, count in (await self._counters()).items()}
        return {"history_events": await self._events(watched) - events, **added}

    async def _events(self, runs: list[RunHandle]) -> int:
        return sum(
            [(await self.temporal.get_workflow_handle(run.id).describe()).history_length for run in runs]
        )

    async def _counters(self) -> dict[str, float]:
        cpu = {f"{name}_cpu_s": rig.cpu_seconds(process) for name, process in self.processes.items()}
        [activity] = await self.observer.fetch(_ACTIVITY, DATABASE)
        return dict(activity.items()) | cpu

    async def latencies(self) -> Sample:
        """Of the inbox's first page; and of an approval, until it is recorded and until its run has ended."""
        taken: dict[str, list[float]] = {"inbox_ms": [], "approve_ms": [], "resume_ms": []}
        for _ in range(_APPROVALS_A_ROUND):
            for _ in range(3):
                began = time.perf_counter()
                await self.client.inbox(limit=FEW)
                taken["inbox_ms"].append(time.perf_counter() - began)
            run = self.runs.pop(random.randrange(len(self.runs)))
            request = await rig.next_request(run)
            began = time.perf_counter()
            if not (await self.client.approve(request.id, by="benchmark")).recorded:
                raise RuntimeError(f"The approval of {run.id} was not recorded in time.")
            taken["approve_ms"].append(time.perf_counter() - began)
            await run.result()
            taken["resume_ms"].append(time.perf_counter() - began)
            await self.fill(len(self.runs) + 1)
        return {name: statistics.median(seconds) * 1000 for name, seconds in taken.items()}


@asynccontextmanager
async def _crowd() -> AsyncIterator[Crowd]:
    async with rig.new_stack([]) as harness:
        stack, worker = harness.stack, await harness.worker("benchmarks.waiting")
        admin = await asyncpg.connect(stack.postgres.url(ADMIN))
        observer = await asyncpg.connect(stack.postgres.url(ADMIN, "postgres"))
        processes = {"worker": worker, "postgres": stack.postgres, "temporal": stack.temporal}
        try:
            temporal = await connect_temporal(harness.settings)
            yield Crowd(stack, await harness.connect(), temporal, admin, observer, processes)
        finally:
            await asyncio.gather(admin.close(), observer.close())


async def measure(rounds: int, runs: int, quiet_seconds: float) -> Figures:
    async with _crowd() as few, _crowd() as many:
        crowds, sizes = {"few": few, "many": many}, {"few": FEW, "many": runs}
        found: dict[str, dict[str, float]] = {}
        for name, crowd in crowds.items():
            began, memory, empty = time.monotonic(), [], await rig.stored_bytes(crowd.stack, DATABASE)
            for tenth in range(1, 11):
                await crowd.fill(sizes[name] * tenth // 10)
                memory.append(rig.resident_mib(crowd.processes["worker"]))
                if crowd is many:
                    print(f"  {len(crowd.runs):,} wait; the worker has {memory[-1]} MiB", file=sys.stderr)
            found[name] = {
                "runs": sizes[name],
                "fill_s": time.monotonic() - began,
                "worker_mib": memory[-1],
                # Peaks, since memory rises and falls with Python's garbage collection.
                "memory_growth": max(memory[5:]) / max(memory[:5]),
            }
            for part, size in (await rig.stored_bytes(crowd.stack, DATABASE)).items():
                found[name][f"{part}_kb_a_run"] = (size - empty[part]) / sizes[name] / 1000
        for crowd in crowds.values():
            # As autovacuum soon would, and then not in the quiet interval.
            await crowd.admin.execute("VACUUM ANALYZE")
        idle = await asyncio.gather(*(crowd.quiet(quiet_seconds) for crowd in crowds.values()))
        for crowd in crowds.values():
            await crowd.latencies()
        timed = await interleave(list(crowds), rounds, lambda name: crowds[name].latencies())
    return {
        name: timed[name] | summarize([found[name] | quiet]) for name, quiet in zip(crowds, idle, strict=True)
    }


def main() -> None:
    # Not at the top: the worker imports this module for its pipeline, and its memory is measured.
    from benchmarks.peers import report

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000, choices=range(FEW, 10**6 + 1), metavar="100..")
    parser.add_argument("--quiet-seconds", type=float, default=60)
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 101), metavar="1..100")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    figures = asyncio.run(measure(options.rounds, options.runs, options.quiet_seconds))
    report.conclude_one("waiting", f"{options.runs:,} waiting runs", figures, options.json)


if __name__ == "__main__":
    main()
