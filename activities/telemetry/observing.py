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
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception:
        logger.warning("A span or a metric could not be recorded", exc_info=True)


@dataclass(frozen=True)
class Telemetry:
    runtime: Runtime
    spans: Spans | None
    measures: Measures | None

    @asynccontextmanager
    async def around(self, ctx: ActivityContext, activity: Activity) -> AsyncIterator[None]:
        """The activity's span is the current one inside, so that a tool's own spans nest under it."""
        with self.spans.opened(ctx, activity) if self.spans else nullcontext() as span:
            try:
                yield
            finally:
                with _harmless():
                    if self.spans and span and span.is_recording():
                        await self.spans.describe(span, ctx, activity)
                with _harmless():
                    if self.measures and ctx.committed:
                        await self.measures.record(ctx, activity)

    async def after(self, activity: Activity, message: Any, answer: Any) -> None:
        with _harmless():
            if activity == Activity.CLOSE and self.spans and not answer.reopened:
                ref = Close.model_validate(message).at
                ctx = ActivityContext(self.runtime, await self.runtime.pinned(ref.tenant, ref.run), ref)
                await self.spans.run_ended(ctx, answer.status)
            elif activity == Activity.SIGNAL and self.measures and not answer.code and answer.wake:
                ref = Delivery.model_validate(message).at
                await self.measures.decided(self.runtime, ref.tenant, answer.wake)
