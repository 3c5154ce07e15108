"""Makes Temporal's schedules for a task queue those that the worker's app declares."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

from blake3 import blake3
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleUpdate,
)
from temporalio.common import Priority

from perdure.activities.core.runtime import Runtime
from perdure.client.temporal import ignoring_missing_workflow, reaching
from perdure.definitions.schedules import Rule
from perdure.logs import logger
from perdure.messages.activities import WORKFLOW_TASK_TIMEOUT
from perdure.messages.schedules import TICK_WORKFLOW, Tick
from perdure.store import catalog
from perdure.workers.scheduling import calendars

_DAY_SECONDS = 86_400


def schedule_id(task_queue: str, tick: Tick) -> str:
    return f"perdure:{task_queue}:{tick.tenant}:{tick.pipeline}:{tick.schedule}"


async def keep_publishing(runtime: Runtime) -> None:
    """Publish now, and then daily, which brings the next change of the clocks into view."""
    await publish(runtime)
    while any(pipeline.schedules for pipeline in runtime.app.pipelines.values()):
        await asyncio.sleep(_DAY_SECONDS)
        await publish(runtime)


async def publish(runtime: Runtime) -> None:
    """Create, change and delete schedules. One that a person has paused stays paused."""
    queue, database, temporal = runtime.settings.task_queue, runtime.database, runtime.temporal
    known = await catalog.schedules(database, queue)
    for pipeline in runtime.app.pipelines.values():
        for name, declared in pipeline.schedules.items():
            for tenant in declared.tenants:
                tick = Tick(pipeline=pipeline.name, schedule=name, tenant=tenant)
                id, schedule = schedule_id(queue, tick), _schedule(queue, tick, declared.rule)
                digest = blake3(repr(schedule.spec).encode()).hexdigest(8)
                if has_changed := known.pop(id, None) != digest:
                    await catalog.set_schedule(database, queue, id, "")
                async with reaching(temporal):
                    await _create_or_update(temporal, id, schedule, has_changed)
                await catalog.set_schedule(database, queue, id, digest)
    for id in known:
        logger.info("The schedule %r is no longer declared, so it is deleted.", id)
        with ignoring_missing_workflow("stop scheduling"):
            async with reaching(temporal):
                await temporal.get_schedule_handle(id).delete()
        await catalog.set_schedule(database, queue, id, None)


def _schedule(task_queue: str, tick: Tick, rule: Rule) -> Schedule:
    action = ScheduleActionStartWorkflow(
        TICK_WORKFLOW,
        tick.pack(),
        id=schedule_id(task_queue, tick),
        task_queue=task_queue,
        task_timeout=WORKFLOW_TASK_TIMEOUT,
        priority=Priority(fairness_key=tick.tenant),
    )
    # Temporal's default would skip a tick while the one before still waits for a worker.
    policy = SchedulePolicy(overlap=ScheduleOverlapPolicy.ALLOW_ALL)
    return Schedule(action, calendars.spec_of(rule, datetime.now(UTC)), policy)


async def _create_or_update(temporal: Client, id: str, schedule: Schedule, has_changed: bool) -> None:
    try:
        await temporal.create_schedule(id, schedule)
    except ScheduleAlreadyRunningError:
        if has_changed:
            await temporal.get_schedule_handle(id).update(
                lambda given: ScheduleUpdate(replace(schedule, state=given.description.schedule.state))
            )
