"""One pipeline for each topology. Each makes effects, and stalls half way for as long as a file exists."""

import asyncio
import os
from pathlib import Path

from perdure import (
    Agent,
    Board,
    Call,
    Choose,
    Each,
    Later,
    Parallel,
    Pipeline,
    Repeat,
    Swarm,
    Team,
    Wait,
    step,
    tool,
)

FOLDER = Path(os.environ.get("TOPOLOGY_FOLDER", ""))


def make_effect(call, what):
    # No key is honoured here, so a repeated call shows.
    with (FOLDER / f"{call.run}.effects").open("a") as log:
        print(what, file=log)
    return what


async def stall(call):
    if (FOLDER / "stall").exists():
        (FOLDER / f"{call.run}.stalled").touch()
        await asyncio.Event().wait()


@step(effect="once")
def before(call: Call, input: int) -> str:
    return make_effect(call, "before")


@step(effect="read")
async def middle(call: Call) -> None:
    await stall(call)


@step(effect="once")
def after(call: Call, before: str) -> str:
    return make_effect(call, f"after {before}")


@step(effect="once")
def ship(call: Call, item: int) -> str:
    return make_effect(call, f"ship {item}")


@step(effect="read")
async def track(call: Call, item: int, ship: str) -> str:
    if item == 1:
        await stall(call)
    return ship.upper()


@step(effect="once")
def count(call: Call, count: int = 0) -> int:
    return make_effect(call, count + 1)


@step(effect="read")
async def second_pass(call: Call, count: int) -> int:
    if count == 2:
        await stall(call)
    return count


@step(effect="once")
def order(call: Call) -> str | Later:
    make_effect(call, "order")
    (FOLDER / f"{call.run}.key").write_text(call.key)
    return Later()


@tool(effect="once")
def send(call: Call, text: str) -> str:
    return make_effect(call, text)


@tool(effect="read")
async def ponder(call: Call) -> str:
    await stall(call)
    return "pondered"


def agent(name, *tools):
    return Agent(name, tools=[send, ponder, *tools])


board = Board()
parallel = Pipeline("parallel", steps=[Parallel(step(name="beside")(lambda: 1), [before, middle]), after])
each = Pipeline("each", steps=[Each("all", over=lambda: [0, 1, 2], steps=[ship, track], concurrency=1)])
choose = Pipeline(
    "choose",
    steps=[
        Choose(
            "route", by=lambda: (FOLDER / "route").read_text(), cases={"a": [before, middle, after], "b": []}
        )
    ],
)
repeat = Pipeline("repeat", steps=[Repeat("loop", steps=[count, second_pass], limit=3)])
wait = Pipeline("wait", steps=[before, Wait("go", event=str)])
later = Pipeline("later", steps=[order])
team = Pipeline("team", steps=[Team("crew", lead=Agent("lead"), workers=[agent("worker")], concurrency=1)])
swarm = Pipeline("swarm", steps=[Swarm("desk", agents=[agent("a"), agent("b")], edges={"a": ["b"]})])
shared = Pipeline("board", steps=[agent("miner", board), board.snapshot("table")])
