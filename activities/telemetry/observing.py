"""Watches activities. Spans and metrics follow from what each appended, so a replay counts nothing twice."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.runtime import Runtime
from perdure.activities.telemetry.measures import Measures
from perdure.activities.telemetry.spans import Spans
from perdure.logs import logger
from perdure.messages.activities import Activity
from perdure.messages.runs import Close, Delivery


@contextmanager
def _logging_errors() -> Iterator[None]:
    """Log and swallow any error, so that telemetry never fails an activity."""
    try:
        yield
    except Exception:
        logger.warning("A span or a metric could not be recorded", exc_info=True)


@dataclass(frozen=True)
class Telemetry:
    """Passes each activity to the spans and the metrics, whichever are on."""

    runtime: Runtime
    spans: Spans | None
    measures: Measures | None

    @asynccontextmanager
    async def around(self, ctx: ActivityContext, activity: Activity) -> AsyncIterator[None]:
        """Observe a position's activity. Its span is current inside, so that a tool's spans nest under it."""
        with self.spans.opened(ctx, activity) if self.spans else nullcontext() as span:
            try:
                yield
            finally:
                with _logging_errors():
                    if self.spans and span and span.is_recording():
                        await self.spans.describe(span, ctx, activity)
                with _logging_errors():
                    if self.measures and ctx.committed:
                        await self.measures.record(ctx, activity)

    async def after(self, activity: Activity, message: Any, answer: Any) -> None:
        """Observe a run-level activity that has ended: the closing of a run, or a decision."""
        with _logging_errors():
            if activity == Activity.CLOSE and self.spans and not answer.reopened:
                at = Close.model_validate(message).at
                ctx = ActivityContext(self.runtime, await self.runtime.pinned(at.tenant, at.run), at)
                await self.spans.run_ended(ctx, answer.status)
            elif activity == Activity.SIGNAL and self.measures and not answer.code and answer.wake:
                at = Delivery.model_validate(message).at
                await self.measures.decided(self.runtime, at.tenant, answer.wake)
