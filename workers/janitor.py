"""Finds workflows that have missed a change in the database, and starts or signals them.

A start, retry, rollback, cancellation or message is committed first and sent to Temporal second. If the
sender dies between the two, a sweep here makes up for it. Runs that wait for something are never visited.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from typing import NamedTuple

from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.service import RPCError

from perdure.activities.core import waking
from perdure.activities.core.runtime import Runtime
from perdure.client.link import Link
from perdure.client.temporal import reaching
from perdure.errors import Unavailable
from perdure.logs import about, logger
from perdure.messages.debts import debt_workflow_id
from perdure.messages.positions import workflow_id
from perdure.messages.residents import resident_workflow_id
from perdure.messages.signals import RELOAD
from perdure.store import residents
from perdure.store.ledger import debts, kinds, runs
from perdure.store.ledger.entries import RUN

# The first sweep comes soon, because a worker may not live long.
_FIRST_SECONDS = 3
_INTERVAL = 15
_QUIET_SECONDS = 15
# A sweep is given up after so many calls that got no answer, since each takes seconds.
_MOST_OUTAGES = 5


class Candidate(NamedTuple):
    """A run, a run's debts or a resident whose workflow may have missed a change."""

    kind: str
    name: str
    tenant: str
    run: str | None
    # Looks at the workflow, and starts or signals it if need be. Returns whether it had to.
    visit: Callable[[], Awaitable[bool]]


# Finds the candidates of one kind that have not changed for the given number of seconds.
Sweep = Callable[[Runtime, float], Awaitable[list[Candidate]]]


async def sweep_forever(runtime: Runtime) -> None:
    await asyncio.sleep(_FIRST_SECONDS)
    # The pause depends on the quickest recent sweep, so that one slowed by an outage does not lengthen it.
    durations = deque([0.0], maxlen=3)
    while True:
        began = time.monotonic()
        await sweep(runtime)
        durations.append(time.monotonic() - began)
        # With very many tenants, sweeping still takes no more than a twentieth of the time.
        await asyncio.sleep(max(_INTERVAL, 20 * min(durations)))


async def sweep(runtime: Runtime, quiet_seconds: float = _QUIET_SECONDS) -> list[str]:
    """Visit each candidate once, and return the names of those woken. Only an outage ends it early."""
    woken, outages = [], 0
    for find in SWEEPS:
        for kind, name, tenant, run, visit in await find(runtime, quiet_seconds):
            with about(tenant=tenant, run=run):
                try:
                    if await visit():
                        logger.info("The janitor woke the workflow of the %s %r.", kind, name)
                        woken.append(name)
                except Unavailable as error:
                    if (outages := outages + 1) >= _MOST_OUTAGES:
                        raise
                    logger.warning("The janitor could not see to the %s %r. %s", kind, name, error)
                except Exception:
                    logger.exception("The janitor could not see to the %s %r.", kind, name)
    return woken


async def _quiet_runs(runtime: Runtime, seconds: float) -> list[Candidate]:
    link = Link(runtime.settings, runtime.database, runtime.temporal)

    async def visit(run: runs.Run) -> bool:
        found = await _describe(runtime, workflow_id(run.tenant, run.id))
        if found and found.status == WorkflowExecutionStatus.RUNNING:
            needs_waking = _idle(found)
        else:
            needs_waking = await _reopened_after(link, run, found.close_time if found else None)
        if needs_waking:
            await link.ensure_workflow(run, signal=RELOAD)
        return needs_waking

    quiet = await runs.quiet(runtime.database, runtime.settings.task_queue, seconds)
    return [Candidate("run", run.id, run.tenant, run.id, partial(visit, run)) for run in quiet]


async def _overdue_residents(runtime: Runtime, seconds: float) -> list[Candidate]:
    async def visit(resident: residents.Overdue) -> bool:
        found = await _describe(runtime, resident_workflow_id(resident.tenant, resident.name))
        if found and found.close_time:
            # A workflow that an operator terminated stays closed until someone sends the resident a task.
            needs_waking = resident.posted_at is not None and resident.posted_at > found.close_time
        else:
            needs_waking = found is None or (_idle(found) and not found.raw_description.pending_children)
        if needs_waking:
            await waking.resident(runtime, resident.tenant, resident.name)
        return needs_waking

    if not runtime.app.residents:
        return []
    queue, declared = runtime.settings.task_queue, list(runtime.app.residents)
    overdue = await residents.overdue(runtime.database, queue, declared, seconds)
    return [Candidate("resident", each.name, each.tenant, None, partial(visit, each)) for each in overdue]


async def _neglected_debts(runtime: Runtime, seconds: float) -> list[Candidate]:
    link = Link(runtime.settings, runtime.database, runtime.temporal)

    async def visit(run: runs.Run) -> bool:
        found = await _describe(runtime, debt_workflow_id(str(run.uid)))
        needs_waking = found is None or found.close_time is not None or _idle(found)
        if needs_waking:
            await link.pay_debts(run)
        return needs_waking

    neglected = await debts.neglected(runtime.database, runtime.settings.task_queue, seconds)
    owing = [await runs.by_uid(runtime.database, tenant, uid) for tenant, uid in neglected]
    return [Candidate("debts of the run", run.id, run.tenant, run.id, partial(visit, run)) for run in owing]


SWEEPS: list[Sweep] = [_quiet_runs, _neglected_debts, _overdue_residents]


async def _describe(runtime: Runtime, workflow: str) -> WorkflowExecutionDescription | None:
    try:
        async with reaching(runtime.temporal):
            return await runtime.temporal.get_workflow_handle(workflow).describe()
    except RPCError:
        return None


def _idle(workflow: WorkflowExecutionDescription) -> bool:
    raw = workflow.raw_description
    return not raw.pending_activities and not raw.HasField("pending_workflow_task")


async def _reopened_after(link: Link, run: runs.Run, closed: datetime | None) -> bool:
    """Say whether a run with no open workflow needs one, given when its last one `closed`.

    A workflow that an operator terminated stays closed until someone asks for the run again.
    """
    run_entries = await run.ledger(link.database).stream(RUN)
    asked = run_entries.all(kinds.Created, kinds.Resumed, kinds.Cut, kinds.Cancel)[-1]
    if closed is None:
        return run_entries.last(kinds.Driver, after=asked.seq) is None
    return asked.at > closed
