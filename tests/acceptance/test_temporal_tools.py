"""A run is started, read and approved with Temporal's own tools, and nothing of Perdure's."""

import json
import re

from temporalio.api.sdk.v1 import WorkflowMetadata

from perdure import Agent, Pipeline, tool
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually, reply


@tool(effect="idempotent", approval=True)
def pay(cents: int) -> str:
    """Pay."""
    return "paid"


async def test_temporals_cli_and_ui_carry_a_run_through_its_approval(harness, model):
    model.script = [reply.call("pay", cents=500), "Bought."]
    run = harness.unique("po")
    handle = (await connect_temporal(harness.settings)).get_workflow_handle(run)

    async def workflow(*arguments):
        return await harness.temporal("workflow", *arguments, "--output", "json")

    async def status():
        return (await workflow("query", "-w", run, "--type", "status")).json()["queryResult"][0]

    async def listed_as(status):
        query = f"WorkflowId = '{run}' AND PerdureStatus = '{status}' AND PerdureTenant = 'default'"
        return (await workflow("list", "--query", query)).json()

    async def details():
        # The query with which Temporal's UI fills "Current details".
        metadata = await handle.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
        return metadata.current_details

    async with harness.serve(Pipeline("buy", input=str, steps=[Agent("buyer", tools=[pay])])):
        await workflow("start", "-w", run, "--task-queue", harness.task_queue, "--type", "buy", "-i", '"tea"')
        await eventually(lambda: listed_as("waiting"))
        [request] = (await status())["requests"]
        assert (request["kind"], request["step"]) == ("approval", "buyer")

        name, body = re.search(r"Send the signal `(\w+)` with `(.+?)`", await eventually(details)).groups()
        assert (name, json.loads(body)["id"]) == ("approve", request["id"])
        await workflow("signal", "-w", run, "--name", name, "--input", body)
        assert (await workflow("result", "-w", run)).json()["result"] == "Bought."
        assert ((await status())["status"], await details()) == ("completed", "")
        await eventually(lambda: listed_as("completed"))

    events = (await handle.fetch_history()).events
    scheduled = [event for event in events if event.HasField("activity_task_scheduled_event_attributes")]
    summaries = [json.loads(event.user_metadata.summary.data) for event in scheduled]
    assert list(dict.fromkeys(summaries)) == ["buyer: turn 0", "buyer: pay", "buyer: turn 1"]
