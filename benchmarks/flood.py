"""While one tenant floods the stack with runs, how much slower do another tenant's get?

    python -m benchmarks.flood [--runs 500] [--samples 100] [--active-runs none 1 4] [--json]

A run is one agent with one tool call. The quiet tenant makes one run after another: first alone, then from
the flood's first start until its last run has ended. Each value of --active-runs is one flood, with that
quota on the flooding tenant.
"""

import argparse
import asyncio
import time
from typing import Any

from benchmarks import rig
from perdure import Agent, Pipeline, tool
from perdure.client import Client
from perdure.client.link import ticks
from perdure.testing import reply

_STARTERS = 4
_WARM_UP = 5


@tool(effect="read")
async def look_up() -> str:
    """Read a record."""
    return "found"


PIPELINE = Pipeline("flood", steps=[Agent("agent", tools=[look_up])])


async def timed_run(client: Client) -> float:
    began = time.monotonic()
    await (await client.start(PIPELINE)).result()
    return time.monotonic() - began


async def flood(client: Client, runs: int) -> None:
    room = asyncio.Semaphore(_STARTERS)

    async def start() -> None:
        async with room:
            await client.start(PIPELINE)

    await asyncio.gather(*(start() for _ in range(runs)))
    async for _ in ticks(3600, longest=0.5):
        if (await client.usage()).open_runs == 0:
            return


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    async with rig.new_stack([reply.call("look_up"), "done"]) as harness:
        await harness.worker(__file__)
        quiet = await harness.connect(tenant="quiet")
        alone = rig.spread([await timed_run(quiet) for _ in range(_WARM_UP + options.samples)][_WARM_UP:])
        report: dict[str, Any] = {"runs": options.runs, "alone_ms": alone}
        for number, quota in enumerate(options.active_runs):
            loud = await harness.connect(tenant=f"loud-{number}")
            await loud.set_limits(active_runs=quota)
            began, samples = time.monotonic(), list[float]()
            flooding = asyncio.create_task(flood(loud, options.runs))
            while not flooding.done():
                samples.append(await timed_run(quiet))
            await flooding
            beside = rig.spread(samples)
            report[f"active_runs_{quota}".lower()] = {
                "beside_ms": beside,
                "p95_ratio": round(beside["p95"] / alone["p95"], 2),
                "slowest_ms": round(max(samples) * 1000),
                "samples": len(samples),
                "flood_seconds": round(time.monotonic() - began, 1),
                "flood_completed": len(await loud.runs(status="completed", limit=1000)),
            }
        return report


def quota(text: str) -> int | None:
    return None if text == "none" else int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500, choices=range(1, 1001), metavar="1..1000")
    parser.add_argument("--samples", type=int, default=100, choices=range(1, 1001), metavar="1..1000")
    parser.add_argument("--active-runs", type=quota, nargs="+", default=[None, 1, 4], metavar="N|none")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rig.show(asyncio.run(measure(options)), options.json)


if __name__ == "__main__":
    main()
