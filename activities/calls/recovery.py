"""Resumes a call that has an intent but no completion."""

from typing import assert_never

from perdure.activities.approvals import asking, guarding, holding
from perdure.activities.calls import events
from perdure.activities.calls.attempts import Invocation, Permission, yield_to_newer
from perdure.activities.core.stops import StartOver, Stop
from perdure.activities.usercode import hooks
from perdure.activities.usercode.calling import Result
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.protocol.calls import State
from perdure.store.ledger import effects, kinds, waits
from perdure.store.ledger.entries import Entry, void
from perdure.store.ledger.history import CallHistory


async def recover(call: Invocation) -> Entry | Stop:
    """Take the call's next step, by its state: settle it, attempt it again, wait, or ask a person."""
    history = await call.history()
    request_state = await asking.latest(call.ctx, call.stream, after=history.attempt.seq)
    match history.state:
        case State.HAPPENED | State.REFUSED:
            return await _take_own_result(call, history, request_state)
        case State.RETRY_ALLOWED:
            return await _attempt_again(call, by="person")
        case State.SAID_NOT:
            assert request_state
            return await call.settle(
                Result("refused", f"Error: it did not happen. {request_state.refusal()}"), by="person"
            )
        case State.SAID_HAPPENED if request_state and request_state.status == "resolved":
            return await _take_persons_result(call, request_state)
        case State.IN_DOUBT if request_state and request_state.status == "open":
            return request_state.wait()
        case State.DEFERRED:
            return await _await_callback(call, history)
        case State.NEW | State.RUNNING | State.ERRED | State.IN_DOUBT | State.SAID_HAPPENED:
            return await _without_result(call, history)
        case _:
            assert_never(history.state)


async def _take_own_result(
    call: Invocation, history: CallHistory, request_state: asking.RequestState | None
) -> Entry | Stop:
    """Go on with a result that came from a superseded attempt, or from a callback."""
    assert history.cause
    before = [call.new_entry(kinds.Continued())] if call.stream.last(kinds.Waiting) else []
    if request_state and request_state.status == "open":
        before.append(void(request_state.request, "the call's own result came in"))
    result = Result.of(history.cause.value, "ok" if history.state is State.HAPPENED else "refused")
    return await call.settle(result, before, by=history.cause.kind)


async def _take_persons_result(call: Invocation, request_state: asking.RequestState) -> Entry | Stop:
    """Settle a call in doubt with the result that a person gave, or ask again if that does not fit."""
    # A worker that lacked the code may have recorded it unchecked.
    if problem := call.misfit(request_state.happened):
        logger.info("The result given for %s does not fit its type, so a person is asked again.", call.tool)
        withdrawal = void(request_state.request, f"The result given was unusable: {problem}.")
        await call.ctx.commit([withdrawal], call.stream)
        return StartOver()
    return await call.settle(Result.of(request_state.happened), by="person")


async def _await_callback(call: Invocation, history: CallHistory) -> Entry | Stop:
    deferred, key = history.last(kinds.Deferred), call.intent.facts.key
    assert deferred
    seconds = deferred.facts.seconds
    callback = await events.await_event(call.ctx, call.stream, key, deferred, seconds, "its callback")
    if isinstance(callback, outcomes.Wait):
        return callback
    if callback is None:
        logger.warning("The callback of %s did not come in time.", call.tool)
        timeout = Result("error", "Its callback did not come in time.", timed_out=True)
        await call.settle(timeout, [call.new_entry(kinds.Continued())], gave_up=True)
    return StartOver()


async def _without_result(call: Invocation, history: CallHistory) -> Entry | Stop:
    """Go on from an attempt that left no result: repeat it if that is safe, fail it, or put it in doubt."""
    error = call.stream.last(kinds.Error, after=history.attempt.seq)
    if history.state is State.RUNNING:
        yield_to_newer(history.attempt)
        logger.warning("This worker takes over the call of %s, whose last attempt left no result.", call.tool)
    given_up = history.state is State.SAID_HAPPENED or (error and error.facts.gave_up)
    if await call.may_repeat() and call.tries_left() and not given_up:
        return await _attempt_again(call)
    why = str(error.payload) if error else "Its worker stopped before the result was recorded."
    if not call.changes_world:
        logger.warning("The call of %s is given up, and ends as an error.", call.tool)
        return await call.settle(Result("error", f"Error: {why}"), final=True)
    under_way = call.intent.facts.key in call.ctx.runtime.keys_in_use
    if history.state is not State.IN_DOUBT:
        logger.warning("The call of %s (entry %d) is in doubt.", call.tool, call.intent.seq)
        await call.ctx.commit([call.new_entry(kinds.Doubt(intent=call.intent.seq), why)], call.stream)
    return await _doubt(call, why, trust_absence=not under_way and not (error and error.facts.timed_out))


async def _doubt(call: Invocation, why: str, trust_absence: bool) -> Entry | Stop:
    """Ask the reconcile hook, and then a person. `trust_absence` is false if the call can still land."""
    ctx, stream = call.ctx, call.stream
    if call.reconcile and stream.entries[-1].kind != "reconciled":
        key = call.intent.facts.key
        found = await hooks.run(
            ctx, call.reconcile, call.values(), call.timeout, key=key, returns=call.returns
        )
        if found.outcome == "ok" and found.value is not None:
            return await call.settle(found, by="reconcile")
        if found.outcome == "refused" and trust_absence:
            if call.tries_left():
                return await _attempt_again(call, by="reconcile")
            return await call.settle(Result("refused", f"Error: it did not happen. {why}"), by="reconcile")
        said = {"refused": "found no trace of it, but it may still be under way", "ok": "returned None"}
        text = f"The reconcile hook {said.get(found.outcome) or f'failed: {found.value}'}."
        await ctx.commit([call.new_entry(kinds.Reconciled(), text)], stream)
    notes = [entry.payload for entry in stream.entries[-1:] if entry.kind == "reconciled"]
    notes += [entry.payload["why"] for entry in stream.entries[-2:] if entry.kind == "void"]
    return await asking.open_request(ctx, stream, effects.doubt(call.intent, " ".join([why, *notes])))


async def _attempt_again(call: Invocation, by: str = "") -> Entry | Stop:
    if call.is_guarded and (stop := await guarding.check_repairs(call.ctx)):
        return stop
    checked = call.is_guarded and not await _follows_crash_at_once(call)
    if checked and (stop := await holding.hold_for_retry(call.ctx, call.stream)):
        return stop
    return await call.attempt(Permission(by=by), checked=checked)


async def _follows_crash_at_once(call: Invocation) -> bool:
    """Whether the last attempt crashed only a short time ago.

    Approvals are not rechecked then, because the call may itself have changed what was approved.
    """
    last = [entry for entry in call.stream if entry.kind not in ("progress", "stalled")][-1]
    if last.kind not in ("intent", "retry"):
        return False
    return (await call.ctx.ledger.now() - call.stream.entries[-1].at).total_seconds() < waits.STILL_SECONDS
