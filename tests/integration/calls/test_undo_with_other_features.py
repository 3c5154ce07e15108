"""Debts where they meet teams, tenants, residents, erasure, the plugin, and hooks that misbehave."""

import asyncio

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.worker import Worker

import perdure
from perdure import Agent, Approval, Call, Each, PerdurePlugin, Pipeline, Resident, Team, Wakeup, step, tool
from perdure.client.temporal import connect_temporal
from perdure.messages.debts import debt_workflow_id
from perdure.testing import eventually, reply
from tests.integration.workers.test_plugin import CONVERTER
from tests.repairs import audited, ended, request_of, undone_as


async def cancelled_with_undo(run):
    await request_of(run, "approval")
    await run.cancel(undo=True)
    return run


async def test_a_team_workers_payment_is_refunded_with_its_tenants_secret(harness, client, model):
    refunds = []

    def refund(call: Call, cents: int, result: str) -> None:
        refunds.append((call.secret("BANK"), cents, result))

    @tool(effect="once", undo=refund)
    def pay(cents: int) -> str:
        return "receipt"

    delegate = reply.call("delegate", tasks=[{"worker": "buyer", "task": "Pay."}])
    model.script = {"lead": [delegate, "Done."], "buyer": [reply.call("pay", cents=5), "Paid."]}
    team = Team("team", lead=Agent("lead"), workers=[Agent("buyer", tools=[pay])])
    acme = client.for_tenant(harness.unique("acme"))
    await acme.set_secret("BANK", "acme's own secret")
    async with harness.serve(Pipeline("order", steps=[team, Approval("ok")])):
        run = await cancelled_with_undo(await acme.start("order"))
        await undone_as(run, "done")
    assert refunds == [("acme's own secret", 5, "receipt")]
    await audited(acme, run)


async def test_many_items_are_refunded_once_each_and_newest_first(harness, client):
    paid, refunded = [], []

    @step(effect="once", undo=lambda item: refunded.append(item))
    def pay(item: int) -> None:
        paid.append(item)

    each = Each("items", over="input", steps=[pay], concurrency=1)
    async with harness.serve(Pipeline("order", steps=[each, Approval("ok")], local_activities=True)):
        run = await cancelled_with_undo(await client.start("order", list(range(40))))
        assert (await ended(run)).debts == []
    assert refunded == paid[::-1] == list(range(39, -1, -1))
    await audited(client, run)


async def test_a_residents_task_is_refunded_and_the_next_one_runs(harness, client, bank):
    name = harness.unique("clerk")
    pipeline = Pipeline("order", input=Wakeup, steps=[bank.pay(), Approval("ok")])
    async with harness.serve(Resident(name, pipeline)):
        clerk = client.resident(name)
        await clerk.send("Buy one.")
        await clerk.send("Buy another.")

        async def begun():
            return next((task.run for task in await clerk.tasks() if task.number == 1), None)

        run = await cancelled_with_undo(client.run(await eventually(begun)))
        await bank.has_done("pay", "refund", "pay")
    await audited(client, run)


async def test_an_erasure_during_a_refund_ends_the_paying(harness, client, bank):
    bank.open["refund"].clear()
    async with harness.serve(Pipeline("order", steps=[bank.pay(), Approval("ok")])):
        run = await cancelled_with_undo(await client.start("order"))
        uid = (await run.show()).uid
        await eventually(bank.began["refund"].is_set)
        assert (await client.erase(run.id)).debts == 1
        bank.open["refund"].set()
        paying = (await connect_temporal(harness.settings)).get_workflow_handle(debt_workflow_id(str(uid)))
        await asyncio.wait_for(paying.result(), 40)
        assert (await paying.describe()).status == WorkflowExecutionStatus.COMPLETED
    assert bank.log == ["pay", "refund"]
    await audited(client, run)


async def test_the_plugin_pays_debts_under_its_hosts_converter(harness, bank):
    temporal = await Client.connect(harness.settings.temporal_address, data_converter=CONVERTER)
    plugin = PerdurePlugin(Pipeline("order", steps=[bank.pay(), Approval("ok")]))
    async with (
        Worker(temporal, task_queue=harness.task_queue, plugins=[plugin]),
        await perdure.connect(temporal=temporal) as client,
    ):
        await undone_as(await cancelled_with_undo(await client.start("order")), "done")
    assert bank.log == ["pay", "refund"]


async def test_a_refund_that_hangs_is_asked_about_and_its_late_result_pays_the_debt(harness, client, bank):
    bank.open["refund"].clear()
    async with harness.serve(Pipeline("order", steps=[bank.pay(timeout=2), Approval("ok")])):
        run = await cancelled_with_undo(await client.start("order"))
        assert (await request_of(run, "in_doubt")).tool == "undo pay"
        bank.open["refund"].set()
        shown = await ended(run)
    assert (shown.status, shown.debts, shown.requests, bank.log) == ("cancelled", [], [], ["pay", "refund"])
    await audited(client, run)


async def test_a_refund_waits_for_a_worker_that_has_its_hook(harness, client, bank):
    async with harness.serve(Pipeline("order", steps=[bank.pay(), Approval("ok")])):
        run = await client.start("order")
        await request_of(run, "approval")
    async with harness.serve(Pipeline("order", steps=[Approval("ok")])):
        await run.cancel(undo=True)

        async def explained():
            return [reason for reason in (await run.show()).waiting_for if "pay" in reason]

        await eventually(explained)
        await undone_as(run, "owed")
    async with harness.serve(Pipeline("order", steps=[bank.pay(), Approval("ok")])):
        await undone_as(run, "done")
        assert (await ended(run)).waiting_for == []
    await audited(client, run)
