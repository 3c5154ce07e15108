"""A run's own part in its undos: it opens the debts of a failure, and waits while `paying` works on them."""

from perdure.activities.approvals import asking
from perdure.activities.core import waking
from perdure.activities.core.context import ActivityContext
from perdure.messages import outcomes
from perdure.messages.inputs import UndoWaitInput
from perdure.messages.outcomes import Outcome
from perdure.protocol.debts import Duty
from perdure.store.ledger import debts, requests
from perdure.store.ledger.effects import Effect
from perdure.store.ledger.entries import RUN


async def wait_for_undos(ctx: ActivityContext) -> Outcome:
    """Start the undos that are due. Returns `Done` once the run may go on after a rollback, or may end."""
    wait = ctx.input_as(UndoWaitInput)
    async with ctx.ledger.locked() as ledger:
        await debts.adopt(ledger)
        # A rollback or a cancellation has opened its debts already.
        if wait.before not in ("rollback", "cancelled") and not debts.winding_down(await ledger.stream(RUN)):
            await debts.wind_down(ledger, wait.before, wait.failure_entry, wait.failure, ctx.epoch)
    owed = await debts.open_effects(ctx.ledger, bodies=False)
    # A failed undo, or an effect in doubt, holds nothing up: its debt and its request outlast the run.
    due = [effect for effect in owed if effect.duty not in (Duty.AWAIT_EFFECT, Duty.ASK)]
    # An open debt alone is no reason to wake the debt workflow: each round of paying wakes the run, so the
    # two would wake each other for ever.
    if due or (owed and await debts.any_unseen(ctx.ledger)):
        await waking.debts(ctx.runtime, ctx.ledger)
    if due:
        return await _waiting_for(ctx, due[-1])
    await _ask_about_failures(ctx, owed)
    if wait.before == "rollback" and (blocked := await asking.wait_for_undos(ctx)):
        return blocked
    return outcomes.Done()


async def _waiting_for(ctx: ActivityContext, effect: Effect) -> Outcome:
    for request in await requests.open_about(ctx.ledger, effect.undo_call.intent) if effect.undo_call else ():
        return outcomes.Wait(on=request.id, request=request.kind)
    return outcomes.Wait(message=f"It waits for the undo of {effect.tool} (entry {effect.intent.seq}).")


async def _ask_about_failures(ctx: ActivityContext, owed: list[Effect]) -> None:
    """Open the requests about failed undos now, so that whoever sees the run end or go on sees them too."""
    for effect in owed:
        if effect.duty is Duty.ASK:
            async with ctx.ledger.locked() as ledger:
                await debts.review(ledger, effect.intent.seq)


async def old_undo(ctx: ActivityContext) -> Outcome:
    """Do nothing. Workflows from release 0.1.0 may still schedule this, but `paying` now makes the undo."""
    return outcomes.Done()
