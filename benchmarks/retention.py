"""With retention on, does storage stay flat over rounds of runs?

    python -m benchmarks.retention [--rounds 10] [--runs 1000] [--json]

A run is one agent with one tool call that returns 2 KB. Each round is measured when its runs have ended, and
again once they have been deleted. The benchmark sweeps at once where a worker would within a minute, and a
plain VACUUM stands in for autovacuum.
"""

import argparse
import asyncio
import base64
import os
import sys
from datetime import timedelta
from typing import Any

import asyncpg

from benchmarks import rig
from perdure import Agent, Pipeline, tool
from perdure.client import Client
from perdure.definitions import App
from perdure.testing import eventually, reply
from perdure.testing.harness import Harness
from perdure.workers import retaining
from perdure.workers.agent import agent_worker
from perdure.workers.devstack.postgres import ADMIN

_AT_ONCE = 20


@tool(effect="idempotent")
async def file_record() -> str:
    """File a record."""
    return base64.b85encode(os.urandom(1638)).decode()


PIPELINE = Pipeline(
    "kept", steps=[Agent("agent", tools=[file_record])], local_activities=True, keep=timedelta(seconds=1)
)


async def run_all(client: Client, runs: int) -> None:
    room = asyncio.Semaphore(_AT_ONCE)

    async def run() -> None:
        async with room:
            await (await client.start(PIPELINE, labels={"batch": "benchmark"})).result()

    await asyncio.gather(*(run() for _ in range(runs)))


async def stored_kb(harness: Harness) -> dict[str, int]:
    return {part: size // 1000 for part, size in (await rig.stored_bytes(harness.stack, "perdure")).items()}


async def measure(rounds: int, runs: int) -> dict[str, Any]:
    # Only the sweeps below delete, so that each round is at its largest when it is measured.
    retaining._FIRST_SECONDS = 86400.0
    report: dict[str, Any] = {}
    async with (
        rig.new_stack([reply.call("file_record"), "done"]) as harness,
        agent_worker(App([PIPELINE]), harness.settings) as runtime,
    ):
        client, admin = (
            await harness.connect(),
            await asyncpg.connect(harness.stack.postgres.url(ADMIN, "perdure")),
        )

        async def all_gone() -> bool:
            await retaining.sweep(runtime)
            return not await admin.fetchval(
                "SELECT EXISTS (TABLE perdure.runs) OR EXISTS (TABLE perdure.leftovers)"
            )

        for number in range(1, rounds + 1):
            await run_all(client, runs)
            largest = await stored_kb(harness)
            await eventually(all_gone, timeout=900, interval=0.5)
            await admin.execute("VACUUM")
            report[f"round_{number}"] = {"ended_kb": largest, "deleted_kb": await stored_kb(harness)}
            print(number, report[f"round_{number}"], file=sys.stderr)
        await admin.close()
    totals = [sum(each["ended_kb"].values()) for each in report.values()]
    return report | {"last_over_second": round(totals[-1] / totals[1], 3)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, choices=range(2, 101), metavar="2..100")
    parser.add_argument("--runs", type=int, default=1000, choices=range(1, 10001), metavar="1..10000")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rig.show(asyncio.run(measure(options.rounds, options.runs)), options.json)


if __name__ == "__main__":
    main()
