"""A value's validators run once, however often and wherever it is read."""

from dataclasses import dataclass
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, field_serializer, field_validator, model_validator

from perdure import (
    Agent,
    Approval,
    Call,
    Choose,
    Constraint,
    Each,
    Later,
    Pipeline,
    Repeat,
    Wait,
    check,
    step,
    tool,
)
from perdure.testing import eventually, reply
from tests.integration.usercode.passing import approved, passing_on
from tests.waiting import has_status, open_request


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
