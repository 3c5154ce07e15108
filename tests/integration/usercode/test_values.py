"""A value arrives as it left: at the next step, at the approver and at the effect."""

import math
from datetime import datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, Field

from perdure import (
    Agent,
    Call,
    InvalidInput,
    Pipeline,
    RunFailed,
    Wait,
    step,
    tool,
)
from perdure.testing import reply
from tests.integration.usercode.passing import approved, passing_on
from tests.waiting import open_request


class Plan(BaseModel):
    dry_run: bool = Field(False, validation_alias="dryRun")
    limit: int = Field(0, serialization_alias="max")
    account: str = Field("main", exclude=True)


async def test_aliased_and_excluded_fields_reach_the_approver_and_the_effect(harness, client):
    got, plan = [], Plan(dryRun=True, limit=3, account="petty-cash")
    async with harness.serve(passing_on(Plan, lambda: plan, got)):
        run = await client.start("p")
        request = await approved(client, run)
    assert got == [plan]
    assert request.arguments == {"first": {"dry_run": True, "max": 3, "account": "petty-cash"}}
    assert (await run.state())["first"].value == {"dry_run": True, "max": 3}


PARIS = datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))


class Cat(BaseModel):
    name: str


class Fox(BaseModel):
    name: str


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (bytes, b"\xff\xfe\x00"),
        (dict[str, Any], {"limit": math.inf, "floor": [-math.inf], "raw": b"\x80", "sum": Decimal("1.10")}),
        (datetime, PARIS),
        (list[Cat | Fox], [Fox(name="a"), Cat(name="b")]),
        (dict[int, frozenset[tuple[int, str]]], {1: frozenset({(2, "b"), (1, "a")})}),
        (list[str | Decimal], ["1", Decimal("1")]),
    ],
    ids=["bytes", "infinity", "zone", "union", "sets", "decimal"],
)
async def test_what_json_cannot_hold_arrives_unchanged(harness, client, kind, value):
    got = []
    async with harness.serve(passing_on(kind, lambda: value, got, Wait("pause", timeout=0.01))):
        run = await client.start("p")
        await approved(client, run)
    assert repr(got) == repr([value]) or (got == [value] and "frozenset" in repr(got))


async def test_what_a_type_never_declared_is_named_by_show(harness, client):
    class Kitten(Cat):
        weeks: int

    got = []
    async with harness.serve(passing_on(Cat, lambda: Kitten(name="Tom", weeks=6), got)):
        run = await client.start("p")
        request = await approved(client, run)
    assert (got, request.arguments) == ([Cat(name="Tom")], {"first": {"name": "Tom"}})
    assert "a Kitten became a Cat, without weeks" in (await run.show()).model_dump_json()
    assert "without weeks" in (await harness.cli("show", run.id)).stdout


async def test_a_value_that_cannot_come_back_fails_the_run_by_name_before_any_effect(harness, client):
    got = []
    async with harness.serve(passing_on(dict[str, Any], lambda: {"lines": [{"socket": object()}]}, got)):
        with pytest.raises(RunFailed, match=r"lines\[0\]\.socket"):
            await (await client.start("p")).result(20)
    assert got == []


async def test_a_decimal_keeps_every_digit(harness, client, model):
    paid, digits = [], "1234567890123456.78"

    @tool(effect="once", approval=True)
    def pay(amount: Decimal, rate: float) -> None:
        paid.append((str(amount), rate))

    @step
    def total(input: Decimal, clerk: list[Decimal]) -> list[str]:
        return [str(input), str(clerk[0])]

    arguments = f'{{"amount": {digits}, "rate": 0.10000000000000000001}}'
    model.script = [reply.calls(reply.ToolCall("pay", arguments)), f"[{digits}]"]
    clerk = Agent("clerk", tools=[pay], writes=list[Decimal])
    async with harness.serve(Pipeline("p", input=Decimal, steps=[clerk, total])):
        run = client.run((await harness.cli("start", "p", "--input", digits, "--json")).json()["id"])
        request = await approved(client, run)
    assert (request.arguments["amount"], paid) == (digits, [(digits, 0.1)])
    assert await run.result() == [digits, digits]


SET_APP = """
from perdure import Agent, Pipeline, tool

@tool(effect="read")
def vendors() -> set[str]:
    return {f"vendor {number}" for number in range(20)}

@tool(effect="once", approval=True)
def pay(among: frozenset[str]) -> str:
    return "paid"

paying = Pipeline("paying", steps=[Agent("agent", tools=[vendors, pay])])
"""


async def test_a_set_voids_nothing_in_a_restarted_worker(harness, client, model, tmp_path):
    app = tmp_path / "sets.py"
    app.write_text(SET_APP)
    model.script = [reply.call("vendors"), reply.call("pay", among=list("abcdefgh")), lambda r: r.results[0]]
    first = await harness.worker(app, env={"PYTHONHASHSEED": "1"})
    run = await client.start("paying")
    request = await open_request(run)
    first.kill()
    await harness.worker(app, env={"PYTHONHASHSEED": "2"})
    await client.approve(request.id, wait=0)
    assert await run.result(60) == "paid"


class Connection:
    pass


async def test_a_read_that_returns_a_plain_object_fails_the_run_and_can_be_retried(harness, client, model):
    results = iter([{"link": Connection()}, {"link": "up"}])

    @tool(effect="read")
    def look():
        return next(results)

    model.script = [reply.call("look"), lambda request: request.results[0]]
    async with harness.serve(Pipeline("p", steps=[Agent("agent", tools=[look])])):
        run = await client.start("p")
        with pytest.raises(RunFailed, match=r"look.*link is a Connection, which has no JSON form"):
            await run.result(60)
        await run.retry()
        assert await run.result(60) == '{"link":"up"}'
    assert not any("0x" in request.text for request in model.requests)


async def test_an_effect_that_returns_a_plain_object_is_recorded_as_made(harness, client, model):
    made = []

    @tool(effect="once")
    def pay():
        made.append("pay")
        return Connection()

    @step(effect="once")
    def untyped():
        made.append("untyped")
        return Connection()

    @step(effect="once")
    def typed() -> str:
        made.append("typed")
        return Connection()

    model.script = [reply.call("pay"), "done"]
    async with harness.serve(Pipeline("p", steps=[Agent("agent", tools=[pay]), untyped, typed])):
        run = await client.start("p")
        with pytest.raises(RunFailed, match=r"typed.*is a Connection"):
            await run.result(60)
    assert "It succeeded, but its result was not kept" in model.requests[-1].results[0]
    assert [(each.tool, each.status) for each in await run.effects()] == [(n, "happened") for n in made]
    assert [note.partition(":")[0] for note in (await run.show()).lost] == made


async def test_a_checkpoint_comes_back_equal_or_is_refused_by_name(harness, client):
    progress = {"done": {3, 1}, "sum": Decimal("0.10"), 7: b"\xff", "at": PARIS}

    @step
    async def export(call: Call) -> str:
        if call.resumed is None:
            with pytest.raises(InvalidInput, match="cursor is a Connection"):
                await call.checkpoint({"cursor": Connection()})
            await call.checkpoint(progress)
            raise ConnectionError
        return repr(call.resumed)

    async with harness.serve(Pipeline("p", steps=[export])):
        assert await (await client.start("p")).result(60) == repr(progress)
