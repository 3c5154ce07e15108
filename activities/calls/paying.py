"""Pays a run's debts, one at a time. Each undo is a call under its own key, whatever the run's status."""

from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

from perdure import logs
from perdure.activities.calls import recovery
from perdure.activities.calls.attempts import Invocation, Permission
from perdure.activities.core import waking
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.runtime import Runtime
from perdure.activities.core.serving import ActivityFunction, as_activity
from perdure.activities.core.stops import Handled, Stop
from perdure.activities.run_or_replay import run_or_replay
from perdure.activities.usercode import calling
from perdure.definitions import Action
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.messages.activities import Activity
from perdure.messages.debts import DebtActivity, Paid, Pay
from perdure.messages.inputs import ActivityInput
from perdure.messages.outcomes import Outcome
from perdure.protocol.debts import Debt, Duty
from perdure.store.database import Erased, WriteConflict
from perdure.store.ledger import Ledger, debts, effects, kinds, relatives, runs
from perdure.store.ledger.effects import Effect
from perdure.store.ledger.entries import Entry
from perdure.values import Misfit

# How soon to look again at an undo that this worker's code, or a tenant's limit, holds back.
_BLOCKED_SECONDS = 60.0


def pay_activity(runtime: Runtime) -> ActivityFunction:
    """The activity that works on a run's newest open debt, and tells `DebtWorkflow` what comes next."""

    async def work(message: Any) -> Paid:
        request = Pay.model_validate(message)
        try:
            return await _pay(runtime, request)
        except Erased:
            with logs.about(tenant=request.tenant):
                logger.info("The debts of the run with the uid %s are dropped: it was erased.", request.run)
            return Paid()

    return as_activity(DebtActivity.PAY, work)


async def _pay(runtime: Runtime, request: Pay) -> Paid:
    run = await runs.by_uid(runtime.database, request.tenant, UUID(request.run))
    ledger = run.ledger(runtime.database)
    newest = await debts.open_seqs(ledger, request.before, limit=1)
    if not newest:
        await _end_round(runtime, run, ledger, request)
        return Paid()
    at = ActivityInput(tenant=run.tenant, run=request.run, epoch=run.epoch)
    outcome = await run_or_replay(runtime, Activity.UNDO, partial(_advance, newest[0]), at)
    await _note_block(ledger, newest[0], _why_stuck(outcome))
    if isinstance(outcome, outcomes.Done):
        return Paid(before=newest[0], head=request.head or run.head)
    # Older effects wait for this one, since they are undone newest first.
    await debts.mark_looked(ledger, request.head or run.head)
    if (await runs.current(ledger)).head > run.head:
        await waking.run(runtime, run.tenant, run.id)
    if isinstance(outcome, outcomes.Wait):
        return Paid(seconds=outcome.seconds)
    return Paid(seconds=(isinstance(outcome, outcomes.Blocked) and outcome.seconds) or _BLOCKED_SECONDS)


def _why_stuck(outcome: Outcome) -> str | None:
    match outcome:
        case outcomes.Done() | outcomes.Wait():
            return None
        case outcomes.Blocked() | outcomes.Failed() | outcomes.Rejected():
            return outcome.message
        case _:
            return "The undo could not be made."


async def _end_round(runtime: Runtime, run: runs.Run, ledger: Ledger, request: Pay) -> None:
    """End a round of paying: wake the run, and each blocked relative, since they may be waiting for it."""
    await waking.run(runtime, run.tenant, run.id)
    for run_id, theirs in (await relatives.real(ledger)).items():
        if any(entry.kind == "blocked" for entry in await runs.waits(theirs)):
            await waking.run(runtime, run.tenant, run_id)
    await debts.mark_looked(ledger, request.head or run.head)


async def _note_block(ledger: Ledger, seq: int, reason: str | None) -> None:
    """Record why an undo is held back, for `perdure show`. None records that it no longer is."""
    position = f"!blocked:{effects.undo_position(seq)}"
    noted = next((entry.payload for entry in await runs.waits(ledger) if entry.position == position), None)
    if noted != reason:
        [intent] = await ledger.numbered([seq], bodies=False)
        note = intent.follow(kinds.Blocked(), payload=reason) if reason else intent.follow(kinds.Continued())
        await ledger.append([replace(note, position=position)])


async def _advance(seq: int, ctx: ActivityContext) -> Handled:
    """Take the debt of the effect whose intent is entry `seq` as far as it can go."""
    ctx.undoing = True
    effect = await _reviewed(ctx, seq)
    if effect.duty not in (Duty.UNDO, Duty.AWAIT_EFFECT):
        return outcomes.Done()
    ctx = ctx.at(effect.intent.step or "")
    if isinstance(effect.intent.facts, kinds.HttpIntent):
        return await _cannot_undo(ctx, effect, "It was an HTTP request from a VM.")
    action, values = await calling.recorded(ctx, effect.intent)
    if action.undo is None and effect.undo_call is None:
        return await _cannot_undo(ctx, effect, "It has no undo hook.")
    if action.undo is None:
        return outcomes.Blocked(message=f"The undo hook of {action.name} was begun, and is gone.")
    if effect.duty is Duty.UNDO:
        if isinstance(undone := await _undo(ctx, effect, action, values), Stop):
            return undone
        await _reviewed(ctx, effect.intent.seq)
    return outcomes.Done()


async def _reviewed(ctx: ActivityContext, seq: int) -> Effect:
    """Bring the effect's debt up to date, under the run's lock, and return the effect."""
    async with ctx.ledger.locked() as ledger:
        return await debts.review(ledger, seq)


async def _cannot_undo(ctx: ActivityContext, effect: Effect, why: str) -> Outcome:
    """Close a debt that nothing can pay, and record why."""
    async with ctx.ledger.locked() as ledger:
        await _require_unchanged(effect, ledger)
        note = ctx.new_entry(
            kinds.NotUndone(), payload=why, position=effects.undo_position(effect.intent.seq)
        )
        await ctx.commit([note, debts.settled(effect, Debt.IMPOSSIBLE)], ledger=ledger)
    logger.warning("The call of %s (entry %d) can't be undone. %s", effect.tool, effect.intent.seq, why)
    return outcomes.Done()


async def _undo(ctx: ActivityContext, effect: Effect, action: Action, values: calling.Values) -> Entry | Stop:
    assert action.undo
    assert effect.intent.facts.effect != "vm"
    try:
        result = calling.typed_result(action, effect.value)
    except Misfit:
        logger.info("The result of %s no longer fits its type, so the undo gets it as JSON.", action.name)
        result = effect.result
    stream = await ctx.ledger.stream(effects.undo_position(effect.intent.seq))
    # The stream fences this attempt, so the effect's state must still be the one that led here.
    await _require_unchanged(effect, ctx.ledger)
    call = Invocation(
        ctx,
        stream,
        f"undo {action.name}",
        effect.intent.facts.effect,
        action.undo,
        effect.intent.value,
        lambda: values() | {"result": result},
        action.timeout,
        action.retries,
        action.key_ttl,
        precondition=partial(_require_unchanged, effect),
    )
    if effect.undo_call:
        return await recovery.recover(call)
    return await call.attempt(Permission())


async def _require_unchanged(effect: Effect, ledger: Ledger) -> None:
    """Raise `WriteConflict` if the effect's debt or undo has moved on."""
    now = await effects.of_intent(ledger, effect.intent.seq)
    if (now.duty, now.undo_state) != (effect.duty, effect.undo_state):
        raise WriteConflict
