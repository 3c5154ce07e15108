"""An undo is a debt: once asked for, it stands until it is paid or a person writes it off."""

import asyncio
from pathlib import Path

import pytest

from perdure import Approval, Call, Conflict, Each, Later, Parallel, Pipeline, ToolError, step
from perdure.activities.calls import attempts
from perdure.activities.core import faults
from perdure.client.temporal import connect_temporal
from perdure.definitions import App
from perdure.store.ledger import kinds, runs
from perdure.store.ledger.entries import RUN, NewEntry
from perdure.store.ledger.starters import Person
from perdure.testing import eventually
from perdure.workers import janitor
from perdure.workers.agent import agent_worker
from tests.repairs import audited, ended, request_of, undone_as
from tests.waiting import entries


def order(bank, **options):
    return Pipeline("order", steps=[bank.pay(), Approval("ok"), bank.ship()], **options)


async def test_a_cancel_with_undo_during_the_last_step_refunds(harness, client, bank):
    async with harness.serve(Pipeline("order", steps=[bank.pay()])):
        started = []
        for delay in range(12):
            bank.began["pay"].clear()
            run = await client.start("order")
            await asyncio.to_thread(bank.began["pay"].wait)
            await asyncio.sleep(delay * 0.004)
            await run.cancel(undo=True)
            started.append(run)
        assert {(await ended(run)).status for run in started} == {"cancelled"}
    assert (bank.log.count("pay"), bank.log.count("refund")) == (12, 12)
    await audited(client, *started)


async def test_a_cancel_that_is_committed_just_before_the_close_wins(harness, client, bank, monkeypatch):
    end = runs.end

    async def cancelled_first(ledger, *arguments):
        monkeypatch.setattr(runs, "end", end)
        await runs.cancel(ledger, Person("ops"), True)
        return await end(ledger, *arguments)

    monkeypatch.setattr(runs, "end", cancelled_first)
    async with harness.serve(Pipeline("order", steps=[bank.pay()])):
        run = await client.start("order")
        assert (await ended(run)).status == "cancelled"
    assert bank.log == ["pay", "refund"]


@pytest.mark.parametrize("refund_begun", [False, True])
@pytest.mark.parametrize("second", ["cancel", "rollback"])
@pytest.mark.parametrize("first", ["cancel", "rollback"])
async def test_a_plain_repair_drops_no_debt(harness, client, bank, first, second, refund_begun):
    pipeline = Pipeline("order", steps=[Approval("first"), bank.pay(), Approval("ok")])

    async def repair(how, undo):
        await (run.cancel(undo=undo) if how == "cancel" else run.rollback(0, undo=undo))

    async with harness.serve(pipeline):
        run = await client.start("order")
        asked = await request_of(run, "approval")
        await client.approve(asked.id)
        await request_of(run, "approval", asked)
        if refund_begun:
            bank.open["refund"].clear()
            await repair(first, undo=True)
            await eventually(bank.began["refund"].is_set)
            await repair(second, undo=False)
            bank.open["refund"].set()
            await undone_as(run, "done")
    if not refund_begun:
        await repair(first, undo=True)
        await repair(second, undo=False)
    async with harness.serve(pipeline):
        await undone_as(run, "done")
        await (ended(run) if second == "cancel" else request_of(run, "approval"))
    assert bank.log == ["pay", "refund"]
    assert await entries(run, "doubt") == []
    await audited(client, run)


async def test_a_failed_undo_is_retried_by_a_person_after_the_run_has_ended(harness, client, bank):
    bank.refusals = 2
    async with harness.serve(order(bank)):
        run = await client.start("order")
        await request_of(run, "approval")
        await run.cancel(undo=True)
        first = await request_of(run, "undo_failed")
        assert (first.tool, "The account is frozen." in first.why) == ("undo pay", True)
        shown = await ended(run)
        assert (shown.status, [(each.tool, each.undo) for each in shown.debts]) == (
            "cancelled",
            [("pay", "failed")],
        )
        await client.resolve(first.id, retry=True)
        second = await request_of(run, "undo_failed", first)
    # The answer waits for a worker, and for no workflow of the run's.
    await client.approve(second.id)
    async with harness.serve(order(bank)):
        await undone_as(run, "done")

        async def settled():
            return not (await run.show()).debts

        await eventually(settled)
    assert (bank.log, (await run.show()).status) == (["pay", "refund"], "cancelled")
    await audited(client, run)


@pytest.mark.parametrize(("answer", "label"), [("reject", "written_off"), ("by_hand", "done")])
async def test_a_failed_undo_outlives_repairs_until_a_person_settles_it(harness, client, bank, answer, label):
    bank.refusals = 1
    async with harness.serve(order(bank)):
        run = await client.start("order")
        await request_of(run, "approval")
        await run.rollback("pay", undo=True)
        failed = await request_of(run, "undo_failed")
        await run.rollback(0)
        await run.cancel()
        await ended(run)
        assert (await client.request(failed.id)).status == "open"
        if answer == "reject":
            await client.reject(failed.id, by="cfo", reason="Too small to chase.")
        else:
            await client.resolve(failed.id, happened=None)
        await undone_as(run, label)
        await run.cancel(undo=True)
        shown = await ended(run)
    assert (bank.log, shown.debts, shown.requests) == (["pay"], [], [])
    await audited(client, run)


async def test_a_failed_undo_keeps_its_request_when_its_item_is_skipped(harness, client, bank):
    bank.refusals = 1
    each = Each("items", over="input", steps=[Approval("ok"), bank.pay()], on_error="skip")
    async with harness.serve(Pipeline("order", steps=[each])):
        run = await client.start("order", ["one"])
        first = await request_of(run, "approval")
        await client.approve(first.id)
        await run.result(40)
        await run.rollback("items", undo=True)
        failed = await request_of(run, "undo_failed")
        await client.reject((await request_of(run, "approval", first)).id)
        assert [request.id for request in (await ended(run)).requests] == [failed.id]
        await client.resolve(failed.id, retry=True)
        await undone_as(run, "done")
    await audited(client, run)


async def test_an_undo_in_doubt_keeps_its_request_through_a_rollback(harness, client, bank):
    tries = []

    def refund(call: Call):
        tries.append(call.key)
        if len(tries) == 1:
            raise ConnectionError

    async with harness.serve(Pipeline("order", steps=[bank.pay(undo=refund), Approval("ok")])):
        run = await client.start("order")
        await request_of(run, "approval")
        await run.cancel(undo=True)
        doubt = await request_of(run, "in_doubt")
        await run.rollback("pay")
        await client.reject(doubt.id, reason="No refund arrived.")
        await client.resolve((await request_of(run, "undo_failed")).id, retry=True)
        await bank.has_done("pay", "pay")
    assert len(tries) == 2 and len(set(tries)) == 1
    await audited(client, run)


async def test_a_rollback_with_undo_covers_what_a_plain_one_left(harness, client, bank):
    async with harness.serve(order(bank)):
        run = await client.start("order")
        sign_off = await request_of(run, "approval")
        await run.rollback("pay")
        assert (await request_of(run, "approval", sign_off)).repeats
        await run.rollback("pay", undo=True)
        await bank.has_done("pay", "refund", "pay")
        await undone_as(run, "done", None)
    await audited(client, run)


async def test_a_second_rollback_may_follow_before_the_run_is_back_at_the_step(harness, client, bank):
    async with harness.serve(order(bank)):
        run = await client.start("order")
        await request_of(run, "approval")
    await run.rollback("pay")
    await run.rollback("pay", undo=True)
    async with harness.serve(order(bank)):
        await bank.has_done("pay", "refund", "pay")


async def test_rejecting_a_conflict_undoes_if_the_pipeline_opts_in(harness, client, bank):
    keys = []

    @step(effect="once", undo=lambda: bank.log.append("unbook"))
    def book(call: Call) -> str | Later:
        keys.append(call.key)
        return Later(timeout=0.1) if len(keys) == 1 else "booked"

    steps = [bank.pay(), book, Approval("ok"), bank.ship()]
    async with harness.serve(Pipeline("order", steps=steps, undo_on_failure=True)):
        run = await client.start("order")
        await client.resolve((await request_of(run, "in_doubt")).id, retry=True)
        await request_of(run, "approval")
        await run.send(keys[0], "booked too")
        await client.reject((await request_of(run, "conflict")).id, by="ops", reason="Booked twice.")
        shown = await ended(run)
        assert (shown.status, bank.log) == ("rejected", ["pay", "unbook", "refund"])
        assert "Booked twice." in shown.error
    await audited(client, run)


async def test_a_siblings_payment_that_lands_after_the_failure_is_undone(harness, client, bank, monkeypatch):
    monkeypatch.setattr(attempts, "_GRACE_SECONDS", 0.2)
    bank.open["pay"].clear()

    @step
    def visa() -> None:
        assert bank.began["pay"].wait(60)
        raise ToolError("Refused.")

    async with harness.serve(Pipeline("order", steps=[Parallel(bank.pay(), visa)], undo_on_failure=True)):
        run = await client.start("order")
        shown = await ended(run)
        assert ([each.kind for each in shown.requests], len(shown.debts)) == (["in_doubt"], 1)
        bank.open["pay"].set()
        await undone_as(run, "done")
    assert (bank.log, (await run.show()).requests) == (["pay", "refund"], [])
    await audited(client, run)


@pytest.mark.parametrize("happened", [True, False])
async def test_an_effect_in_doubt_is_undone_once_it_is_known_to_have_happened(
    harness, client, bank, happened
):
    @step(effect="once", undo=bank.refund)
    def pay() -> str:
        raise ConnectionError

    async with harness.serve(Pipeline("order", steps=[pay])):
        run = await client.start("order")
        doubt = await request_of(run, "in_doubt")
        await run.cancel(undo=True)
        assert [each.undo for each in (await ended(run)).debts] == ["owed"]
        await (client.resolve(doubt.id, happened="receipt") if happened else client.reject(doubt.id))
        await undone_as(run, "done" if happened else None)
    assert bank.log == ["refund"] * happened
    await audited(client, run)


@pytest.mark.parametrize("failed_first", [False, True])
async def test_a_refund_is_not_made_if_the_payment_is_refused_just_before_it(
    harness, client, bank, monkeypatch, failed_first
):
    @step(effect="once", undo=bank.refund, timeout=0.2)
    def pay(call: Call) -> str:
        bank.do("pay", call)
        raise ToolError("Declined.")

    make_call = attempts.Invocation._make_call

    async def refused_meanwhile(call):
        if call.tool == "undo pay" and not bank.refusals:
            bank.open["pay"].set()
            await request_of(run, "conflict")
        return await make_call(call)

    monkeypatch.setattr(attempts.Invocation, "_make_call", refused_meanwhile)
    bank.refusals = int(failed_first)
    bank.open["pay"].clear()
    async with harness.serve(Pipeline("order", steps=[pay, Approval("ok")])):
        run = await client.start("order")
        await client.resolve((await request_of(run, "in_doubt")).id, happened="receipt")
        await request_of(run, "approval")
        await run.cancel(undo=True)
        if failed_first:
            await client.resolve((await request_of(run, "undo_failed")).id, retry=True)
        await request_of(run, "conflict")

        async def settled():
            return not (await run.show()).debts

        await eventually(settled)
    assert bank.log == ["pay"]
    await audited(client, run)


async def test_a_debt_is_paid_though_nobody_tells_temporal(harness, client, bank):
    async with agent_worker(App([order(bank)]), harness.settings) as runtime:
        run = await client.start("order")
        await request_of(run, "approval")
        await (await connect_temporal(harness.settings)).get_workflow_handle(run.id).terminate()
        stored = await runs.find(runtime.database, "default", run.id)
        await runs.cancel(stored.ledger(runtime.database), Person("ops"), True)
        assert run.id in await janitor.sweep(runtime, 0)
        await undone_as(run, "done")
    assert bank.log == ["pay", "refund"]


async def test_a_run_cannot_be_taken_on_from_an_effect_that_is_owed(harness, client, bank):
    async with harness.serve(order(bank)):
        run = await client.start("order")
        await request_of(run, "approval")
    await run.cancel(undo=True)
    with pytest.raises(Conflict, match="pay"):
        await run.rollback("ok")
    with pytest.raises(Conflict, match="pay"):
        await run.fork(harness.unique("fork"), at="ok", effects=True)


async def test_a_debt_belongs_to_its_tenant_and_an_erasure_reports_it(harness, client, bank):
    bank.refusals = 1
    other = client.for_tenant(harness.unique("acme"))
    async with harness.serve(order(bank)):
        run = await other.start("order")
        await request_of(run, "approval")
        await run.cancel(undo=True)
        failed = await request_of(run, "undo_failed")
        assert failed.id not in [request.id for request in await client.inbox(limit=1000)]
        await ended(run)
        receipt = await other.erase(run.id)
    assert (receipt.debts, await other.inbox()) == (1, [])
    assert (await other.audit()).faults == []


async def test_an_undo_survives_a_worker_that_stops_at_each_point(harness, client, bank, monkeypatch):
    points = ["before_intent", "after_intent", "after_call", "after_completion"]
    keys = []

    def stop_once(point, ref, name):
        if name == "undo pay" and points and point == points[0]:
            points.pop(0)
            raise attempts.try_again("Stopped.", 0.1)

    monkeypatch.setattr(faults, "hooks", [stop_once])
    pay = bank.pay(effect="idempotent", undo=lambda call: keys.append(call.key))
    async with harness.serve(Pipeline("order", steps=[pay, Approval("ok")])):
        run = await client.start("order")
        await request_of(run, "approval")
        await run.cancel(undo=True)
        assert (await ended(run)).debts == []
    assert (points, len(keys), len(set(keys))) == ([], 2, 1)
    await audited(client, run)


@pytest.mark.parametrize("effect", ["idempotent", "once"])
async def test_a_kill_during_a_refund_neither_drops_nor_repeats_it(harness, client, tmp_path, effect):
    app, env = Path(__file__).with_name("refund_app.py"), {"REFUND_WORLD": str(tmp_path)}
    doomed = await harness.worker(app, env=env)
    run = await client.start(effect)
    await request_of(run, "approval")
    await run.cancel(undo=True)
    await eventually(lambda: not doomed.running)
    await run.cancel()
    await harness.worker(app, env=env)
    if effect == "once":
        await client.resolve((await request_of(run, "in_doubt")).id, happened=None)
    await undone_as(run, "done")
    keys = (tmp_path / run.id).read_text().split()
    assert (len(keys), len(set(keys))) == (1 if effect == "once" else 2, 1)
    assert (await ended(run)).debts == []
    await audited(client, run)


async def test_an_undo_that_release_0_1_0_was_asked_for_becomes_a_debt(harness, client, bank):
    async with agent_worker(App([order(bank)]), harness.settings) as runtime:
        run = await client.start("order")
        await request_of(run, "approval")
        stored = await runs.find(runtime.database, "default", run.id)
        # All that 0.1.0 recorded of it.
        await stored.ledger(runtime.database).append([NewEntry(kinds.Cancel(undo=True), RUN, {"by": "ops"})])
        await audited(client, run)
        await run.cancel()
        await undone_as(run, "done")
        assert (await ended(run)).status == "cancelled"
    assert bank.log == ["pay", "refund"]
    await audited(client, run)


async def test_an_undo_back_to_a_step_not_reached_again_spares_what_came_before_it(harness, client, bank):
    refunds = []

    @step(effect="once", undo=lambda: refunds.append("fee"))
    def fee() -> None:
        pass

    async with harness.serve(Pipeline("order", steps=[bank.pay(), fee, Approval("ok")])):
        run = await client.start("order")
        first = await request_of(run, "approval")
        await run.rollback("pay")
        consent = await request_of(run, "approval", first)
        bank.open["pay"].clear()
        bank.began["pay"].clear()
        await client.approve(consent.id)
        await eventually(bank.began["pay"].is_set)
        await run.rollback("fee", undo=True)
        bank.open["pay"].set()
        await undone_as(run, None, "done", None)
    assert refunds == ["fee"] and "refund" not in bank.log
    await audited(client, run)
