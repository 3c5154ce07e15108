"""An approver's edit is validated, is what runs, and starts the votes again."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, SecretStr, model_validator

from perdure import (
    Agent,
    Approval,
    Choose,
    Conflict,
    Constraint,
    Each,
    InvalidInput,
    Pipeline,
    Wait,
    check,
    step,
    tool,
)
from perdure.testing import reply
from perdure.workers.strict_json import parse_json
from tests.paying import INVOICE, Invoice, Payments, each_form
from tests.repairs import audited
from tests.waiting import entries, open_request, open_requests


@each_form
async def test_an_edit_is_what_runs_and_everyone_approves_it(harness, client, model, form):
    bank = Payments(model)
    async with harness.serve(bank.pipeline(form, quorum=2, editable=["cents"], amount="cents", expires=3600)):
        run = await client.start("pay", INVOICE)
        first = await open_request(run)
        await client.approve(first.id, by="ada")
        for edits, why in [
            ({"vendor": "Evil"}, "can't be edited"),
            ({"cents": -5}, "greater than 0"),
            ({"cents": "lots"}, "valid integer"),
            ({"cents.x": 1}, "can't be edited"),
            ([1], "malformed"),
        ]:
            with pytest.raises(InvalidInput, match=why):
                await client.approve(first.id, by="bob", edits=edits)
        await client.approve(first.id, by="bob", edits={"cents": 900}, reason="Discount.")
        second = await open_request(run, first)
        assert (second.replaces, [each.by for each in second.votes], bank.paid) == (first.id, ["bob"], [])
        assert [(each["was"], each["now"], each["by"]) for each in second.edits] == [(1000, 900, "bob")]
        assert abs(second.expires_at - first.expires_at) < timedelta(seconds=30)
        with pytest.raises(Conflict, match=second.id):
            await client.approve(first.id, by="cleo")
        await client.approve(second.id, by="ada")
        result = await run.result(60)
    assert bank.paid == [INVOICE | {"cents": 900}]
    if form == "tool":
        assert "bob edited your call of pay" in result and "cents from 1000 to 900" in result
    await audited(client, run)


async def test_an_edit_that_changes_nothing_is_a_vote(harness, client, model):
    bank = Payments(model)
    async with harness.serve(bank.pipeline("tool", quorum=2, editable=["cents"])):
        run = await client.start("pay", INVOICE)
        request = await open_request(run)
        await client.approve(request.id, by="ada", edits={"cents": 1000})
        with pytest.raises(Conflict):
            await client.approve(request.id, by="ada", edits={"cents": 1000})
        await client.approve(request.id, by="bob")
        await run.result(60)
    assert (bank.paid, await entries(run, "edit")) == ([INVOICE], [])


async def test_an_edit_meets_the_constraints_and_stays_gated_below_the_predicate(harness, client, model):
    paid = []

    @tool(effect="once", approval=lambda cents: cents > 500, quorum=2, editable=["cents"])
    def pay(vendor: str, cents: int) -> None:
        paid.append(cents)

    rule = Constraint("Pay at most 50 dollars.", tools=[pay], allows=lambda cents: cents <= 5000)
    model.script = [reply.call("pay", **INVOICE), reply.text("Done.")]
    async with harness.serve(Pipeline("pay", steps=[Agent("clerk", tools=[pay])], constraints=[rule])):
        run = await client.start("pay")
        first = await open_request(run)
        with pytest.raises(InvalidInput, match="at most 50 dollars"):
            await client.approve(first.id, by="ada", edits={"cents": 9000})
        await client.approve(first.id, by="ada", edits={"cents": 100})
        second = await open_request(run, first)
        assert (second.status, paid) == ("open", [])
        await client.approve(second.id, by="bob")
        await run.result(60)
    assert paid == [100]


async def test_checks_and_earlier_approvals_see_the_edit(harness, client):
    @check
    def small(input: Invoice) -> bool:
        return input.cents < 5000

    bank = Payments()
    async with harness.serve(
        bank.pipeline("approval", before=[small, Approval("manager")], editable=["input.cents"])
    ):
        run = await client.start("pay", INVOICE)
        seen = [await open_request(run)]
        await client.approve(seen[0].id, by="max")
        seen.append(await open_request(run, *seen))
        await client.approve(seen[1].id, by="ada", edits={"cents": 9000})
        for step_name in ("small", "manager", "sign_off"):
            seen.append(request := await open_request(run, *seen))
            assert (request.step, request.arguments["input"]["cents"], bank.paid) == (step_name, 9000, [])
            await client.approve(request.id, by="max")
        await run.result(60)
    assert [each.step for each in request.waived] == ["small"] and request.edits[0]["by"] == "ada"
    assert bank.paid == [INVOICE | {"cents": 9000}]
    await audited(client, run)


async def test_an_edit_is_refused_where_the_run_would_act_on_the_old_value(harness, client):
    @step
    def total(input: Invoice) -> int:
        return input.cents + 5

    @step(effect="once")
    def pay(total: int) -> None: ...

    gate = {"editable": ["cents"]}
    route = Choose("route", by=lambda input: input.cents > 500, cases={True: [total], False: []})
    derived = Pipeline("derived", input=Invoice, steps=[total, Approval("ok", **gate), pay])
    chosen = Pipeline("chosen", input=Invoice, steps=[route, Approval("ok", **gate)])
    async with harness.serve(derived, chosen):
        for name, why in [("derived", "pay would go by 'total'"), ("chosen", "route chose by the old value")]:
            request = await open_request(run := await client.start(name, INVOICE))
            with pytest.raises(Conflict, match=why):
                await client.approve(request.id, edits={"cents": 1})
            assert (await run.state())["input"].version == 1
            assert (await client.request(request.id)).status == "open"


async def test_a_rollback_keeps_an_edit_unless_it_goes_back_to_before_it(harness, client):
    pipeline = Pipeline(
        "pay", input=Invoice, steps=[Approval("ok", editable=["cents"]), Wait("later", event=str)]
    )
    async with harness.serve(pipeline):
        run = await client.start(pipeline, INVOICE)
        first = await open_request(run)
        await client.approve(first.id, edits={"cents": 900})
        await run.send("later", "now")
        await run.result(60)
        await run.rollback("later")
        assert (await run.state())["input"].value["cents"] == 900
        await run.rollback(first.seq - 1)
        assert (await open_request(run, first)).arguments["input"]["cents"] == 1000


async def test_each_item_is_edited_alone(harness, client):
    paid = []

    @step(effect="once", approval=True, editable=["cents"])
    def pay(item: Invoice) -> None:
        paid.append(item.cents)

    pipeline = Pipeline(
        "all", input=list[Invoice], steps=[Each("each", over="input", steps=[pay], concurrency=2)]
    )
    async with harness.serve(pipeline):
        run = await client.start(pipeline, [INVOICE, INVOICE])
        one, other = await open_requests(run, 2)
        await client.approve(one.id, edits={"cents": 7})
        await client.approve(other.id)
        await run.result(60)
    assert sorted(paid) == [7, 1000]
    await audited(client, run)


class Order(BaseModel):
    dollars_as_cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]
    rate: Decimal
    key: SecretStr
    note: str


async def test_other_fields_arrive_as_they_left_and_no_validator_runs_twice(harness, client):
    got = []

    @step(effect="once", approval=True, editable=["note", "rate", "dollars_as_cents"])
    def pay(input: Order) -> None:
        got.append((input.dollars_as_cents, input.rate, input.key.get_secret_value(), input.note))

    async with harness.serve(Pipeline("pay", input=Order, steps=[pay])):
        for edits in (
            parse_json(b'{"note": "b", "rate": 1234567890123456.78}', ""),
            {"dollars_as_cents": 450},
        ):
            run = await client.start(
                "pay", {"dollars_as_cents": 5, "rate": "1.5", "key": "hunter2", "note": "a"}
            )
            await client.approve((await open_request(run)).id, edits=edits)
            await run.result(60)
            assert "hunter2" not in repr(await run.ledger())
    assert got == [
        (500, Decimal("1234567890123456.78"), "hunter2", "b"),
        (450, Decimal("1.5"), "hunter2", "a"),
    ]


class Line(BaseModel):
    quantity: int
    total: int = 0

    @model_validator(mode="after")
    def add_up(self):
        self.total = self.quantity * 10
        return self


async def test_what_a_validator_makes_of_an_edit_is_shown_before_it_is_approved(harness, client):
    async with harness.serve(Pipeline("buy", input=Line, steps=[Approval("ok", editable=["quantity"])])):
        run = await client.start("buy", {"quantity": 2})
        first = await open_request(run)
        await client.approve(first.id, edits={"quantity": 3})
        second = await open_request(run, first)
    assert (second.arguments["input"], second.votes) == ({"quantity": 3, "total": 30}, [])
