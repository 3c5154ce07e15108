"""The activity that starts the run of one tick."""

from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from temporalio import activity

from perdure.activities.core.runtime import Runtime
from perdure.activities.core.serving import ActivityFunction, as_activity
from perdure.activities.core.stops import try_again
from perdure.client.link import Link
from perdure.errors import Conflict, Forbidden
from perdure.logs import about, logger
from perdure.messages.plan import Message
from perdure.messages.schedules import TICK_ACTIVITY, Tick
from perdure.store.ledger import runs
from perdure.store.tenants import tenants
from perdure.values import capture
from perdure.workers.scheduling import calendars

# In a rolling deploy, a worker with the old code may get the tick of a new schedule.
_DEPLOY = timedelta(hours=1)
_HELD_SECONDS = 10


class Ticked(Message):
    """The id of the tick's run, or why it has none."""

    run: str = ""
    skipped: str = ""


def tick_activity(runtime: Runtime) -> ActivityFunction:
    return as_activity(TICK_ACTIVITY, partial(_start_run, runtime))


async def _start_run(runtime: Runtime, message: Any) -> Ticked:
    tick = Tick.model_validate(message)
    pipeline = runtime.app.pipelines.get(tick.pipeline)
    if not pipeline or not (schedule := pipeline.schedules.get(tick.schedule)):
        why = f"This worker's app has no schedule {tick.schedule!r} for {tick.pipeline!r}."
        if datetime.now(UTC) - activity.info().scheduled_time < _DEPLOY:
            raise try_again(why, _HELD_SECONDS)
        return Ticked(skipped=why)
    if not (due := calendars.tick_of(schedule.rule, datetime.fromtimestamp(tick.due, UTC))):
        return Ticked(skipped="The cron line has no tick at this time.")
    # The id is what makes it one run, however often the tick is delivered or backfilled.
    run_id, settings = f"{tick.pipeline}-{tick.schedule}-{due:%Y%m%dT%H%M%SZ}", runtime.settings
    given = schedule.input or capture(due.astimezone(schedule.rule.zone))
    try:
        run = await runs.create(
            *(runtime.database, tick.tenant, run_id, tick.pipeline, settings.task_queue, given),
            labelled={"schedule": tick.schedule},
        )
    except Conflict as error:
        with about(tenant=tick.tenant, run=run_id):
            logger.info("The tick starts no run, since its id is used already.")
        return Ticked(skipped=str(error))
    except Forbidden as error:
        if (await tenants.grants(runtime.database, tick.tenant)).erased:
            return Ticked(skipped=str(error))
        raise try_again(str(error), _HELD_SECONDS) from None
    if not run.ended:
        await Link(settings, runtime.database, runtime.temporal).ensure_workflow(run)
    return Ticked(run=run_id)
