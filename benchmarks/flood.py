"""While one tenant floods the stack with runs, how much slower do another tenant's get?

    python -m benchmarks.flood [--runs 500] [--active-runs N] [--json]

A run is one agent with one tool call. There are three floods: by the only tenant that there is, which is
never queued; beside a tenant that does nothing; and beside one that makes one run after another. That quiet
tenant is timed alone, and then from the last flood's first start until its last run has ended.
"""

import argparse
import asyncio
import time

from benchmarks import rig
from benchmarks.rounds import Figures, summarize
from perdure import Agent, Pipeline, tool
from perdure.client import Client
from perdure.client.link import ticks
from perdure.testing import reply

_STARTERS = 4
_WARM_UP, _SAMPLES = 5, 100


@tool(effect="read")
async def look_up() -> str:
    """Read a record."""
    return "found"


PIPELINE = Pipeline("flood", steps=[Agent("agent", tools=[look_up])])


async def timed_run(client: Client) -> float:
    began = time.monotonic()
    await (await client.start(PIPELINE)).result()
    return time.monotonic() - began


async def flood(client: Client, runs: int) -> float:
    """Start the runs, and return the seconds until all have completed."""
    room, began = asyncio.Semaphore(_STARTERS), time.monotonic()

    async def start() -> None:
        async with room:
            await client.start(PIPELINE)

    await asyncio.gather(*(start() for _ in range(runs)))
    async for _ in ticks(3600, longest=0.5):
        if (await client.usage()).open_runs == 0:
            break
    if await client.runs(status="failed", limit=1):
        raise RuntimeError("A run of the flood failed.")
    return time.monotonic() - began


async def measure(runs: int, active_runs: int | None = None) -> Figures:
    async with rig.new_stack([reply.call("look_up"), "done"]) as harness:
        await harness.worker(__file__)
        loud, quiet = await harness.connect(tenant="loud"), await harness.connect(tenant="quiet")
        await loud.set_limits(active_runs=active_runs)
        await flood(loud, _WARM_UP)
        found: dict[str, dict[str, float]] = {"only-tenant": {"flood_s": await flood(loud, runs)}}
        await quiet.set_limits(open_runs=1)
        found["other-idle"] = {"flood_s": await flood(loud, runs)}
        found["no-flood"] = {
            **rig.spread([await timed_run(quiet) for _ in range(_WARM_UP + _SAMPLES)][_WARM_UP:])
        }
        flooding, samples = asyncio.create_task(flood(loud, runs)), list[float]()
        while not flooding.done():
            samples.append(await timed_run(quiet))
        found["other-at-work"] = {
            "flood_s": await flooding,
            **rig.spread(samples),
            "slowest_ms": max(samples) * 1000,
            "samples": len(samples),
        }
    return {name: summarize([each]) for name, each in found.items()}


def main() -> None:
    # Not at the top: the worker imports this module for its pipeline.
    from benchmarks.peers import report

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500, choices=range(1, 1001), metavar="1..1000")
    parser.add_argument("--active-runs", type=int, metavar="N", help="a quota for the flooding tenant")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    figures = asyncio.run(measure(options.runs, options.active_runs))
    report.conclude_one("flood", f"A flood of {options.runs} runs", figures, options.json)


if __name__ == "__main__":
    main()
