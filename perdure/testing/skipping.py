"""Moves one run's clock on, so that a test need not wait for its timers."""

import time
from datetime import timedelta

from temporalio.client import WorkflowExecutionStatus, WorkflowHandle
from temporalio.service import RPCError

from perdure.client import RunHandle
from perdure.client.link import ticks
from perdure.messages.signals import WAKE
from perdure.store.ledger import runs
from perdure.workers.devstack import Stack

_IDLE_SECONDS = 60
# A step's timer is set a moment after its deadline is read, so the clock is moved a little past it.
_MARGIN_SECONDS = 0.01


async def skip(stack: Stack, run: RunHandle, duration: timedelta) -> None:
    """Move the clock from one of the run's timers to the next, and let the run act on each."""
    left = duration.total_seconds()
    stored = await runs.find(run._link.database, run.tenant, run.id)
    workflow = await run._link.handle(stored)
    while (timers := await _timers_once_idle(workflow)) is not None and left > 0:
        step = min([left, *(max(each, 0) + _MARGIN_SECONDS for each in timers)])
        await stack.postgres.skip_time(stored.tenant, stored.uid, step)
        left -= step
        try:
            # Each sleeping step then reads the clock, and sets its timer anew.
            await workflow.signal(WAKE)
        except RPCError:
            return


async def _timers_once_idle(workflow: WorkflowHandle[object, object]) -> list[float] | None:
    """Wait until the workflow only sleeps, and return each timer's seconds left. None if it has ended."""
    async for _ in ticks(_IDLE_SECONDS):
        described = await workflow.describe()
        if described.status not in (
            WorkflowExecutionStatus.RUNNING,
            WorkflowExecutionStatus.CONTINUED_AS_NEW,
        ):
            return None
        raw = described.raw_description
        if raw.pending_activities or raw.HasField("pending_workflow_task"):
            continue
        events = (await workflow.fetch_history()).events
        if len(events) != described.history_length:
            continue
        due = {}
        for event in events:
            if started := event.timer_started_event_attributes.timer_id:
                timeout = event.timer_started_event_attributes.start_to_fire_timeout
                due[started] = (event.event_time.ToMicroseconds() + timeout.ToMicroseconds()) / 1e6
            due.pop(event.timer_fired_event_attributes.timer_id, None)
            due.pop(event.timer_canceled_event_attributes.timer_id, None)
        return [moment - time.time() for moment in due.values()]
    raise AssertionError(f"The run did not come to a wait within {_IDLE_SECONDS} s. Is a worker serving it?")
