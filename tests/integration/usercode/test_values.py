"""A value arrives as it left: at the next step, at the approver and at the effect."""

import json
import math
import threading
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
from pydantic import AfterValidator, BaseModel, Field, field_serializer, field_validator, model_validator

from perdure import (
    Agent,
    Approval,
    Call,
    Choose,
    Constraint,
    Each,
    InvalidInput,
    Later,
    Pipeline,
    Repeat,
    RunFailed,
    ToolError,
    Wait,
    check,
    step,
    tool,
)
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually, reply
from tests.waiting import entries, has_status, open_request


class Charge(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def in_cents(cls, amount):
        return amount * 100


class ChargeByModel(BaseModel):
    amount: int

    @model_validator(mode="after")
    def in_cents(self):
        self.amount *= 100
        return self


class ChargeBefore(BaseModel):
    amount: int

    @model_validator(mode="before")
    @classmethod
    def in_cents(cls, given):
        return {"amount": given["amount"] * 100}


class ChargeShownInDollars(Charge):
    @field_serializer("amount")
    def in_dollars(self, amount):
        return amount // 100


class ChargeAfterInit(BaseModel):
    amount: int

    def model_post_init(self, context):
        self.amount *= 100


@dataclass
class ChargeRecord:
    amount: int

    def __post_init__(self):
        self.amount *= 100


CHARGES = [Charge, ChargeByModel, ChargeBefore, ChargeShownInDollars, ChargeAfterInit, ChargeRecord]


def passing_on(kind, make, got, *between):
    """One step returns what `make` gives, and a gated one takes it."""

    @step
    def first() -> kind:
        return make()

    @step(effect="once", approval=True)
    def second(first: kind) -> None:
        got.append(first)

    return Pipeline("p", steps=[first, *between, second])


async def approved(client, run):
    """Approves the run's one request, and returns it once the run has completed."""
    request = await open_request(run)
    await client.approve(request.id)
    await run.result(60)
    return request


@pytest.mark.parametrize("kind", CHARGES)
async def test_what_a_validator_made_is_approved_and_charged(harness, client, model, kind):
    charged = []

    @step(effect="once", approval=True)
    def charge(order: kind) -> None:
        charged.append(order.amount)

    model.script = [reply.json({"amount": 5})]
    async with harness.serve(Pipeline("p", steps=[Agent("order", writes=kind), charge])):
        request = await approved(client, await client.start("p"))
    assert (request.arguments, charged) == ({"order": {"amount": 500}}, [500])


async def test_a_validator_runs_once_however_often_its_value_is_read(harness, client, model):
    runs, seen = [], []

    class Counted(BaseModel):
        amount: Annotated[int, AfterValidator(lambda amount: runs.append(amount) or amount * 100)]

    @check
    def sane(order: list[Counted]) -> bool:
        return order[0].amount == 500

    @step
    def same(item: Counted) -> Counted:
        return item

    @step
    def again(lines: list[Counted]) -> Counted:
        return lines[0]

    @step(effect="once", approval=lambda route: route.amount != 500)
    def charge(route: Counted) -> Counted:
        seen.append(route.amount)
        return route

    steps = [
        Agent("order", writes=list[Counted]),
        sane,
        Each("lines", over="order", steps=[same]),
        Choose(
            "route", by=lambda order: order[0].amount, cases={500: Repeat("loop", steps=[again], limit=2)}
        ),
        charge,
    ]
    model.script = [reply.json([{"amount": 5}])]
    pipeline = Pipeline("p", steps=steps)
    async with harness.serve(pipeline):
        result = await (await client.start(pipeline)).result(60)
    assert (runs, seen, result.amount) == ([5], [500], 500)


@pytest.mark.parametrize("kind", [Charge, ChargeByModel, ChargeRecord])
async def test_an_input_and_an_event_are_validated_once_as_json_or_as_instances(harness, client, kind):
    @step
    def both(input: kind, top_up: kind) -> list[int]:
        return [input.amount, top_up.amount]

    pipeline = Pipeline("p", input=kind, steps=[Wait("top_up", event=kind), both])
    async with harness.serve(pipeline):
        for named in (pipeline, "p"):
            for make in (dict, kind):
                run = await client.start(named, make(amount=5))
                await run.send("top_up", make(amount=7))
                assert await run.result(60) == [500, 700]
                assert (await client.start(named, make(amount=5), id=run.id)).id == run.id


async def test_a_tool_its_predicate_and_its_hooks_get_what_was_approved(harness, client, model):
    seen = []

    class Order(Charge):
        id: UUID = Field(default_factory=uuid4)
        lines: list[str] = []

    def note(who):
        def hook(order):
            seen.append((who, order.amount, str(order.id), list(order.lines)))
            order.lines.append(who)
            return True

        return hook

    def find(order):
        note("reconcile")(order)
        return Charge(amount=7)

    def refund(order, result):
        seen.append(("undo", order.amount, str(order.id), list(order.lines)))
        seen.append(result.amount)

    @tool(effect="once", approval=note("predicate"), reconcile=find, undo=refund)
    def pay(order: Order) -> Charge:
        note("tool")(order)
        raise ConnectionError

    model.script = [reply.call("pay", order={"amount": 5}), "done"]
    rule = Constraint("Be sane.", allows=note("constraint"))
    async with harness.serve(Pipeline("p", steps=[Agent("a", tools=[pay])], constraints=[rule])):
        run = await client.start("p")
        request = await approved(client, run)
        await run.cancel(undo=True)
        await has_status(run, "cancelled")
    shown = request.arguments["order"]
    assert (shown["amount"], seen.pop()) == (500, 700)
    assert {who for who, *_ in seen} == {"constraint", "predicate", "tool", "reconcile", "undo"}
    assert [rest for _, *rest in seen] == [[500, shown["id"], []]] * len(seen)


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


async def test_a_callback_and_a_resolution_are_validated_once(harness, client):
    keys = []

    @step(effect="idempotent")
    def later(call: Call) -> Charge | Later:
        keys.append(call.key)
        return Later()

    @step(effect="once")
    def lost() -> Charge:
        raise ConnectionError

    @step
    def both(later: Charge, lost: Charge) -> list[int]:
        return [later.amount, lost.amount]

    async with harness.serve(Pipeline("p", steps=[later, lost, both])):
        for make in (dict, Charge):
            keys.clear()
            run = await client.start("p")
            await run.send((await eventually(lambda: keys))[0], make(amount=5))
            await client.resolve((await open_request(run)).id, happened=make(amount=7))
            assert await run.result(60) == [500, 700]


class Receipt(BaseModel):
    reference: str


@pytest.mark.parametrize("ended", [False, True], ids=["waiting", "cancelled"])
@pytest.mark.parametrize("as_tool", [False, True], ids=["step", "tool"])
async def test_a_resolution_of_the_wrong_shape_is_refused(harness, client, model, as_tool, ended):
    def pay() -> Receipt:
        raise ConnectionError

    model.script = [reply.call("pay"), lambda request: json.dumps(json.loads(request.results[0]))]
    paying = Agent("a", tools=[tool(effect="once")(pay)]) if as_tool else step(effect="once")(pay)
    async with harness.serve(Pipeline("p", steps=[paying])):
        run = await client.start("p")
        doubt = await open_request(run)
        if ended:
            await run.cancel()
            await has_status(run, "cancelled")
        with pytest.raises(InvalidInput, match=r'"properties":\{"reference":\{"type":"string"\}\}'):
            await client.resolve(doubt.id, happened={"ref": 7}, wait=60)
        assert (await client.request(doubt.id)).status == "open"
        await client.resolve(doubt.id, happened={"reference": "R7"}, wait=60)
        await has_status(run, "cancelled" if ended else "completed")
    assert [effect.result for effect in await run.effects()] == [{"reference": "R7"}]


@pytest.mark.parametrize("error", [TypeError, KeyError, ToolError, SystemExit])
async def test_an_event_that_breaks_its_validator_is_refused_and_jams_nothing(harness, client, error):
    class Delivery(BaseModel):
        boxes: int

        @field_validator("boxes")
        @classmethod
        def counted(cls, boxes):
            if boxes < 0:
                raise error("no such count")
            return boxes

    async with harness.serve(Pipeline("p", steps=[Wait("delivery", event=Delivery)])):
        run = await client.start("p")
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)
        await workflow.signal("event", {"name": "delivery", "value": {"boxes": -1}})
        await workflow.signal("event", {"name": "delivery", "value": {"boxes": 3}})
        assert await run.result(20) == {"boxes": 3}
    [refusal] = await entries(run, "refused")
    assert "no such count" in refusal.payload["reason"]


async def test_an_agent_can_be_kept_from_the_input(harness, client, model):
    @step
    def order(input: dict) -> str:
        return input["item"]

    each = Each("lines", over="input.lines", steps=[Agent("line", sees_input=False)])
    blind = Agent("blind", instructions="Say hello.", sees_input=False)
    steps = [order, Agent("buyer", reads=["order"], sees_input=False), each, blind, Agent("usual")]
    model.script = ["done"]
    async with harness.serve(Pipeline("p", steps=steps)):
        await (await client.start("p", {"item": "desks", "lines": ["pens"], "iban": "DE89"})).result(60)
    shown = {r.agent: [word for word in ("desks", "pens", "DE89") if word in r.text] for r in model.requests}
    assert shown == {"buyer": ["desks"], "line": ["pens"], "blind": [], "usual": ["desks", "pens", "DE89"]}


async def test_a_deploy_that_changes_the_type_runs_no_validator_again(harness, client):
    def version(**more):
        fields = {"amount": Annotated[int, AfterValidator(lambda amount: amount * 100)], "raw": bytes}
        kind = type("Order", (BaseModel,), {"__annotations__": fields | dict.fromkeys(more, str), **more})
        return passing_on(kind, lambda: kind(amount=5, raw=b"\xff"), got, Approval("ok", over=["first"]))

    got = []
    async with harness.serve(version()):
        run = await client.start("p")
        first = await open_request(run)
    async with harness.serve(version(currency="EUR")):
        await client.approve(first.id)
        second = await open_request(run, first)
        assert second.arguments == {"first": {"amount": 500, "raw": "base64:/w==", "currency": "EUR"}}
        await client.approve(second.id)
        await client.approve((await open_request(run, first, second)).id)
        await run.result(60)
    assert [dict(order) for order in got] == [{"amount": 500, "raw": b"\xff", "currency": "EUR"}]


async def test_a_large_value_is_stored_away_from_the_event_loop(harness, client):
    threads = set()

    class Line(BaseModel):
        cents: int

        @field_serializer("cents")
        def note_the_thread(self, cents):
            threads.add(threading.current_thread())
            return cents

    @step
    async def lines() -> list[Line]:
        return [Line(cents=cents) for cents in range(5000)]

    @step
    async def total(lines: list[Line]) -> int:
        return sum(line.cents for line in lines)

    async with harness.serve(Pipeline("p", steps=[lines, total])):
        assert await (await client.start("p")).result(60) == sum(range(5000))
    assert threads and threading.current_thread() not in threads
