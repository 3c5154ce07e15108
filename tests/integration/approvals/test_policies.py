"""Quorums, the bar on approving one's own run, reminders and escalation."""

import asyncio
from datetime import timedelta
from itertools import pairwise

import pytest

from perdure import (
    Agent,
    Approval,
    Conflict,
    Escalate,
    Forbidden,
    InvalidInput,
    Pipeline,
    Resident,
    RunFailed,
    Wakeup,
    tool,
)
from perdure.client.temporal import connect_temporal
from perdure.definitions import App
from perdure.testing import eventually, reply
from tests.paying import INVOICE, Payments, each_form
from tests.repairs import audited
from tests.waiting import entries, open_request


@each_form
async def test_a_quorum_takes_different_people_and_not_the_starter(harness, client, model, form):
    bank = Payments(model)
    async with harness.serve(bank.pipeline(form, quorum=2, exclude_starter=True)):
        run = await client.start("pay", INVOICE, by="billing", on_behalf_of="Sam@example.com")
        request = await open_request(run)
        assert [each["name"] for each in request.starters] == ["Sam@example.com", "billing"]
        for starter in ("billing", "sam@example.com", " \uff33AM@example.com\u200b"):
            with pytest.raises(Forbidden, match="started the run"):
                await client.approve(request.id, by=starter)
        await client.approve(request.id, by="ada", reason="Fine.")
        with pytest.raises(Conflict, match=r"approved the request .* already"):
            await client.approve(request.id, by="ADA ")
        half = await client.request(request.id)
        assert (half.status, half.quorum, bank.paid) == ("open", 2, [])
        await client.approve(request.id, by="bob", roles=["approver"])
        await run.result(60)
    whole = await client.request(request.id)
    assert [(each.by, each.verified, each.reason) for each in whole.votes] == [
        ("ada", False, "Fine."),
        ("bob", True, ""),
    ]
    assert bank.paid == [INVOICE] and [effect.tool for effect in whole.effects] == ["pay"]
    await audited(client, run)


async def test_one_rejection_ends_it_whoever_has_voted(harness, client, model):
    bank = Payments(model)
    async with harness.serve(bank.pipeline("approval", quorum=3, exclude_starter=True)):
        run = await client.start("pay", INVOICE, by="sam")
        request = await open_request(run)
        await client.approve(request.id, by="ada")
        await client.approve(request.id, by="bob")
        await client.reject(request.id, by="sam", reason="My mistake.")
        with pytest.raises(RunFailed, match="My mistake"):
            await run.result(60)
    assert bank.paid == []


async def test_signals_and_the_cli_keep_the_same_rules(harness, client, model):
    bank, temporal = Payments(model), await connect_temporal(harness.settings)
    async with harness.serve(bank.pipeline("tool", quorum=2, exclude_starter=True, editable=["cents"])):
        run = client.run(harness.unique("signalled"))
        workflow = await temporal.start_workflow(
            "pay", INVOICE, id=run.id, task_queue=harness.task_queue, memo={"by": "sam"}
        )
        request = await open_request(run)
        for body in ({}, {"by": "sam"}, {"by": "sam", "edits": {"cents": 1}}, {"by": "ada"}, {"by": "ada"}):
            await workflow.signal("approve", {"id": request.id} | body)
        await eventually(lambda: _has(run, "refused", 4))
        codes = [entry.facts["code"] for entry in await entries(run, "refused")]
        assert codes == ["invalid_input", "forbidden", "forbidden", "conflict"]

        edited = await harness.cli("approve", request.id, "--by", "bob", "--edit", "cents=900")
        second = await open_request(run, request)
        assert f"{second.id} replaces it" in edited.stdout and "1 of the 2" in edited.stdout
        shown = (await harness.cli("inbox", second.id)).stdout
        assert "from 1000 to 900, by bob (claimed)" in shown and "approved by bob (claimed)" in shown
        await workflow.signal("approve", {"id": second.id, "by": "ada"})
        await run.result(60)
    assert bank.paid == [INVOICE | {"cents": 900}]


async def _has(run, kind, count):
    return len(await entries(run, kind)) >= count


async def test_votes_do_not_outlive_a_rollback_or_pass_to_a_fork(harness, client, model):
    bank = Payments(model)
    async with harness.serve(bank.pipeline("approval", quorum=2, exclude_starter=True)):
        run = await client.start("pay", INVOICE, by="sam")
        first = await open_request(run)
        await client.approve(first.id, by="ada")
        fork = await run.fork(harness.unique("fork"), effects=True, by="fay")
        theirs = await open_request(fork)
        for starter in ("sam", "fay"):
            with pytest.raises(Forbidden):
                await client.approve(theirs.id, by=starter)
        await run.rollback("sign_off")
        second = await open_request(run, first)
        assert theirs.votes == second.votes == []
        assert (await client.request(first.id)).replaced_by == second.id
        await client.approve(second.id, by="bob")
        await run.cancel()
        with pytest.raises(Conflict):
            await client.approve(second.id, by="ada")
        await client.erase(fork.id)
    assert bank.paid == []
    await audited(client, run, fork)


async def test_a_deploy_that_raises_the_quorum_asks_again(harness, client, model):
    bank = Payments(model)
    async with harness.serve(bank.pipeline("approval")):
        run = await client.start("pay", INVOICE)
        first = await open_request(run)
    async with harness.serve(bank.pipeline("approval", quorum=2)):
        await client.approve(first.id, by="ada")
        second = await open_request(run, first)
    assert (second.quorum, second.changes[0]["name"], bank.paid) == (2, "quorum", [])


async def test_the_sender_of_a_message_is_the_starter_of_a_residents_task(harness, client, model):
    @tool(effect="once", approval=True, exclude_starter=True)
    def refund() -> None: ...

    pipeline = Pipeline("help", input=Wakeup, steps=[Agent("desk", tools=[refund])])
    model.script = [reply.call("refund"), reply.text("Done.")]
    async with harness.serve(App([Resident("desk", pipeline)])):
        ours = client.for_tenant(harness.unique("desk"))
        await ours.resident("desk").send("Refund me.", by="sam")
        [request] = await eventually(ours.inbox)
        with pytest.raises(Forbidden):
            await ours.approve(request.id, by="sam")


async def test_reminders_repeat_and_an_escalation_widens_the_roles(harness, client, model):
    bank, policy = (
        Payments(model),
        {"remind": 0.3, "escalate": Escalate(after=timedelta(seconds=4), roles=["cfo"])},
    )
    async with harness.serve(bank.pipeline("step", roles=["finance"], quorum=2, **policy)):
        run = await client.start("pay", INVOICE)
        request = await open_request(run)
        await client.approve(request.id, by="ada", roles=["finance"])
        await eventually(lambda: entries(run, "escalated"))
        await eventually(lambda: _has(run, "reminded", 2))
        now = await client.request(request.id)
        assert (request.roles, now.roles, now.escalated, len(now.votes)) == (
            ["finance"],
            ["finance", "cfo"],
            True,
            1,
        )
        with pytest.raises(Forbidden):
            await client.approve(request.id, by="eve", roles=["sales"])
        await client.approve(request.id, by="cleo", roles=["cfo"])
        await run.result(60)
    [asked], [escalated] = await entries(run, "request"), await entries(run, "escalated")
    assert escalated.at >= now.escalates_at == asked.at + timedelta(seconds=4)
    assert (await entries(run, "reminded"))[-1].seq < (await entries(run, "decision"))[0].seq
    assert bank.paid == [INVOICE]


async def test_the_escalations_role_may_not_decide_early(harness, client, model):
    policy = {"roles": ["finance"], "escalate": Escalate(after=timedelta(days=1), roles=["cfo"])}
    async with harness.serve(Payments(model).pipeline("approval", **policy)):
        request = await open_request(await client.start("pay", INVOICE))
    with pytest.raises(Forbidden):
        await client.approve(request.id, by="cleo", roles=["cfo"])


async def test_reminders_missed_with_no_worker_become_one(harness, client):
    pipeline = Pipeline("nag", steps=[Approval("ok", remind=0.5)])
    async with harness.serve(pipeline):
        run = await client.start(pipeline)
        await open_request(run)
    await asyncio.sleep(2)
    before = len(await entries(run, "reminded"))
    async with harness.serve(pipeline):
        await eventually(lambda: _has(run, "reminded", before + 2))
    times = [entry.at for entry in await entries(run, "reminded")]
    assert min(later - earlier for earlier, later in pairwise(times)) >= timedelta(seconds=0.5)


async def test_a_starters_name_is_checked(client):
    with pytest.raises(InvalidInput, match="printable"):
        await client.start("pay", INVOICE, by="a\x00b")
