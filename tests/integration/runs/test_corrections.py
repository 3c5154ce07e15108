"""A corrected value redoes what depended on it, and a run and its forks never both pay unasked."""

import asyncio

import pytest
from pydantic import BaseModel, Field, field_validator

from perdure import (
    Agent,
    Approval,
    Choose,
    Conflict,
    Each,
    Pipeline,
    Repeat,
    RunFailed,
    Wait,
    check,
    step,
    tool,
)
from perdure.testing import eventually, reply
from tests.waiting import entries, has_status, open_request


@step
def order(input: int) -> int:
    return input


@step
def total(order: int) -> int:
    return order


@step
def filing() -> str:
    return "filed"


def paying(paid, **options):
    @step(effect="once", **options)
    def pay(order: int) -> int:
        paid.append(order)
        return order

    return pay


def large(by):
    return Choose("route", by=by, cases={True: [Approval("large", over=["order"])], False: []})


@pytest.mark.parametrize(
    ("steps", "place"),
    [
        ([large(lambda order: order > 1000), filing], "route"),
        ([total, large(lambda total: total > 1000), filing], "total"),
        ([total, filing, large(lambda total: total > 1000)], "total"),
    ],
    ids=["chosen from it", "chosen from what was made of it", "yet to be chosen from that"],
)
async def test_a_correction_cannot_slip_past_the_choice_of_an_approval(harness, client, steps, place):
    paid = []
    async with harness.serve(
        Pipeline("p", input=int, steps=[order, *steps, Wait("go", event=bool), paying(paid)])
    ):
        parent = await client.start("p", 5)
        await has_status(parent, "waiting")
        await parent.send("go", True)
        await parent.result(60)
        correction = {"values": {"order": 99_999}, "effects": True}
        with pytest.raises(Conflict, match=f"at or before the step {place!r}"):
            await parent.fork(harness.unique("late"), at="filing", **correction)
        fork = await parent.fork(harness.unique("early"), at=place, **correction)
        request = await open_request(fork)
    assert (request.step, request.arguments, paid) == ("large", {"order": 99_999}, [5])


@pytest.mark.parametrize(
    "decided",
    [
        Each("made", over=lambda order: [order], steps=[step(name="line")(lambda item: item)]),
        Repeat("made", steps=[step(name="turn")(lambda: 1)], until=lambda order: order < 10, limit=3),
        Choose("made", by=lambda: 1, cases={1: check(name="small")(lambda order: order < 10)}),
    ],
    ids=["a list", "a loop's end", "a check inside a finished step"],
)
async def test_what_was_listed_or_decided_from_the_old_value_names_the_place_to_cut(harness, client, decided):
    async with harness.serve(Pipeline("p", input=int, steps=[order, decided, filing])):
        run = await client.start("p", 5)
        await run.result(60)
        before = await run.ledger()
        with pytest.raises(Conflict, match=r"at or before the step '(made|made#0|small)'"):
            await run.fork(harness.unique("fork"), at="filing", values={"order": 50})
        with pytest.raises(Conflict, match=r"at or before the step '(made|made#0|small)'"):
            await run.rollback("filing", values={"order": 50})
    assert await run.ledger() == before


async def test_a_check_of_the_old_value_is_made_again_and_what_decided_nothing_is_kept(harness, client):
    small = check(name="small")(lambda order: order < 10)
    async with harness.serve(Pipeline("p", input=int, steps=[order, small, total, filing])):
        parent = await client.start("p", 5)
        await parent.result(60)
        fork = await parent.fork(harness.unique("fork"), at="filing", values={"order": 50})
        failure = await open_request(fork)
        assert (failure.kind, failure.arguments) == ("check_failed", {"order": 50})
        await client.approve(failure.id)
        await fork.result(60)
    assert (await fork.state())["total"].value == 5


async def test_a_rollback_takes_a_correction_and_a_later_one_keeps_it(harness, client):
    paid = []
    steps = [order, filing, large(lambda order: order > 1000), Wait("go", event=bool), paying(paid)]
    async with harness.serve(Pipeline("p", input=int, steps=steps)):
        run = await client.start("p", 5)
        await has_status(run, "waiting")
        done = await harness.cli("rollback", run.id, "--to", "route", "--set", "order=99999")
        assert done.code == 0, done.stderr
        first = await open_request(run)
        await run.rollback("filing")
        second = await open_request(run, first)
        assert first.arguments == second.arguments == {"order": 99_999}
        await run.rollback("order")
        await run.send("go", True)
        await run.result(60)
    assert paid == [5]


async def test_a_correction_is_taken_as_written_and_a_validator_may_refuse_it(harness, client):
    class Order(BaseModel):
        cents: int
        number: int = Field(default_factory=iter(range(100)).__next__)

        @field_validator("cents")
        @classmethod
        def from_dollars(cls, dollars):
            if dollars == 13:
                raise ValueError("unlucky")
            return dollars * 100

    paid = []

    @step(effect="once", approval=True)
    def pay(input: Order) -> None:
        paid.append(input.model_dump())

    async with harness.serve(Pipeline("p", input=Order, steps=[pay])):
        parent = await client.start("p", {"cents": 5})
        await open_request(parent)
        await parent.cancel()
        for name, value in [("json", {"cents": 700}), ("instance", Order(cents=7))]:
            fork = await parent.fork(harness.unique(name), values={"input": value}, effects=True)
            request = await open_request(fork)
            await client.approve(request.id)
            await fork.result(60)
            assert paid[-1] == request.arguments["input"] and paid[-1]["cents"] == 700
        refused = await parent.fork(harness.unique("refused"), values={"input": {"cents": 13}})
        with pytest.raises(RunFailed, match="cents: Value error, unlucky"):
            await refused.result(60)


@pytest.mark.parametrize("first_to_pay", ["parent", "fork"])
async def test_a_waiting_run_and_its_fork_do_not_both_pay_without_consent(harness, client, first_to_pay):
    paid = []
    async with harness.serve(Pipeline("p", input=int, steps=[order, paying(paid, approval=True)])):
        parent = await client.start("p", 5)
        request = await open_request(parent)
        fork = await parent.fork(harness.unique("fork"), values={"order": 7}, effects=True)
        assert fork.id in (await client.request(request.id)).why
        runs = [parent, fork] if first_to_pay == "parent" else [fork, parent]
        requests = [await open_request(run) for run in runs]
        await client.approve(requests[0].id)
        amount = await runs[0].result(60)
        await client.approve(requests[1].id)
        consent = await open_request(runs[1], requests[1])
        assert (consent.repeats["run"], consent.repeats["arguments"]) == (runs[0].id, {"order": amount})
        assert paid == [amount]
        await client.approve(consent.id)
        await runs[1].result(60)
    assert sorted(paid) == [5, 7]


@pytest.mark.parametrize("gated", [False, True], ids=["approval step", "gated call"])
async def test_of_relatives_approved_at_once_one_pays(harness, client, gated):
    paid = []
    steps = [paying(paid, approval=True)] if gated else [Approval("ok", over=["order"]), paying(paid)]
    async with harness.serve(Pipeline("p", input=int, steps=[order, *steps])):
        runs = [await client.start("p", 5)]
        await open_request(runs[0])
        for number in range(1, 4):
            runs.append(await runs[number // 2].fork(harness.unique(f"fork{number}"), effects=True))
        requests = [await open_request(run) for run in runs]
        await asyncio.gather(*(client.approve(request.id) for request in requests))

        async def completed_by_keeping_the_first_payment():
            shown = [await run.show() for run in runs]
            for consent in (request for each in shown for request in each.requests):
                assert consent.repeats and consent.id not in [request.id for request in requests]
                if consent.repeats["status"] == "happened":
                    await client.reject(consent.id)
            return all(each.status == "completed" for each in shown)

        await eventually(completed_by_keeping_the_first_payment)
        assert [await run.result() for run in runs] == [5] * 4
    assert paid == [5]


async def test_an_agent_hears_of_a_relatives_payment_and_erasure_leaves_only_the_fact(harness, client, model):
    paid = []

    @tool(effect="once")
    def pay(memo: str) -> str:
        paid.append(memo)
        return "paid"

    model.script = lambda r: r.results[0] if r.turn else reply.call("pay", memo=f"memo of {r.run}")
    async with harness.serve(Pipeline("p", steps=[Wait("go", event=bool), Agent("a", tools=[pay])])):
        parent = await client.start("p")
        await has_status(parent, "waiting")
        fork = await parent.fork(harness.unique("fork"), effects=True)
        await fork.send("go", True)
        await fork.result(60)
        stranger = await client.for_tenant(harness.unique("other")).start("p", id=parent.id)
        await stranger.send("go", True)
        assert await stranger.result(60) == "paid"
        await parent.send("go", True)
        consent = await open_request(parent)
        assert consent.repeats["arguments"] == {"memo": f"memo of {fork.id}"}
        await client.erase(fork.id)
        repeats = (await client.request(consent.id)).repeats
        assert (repeats["run"], repeats["status"], repeats["arguments"]) == (fork.id, "happened", None)
        await client.reject(consent.id)
        assert "still stands" in await parent.result(60)
    assert f"memo of {fork.id}" not in repr(await parent.ledger())
    assert (len(paid), len(await entries(parent, "request"))) == (2, 1)
