"""One agent for 5,000 turns, with 2 KB results and an 8,192-token window, through worker kills.

    python -m benchmarks.long_run [--turns N] [--kills N] [--local] [--json]

The agent notes a decision in its first turn, and can give it at its last only if its prompt still holds it.
Turns take in turn a computation, a read and an effect, each with a result that no other turn has.
"""

import asyncio
import json
import random
import statistics
import time
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated, Any

import asyncpg
import typer

from benchmarks.rig import cpu_seconds, new_stack, resident_mib, show
from perdure import Agent, Model, Pipeline, tool
from perdure.client import connect
from perdure.client.temporal import connect_temporal
from perdure.testing import reply
from perdure.testing.harness import Harness
from perdure.testing.reply import Reply
from perdure.testing.request import ModelRequest
from perdure.workers.devstack.postgres import ADMIN

WINDOW = 8192
RULE = "Never skip a record."
DECISION = "File everything under 4711."
TOOLS = ("compute", "look_up", "file_away")
# The two stretches that are compared: turns 100 to 200, and the last hundred.
STRETCH = 100
_STORED = "SELECT pg_total_relation_size('perdure.ledger') + pg_total_relation_size('perdure.payloads')"


def _record(n: int) -> str:
    return random.Random(n).randbytes(1024).hex()


@tool(effect="pure")
async def compute(n: int) -> str:
    """Compute a record."""
    return _record(n)


@tool(effect="read")
async def look_up(n: int) -> str:
    """Read a record."""
    return _record(n)


@tool(effect="idempotent")
async def file_away(n: int) -> str:
    """File a record."""
    return _record(n)


def _pipeline(name: str, local: bool) -> Pipeline:
    clerk = Agent(
        "clerk",
        instructions="Work through the records.",
        tools=[compute, look_up, file_away],
        model=Model(window=WINDOW),
        max_turns=10**7,
        notes=True,
    )
    return Pipeline(name, constraints=[RULE], steps=[clerk], local_activities=local)


ordinary_activities, local_activities = _pipeline("ordinary", False), _pipeline("local", True)


@dataclass
class Script:
    turns: int
    # When each turn's request first arrived.
    began: list[float] = field(default_factory=list)
    largest: int = 0
    forgetful: int = 0

    def __call__(self, request: ModelRequest) -> Reply:
        if request.turn == len(self.began):
            self.began.append(time.perf_counter())
        self.largest = max(self.largest, request.tokens)
        if request.turn == 0:
            return reply.call("note", kind="decision", text=DECISION)
        prompt = json.dumps(request.messages)
        self.forgetful += RULE not in prompt or DECISION not in prompt
        if request.turn == self.turns:
            return reply.text(DECISION if DECISION in prompt else "I forget.")
        return reply.call(TOOLS[request.turn % len(TOOLS)], n=request.turn)

    def milliseconds(self, first: int) -> float:
        return round((self.began[first + STRETCH] - self.began[first]) / STRETCH * 1000, 2)


async def _reach(script: Script, turn: int, ended: "asyncio.Task[Any]") -> None:
    while len(script.began) <= turn:
        if ended.done():
            raise RuntimeError(f"The run ended at turn {len(script.began)}: {ended.result()}")
        await asyncio.sleep(0.05)


async def _measure(harness: Harness, script: Script, kills: int, local: bool) -> dict[str, Any]:
    turns = script.turns
    # Kills come after the first stretch and before half way, so that one worker is watched for the rest.
    span = max(turns // 2 - 2 * STRETCH, 1)
    kill_at = {2 * STRETCH + 1 + span * number // kills for number in range(kills)}
    tenths = [turns * number // 10 for number in range(1, 11)]
    edges = (STRETCH, 2 * STRETCH, turns - STRETCH, turns)
    cpu: dict[int, dict[str, float]] = {}
    settings, stack = harness.settings, harness.stack
    worker = await harness.worker("benchmarks.long_run")
    admin = await asyncpg.connect(stack.postgres.url(ADMIN))
    empty, samples = await admin.fetchval(_STORED), []
    async with await connect(settings=settings) as client:
        run = await client.start("local" if local else "ordinary", "Begin.")
        ended = asyncio.create_task(run.result())
        # As autovacuum would within a minute. Plans made with no statistics would slow the early turns only.
        await _reach(script, STRETCH // 2, ended)
        await admin.execute("ANALYZE")
        for turn in sorted({*kill_at, *tenths, *edges}):
            await _reach(script, turn, ended)
            if turn in edges:
                watched = {"worker": worker, "postgres": stack.postgres, "temporal": stack.temporal}
                cpu[turn] = {name: cpu_seconds(process) for name, process in watched.items()}
            if turn in tenths:
                stored = await admin.fetchval(_STORED) - empty
                samples.append({"turn": turn, "stored_bytes": stored, "worker_mib": resident_mib(worker)})
            if turn in kill_at:
                worker.kill()
                worker = await harness.worker("benchmarks.long_run")
        result = await ended
        kinds = [entry.kind for entry in await run.ledger(payloads=False)]
        effects = await run.effects()
    await admin.close()
    executions = (await connect_temporal(settings)).list_workflows(f"WorkflowId = '{run.id}'")
    half, whole = samples[4], samples[9]
    # Peaks, since memory rises and falls with Python's garbage collection.
    memory = [sample["worker_mib"] for sample in samples]
    used = [
        {name: round((cpu[end][name] - began) / STRETCH * 1000, 1) for name, began in cpu[start].items()}
        for start, end in (edges[:2], edges[2:])
    ]
    early, late = script.milliseconds(STRETCH), script.milliseconds(turns - STRETCH)
    each_turn = [(after - before) * 1000 for before, after in pairwise(script.began)]
    return {
        "turns": turns,
        "activities": "local" if local else "ordinary",
        "kills": len(kill_at),
        "executions": len([each async for each in executions]),
        "rebuilds": kinds.count("rebuild") - 1,
        "remembered": result == DECISION and not script.forgetful,
        "each_effect_once": [e.arguments["n"] for e in effects] == list(range(2, turns, len(TOOLS))),
        "largest_prompt_tokens": script.largest,
        "ms_a_turn_100_to_200": early,
        "ms_a_turn_last_100": late,
        "late_over_early": round(late / early, 3),
        "cpu_ms_a_turn_100_to_200": used[0],
        "cpu_ms_a_turn_last_100": used[1],
        "median_ms_by_tenth": [round(statistics.median(each_turn[t - turns // 10 : t]), 1) for t in tenths],
        "stored_bytes_a_turn": whole["stored_bytes"] // turns,
        "storage_second_half_over_first": round(whole["stored_bytes"] / half["stored_bytes"] - 1, 3),
        "memory_last_30_percent_over_prior": round(max(memory[7:]) / max(memory[4:7]), 3),
        "samples": samples,
    }


async def benchmark(turns: int, kills: int, local: bool) -> dict[str, Any]:
    script = Script(turns)
    async with new_stack(script) as harness:
        harness.model.window = WINDOW
        return await _measure(harness, script, kills, local)


def main(
    turns: Annotated[int, typer.Option(min=5 * STRETCH)] = 5000,
    kills: Annotated[int, typer.Option(min=0, help="How often the worker gets a SIGKILL.")] = 5,
    local: Annotated[bool, typer.Option("--local", help="Use local activities.")] = False,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Exits with 1 if a target is missed."""
    found = asyncio.run(benchmark(turns, kills, local))
    found["targets"] = {
        "it remembers, and repeats no effect": found["remembered"] and found["each_effect_once"],
        "it crosses continue-as-new": found["executions"] > 1,
        "late turns take at most 1.2 times as long": found["late_over_early"] <= 1.2,
        "the second half stores at most 1.1 times the first": found["storage_second_half_over_first"] <= 1.1,
        "peak memory grows at most 5%": found["memory_last_30_percent_over_prior"] <= 1.05,
    }
    show(found, as_json)
    raise typer.Exit(0 if all(found["targets"].values()) else 1)


if __name__ == "__main__":
    typer.run(main)
