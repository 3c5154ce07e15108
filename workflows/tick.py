"""The workflow that a Temporal Schedule starts at each tick. It starts that tick's run, and ends."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy, SearchAttributeKey

from perdure.messages.activities import HEARTBEAT_TIMEOUT
from perdure.messages.schedules import TICK_ACTIVITY, TICK_WORKFLOW, Tick

_DUE = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@workflow.defn(name=TICK_WORKFLOW, sandboxed=False, failure_exception_types=[ValueError])
class TickWorkflow:
    @workflow.run
    async def run(self, message: Any) -> Any:
        info = workflow.info()
        due = info.typed_search_attributes.get(_DUE) or info.workflow_start_time
        return await workflow.execute_activity(
            TICK_ACTIVITY,
            Tick.model_validate(message).replace(due=int(due.timestamp())).pack(),
            start_to_close_timeout=timedelta(minutes=5),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(maximum_interval=timedelta(minutes=1)),
        )
