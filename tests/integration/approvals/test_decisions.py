"""A decision covers exactly what was shown, and is used once."""

import asyncio
import contextlib
import itertools
import time

import pytest
from pydantic import BaseModel
from temporalio.service import RPCError

from perdure import (
    Agent,
    Approval,
    Call,
    Conflict,
    Evidence,
    Forbidden,
    Pipeline,
    RunFailed,
    ToolError,
    check,
    step,
    tool,
)
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually, reply
from tests.waiting import entries, has_status, open_request


class Bank:
    def __init__(self, **options):
        self.paid = []

        @tool(effect="once", **{"approval": True} | options)
        def pay(call: Call, cents: int) -> str:
            self.paid.append(cents)
            return "paid"

        self.pay = pay


def paying(*tools, **options):
    return Pipeline("paying", steps=[Agent("agent", tools=tools)], **options)


def report(request):
    return reply.text(" | ".join(m["content"] for m in request.messages if m["role"] == "tool"))


def turns(*replies):
    return lambda request: replies[request.turn] if request.turn < len(replies) else report(request)


async def test_what_was_approved_is_paid_though_the_model_would_now_say_more(harness, client, model):
    bank = Bank()
    amounts = iter([10, 1000])
    model.script = lambda request: report(request) if request.turn else reply.call("pay", cents=next(amounts))
    async with harness.serve(paying(bank.pay)):
        run = await client.start("paying")
        request = await open_request(run)
    async with harness.serve(paying(bank.pay)):
        await client.approve(request.id)
        await run.result(60)
    assert (request.arguments, bank.paid) == ({"cents": 10}, [10])


async def test_of_approve_approve_and_reject_at_once_one_stands(harness, client, model):
    bank = Bank()
    model.script = turns(reply.call("pay", cents=10))
    async with harness.serve(paying(bank.pay)):
        for order in set(itertools.permutations(["approve", "approve", "reject"])):
            bank.paid.clear()
            run = await client.start("paying")
            request = await open_request(run)
            sending = [getattr(client, verdict)(request.id, wait=60) for verdict in order]
            answers = await asyncio.gather(*sending, return_exceptions=True)
            await run.result(60)
            assert sum(isinstance(answer, Conflict) for answer in answers) == 2
            [decision] = await entries(run, "decision")
            assert bank.paid == ([10] if decision.facts["status"] == "approved" else [])


async def test_a_repeated_approval_does_not_release_the_next_payment(harness, client, model):
    bank = Bank()
    model.script = turns(reply.call("pay", cents=10), reply.call("pay", cents=10))
    async with harness.serve(paying(bank.pay)):
        run = await client.start("paying")
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)
        first = await open_request(run)
        await workflow.signal("approve", {"id": first.id})
        second = await open_request(run, first)
        await workflow.signal("approve", {"id": first.id})
        [refusal] = await eventually(lambda: entries(run, "refused"))
        assert "used already" in refusal.payload["reason"]
        assert (bank.paid, (await client.request(second.id)).status) == ([10], "open")
        await client.reject(second.id, by="cfo", reason="Once is enough.")
        assert await run.result(60) == "paid | Not run. Rejected by cfo. Reason: Once is enough."
    assert bank.paid == [10]


async def test_at_the_very_deadline_ledger_status_and_effect_agree(harness, client, model):
    bank = Bank(expires=6)
    model.script = lambda request: (
        report(request) if request.turn else reply.call("pay", cents=int(request.run[-1]))
    )
    temporal = await connect_temporal(harness.settings)

    async def approve_near_deadline(number, offset):
        run = await client.start("paying", id=f"{harness.unique('due')}-{number}")
        [opened] = await eventually(lambda: entries(run, "request"))
        deadline = (await client.request(opened.facts["request"])).expires_at
        await asyncio.sleep(deadline.timestamp() + offset - time.time())
        with contextlib.suppress(RPCError):  # The run may have ended.
            await temporal.get_workflow_handle(run.id).signal("approve", {"id": opened.facts["request"]})
        result = await run.result(60)
        request = await client.request(opened.facts["request"])
        decisions, expiries = await entries(run, "decision"), await entries(run, "expired")
        if number in bank.paid:
            assert (request.status, result, expiries) == ("used", "paid", [])
            assert decisions[0].at < deadline
        else:
            assert (request.status, decisions, len(expiries)) == ("expired", [], 1)
            assert "expired" in result

    async with harness.serve(paying(bank.pay)):
        offsets = enumerate([-6, -0.1, -0.05, -0.02, -0.01, 0])
        await asyncio.gather(*itertools.starmap(approve_near_deadline, offsets))
    # Those in between may go either way.
    assert (0 in bank.paid, 5 in bank.paid) == (True, False)


async def test_a_new_policy_voids_open_requests_and_they_are_asked_again(harness, client, model):
    bank = Bank()

    def app(policy):
        return paying(bank.pay, policy=policy), Pipeline("gate", steps=[Approval("ok")], policy=policy)

    def script(request):
        return report(request) if request.results == ["paid"] else reply.call("pay", cents=10)

    model.script = script
    async with harness.serve(*app("2026-01")):
        runs = [await client.start("paying"), await client.start("gate")]
        old = [await open_request(run) for run in runs]
    async with harness.serve(*app("2026-02")):
        for run, request in zip(runs, old, strict=True):
            new = await open_request(run, request)
            assert (request.policy, new.policy, bank.paid[1:]) == ("2026-01", "2026-02", [])
            with pytest.raises(Conflict, match="void"):
                await client.approve(request.id)
            await client.approve(new.id)
            await run.result(60)
    assert new.changes == [{"kind": "policy", "name": "policy", "was": "2026-01", "now": "2026-02"}]
    assert 'policy was "2026-01" and is now "2026-02"' in await runs[0].result()
    assert bank.paid == [10]


async def test_an_approval_is_void_if_the_active_mailbox_has_changed(harness, client, model):
    world = {"mailbox": "test@example.com"}
    forwarded = []

    @tool(effect="read")
    def active_mailbox() -> str:
        return world["mailbox"]

    @tool(effect="once", approval=True)
    def enable_forwarding() -> str:
        forwarded.append(world["mailbox"])
        return "on"

    model.script = turns(reply.call("active_mailbox"), reply.call("enable_forwarding"))
    async with harness.serve(paying(active_mailbox, enable_forwarding)):
        run = await client.start("paying")
        request = await open_request(run)
        assert [seen["tool"] for seen in request.observations] == ["active_mailbox"]
        world["mailbox"] = "ceo@example.com"
        await client.approve(request.id)
        result = await run.result(60)
    assert forwarded == []
    assert 'was "test@example.com" and is now "ceo@example.com"' in result
    assert (await client.request(request.id)).status == "void"


async def test_an_approval_step_rechecks_the_reads_in_its_lineage_and_no_others(harness, client):
    world = {"price": 100, "weather": "sun"}

    @step(effect="read")
    def price() -> int:
        return world["price"]

    @step(effect="read")
    def weather() -> str:
        return world["weather"]

    @step
    def order(price: int) -> int:
        return 2 * price

    async with harness.serve(Pipeline("buy", steps=[price, weather, order, Approval("ok", over=["order"])])):
        run = await client.start("buy")
        first = await open_request(run)
        world["price"] = 150
        await client.approve(first.id)
        second = await open_request(run, first)
        assert [(each["name"], each["was"], each["now"]) for each in second.changes] == [("price", 100, 150)]
        world["weather"] = "rain"
        await client.approve(second.id)
        assert await run.result(60) == 200


async def test_a_change_that_one_approver_has_seen_is_shown_to_the_next_and_voids_nothing(harness, client):
    world = {"price": 100}

    @step(effect="read")
    def price() -> int:
        return world["price"]

    steps = [price, Approval("buyer", over=["price"]), Approval("finance", over=["price"])]
    async with harness.serve(Pipeline("buy", steps=steps)):
        run = await client.start("buy")
        first = await open_request(run)
        world["price"] = 150
        await client.approve(first.id)
        second = await open_request(run, first)
        await client.approve(second.id)
        third = await open_request(run, first, second)
        assert (third.step, [change["now"] for change in third.changes]) == ("finance", [150])
        await client.approve(third.id)
        await run.result(60)


async def test_own_writes_and_noise_void_nothing(harness, client, model):
    bank, clock = Bank(), itertools.count()

    class Balance(BaseModel):
        cents: int
        as_of: int

    @tool(effect="read", counts=lambda balance: balance.cents)
    def balance() -> Balance:
        return Balance(cents=100 - sum(bank.paid), as_of=next(clock))

    model.script = turns(reply.call("balance"), reply.call("pay", cents=10), reply.call("pay", cents=20))
    async with harness.serve(paying(balance, bank.pay)):
        run = await client.start("paying")
        first = await open_request(run)
        await client.approve(first.id)
        second = await open_request(run, first)
        assert [(each["was"]["cents"], each["now"]["cents"]) for each in second.changes] == [(100, 90)]
        await client.approve(second.id)
        await run.result(60)
    assert (bank.paid, await entries(run, "void")) == ([10, 20], [])


async def test_a_predicate_gates_only_what_it_names_and_roles_are_enforced(harness, client, model):
    bank = Bank(approval=lambda cents: cents > 50_000, roles=["finance"])
    model.script = turns(reply.call("pay", cents=50_000), reply.call("pay", cents=50_001))
    async with harness.serve(paying(bank.pay)):
        run = await client.start("paying")
        request = await open_request(run)
        assert (bank.paid, request.roles) == ([50_000], ["finance"])
        with pytest.raises(Forbidden, match="needs one of these roles: finance"):
            await client.approve(request.id, roles=["support"])
        await client.approve(request.id, roles=["finance"], wait=60)
        await run.result(60)
    assert bank.paid == [50_000, 50_001]


async def test_an_unsure_agent_asks_a_person(harness, client, model):
    model.script = turns(reply.call("ask_person", question="Euros or dollars?"))
    async with harness.serve(Pipeline("unsure", steps=[Agent("agent", ask=True)])):
        run = await client.start("unsure")
        question = await open_request(run)
        assert (question.kind, question.why) == ("question", "Euros or dollars?")
        await client.resolve(question.id, happened="Euros.", by="finance")
        assert await run.result(60) == "finance answers: Euros."


async def test_a_retried_step_does_not_reuse_its_approval(harness, client):
    world = {"open": False}

    @step(effect="once", approval=True)
    def pay() -> str:
        if not world["open"]:
            raise ToolError("The bank is closed.")
        return "paid"

    async with harness.serve(Pipeline("gated", steps=[pay])):
        run = await client.start("gated")
        first = await open_request(run)
        await client.approve(first.id)
        assert "The bank is closed." in (await has_status(run, "failed")).error
        world["open"] = True
        await run.retry()
        await client.approve((await open_request(run, first)).id)
        assert await run.result(60) == "paid"


def checked_purchase(world, paid, limit=100, **options):
    @step(effect="read")
    def vendors() -> list[str]:
        return world["vendors"]

    @step
    def vendor(vendors: list[str]) -> str:
        return "Acme"

    @step
    def cents(input: int) -> int:
        return input

    @check
    def listed(vendor: str, evidence: Evidence) -> bool:
        return vendor in evidence.observed("vendors", at="vendor") and vendor in evidence.observed("vendors")

    @check(roles=["finance"])
    def affordable(cents: int) -> bool:
        """The price is within the limit."""
        return cents <= limit

    @step(effect="once", approval=True)
    def pay(vendor: str, cents: int) -> str:
        paid.append(cents)
        return "paid"

    return Pipeline("purchase", input=int, steps=[vendors, vendor, cents, listed, affordable, pay], **options)


async def test_a_failed_check_halts_until_it_is_waived_or_the_run_is_ended(harness, client):
    paid = []
    async with harness.serve(checked_purchase({"vendors": ["Acme"]}, paid)):
        waived, ended = await client.start("purchase", 150), await client.start("purchase", 999)
        failure = await open_request(waived)
        assert (failure.kind, failure.tool, failure.arguments) == (
            "check_failed",
            "affordable",
            {"cents": 150},
        )
        assert failure.description == "The price is within the limit."
        await client.approve(failure.id, reason="Agreed with the CFO.")
        payment = await open_request(waived, failure)
        assert payment.tool == "pay"
        await client.approve(payment.id)
        assert await waived.result(60) == "paid"

        await client.reject((await open_request(ended)).id)
        with pytest.raises(RunFailed, match="affordable"):
            await ended.result(60)
    assert paid == [150]


async def test_a_verdict_is_reached_again_when_the_policy_or_an_observation_changes(harness, client):
    paid, world = [], {"vendors": ["Acme"]}
    async with harness.serve(checked_purchase(world, paid)):
        delisted, repriced = await client.start("purchase", 10), await client.start("purchase", 90)
        old = await open_request(repriced)
        payment = await open_request(delisted)
        world["vendors"] = ["Globex"]
        await client.approve(payment.id)
        failure = await open_request(delisted, payment)
        assert (failure.kind, failure.tool) == ("check_failed", "listed")
    world["vendors"] = ["Acme"]
    async with harness.serve(checked_purchase(world, paid, limit=50, policy="2")):
        failure = await open_request(repriced, old)
        assert (failure.kind, failure.tool, failure.policy) == ("check_failed", "affordable", "2")
        assert (await client.request(old.id)).status == "void"
    assert paid == []
