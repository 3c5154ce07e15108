"""Checks what must still hold before an effect or an approval: conflicts, undos, checks and approvals."""

from perdure.activities.approvals import asking, holding, verdicts
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import Stop
from perdure.messages import outcomes
from perdure.store.ledger.entries import Stream


async def guard(ctx: ActivityContext, own: Stream, checked_after: int = 0) -> Stop | None:
    """Check all that must hold before an effect or an approval. Returns None if the step may go on.

    `own` is the stream of the step's position. If the run must wait, a request there is withdrawn. An
    approval that was last checked before the entry `checked_after` is checked again, wait or no wait.
    """
    stop = (
        await check_repairs(ctx)
        or await verdicts.uphold_earlier(ctx)
        or await holding.hold(ctx, checked_after)
    )
    if isinstance(stop, outcomes.Wait):
        # The step's own request, open or approved, was made in circumstances that no longer hold.
        why = "a check, a conflict or an earlier approval holds the run"
        if withdrawal := own.withdrawal(why, ctx.epoch):
            await ctx.commit(withdrawal, own)
    return stop


async def check_repairs(ctx: ActivityContext) -> Stop | None:
    """None if no conflict is open, and nothing that the run rests on is undone or to be undone."""
    if await ctx.tail.about(ctx.ledger, "conflict") and (wait := await asking.wait_for_conflicts(ctx)):
        return wait
    return await asking.wait_for_undos(ctx) if ctx.may_have_debts else None
