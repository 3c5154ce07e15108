"""A pipeline is checked as it is constructed, on every path through it."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

import pytest
from pydantic import BaseModel

from perdure import (
    Agent,
    Approval,
    Board,
    BoardState,
    Choose,
    DefinitionError,
    Each,
    Later,
    Parallel,
    Pipeline,
    Repeat,
    Sandbox,
    Swarm,
    Team,
    Wait,
    check,
    step,
    tool,
)
from perdure.values import Contract


@dataclass
class Shipment:
    weights: tuple[int, ...]


class Order(BaseModel):
    lines: list[int]
    note: str = ""
    shipment: Shipment | None = None
    crate: Shipment


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


def writes(name, kind=int, **reads):
    """A step of that name and return type, which takes `reads`."""
    namespace = {}
    exec(f"def {name}({', '.join(reads)}): ...", namespace)
    namespace[name].__annotations__ = reads | {"return": kind}
    return step(namespace[name])


def returning(kind):
    def by(input): ...

    by.__annotations__["return"] = kind
    return by


def plan(*steps, **options):
    return Pipeline("p", input=Order, steps=list(steps), **options)


def each(*steps, name="each", over="input.lines", **options):
    return Each(name, over=over, steps=list(steps), **options)


def choose(yes, no):
    return Choose("route", by=returning(bool), cases={True: yes, False: no})


def loop(*steps, **options):
    return Repeat("loop", steps=list(steps), limit=3, **options)


def team(**options):
    return Team("team", **{"lead": Agent("lead"), "workers": [Agent("worker")]} | options)


def swarm(edges):
    return Swarm("swarm", agents=[Agent("a"), Agent("b", writes=int)], edges=edges)


def named_tool(name):
    return tool(effect="pure", name=name)(lambda: None)


@check
def fine(input) -> bool: ...


@step
def keyless(input) -> int | Later: ...


@step
def revise(review: int = 0) -> str: ...


BOARD = Board()
MISTAKES = {
    "'b' reads 'a', which nothing writes earlier. Move the step": lambda: [writes("b", a=int), writes("a")],
    "Did you mean 'total'?": lambda: [writes("total"), Agent("b", reads=["totl"])],
    "'b' takes 'a' as int, but it is written as str": lambda: [Agent("a"), writes("b", a=int)],
    "The name 'a' is used twice": lambda: [writes("a"), Agent("a")],
    "The name 'input' is used twice": lambda: [Agent("input")],
    "The name 'x' is used twice": lambda: [choose(Agent("x"), Agent("x"))],
    "'fine', which writes nothing": lambda: [fine, Approval("ok", over=["fine"])],
    "'a', which is not written until that step ends": lambda: [Agent("a", reads=["a"])],
    "is listed as a step": lambda: [named_tool("t")],
    "'len' is not a step": lambda: [len],
    "must take a Call": lambda: [keyless],
    "'b' reads 'a', which is written in another branch": lambda: [Parallel(writes("a"), writes("b", a=int))],
    "Parallel() needs branches": lambda: [Parallel()],
    "Each('each') runs over a str": lambda: [each(writes("a"), over="input.note")],
    "Order has no field 'line'": lambda: [each(writes("a"), over="input.line")],
    "Shipment | None has no field 'weights'": lambda: [each(writes("a"), over="input.shipment.weights")],
    "takes 'item' as str, but it is written as int": lambda: [each(writes("a", item=str))],
    "'a', which is written only inside 'each'": lambda: [each(writes("a")), writes("b", a=int)],
    "it is written as list[int | None]": lambda: [
        each(writes("a"), on_error="skip"),
        writes("b", each=list[int]),
    ],
    "Each('each') needs steps": lambda: [each()],
    "calls its item 'a', which is taken": lambda: [writes("a"), each(writes("b"), item="a")],
    "The name 'item' is used twice": lambda: [each(writes("item"))],
    "would run 900 steps": lambda: [each(each(writes("a"), name="inner", concurrency=30), concurrency=30)],
    "would run 600 steps": lambda: [each(Parallel(writes("a"), writes("b")), concurrency=300)],
    "'a', which is written only inside 'route'": lambda: [choose(writes("a"), []), writes("b", a=int)],
    "it is written as int | None": lambda: [choose(writes("a"), []), writes("b", route=int)],
    "no case for False": lambda: [Choose("c", by=returning(bool), cases={True: []})],
    "no case for <Size.LARGE": lambda: [Choose("c", by=returning(Size), cases={Size.SMALL: []})],
    "no case for None": lambda: [Choose("c", by=returning(Literal["a"] | None), cases={"a": []})],
    "'a' reads 'b', which nothing writes earlier": lambda: [loop(writes("a", b=int), writes("b"))],
    "takes 'review' as int, but it is written as str": lambda: [loop(revise, Agent("review"))],
    "reads 'review', which is written in another branch": lambda: [loop(Parallel(revise, writes("review")))],
    "reads 'nowhere'": lambda: [loop(writes("a"), until=lambda nowhere: True)],
    "it is written as str | None": lambda: [Wait("w", event=str, timeout=1), writes("b", w=str)],
    "'w', which writes nothing": lambda: [Wait("w", timeout=1), writes("b", w=str)],
    "'worker', which is written only inside 'team'": lambda: [team(), writes("b", worker=str)],
    "gets a tool 'delegate'": lambda: [team(lead=Agent("lead", tools=[named_tool("delegate")]))],
    "workers must be one or more Agents": lambda: [team(workers=Agent("w"))],
    "so they can't share it": lambda: [
        team(lead=Agent("lead", sandbox=Sandbox("s")), workers=[Agent("w", sandbox=Sandbox("s"))])
    ],
    "has an edge at 'c'": lambda: [swarm({"a": ["c"]})],
    "no edges lead from 'a', who starts, to 'b'": lambda: [swarm({"b": ["a"]})],
    "takes a list of names": lambda: [swarm({"a": "b"})],
    "must be a pydantic model": lambda: [swarm({"a": {"b": int}})],
    "it is written as str | int": lambda: [swarm({"a": ["b"]}), writes("c", swarm=str)],
    "has 2 boards": lambda: [Agent("a", tools=[BOARD, Board("other")])],
    "Two different boards": lambda: [Agent("a", tools=[BOARD]), Agent("b", tools=[Board(certain=0.1)])],
    "gets a tool 'claim_task'": lambda: [Agent("a", tools=[BOARD, named_tool("claim_task")])],
    "No agent before the snapshot": lambda: [BOARD.snapshot("table"), Agent("a", tools=[BOARD])],
    "write board.snapshot(NAME)": lambda: [BOARD],
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(DefinitionError, match=re.escape(message)):
        plan(*MISTAKES[message]())


def test_the_output_must_be_written_on_every_path():
    with pytest.raises(DefinitionError, match="not written on every path"):
        plan(choose(writes("a"), []), output="a")


def test_types_flow_through_every_kind_of_step():
    pipeline = plan(
        Parallel(writes("a", list[int]), [writes("b", list[str]), writes("c", b=list[str])]),
        choose(writes("d", list[int], a=list[int]), writes("e", list[str], c=float)),
        each(writes("f", item=int | str), over="route"),
        each(writes("g", str, item=int), name="weighed", over="input.crate.weights"),
        loop(Parallel(revise, writes("other")), writes("review", revise=str), until=lambda review: True),
        team(lead=Agent("lead", writes=Size, tools=[BOARD])),
        BOARD.snapshot("table"),
        writes("last", each=list[int], weighed=list[str], loop=int, team=Size, table=BoardState),
    )
    assert pipeline.plan.output == "last"
    assert pipeline.contracts["each.item"].type == int | str


def test_a_check_guards_what_follows_its_branch_but_not_the_branch_beside_it():
    steps = plan(Parallel([fine, writes("a")], writes("b")), writes("c")).plan.steps
    assert [steps[name].guards for name in "abc"] == [["fine"], [], ["fine"]]


@pytest.mark.parametrize("declared", [int, int | None, float, object])
def test_a_result_type_that_the_output_fits_changes_nothing(declared):
    steps = [writes("a"), writes("b", str)]
    assert plan(*steps, output="a", result_type=declared).describe() == plan(*steps, output="a").describe()


@pytest.mark.parametrize(
    ("steps", "declared", "message"),
    [
        ([writes("a"), writes("b", str)], int, "is int, but its result is 'b', which is written as str"),
        ([writes("a", int | None)], int, "written as int | None"),
        ([writes("a", Any)], Order, "written as Any"),
        ([writes("a")], None, "result_type is None"),
        ([writes("a")], 5, "result_type is 5"),
        ([Approval("ok")], int, "its result is always None"),
    ],
)
def test_a_result_type_that_the_output_does_not_fit_is_refused(steps, declared, message):
    with pytest.raises(DefinitionError, match=re.escape(message)):
        plan(*steps, result_type=declared)


def test_a_new_kind_of_step_plans_itself():
    class Count:
        name = "count"

        def add_to_plan(self, planner, place):
            node = planner.add_step("step", self, place)
            node.reads = {"a": planner.read("Count", "a", list, place)}
            return planner.write_result(node, Contract(int, "Count"), place)

    assert plan(writes("a", list[str]), Count(), writes("b", count=int)).plan.steps["count"].reads == {
        "a": "a"
    }
    with pytest.raises(DefinitionError, match="Count takes 'a' as list, but it is written as int"):
        plan(writes("a"), Count())


@pytest.mark.parametrize("given", [Agent, Parallel, Pipeline("inner", steps=[Agent("a")])])
def test_a_class_or_a_pipeline_is_not_a_step(given):
    with pytest.raises(DefinitionError, match="is not a step"):
        plan(given)
