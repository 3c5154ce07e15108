"""What does hosting add to a turn, and how does the time to resume grow with the turns?

make bench-hosted ARGS="[--turns 50] [--rounds 11] [--json]". It exits with 1 if a target is missed.

All contenders run in this process and take turns. The model has a process of its own, and no latency.
"""

import argparse
import asyncio
import os
import sys
import time
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from benchmarks.hosted import agents_of, integrations
from benchmarks.hosted.integrations import Contender
from benchmarks.peers import control, workload
from benchmarks.rig import new_stack, next_request, show
from benchmarks.rounds import Sample, interleave
from perdure import Client, Hosted, Pipeline, tool
from perdure.testing.harness import Harness
from perdure.workers.devstack import Process, claims
from perdure.workers.devstack.postgres import OWNER

FRAMEWORKS = ("pydantic_ai", "openai_agents", "langchain")
EARLY, LATE, MOST_GROWTH = 20, 200, 12.0


async def serve_model(harness: Harness, started: AsyncExitStack) -> None:
    home, port = harness.stack.home, claims.free_port()
    command = [sys.executable, "-m", "benchmarks.peers.world", str(home / "world"), str(port)]
    world = Process(
        "world",
        command,
        log=home / "world.log",
        env=os.environ | {"BENCH_BANK": str(home / "bank")},
        ready_text=control.READY,
    )
    started.callback(world.kill)
    await world.start()
    os.environ["OPENAI_BASE_URL"] = f"http://{claims.LOOPBACK}:{port}/v1"


def pipelines(framework: str, agent: Any) -> list[Pipeline]:
    """One whose tool is not listed, and so is `once`. And for each turn, one that asks a person there."""

    def asking_at(turn: int) -> dict[str, Any]:
        return {"file_record": tool(effect="once", approval=lambda n: n == turn)}

    tools: dict[str, Any] = {framework: None}
    tools |= {f"{framework}_{turn}": asking_at(turn) for turn in (EARLY, LATE)}
    return [
        Pipeline(name, steps=[Hosted("clerk", agent, tools=each, max_turns=1000)])
        for name, each in tools.items()
    ]


async def hosted(client: Client, framework: str, brief: str) -> str:
    return str(await (await client.start(framework, brief)).result())


async def time_turns(contenders: dict[str, Contender], turns: int, name: str) -> Sample:
    """A run with no turn is taken off, which leaves out what it costs to start and end a run."""
    seconds = []
    for job in (workload.Job(0), workload.Job(turns)):
        before, began = workload.calls.total(), time.perf_counter()
        answer = await contenders[name](job.brief)
        seconds.append(time.perf_counter() - began)
        assert (answer, workload.calls.total() - before) == (job.brief, job.turns), f"{name} did other work."
    return {"ms": (seconds[1] - seconds[0]) * 1000 / turns}


async def time_resuming(client: Client, pipeline: str) -> Sample:
    """From the approval of a run's last call until its result."""
    run = await client.start(pipeline, workload.Job(int(pipeline.rpartition("_")[2])).brief)
    request = await next_request(run, interval=0.5)
    # The workflow looks at the call once more before it sleeps.
    await asyncio.sleep(2)
    began = time.perf_counter()
    await client.approve(request.id)
    await run.result()
    return {"ms": (time.perf_counter() - began) * 1000}


async def measure(turns: int, rounds: int) -> tuple[dict[str, float], dict[str, float]]:
    async with new_stack([]) as harness, AsyncExitStack() as started:
        await serve_model(harness, started)
        await harness.stack.postgres.create_database("peers")
        url = harness.stack.postgres.url(OWNER, "peers")
        contenders = await integrations.start(started, url, os.environ["TEMPORAL_ADDRESS"])
        client, served = await harness.connect(), []
        for name in FRAMEWORKS:
            make = getattr(agents_of, f"of_{name}")
            contenders[name] = partial(getattr(agents_of, f"run_{name}"), make())
            contenders[f"{name} hosted"] = partial(hosted, client, name)
            served += pipelines(name, make())
        await started.enter_async_context(harness.serve(*served))
        await interleave(list(contenders), 1, partial(time_turns, contenders, 3))
        turn = await interleave(sorted(contenders), rounds, partial(time_turns, contenders, turns))
        waiting = [f"{name}_{at}" for name in FRAMEWORKS for at in (EARLY, LATE)]
        resumed = await interleave(waiting, (rounds + 1) // 2, partial(time_resuming, client))
    turn_ms, resume_ms = (
        {name: each["ms"]["median"] for name, each in found.items()} for found in (turn, resumed)
    )
    return turn_ms, resume_ms


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--turns", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if min(options.turns, options.rounds) < 1:
        parser.error("--turns and --rounds must be at least 1.")
    turn, resume = asyncio.run(measure(options.turns, options.rounds))
    report: dict[str, Any] = {}
    for name in FRAMEWORKS:
        added = {each: round(ms - turn[name], 2) for each, ms in turn.items() if each.startswith(f"{name} ")}
        early, late = resume[f"{name}_{EARLY}"], resume[f"{name}_{LATE}"]
        report[name] = {
            "bare_turn_ms": turn[name],
            "added_ms": added,
            "added_over_fastest": round(
                added[f"{name} hosted"] / min(ms for each, ms in added.items() if " on " in each), 2
            ),
            "resume_ms": {EARLY: round(early), LATE: round(late)},
            "resume_growth": round(late / early, 1),
        }
    show(report, options.json)
    return int(
        any(each["added_over_fastest"] > 1 or each["resume_growth"] > MOST_GROWTH for each in report.values())
    )


if __name__ == "__main__":
    sys.exit(main())
