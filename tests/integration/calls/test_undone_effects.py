"""A run never goes on from an effect that was undone, by it or by a relative."""

import pytest

from perdure import Agent, Approval, Conflict, Pipeline, RunFailed, Wait, tool
from perdure.testing import eventually, reply
from tests.repairs import audited, ended, request_of, undone_as


def order(bank, **options):
    return Pipeline("order", steps=[bank.pay(), Approval("ok"), bank.ship()], **options)


async def keep_payment(client, run):
    """Rolls back past the payment and rejects its repeat. Returns the request that follows."""
    sign_off = await request_of(run, "approval")
    await run.rollback("pay")
    consent = await request_of(run, "approval", sign_off)
    await client.reject(consent.id)
    return await request_of(run, "approval", sign_off, consent)


async def test_a_run_that_kept_a_payment_cannot_go_on_once_it_is_undone(harness, client, bank):
    async with harness.serve(order(bank)):
        run = await client.start("order")
        await keep_payment(client, run)
        await run.cancel(undo=True)
        await ended(run)
        with pytest.raises(Conflict, match="was undone"):
            await run.rollback("ok")
        with pytest.raises(Conflict, match="was undone"):
            await run.fork(harness.unique("fork"), at="ok", effects=True)
        await run.rollback("pay")
        await bank.has_done("pay", "refund", "pay")
    await audited(client, run)


async def test_a_later_rollback_with_undo_leaves_a_kept_payment_alone(harness, client, bank):
    async with harness.serve(order(bank)):
        run = await client.start("order")
        sign_off = await keep_payment(client, run)
        await run.rollback("ok", undo=True)
        await client.approve((await request_of(run, "approval", sign_off)).id)
        await run.result(60)
    assert bank.log == ["pay", "ship"]
    await audited(client, run)


async def test_an_agent_that_was_told_of_its_payment_rests_on_it(harness, client, bank, model):
    @tool(effect="once", undo=bank.refund)
    def pay() -> str:
        return "receipt"

    model.script = lambda request: (
        reply.text("paid") if request.turn or "still stands" in request.text else reply.call("pay")
    )
    async with harness.serve(
        Pipeline("order", steps=[Agent("clerk", tools=[pay]), Approval("ok"), bank.ship()])
    ):
        run = await client.start("order")
        sign_off = await request_of(run, "approval")
        await run.rollback("clerk")
        await request_of(run, "approval", sign_off)
        await run.cancel(undo=True)
        await ended(run)
        with pytest.raises(Conflict, match="was undone"):
            await run.rollback("ok")


@pytest.mark.parametrize("last_step", ["ship", "approval"])
async def test_a_fork_stops_when_its_parent_refunds(harness, client, bank, last_step):
    steps = [bank.pay(), Approval("ok"), *[bank.ship()] * (last_step == "ship")]
    async with harness.serve(Pipeline("order", steps=steps)):
        parent = await client.start("order")
        await request_of(parent, "approval")
        fork = await parent.fork(harness.unique("fork"), at="ok", effects=True)
        sign_off = await request_of(fork, "approval")
        [ours], [theirs] = await parent.effects(), await fork.effects()
        assert (ours.shared_with, theirs.shared_with, theirs.run) == ([fork.id], [parent.id], parent.id)
        await parent.cancel(undo=True)
        await ended(parent)
        await undone_as(fork, "done")
        assert "was undone" in (await client.request(sign_off.id)).why
        await client.approve(sign_off.id)
        with pytest.raises(RunFailed, match="was undone"):
            await fork.result(60)
        with pytest.raises(Conflict, match="was undone"):
            await fork.retry()
        assert bank.log == ["pay", "refund"]
        # With the refund known to it, the fork needs no consent to pay.
        await fork.rollback("pay")
        await bank.has_done("pay", "refund", "pay")
    await audited(client, parent, fork)


async def test_a_fork_of_a_fork_does_not_complete_on_a_refunded_payment(harness, client, bank):
    async with harness.serve(Pipeline("order", steps=[bank.pay(), Wait("go", event=str)])):
        parent = await client.start("order")
        await bank.has_done("pay")
        await eventually(lambda: _waits(parent))
        child = await parent.fork(harness.unique("child"), effects=True)
        await eventually(lambda: _waits(child))
        grandchild = await child.fork(harness.unique("grandchild"), effects=True)
        await eventually(lambda: _waits(grandchild))
        await parent.cancel(undo=True)
        await ended(parent)
        await client.erase(parent.id)
        await grandchild.send("go", "now")
        with pytest.raises(RunFailed, match="was undone"):
            await grandchild.result(60)


async def _waits(run):
    return (await run.show()).waiting_for


@pytest.mark.parametrize("answer", ["retry", "write_off"])
async def test_a_fork_waits_while_its_parents_refund_is_open(harness, client, bank, answer):
    bank.refusals = 1
    async with harness.serve(order(bank)):
        parent = await client.start("order")
        await request_of(parent, "approval")
        fork = await parent.fork(harness.unique("fork"), at="ok", effects=True)
        sign_off = await request_of(fork, "approval")
        await parent.cancel(undo=True)
        failed = await request_of(parent, "undo_failed")
        await client.approve(sign_off.id)
        [reason] = await eventually(lambda: _waits(fork))
        assert "undo" in reason and bank.log == ["pay"]
        await (client.resolve(failed.id, retry=True) if answer == "retry" else client.reject(failed.id))
        shown = await ended(fork)
    expected = ("failed", ["pay", "refund"]) if answer == "retry" else ("completed", ["pay", "ship"])
    assert (shown.status, bank.log) == expected
    await audited(client, parent, fork)


async def test_a_parent_that_kept_its_forks_payment_stops_when_the_fork_refunds(harness, client, bank):
    steps = [Approval("first"), bank.pay(), Approval("ok"), bank.ship()]
    async with harness.serve(Pipeline("order", steps=steps)):
        parent = await client.start("order")
        first = await request_of(parent, "approval")
        fork = await parent.fork(harness.unique("fork"), effects=True)
        await client.approve((await request_of(fork, "approval")).id)
        await bank.has_done("pay")
        await eventually(lambda: _has_reached(fork, "ok"))
        await client.approve(first.id)
        consent = await request_of(parent, "approval", first)
        await client.reject(consent.id)
        sign_off = await request_of(parent, "approval", first, consent)
        await fork.cancel(undo=True)
        await ended(fork)
        await client.approve(sign_off.id)
        with pytest.raises(RunFailed, match="was undone"):
            await parent.result(60)
    assert bank.log == ["pay", "refund"]


async def _has_reached(run, step):
    return any(request.step == step for request in (await run.show()).requests)
