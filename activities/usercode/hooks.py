"""Runs user code that writes no intent, under a timeout and a limit on tries.

That is checks, predicates, selectors, reconcile hooks, `counts`, and reads that are made again.
"""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from temporalio import activity

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import taken_over
from perdure.activities.usercode import calling
from perdure.activities.usercode.calling import Result
from perdure.definitions import Evidence
from perdure.definitions.functions import Function
from perdure.errors import Unavailable
from perdure.logs import logger
from perdure.store import outages
from perdure.store.ledger import tries
from perdure.values import Contract

GAVE_UP = Result(
    "error",
    f"It was begun {tries.MAX_TRIES} times, and each time its worker stopped before it returned. "
    "It may be what stops them, as by exiting the process or running out of memory.",
)


async def run(
    ctx: ActivityContext,
    function: Function,
    values: Mapping[str, Any],
    timeout: float,
    *,
    key: str | None = None,
    returns: Contract | None = None,
    attempt: int = 1,
    evidence: Evidence | None = None,
    convert: Callable[[Any], Any] | None = None,
) -> Result:
    """Run a hook, and return its result, or `GAVE_UP` if too many workers have died while running it.

    `key` and `attempt` are passed on in its `Call`.
    """
    key = key or ctx.key()
    injected = evidence or await calling.make_call(ctx, function, key, attempt)
    # This is the activity's position, not always the context's: several calls may each rerun one earlier
    # check.
    _, position = calling.current_position.get((ctx.run.id, ctx.position))
    use = tries.Use(ctx.epoch, ctx.retried_at, position, function.owner, key)
    what = f"{function.owner}, at {position} of the run {ctx.run.id!r},"
    lost = await tries.lost(ctx.ledger, use, timeout)
    # A worker that was frozen may hold attempts that Temporal has since given to others. They use up no try.
    if lost and await tries.begun_since(ctx.ledger, use, activity.info().started_time):
        raise taken_over()
    if lost >= tries.MAX_TRIES:
        logger.error("%s was under way each of the %d times that a worker stopped.", what, lost)
        result = GAVE_UP
    else:
        async with ctx.runtime.quarantine.suspect() if lost else contextlib.nullcontext():
            if lost:
                logger.warning("%s was under way when a worker stopped. This is try %d.", what, lost + 1)
                await tries.begin_again(ctx.ledger, use)
            try:
                job = calling.Job(function, values, injected, returns, convert)
                result = await calling.perform(ctx, job, timeout)
            except asyncio.CancelledError:
                # A try that was cancelled does not count as lost. One that Temporal gave to another worker
                # does.
                details = activity.cancellation_details()
                if not (details and (details.timed_out or details.not_found)):
                    try:
                        await tries.end(ctx.ledger, use)
                    except Unavailable:
                        logger.warning(
                            "%s was cancelled in a database outage, so its try may count as lost.", what
                        )
                raise
    await outages.outlast(lambda: tries.end(ctx.ledger, use), what)
    if result.outcome == "error" and result is not GAVE_UP:
        logger.info("%s %s.", what, "timed out" if result.timed_out else "raised an error")
    return result
