"""Turns a function of a site into a Temporal activity: heartbeats, lost races, and errors."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from perdure.activities.approvals import asking, own_effects
from perdure.activities.core.context import ActivityContext, Answer
from perdure.activities.core.runtime import Runtime, logger
from perdure.activities.usercode import calling
from perdure.errors import PerdureError, Unavailable
from perdure.messages.calls import Activity, ActivityInput, Outcome
from perdure.store.database import Erased, LedgerBehind, StaleEpoch, WriteConflict
from perdure.store.ledger.tail import Tail

Settle = Callable[[ActivityContext], Awaitable[Outcome]]
ActivityFunction = Callable[[Any], Awaitable[Any]]

_NO_USER_CODE = (Activity.NOTE, Activity.WAIT, Activity.UNDOABLE)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:10_000]


def plain_activity(name: Activity, work: ActivityFunction) -> ActivityFunction:
    @activity.defn(name=name.value)
    async def run(message: Any) -> Any:
        async with _heartbeats():
            while True:
                try:
                    return (await work(message)).pack()
                except WriteConflict:
                    continue
                except Unavailable as error:
                    raise ApplicationError(str(error), type=error.code) from None

    return run


def run_activity(
    runtime: Runtime, name: Activity, work: Callable[[Runtime, Any], Awaitable[Any]]
) -> ActivityFunction:
    """An activity that concerns a whole run, not one of its positions."""

    async def observed(message: Any) -> Any:
        answer = await work(runtime, message)
        if runtime.telemetry:
            await runtime.telemetry.after(name, message, answer)
        return answer

    return plain_activity(name, observed)


def site_activity(runtime: Runtime, name: Activity, settle: Settle) -> ActivityFunction:
    async def work(message: Any) -> Outcome:
        return await run_or_replay(runtime, name, settle, ActivityInput.model_validate(message))

    return plain_activity(name, work if name in _NO_USER_CODE else in_local_slot(runtime, work))


def in_local_slot(runtime: Runtime, work: ActivityFunction) -> ActivityFunction:
    """For an activity that may take as long as user code or a model does."""

    async def limited(message: Any) -> Any:
        if not activity.info().is_local:
            return await work(message)
        async with runtime.local_slots.take() as taken:
            return await work(message) if taken else Outcome(state="busy")

    return limited


async def run_or_replay(
    runtime: Runtime, name: Activity, settle: Settle, ref: ActivityInput, tail: Tail | None = None
) -> Outcome:
    while True:
        try:
            ctx = ActivityContext(runtime, await runtime.pinned(ref.tenant, ref.run), ref, tail)
            calling.settling.set((ctx.run.id, ctx.position))
            try:
                async with runtime.telemetry.around(ctx, name) if runtime.telemetry else nullcontext():
                    outcome = await _guarded(ctx, settle)
            except Answer as answer:
                outcome = answer.outcome
        except WriteConflict:
            ctx.tail.forget()
            continue
        except (StaleEpoch, Erased):
            return Outcome(state="restart")
        return outcome.replace(clock=ctx.clock) if ctx.clock else outcome


async def _guarded(ctx: ActivityContext, settle: Settle) -> Outcome:
    try:
        return await _noting_stops(ctx, settle)
    except LedgerBehind as error:
        return await asking.clock_conflict(ctx, str(error))
    except (Answer, WriteConflict, StaleEpoch, Erased, Unavailable, ApplicationError):
        raise
    except Exception as error:
        # Trying again would not help, and the run must not hang. `perdure retry` resumes it once mended.
        if not isinstance(error, PerdureError):
            logger.exception("%s of the run %r failed", ctx.position, ctx.run.id)
        await ctx.fail(f"{ctx.path or 'The run'} failed with {type(error).__name__}.", describe(error))


async def _noting_stops(ctx: ActivityContext, settle: Settle) -> Outcome:
    """A retry, a failure and a block each begin a wait, of which nothing has told `own_effects` yet."""
    stops = ("failed", "blocked")
    try:
        outcome = await settle(ctx)
    except (Answer, ApplicationError) as stop:
        if not isinstance(stop, Answer) or stop.outcome.state in stops:
            await own_effects.before_wait(ctx)
        raise
    if outcome.state in stops:
        await own_effects.before_wait(ctx)
    return outcome


@asynccontextmanager
async def _heartbeats() -> AsyncIterator[None]:
    """They come from the event loop, so they hold however long a sync tool's thread runs."""
    if activity.info().is_local:
        yield
        return

    async def beat() -> None:
        while True:
            await asyncio.sleep(0.5)
            activity.heartbeat()

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
