"""Finds runs whose workflow has not heard of a change in the ledger, and tells it.

A start, retry, rollback or cancellation is committed first and sent to Temporal second. If the sender
dies between the two, this is what sets the run going. Runs that wait for something are never visited.
"""

import asyncio
import contextlib
from datetime import datetime

from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from perdure.activities.runtime import Runtime
from perdure.client.link import Link
from perdure.errors import PerdureError
from perdure.messages.signals import RELOAD
from perdure.store import runs
from perdure.store.entries import RUN

_INTERVAL = 60
_QUIET_SECONDS = 30


async def keep_watch(runtime: Runtime) -> None:
    loop = asyncio.get_running_loop()
    pause: float = _INTERVAL
    while True:
        await asyncio.sleep(pause)
        began = loop.time()
        with contextlib.suppress(PerdureError, RPCError):
            await sweep(runtime)
        # With very many tenants, a sweep still takes no more than a hundredth of the time.
        pause = max(_INTERVAL, 100 * (loop.time() - began))


async def sweep(runtime: Runtime, quiet_seconds: float = _QUIET_SECONDS) -> list[str]:
    """Returns the ids of the runs that it set going."""
    link = Link(runtime.settings, runtime.database, runtime.temporal)
    told = []
    for run in await runs.quiet(runtime.database, runtime.settings.task_queue, quiet_seconds):
        if await _unaware(link, run):
            await link.drive(run, signal=RELOAD)
            told.append(run.id)
    return told


async def _unaware(link: Link, run: runs.Run) -> bool:
    try:
        found = await (await link.handle(run)).describe()
    except RPCError as error:
        return error.status == RPCStatusCode.NOT_FOUND and await _reopened_after(link, run, None)
    if found.status == WorkflowExecutionStatus.RUNNING:
        raw = found.raw_description
        return not raw.pending_activities and not raw.HasField("pending_workflow_task")
    return await _reopened_after(link, run, found.close_time)


async def _reopened_after(link: Link, run: runs.Run, closed: datetime | None) -> bool:
    """A workflow that an operator terminated stays so, until someone asks for the run again."""
    story = await run.ledger(link.database).stream(RUN)
    asked = story.all("created", "resumed", "rollback", "fork", "cancel")[-1]
    if closed is None:
        return story.last("started", "attached", after=asked.seq) is None
    return asked.at > closed
