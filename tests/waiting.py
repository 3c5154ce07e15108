"""Polling for a run to reach a state."""

import time

from perdure import NotFound
from perdure.client.temporal import connect_temporal
from perdure.messages.positions import workflow_id
from perdure.testing import eventually


async def open_requests(run, count=1, other_than=(), timeout=90):
    """The run's open requests, once there are `count` that are not among `other_than`."""
    known = {request.id for request in other_than}

    async def found():
        try:
            shown = await run.show()
        except NotFound:  # Started by Temporal's CLI, and not yet by a worker.
            return None
        requests = [request for request in shown.requests if request.id not in known]
        if len(requests) < count and shown.status not in ("running", "waiting"):
            raise RuntimeError(f"The run is {shown.status}: {shown.error or shown.result}")
        return requests if len(requests) >= count else None

    return await eventually(found, timeout=timeout)


async def open_request(run, *other_than, timeout=90):
    return (await open_requests(run, 1, other_than, timeout))[0]


async def entries(run, kind):
    return [entry for entry in await run.ledger() if entry.kind == kind]


async def has_status(run, status):
    async def reached():
        shown = await run.show()
        return shown if shown.status == status else None

    return await eventually(reached)


async def has_work(workflow):
    """Whether an activity or a task of the workflow is due or under way."""
    raw = (await workflow.describe()).raw_description
    return bool(raw.pending_activities) or raw.HasField("pending_workflow_task")


async def falls_asleep(harness, run):
    """Returns once the run's workflow has no work left. Its request is in the ledger a moment before that."""
    temporal = await connect_temporal(harness.settings)

    async def idle():
        return not await has_work(temporal.get_workflow_handle(workflow_id(run.tenant, run.id)))

    await eventually(idle)


async def heartbeats_again(harness, run_id):
    """Returns once a worker has shown Temporal that it still works on the run's one activity."""
    workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run_id)
    since = time.time()

    async def beaten():
        [activity] = (await workflow.describe()).raw_description.pending_activities
        return activity.last_heartbeat_time.ToMilliseconds() / 1000 > since + 0.5

    await eventually(beaten)
