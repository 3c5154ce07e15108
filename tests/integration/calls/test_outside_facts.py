"""What the outside world says is recorded, however late, and whatever the run's status."""

import asyncio
import threading

import pytest
from pydantic import SecretStr

from perdure import Agent, Approval, Call, Conflict, Later, Pipeline, ToolError, Unavailable, step, tool
from perdure.client import connect
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually, reply
from tests.repairs import audited, ended, request_of, undone_as
from tests.waiting import entries


def paying_later(bank, keys, define=step, timeout=None):
    def pay(call: Call) -> str | Later:
        keys.append(call.key)
        return Later(timeout=timeout)

    return define(effect="once", undo=lambda result: bank.log.append(f"refund {result}"))(pay)


async def deferred(run, count=1):
    async def reached():
        return len(await entries(run, "waiting")) >= count

    await eventually(reached)


async def test_a_callback_that_contradicts_a_person_is_a_conflict(harness, client, bank, model):
    keys = []
    model.script = lambda request: reply.text("gave up") if request.turn else reply.call("pay")
    clerk = Agent("clerk", tools=[paying_later(bank, keys, tool, timeout=0.1)])
    async with harness.serve(Pipeline("order", steps=[clerk, Approval("ok"), bank.ship()])):
        run = await client.start("order")
        await client.reject((await request_of(run, "in_doubt")).id)
        sign_off = await request_of(run, "approval")
        assert (await run.send(keys[0], "receipt")).recorded
        conflict = await request_of(run, "conflict")
        assert "had not happened" in conflict.why
        assert [(each.status, each.result) for each in await run.effects()] == [("happened", "receipt")]
        await run.send(keys[0], "receipt")
        assert [each.id for each in (await run.show()).requests if each.kind == "conflict"] == [conflict.id]
        await client.approve(conflict.id)
        await client.approve((await request_of(run, "approval", sign_off)).id)
        await run.result(60)
    await audited(client, run)


async def test_a_second_callback_after_a_retry_is_a_conflict(harness, client, bank):
    keys = []

    @step(effect="once")
    def pay(call: Call) -> str | Later:
        keys.append(call.key)
        return Later(timeout=0.1 if len(keys) == 1 else None)

    async with harness.serve(Pipeline("order", steps=[pay])):
        run = await client.start("order")
        await client.resolve((await request_of(run, "in_doubt")).id, retry=True)
        await eventually(lambda: len(keys) == 2)
        await run.send(keys[0], "first")
        assert await run.result(60) == "first"
        assert (await run.show()).requests == []
        await run.send(keys[0], "second")
        assert "twice" in (await request_of(run, "conflict")).why
    await audited(client, run)


async def test_a_step_that_failed_takes_its_callback_in_place_of_a_second_call(harness, client, bank):
    keys = []
    async with harness.serve(Pipeline("order", steps=[paying_later(bank, keys, timeout=0.1)])):
        run = await client.start("order")
        await client.reject((await request_of(run, "in_doubt")).id)
        assert (await ended(run)).status == "failed"
        await run.send(keys[0], "receipt")
        await client.approve((await request_of(run, "conflict")).id)
        await run.retry()
        assert (await run.result(60), len(keys)) == ("receipt", 1)
    await audited(client, run)


@pytest.mark.parametrize("undo", [False, True])
@pytest.mark.parametrize("repair", ["cancel", "rollback"])
async def test_a_callback_after_a_repair_is_recorded_and_undone_if_asked(harness, client, bank, repair, undo):
    keys = []
    async with harness.serve(Pipeline("order", steps=[Approval("ok"), paying_later(bank, keys)])):
        run = await client.start("order")
        await client.approve((await request_of(run, "approval")).id)
        await deferred(run)
        await (run.cancel(undo=undo) if repair == "cancel" else run.rollback("ok", undo=undo))
        doubt = await request_of(run, "in_doubt")
        assert (await run.send(keys[0], "receipt")).recorded
        assert (await client.request(doubt.id)).status == "void"
        assert [(each.status, each.result) for each in await run.effects()] == [("happened", "receipt")]
        await undone_as(run, "done" if undo else None)
    assert bank.log == ["refund receipt"] * undo
    await audited(client, run)


async def test_a_callback_just_before_a_cancel_is_undone(harness, client, bank):
    keys = []
    pipeline = Pipeline("order", steps=[paying_later(bank, keys), Approval("ok")])
    async with harness.serve(pipeline):
        run = await client.start("order")
        await deferred(run)
    assert not (await run.send(keys[0], "receipt", wait=0)).recorded
    await run.cancel(undo=True)
    async with harness.serve(pipeline):
        await undone_as(run, "done")
        assert (await ended(run)).requests == []
    assert bank.log == ["refund receipt"]
    await audited(client, run)


async def test_a_callback_revives_a_debt_that_was_dropped_as_needless(harness, client, bank):
    keys = []
    async with harness.serve(Pipeline("order", steps=[paying_later(bank, keys)])):
        run = await client.start("order")
        await deferred(run)
        await run.cancel(undo=True)
        await client.reject((await request_of(run, "in_doubt")).id)
        assert (await ended(run)).debts == []
        await run.send(keys[0], "receipt")
        await request_of(run, "conflict")
        await undone_as(run, "done")
        with pytest.raises(Conflict, match="cancelled"):
            await run.send("no such key", 1)
    assert bank.log == ["refund receipt"]
    await audited(client, run)


async def test_an_undo_hook_may_finish_later(harness, client):
    keys = []

    def refund(call: Call):
        keys.append(call.key)
        return Later()

    @step(effect="once", undo=refund)
    def pay() -> int:
        return 500

    async with harness.serve(Pipeline("order", steps=[pay, Approval("ok")])):
        run = await client.start("order")
        await request_of(run, "approval")
        await run.cancel(undo=True)
        await deferred(run)
        assert (await run.send(keys[0], {"refund": "R1"})).recorded
        shown = await ended(run)
    assert (shown.status, shown.debts, shown.not_undone, shown.waiting_for) == ("cancelled", [], [], [])
    await audited(client, run)


async def test_an_early_callback_outweighs_the_error_that_follows_it(harness, client):
    @step(effect="once")
    async def pay(call: Call) -> str:
        await client.run(call.run).send(call.key, "receipt")
        raise ToolError("The answer was garbled.")

    async with harness.serve(Pipeline("order", steps=[pay])):
        run = await client.start("order")
        assert await run.result(60) == "receipt"
    await audited(client, run)


async def test_a_conflict_that_opens_while_a_call_is_cleared_holds_it(harness, client, bank, model):
    keys, clearing, opened = [], threading.Event(), threading.Event()

    def needs_approval() -> bool:
        clearing.set()
        assert opened.wait(60)
        return False

    model.script = lambda request: reply.text("gave up") if request.turn else reply.call("pay")
    clerk = Agent("clerk", tools=[paying_later(bank, keys, tool, timeout=0.1)])
    async with harness.serve(Pipeline("order", steps=[clerk, bank.ship(approval=needs_approval)])):
        run = await client.start("order")
        await client.reject((await request_of(run, "in_doubt")).id)
        await eventually(clearing.is_set)
        await run.send(keys[0], "receipt")
        conflict = await request_of(run, "conflict")
        opened.set()
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)

        async def held():
            return bank.log or (await workflow.query("status"))["requests"]

        assert [each["id"] for each in await eventually(held)] == [conflict.id]
        await client.approve(conflict.id)
        assert await run.result(60) == "shipped"


async def test_an_async_call_that_returns_after_its_timeout_is_recorded(harness, client):
    @step(effect="once", timeout=0.1)
    async def pay() -> str:
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            await eventually(lambda: entries(run, "request"))
        return "receipt"

    async with harness.serve(Pipeline("order", steps=[pay])):
        run = await client.start("order")
        assert await run.result(40) == "receipt"


async def outage(harness, caplog, begin):
    """PostgreSQL is down from `begin` until the worker is seen to wait for it, and for two seconds more."""
    harness.stack.postgres.kill()
    begin()
    await eventually(lambda: "waits for the database" in caplog.text, timeout=20)
    await asyncio.sleep(2)
    await harness.stack.postgres.start()


@pytest.mark.parametrize("uses", ["checkpoint", "save"])
async def test_a_tool_waits_out_an_outage_beyond_its_timeout(harness, client, caplog, uses):
    began, down, log = threading.Event(), threading.Event(), []

    @step(effect="once", timeout=2)
    def pay(call: Call) -> str:
        log.append("debit")
        began.set()
        assert down.wait(60)
        call.checkpoint("debited") if uses == "checkpoint" else call.save("slip.txt", b"debited")
        log.append("credit")
        return "receipt"

    async with harness.serve(Pipeline("order", steps=[pay])):
        run = await client.start("order")
        await eventually(began.is_set)
        await outage(harness, caplog, down.set)
        assert await run.result(40) == "receipt"
    assert (log, await entries(run, "error")) == (["debit", "credit"], [])


async def test_a_late_result_waits_out_an_outage(harness, client, bank, caplog):
    bank.open["pay"].clear()
    async with harness.serve(Pipeline("order", steps=[bank.pay(timeout=0.1)])):
        run = await client.start("order")
        await request_of(run, "in_doubt")
        await outage(harness, caplog, bank.open["pay"].set)
        assert await run.result(40) == "receipt"
    assert bank.log == ["pay"]
    await audited(client, run)


async def test_a_callback_sent_to_temporal_waits_out_an_outage(harness, client, bank):
    keys = []
    async with harness.serve(Pipeline("order", steps=[paying_later(bank, keys)])):
        run = await client.start("order")
        await deferred(run)
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)
        harness.stack.postgres.kill()
        await workflow.signal("event", {"name": keys[0], "value": "receipt"})
        await harness.stack.postgres.start()
        assert await run.result(40) == "receipt"


@pytest.mark.parametrize("cancelled", [False, True])
async def test_the_client_hands_a_callback_to_temporal_in_an_outage(harness, client, bank, cancelled):
    keys = []
    async with harness.serve(Pipeline("order", steps=[paying_later(bank, keys)])):
        run = await client.start("order")
        await deferred(run)
        if cancelled:
            await run.cancel()
            await ended(run)
        async with await connect(settings=harness.settings, task_queue=client.task_queue) as service:
            harness.stack.postgres.kill()
            try:
                sent = await service.run(run.id).send(keys[0], "receipt", wait=1)
            finally:
                await harness.stack.postgres.start()
        assert not sent.recorded
        [callback] = await eventually(lambda: entries(run, "event"), timeout=40)
        assert callback.payload == "receipt"
    await audited(client, run)


async def test_a_callback_that_may_hold_a_secret_is_refused_in_an_outage_without_the_master_key(harness):
    client = await connect(settings=harness.settings.model_copy(update={"master_key": None}))

    @step(effect="once")
    async def issue() -> SecretStr:
        return Later()

    async with client, harness.serve(Pipeline("order", steps=[issue])):
        run = await client.start("order")
        await deferred(run)
        harness.stack.postgres.kill()
        try:
            with pytest.raises(Unavailable, match="PostgreSQL"):
                await run.send("some-key", "hunter2", wait=1)
        finally:
            await harness.stack.postgres.start()
        history = await (await connect_temporal(harness.settings)).get_workflow_handle(run.id).fetch_history()
        assert not [
            event
            for event in history.events
            if event.HasField("workflow_execution_signaled_event_attributes")
        ]
