"""Records how a run has ended, and gives the workflow its result."""

from typing import Any

from perdure import logs
from perdure.activities.core import faults
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.runtime import Runtime
from perdure.activities.core.stops import StepError
from perdure.errors import NotFound
from perdure.logs import logger
from perdure.messages.activities import INLINE_BYTES
from perdure.messages.inputs import Ending
from perdure.messages.runs import Close, Closed
from perdure.store import payloads
from perdure.store.database import StaleEpoch
from perdure.store.ledger import Ledger, kinds, partitions, runs
from perdure.store.ledger.entries import RUN, Entry
from perdure.values import Stored


async def close_run(runtime: Runtime, message: Any) -> Closed:
    """Record the run's ending. If the run has changed meanwhile, tell the workflow to open it again."""
    request = Close.model_validate(message)
    at = request.at
    pinned = None
    try:
        pinned = await runtime.pinned(at.tenant, at.run)
        outcome = await _outcome(ActivityContext(runtime, pinned, at), request)
        faults.reach("before_close", at)
        await runs.end(pinned.ledger, request.status, outcome, at.epoch)
    except (StaleEpoch, NotFound):
        # Closed by an earlier attempt, or rolled back, cancelled or undone meanwhile: opening it tells which.
        with logs.about(tenant=at.tenant, run=pinned.id if pinned else None):
            logger.info("The run was not closed, since it has changed meanwhile. It is opened again.")
        return Closed(status="failed", reopened=True)
    return _closed(request.status, outcome.data)


def _migrated(ctx: ActivityContext, write: Entry[kinds.Write]) -> Stored:
    """The result in the deployed code's schema version, or as stored if it can't be migrated.

    The run is over either way, so this must not block it.
    """
    try:
        return ctx.value(write)
    except StepError:
        with logs.about(tenant=ctx.tenant, run=ctx.run.id):
            logger.warning("This worker's code can't migrate the run's result, so it is given as stored.")
        return write.value


async def _outcome(ctx: ActivityContext, request: Close) -> Stored:
    pinned = ctx.run
    if request.status == "completed":
        output = pinned.plan.output
        writes = await partitions.current(pinned.ledger, [output] if output else [])
        result = next((_migrated(ctx, write) for write in writes.values()), Stored(None))
        return Stored({"result": result.data}, result.without_notes().exact)
    outcome: dict[str, Any] = {"message": request.message}
    for entry in await pinned.ledger.numbered([request.entry]) if request.entry else ():
        if entry.kind == "decision":
            outcome["detail"] = f"By {entry.payload['by']}. {entry.payload['reason']}".strip()
        elif entry.payload:
            outcome["detail"] = str(entry.payload)
    return Stored(outcome)


async def recorded(ledger: Ledger) -> Closed:
    """The recorded ending of a run that has ended."""
    ended = (await ledger.stream(RUN)).all(kinds.Ended)[-1]
    return _closed(ended.facts.status, ended.payload)


def _closed(status: Ending, outcome: dict[str, Any]) -> Closed:
    result = outcome.get("result")
    if (size := len(payloads.encode(result))) > INLINE_BYTES:
        result = {"$perdure": f"The result has {size} bytes. `perdure show` prints it."}
    message = outcome.get("message", "") + (" `perdure show` has the details." if "detail" in outcome else "")
    return Closed(status=status, result=result, message=message, code=outcome.get("code"))
