"""Records how a run has ended, and gives the workflow its result."""

from typing import Any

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
    request = Close.model_validate(message)
    ref = request.at
    try:
        pinned = await runtime.pinned(ref.tenant, ref.run)
        outcome = await _outcome(ActivityContext(runtime, pinned, ref), request)
        faults.reach("before_close", ref)
        await runs.end(pinned.ledger, request.status, outcome, ref.epoch)
    except (StaleEpoch, NotFound):
        # Closed by an earlier attempt, or rolled back, cancelled or undone meanwhile: opening it tells which.
        logger.info("The run was not closed, since it has changed meanwhile. It is opened again.")
        return Closed(status="failed", reopened=True)
    return _closed(request.status, outcome.data)


def _migrated(ctx: ActivityContext, write: Entry[kinds.Write]) -> Stored:
    """A result that this code can't lift is given as it was stored: the run is over either way."""
    try:
        return ctx.value(write)
    except StepError:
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
    """How a run that has ended did so."""
    ended = (await ledger.stream(RUN)).all(kinds.Ended)[-1]
    return _closed(ended.facts.status, ended.payload)


def _closed(status: Ending, outcome: dict[str, Any]) -> Closed:
    result = outcome.get("result")
    if (size := len(payloads.encode(result))) > INLINE_BYTES:
        result = {"$perdure": f"The result has {size} bytes. `perdure show` prints it."}
    message = outcome.get("message", "") + (" `perdure show` has the details." if "detail" in outcome else "")
    return Closed(status=status, result=result, message=message, code=outcome.get("code"))
