"""Runs the handler for one position of a run, and turns however it ends into an outcome for the workflow.

A handler reads the ledger at its position. If the position is settled there, it answers from that record.
Otherwise it takes the next step. That is why a handler can be run again at any time.
"""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any

from temporalio.exceptions import ApplicationError

from perdure import logs
from perdure.activities.approvals import asking, own_effects
from perdure.activities.core.carrying import Carrier
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.runtime import Runtime
from perdure.activities.core.serving import ActivityFunction, as_activity, in_local_slot, retrying_conflicts
from perdure.activities.core.stops import Handled, StartOver, StepError
from perdure.activities.usercode import calling
from perdure.errors import PerdureError, Unavailable
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.messages.activities import Activity
from perdure.messages.inputs import ActivityInput, CallInput
from perdure.messages.outcomes import Outcome
from perdure.store.database import Erased, LedgerBehind, StaleEpoch, WriteConflict

Handler = Callable[[ActivityContext], Awaitable[Handled]]


def position_activity(
    runtime: Runtime,
    name: Activity,
    handler: Handler,
    input_type: type[ActivityInput] = CallInput,
    *,
    runs_user_code: bool = True,
) -> ActivityFunction:
    """The Temporal activity that calls `handler` for the position in its input."""

    async def work(message: Any) -> Outcome:
        return await run_or_replay(runtime, name, handler, input_type.model_validate(message))

    return as_activity(name, in_local_slot(runtime, work) if runs_user_code else work)


async def run_or_replay(
    runtime: Runtime, name: Activity, handler: Handler, at: ActivityInput, carrier: Carrier | None = None
) -> Outcome:
    """Run `handler` for the position `at`, and return the outcome for the workflow.

    The handler is run again, with a fresh context, after a write conflict or when it returns `StartOver`.
    `carrier` has what the same activity knows and holds from an earlier position.
    """
    runtime.serving[at.tenant] = True

    async def once() -> Handled:
        ctx = ActivityContext(runtime, await runtime.pinned(at.tenant, at.run), at, carrier)
        ctx.carrier.begin_position()
        calling.current_position.set((ctx.run.id, ctx.position))
        handled: Handled = StartOver()
        try:
            with logs.about(tenant=ctx.tenant, run=ctx.run.id, position=ctx.position):
                async with (
                    runtime.telemetry.around(ctx, name) if runtime.telemetry else nullcontext(),
                    ctx.closing,
                ):
                    handled = await _handle(ctx, handler)
        finally:
            if isinstance(handled, StartOver):
                ctx.tail.forget()
        return (
            handled.replace(clock=ctx.clock) if ctx.clock and not isinstance(handled, StartOver) else handled
        )

    try:
        while isinstance(outcome := await retrying_conflicts(once), StartOver):
            pass
    except (StaleEpoch, Erased):
        return outcomes.Restart()
    return outcome


async def _handle(ctx: ActivityContext, handler: Handler) -> Handled:
    try:
        handled = await _catching_errors(ctx, handler)
    except StepError as error:
        handled = error.outcome
    # These messages go to Temporal too, so they hold no text from a tool or a model.
    if isinstance(handled, outcomes.Failed | outcomes.Blocked):
        logger.warning("The step is %s. %s", handled.state, handled.message)
    elif isinstance(handled, outcomes.Rejected):
        logger.info("%s", handled.message)
    return handled


async def _catching_errors(ctx: ActivityContext, handler: Handler) -> Handled:
    """Run the handler. Errors that are worth a retry are raised again, and any other fails the step."""
    try:
        return await _noting_waits(ctx, handler)
    except LedgerBehind as error:
        logger.warning("The workflow and the ledger disagree: %s.", error)
        return await asking.clock_conflict(ctx, str(error))
    except (StaleEpoch, Erased):
        logger.info("The write was refused, since the run was rolled back, cancelled, ended or erased.")
        raise
    except Unavailable as error:
        logger.warning("The activity is tried again. %s", error)
        raise
    except (StepError, WriteConflict, ApplicationError):
        raise
    except Exception as error:
        # Trying again would not help, and the run must not hang. After a fix, `perdure retry` resumes it.
        if not isinstance(error, PerdureError):
            logger.exception("%s of the run %r failed", ctx.position, ctx.run.id)
        name = type(error).__name__
        await ctx.fail(f"{ctx.path or 'The run'} failed with {name}.", f"{name}: {error}"[:10_000])


async def _noting_waits(ctx: ActivityContext, handler: Handler) -> Handled:
    """Run the handler, and tell `own_effects` if it ends in a retry, a failure or a block.

    Each of those makes the run wait, and `own_effects` must be called before every wait.
    """
    try:
        handled = await handler(ctx)
    except (StepError, ApplicationError):
        await own_effects.before_wait(ctx)
        raise
    if isinstance(handled, outcomes.Failed | outcomes.Blocked):
        await own_effects.before_wait(ctx)
    return handled
