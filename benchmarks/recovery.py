"""How long after its worker is killed a run moves again, with default settings and a second worker up.

python -m benchmarks.recovery [--rounds 5] [--json]

Each round kills a worker that is driving four runs: with ordinary and with local activities, started
by the client and as Temporal's CLI starts them. A run has moved again at its next ledger entry.
"""

import argparse
import asyncio
import time
import uuid
from functools import partial
from typing import Any

from benchmarks import rig
from perdure import Agent, NotFound, Pipeline, tool
from perdure.client import RunHandle
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually, reply


@tool(effect="idempotent")
async def work() -> str:
    await asyncio.sleep(0.2)
    return "ok"


_AGENT = Agent("agent", tools=[work], max_turns=100_000)
ordinary = Pipeline("ordinary", steps=[_AGENT])
local = Pipeline("local", steps=[_AGENT], local_activities=True)


async def first_entry_after(run: RunHandle, moment: float) -> float | None:
    try:
        entries = await run.ledger(payloads=False)
    except NotFound:
        return None
    return next((entry.at.timestamp() for entry in entries if entry.at.timestamp() > moment), None)


async def measure(rounds: int) -> dict[str, Any]:
    gaps: dict[str, list[float]] = {"ordinary": [], "local": []}
    async with rig.new_stack(lambda request: reply.call("work")) as harness:
        client, temporal = await harness.connect(), await connect_temporal(harness.settings)
        worker = await harness.worker("benchmarks.recovery")
        for _ in range(rounds):
            runs = [(name, await client.start(name)) for name in gaps]
            for name in gaps:
                started = await temporal.start_workflow(
                    name, id=uuid.uuid4().hex, task_queue=harness.task_queue
                )
                runs.append((name, client.run(started.id)))
            for _, run in runs:
                await eventually(partial(first_entry_after, run, time.time()))
            doomed, worker = worker, await harness.worker("benchmarks.recovery")
            doomed.kill()
            killed = time.time()
            for name, run in runs:
                # A commit that was already on its way is not recovery.
                moved = await eventually(partial(first_entry_after, run, killed + 0.1), interval=0.25)
                gaps[name].append(moved - killed)
            for _, run in runs:
                await run.cancel()
    return {"kills": rounds} | {f"{name}_seconds_longest": round(max(each), 1) for name, each in gaps.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rig.show(asyncio.run(measure(options.rounds)), options.json)


if __name__ == "__main__":
    main()
