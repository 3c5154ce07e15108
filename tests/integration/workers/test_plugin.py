"""Perdure inside someone else's Temporal worker, and as a child of their workflows."""

import pytest
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer, Worker

import perdure
from perdure import Agent, Approval, PerdurePlugin, Pipeline, Resident, SetupError, Wakeup, step
from perdure.testing import eventually
from tests.integration.workers.codec import CONVERTER
from tests.integration.workers.own_workflows import Bill, Charge, Fulfil, Label, Order, reserve
from tests.waiting import has_status, open_request


@step
def label(input: Order) -> Label:
    return Label(text=input.item * input.copies)


LABEL = Pipeline("label", input=Order, steps=[label])
GATED = Pipeline("gated", input=Order, steps=[Agent("check"), Approval("ok"), label])


def own_worker(temporal, queue, *plugins):
    return Worker(temporal, task_queue=queue, workflows=[Fulfil], activities=[reserve], plugins=plugins)


async def fulfil(harness, temporal, name, order, pipeline="label", queue=None, there=None):
    options = {"id": harness.unique(name), "task_queue": queue or harness.task_queue}
    return await temporal.start_workflow(Fulfil.run, args=[order, pipeline, there], **options)


async def child_of(client, parent):
    run = client.run(f"{parent.id}-label")

    async def exists():
        return run.id in [each.id for each in await client.runs()]

    await eventually(exists)
    return run


async def test_it_serves_pipelines_beside_sandboxed_workflows_and_their_converter(harness, model):
    model.script = ["Fine."]
    temporal = await Client.connect(harness.settings.temporal_address, data_converter=CONVERTER)
    plugin = PerdurePlugin(LABEL, GATED)
    async with (
        own_worker(temporal, harness.task_queue, plugin) as worker,
        await perdure.connect(temporal=temporal) as client,
    ):
        # Its own, two named ones, and those of debts and ticks. No dynamic one takes others' types.
        assert len(worker.config(active_config=True)["workflows"]) == 5
        assert await (await client.start("label", {"item": "ab", "copies": 2})).result() == {"text": "abab"}

        parent = await fulfil(harness, temporal, "gated", Order(item="ab", copies=2), "gated")
        run = await child_of(client, parent)
        await client.approve((await open_request(run)).id)
        assert await parent.result() == {"length": 4, "whole": True}

        abandoned = await fulfil(harness, temporal, "abandoned", Order(item="ab"), "gated")
        orphan = await child_of(client, abandoned)
        await open_request(orphan)
        await abandoned.terminate()
        await has_status(orphan, "cancelled")

    replayer = Replayer(workflows=[Fulfil], data_converter=CONVERTER, plugins=[plugin])
    for workflow_id in (parent.id, run.id):
        await replayer.replay_workflow(await temporal.get_workflow_handle(workflow_id).fetch_history())


async def test_it_serves_a_resident_whose_task_waits_out_a_change_of_worker(harness):
    @step
    def echo(input: Wakeup) -> str:
        return input.text.upper()

    aide = Resident("aide", Pipeline("assist", input=Wakeup, steps=[Approval("ok"), echo]))
    temporal = await Client.connect(harness.settings.temporal_address, data_converter=CONVERTER)
    client = await harness.connect(tenant=harness.unique("t"), temporal=temporal)
    resident = client.resident("aide")
    async with own_worker(temporal, harness.task_queue, PerdurePlugin(aide)):
        tasks = [await resident.send(text) for text in ("first", "second")]
        await eventually(client.inbox)
    async with own_worker(temporal, harness.task_queue, PerdurePlugin(aide)):
        for task in tasks:
            [request] = await eventually(client.inbox)
            await client.approve(request.id, wait=60)
            assert (await resident.wait(task.number, 60)).result == task.text.upper()


async def test_a_child_on_a_perdure_worker_returns_a_large_result_or_says_why_not(harness):
    temporal = await Client.connect(harness.settings.temporal_address, data_converter=pydantic_data_converter)
    own = harness.unique("own")

    async def outcome(name, order, pipeline="label"):
        return await (
            await fulfil(harness, temporal, name, order, pipeline, own, harness.task_queue)
        ).result()

    async with harness.serve(LABEL), own_worker(temporal, own):
        assert await outcome("large", Order(item='É"', copies=350_000)) == {"length": 700_000, "whole": True}
        assert "Read it in an activity" in (await outcome("huge", Order(item="a", copies=9_000_000)))["error"]
        assert "no pipeline 'lable'" in (await outcome("typo", Order(item="a"), "lable"))["error"]


async def test_a_child_gets_and_gives_a_value_as_it_was_and_is_sent_no_secret(harness):
    charged = []

    @step(effect="once")
    def charge(input: Charge) -> Charge:
        charged.append(input.amount)
        return input

    temporal, queue = await Client.connect(harness.settings.temporal_address), harness.task_queue
    plugin = PerdurePlugin(Pipeline("charge", input=Charge, steps=[charge]))
    async with Worker(temporal, task_queue=queue, workflows=[Bill], plugins=[plugin]):
        outcomes = [
            await temporal.execute_workflow(Bill.run, pin, id=harness.unique(f"bill-{pin}"), task_queue=queue)
            for pin in (None, "1234")
        ]
    assert (outcomes[0], charged) == ("500", [500])
    assert "has a secret, pin," in outcomes[1]


async def test_a_worker_that_cannot_reach_its_database_fails_with_the_cause(harness):
    temporal = await Client.connect(harness.settings.temporal_address)
    plugin = PerdurePlugin(LABEL, settings=harness.settings.model_copy(update={"database_url": None}))
    with pytest.raises(SetupError, match="No database is set"):
        async with own_worker(temporal, harness.task_queue, plugin):
            await eventually(lambda: False)
