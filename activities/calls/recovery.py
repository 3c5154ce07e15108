"""Goes on with a call that has an intent but no completion, by the state that its history gives."""

from typing import Any, assert_never

from perdure.activities.approvals import asking, guarding, holding
from perdure.activities.calls import events
from perdure.activities.calls.attempts import Invocation, yield_to_newer
from perdure.activities.usercode import hooks
from perdure.activities.usercode.calling import Result
from perdure.protocol.calls import State
from perdure.store.database import WriteConflict
from perdure.store.ledger import effects, requests, waits
from perdure.store.ledger.entries import Entry
from perdure.store.ledger.history import CallHistory


async def recover(call: Invocation) -> Entry:
    history = await call.history()
    asked = await asking.look(call.ctx, call.stream, after=history.attempt.seq)
    match history.state:
        case State.HAPPENED | State.REFUSED:
            return await _take_own_result(call, history, asked)
        case State.RETRY_ALLOWED:
            return await _attempt_again(call, by="person")
        case State.SAID_NOT:
            assert asked
            return await call.settle(
                Result("refused", f"Error: it did not happen. {asked.refusal()}"), by="person"
            )
        case State.SAID_HAPPENED if asked and asked.state == "resolved":
            return await _take_persons_result(call, asked)
        case State.IN_DOUBT if asked and asked.state == "open":
            raise asked.waiting()
        case State.DEFERRED:
            return await _await_callback(call, history)
        case State.NEW | State.RUNNING | State.ERRED | State.IN_DOUBT | State.SAID_HAPPENED:
            return await _after_silence(call, history)
        case _:
            assert_never(history.state)


async def _take_own_result(
    call: Invocation, history: CallHistory, asked: asking.RequestState | None
) -> Entry:
    """From an attempt that was superseded, or from a callback."""
    assert history.cause
    before = [call.new_entry("continued", {})] if call.stream.last("waiting") else []
    if asked and asked.state == "open":
        before.append(requests.void(asked.request, "the call's own result came in"))
    result = Result.of(history.cause.value, "ok" if history.state is State.HAPPENED else "refused")
    return await call.settle(result, before, by=history.cause.kind)


async def _take_persons_result(call: Invocation, asked: asking.RequestState) -> Entry:
    # A worker that lacked the code may have recorded it unchecked.
    if problem := call.misfit(asked.happened):
        void = requests.void(asked.request, f"The result given was unusable: {problem}.")
        await call.ctx.commit([void], call.stream)
        raise WriteConflict
    return await call.settle(Result.of(asked.happened), by="person")


async def _await_callback(call: Invocation, history: CallHistory) -> Entry:
    deferred, key = history.last("deferred"), call.intent.facts.get("key", "")
    assert deferred
    seconds = deferred.facts["seconds"]
    if await events.await_event(call.ctx, call.stream, key, deferred, seconds, "its callback") is None:
        timeout = Result("error", "Its callback did not come in time.", timed_out=True)
        await call.settle(timeout, [call.new_entry("continued", {})], gave_up=True)
    raise WriteConflict


async def _after_silence(call: Invocation, history: CallHistory) -> Entry:
    """Nothing says whether the latest attempt happened."""
    error = call.stream.last("error", after=history.attempt.seq)
    if history.state is State.RUNNING:
        yield_to_newer(history.attempt)
    given_up = history.state is State.SAID_HAPPENED or (error and error.facts.get("gave_up"))
    if await call.may_repeat() and call.tries_left() and not given_up:
        return await _attempt_again(call)
    why = str(error.payload) if error else "Its worker stopped before the result was recorded."
    if not call.changes_world:
        return await call.settle(Result("error", f"Error: {why}"), final=True)
    under_way = call.intent.facts["key"] in call.ctx.runtime.keys_in_use
    if history.state is not State.IN_DOUBT:
        await call.ctx.commit([call.new_entry("doubt", {"intent": call.intent.seq}, why)], call.stream)
    return await _doubt(
        call, why, trust_absence=not under_way and not (error and error.facts.get("timed_out"))
    )


async def _doubt(call: Invocation, why: str, trust_absence: bool) -> Entry:
    """Ask the reconcile hook, and then a person. `trust_absence` is false if the call can still land."""
    ctx, stream = call.ctx, call.stream
    if call.reconcile and stream.entries[-1].kind != "reconciled":
        key = call.intent.facts["key"]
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
        await ctx.commit([call.new_entry("reconciled", {}, text)], stream)
    notes = [entry.payload for entry in stream.entries[-1:] if entry.kind == "reconciled"]
    notes += [entry.payload["why"] for entry in stream.entries[-2:] if entry.kind == "void"]
    return await asking.open_request(ctx, stream, effects.doubt(call.intent, " ".join([why, *notes])))


async def _attempt_again(call: Invocation, **facts: Any) -> Entry:
    if call.is_guarded:
        await guarding.hold_for_repairs(call.ctx)
    checked = call.is_guarded and not await _follows_crash_at_once(call)
    if checked:
        await holding.hold_for_retry(call.ctx, call.stream)
    return await call.attempt(checked=checked, **facts)


async def _follows_crash_at_once(call: Invocation) -> bool:
    """Such an attempt is not checked again: the call may itself have changed what was approved."""
    last = [entry for entry in call.stream if entry.kind not in ("progress", "stalled")][-1]
    if last.kind not in ("intent", "retry"):
        return False
    return (await call.ctx.ledger.now() - call.stream.entries[-1].at).total_seconds() < waits.STILL_SECONDS
