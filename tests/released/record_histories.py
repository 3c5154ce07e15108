"""Runs a workflow of each kind, and saves its history for `tests/integration/test_replay.py`."""

import asyncio
import contextlib
import json
import os
import socket
from pathlib import Path

from benchmarks import rig
from perdure import (
    Agent,
    Approval,
    Choose,
    Each,
    Parallel,
    Pipeline,
    Repeat,
    Resident,
    RunFailed,
    Sandbox,
    Swarm,
    Team,
    ToolError,
    Wait,
    Wakeup,
    check,
    step,
    tool,
)
from perdure.client.temporal import connect_temporal
from perdure.messages.residents import resident_workflow_id
from perdure.testing import reply
from perdure.workers.vm import vm_worker

FOLDER = Path(__file__).with_name("histories")


@tool(effect="once", approval=True, undo=lambda: None)
def pay() -> str:
    return "paid"


@tool(effect="read")
def look() -> str:
    return "seen"


@check
def fine() -> bool:
    return True


@step
def broken() -> None:
    raise ToolError("No.")


def constant(name):
    return step(name=name)(lambda: 1)


PAYER = Agent("payer", tools=[look, pay])
PIPELINES = [
    Pipeline("vm", steps=[Agent("coder", tools=[pay], sandbox=Sandbox("box")), fine, Approval("ok")]),
    Pipeline("cancelled", steps=[PAYER, Approval("ok")]),
    Pipeline("rolled_back", steps=[PAYER, Approval("ok"), broken], undo_on_failure=True),
    Pipeline(
        "topologies",
        input=list[int],
        local_activities=True,
        steps=[
            Parallel(Each("all", over="input", steps=[constant("one")]), Wait("pause", timeout=0.2)),
            Choose("pick", by=lambda: "a", cases={"a": Repeat("loop", steps=[constant("two")], limit=2)}),
            Team("team", lead=Agent("lead"), workers=[Agent("worker")]),
            Swarm("swarm", agents=[Agent("first"), Agent("second")], edges={"first": ["second"]}),
            Wait("go", event=str),
        ],
    ),
]
AIDE = Resident("aide", Pipeline("assist", input=Wakeup, steps=[constant("noted")]))
DONE = reply.text("done")
SCRIPT = {
    "coder": [
        reply.call("shell", command="true"),
        reply.call("pay"),
        reply.call("shell", command="true"),
        DONE,
    ],
    "payer": [reply.calls(reply.ToolCall("look"), reply.ToolCall("pay")), DONE],
    "lead": [reply.call("delegate", tasks=[{"worker": "worker", "task": "Work."}]), DONE],
    "first": [reply.call("handoff_to_second", note="Yours.")],
    "worker": [DONE],
    "second": [DONE],
}


async def drive(client):
    async def approve(run, last=None):
        request = await rig.next_request(run, last)
        await client.approve(request.id)
        return request.id

    run = await client.start("vm", id="vm")
    await approve(run, await approve(run))

    run = await client.start("cancelled", id="cancelled")
    await rig.next_request(run, await approve(run))
    await run.cancel(undo=True)

    run = await client.start("rolled_back", id="rolled_back")
    sign_off = await rig.next_request(run, await approve(run))
    await run.rollback("ok")
    await approve(run, sign_off.id)

    run = await client.start("topologies", [1, 2, 3], id="topologies")
    await run.send("go", "now")


def without_paths(fields):
    return {name: value for name, value in fields.items() if name != "stackTrace"}


async def record(label):
    os.environ["PERDURE_VM_NAME"] = "host"
    async with rig.new_stack(SCRIPT) as harness, harness.serve(*PIPELINES, AIDE), vm_worker(harness.settings):
        client, temporal = await harness.connect(), await connect_temporal(harness.settings)
        await drive(client)
        # Started as by Temporal's CLI, so it continues as new.
        rolled_over = await temporal.start_workflow(
            "topologies", [], id="rolled_over", task_queue=harness.task_queue
        )
        await rolled_over.signal("event", {"name": "go", "value": "now"})
        await rolled_over.result()
        for pipeline in PIPELINES:
            with contextlib.suppress(RunFailed):
                await client.run(pipeline.name).result()
        aide = client.resident("aide")
        task = await aide.wait((await aide.send("Hello.")).number)
        await asyncio.sleep(3)
        handles = {pipeline.name: temporal.get_workflow_handle(pipeline.name) for pipeline in PIPELINES}
        handles["rolled_over"] = temporal.get_workflow_handle("rolled_over", run_id=rolled_over.result_run_id)
        handles["resident"] = temporal.get_workflow_handle(resident_workflow_id(client.tenant, "aide"))
        handles["resident_task"] = temporal.get_workflow_handle(
            (await client.run(task.run).show()).workflow_id
        )
        for name, handle in handles.items():
            history = json.loads((await handle.fetch_history()).to_json(), object_hook=without_paths)
            text = json.dumps(history, separators=(",", ":")).replace(f"@{socket.gethostname()}", "@host")
            (FOLDER / f"{label}.{name}.json").write_text(text + "\n")
