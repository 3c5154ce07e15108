"""What must still hold before an effect or an approval: conflicts, undos, checks and approvals."""

from perdure.activities.approvals import asking, holding, verdicts
from perdure.activities.core.context import ActivityContext, Answer
from perdure.store.ledger.entries import Stream


async def guard(ctx: ActivityContext, own: Stream) -> None:
    """Returns if the step may go on. Otherwise the run waits for a person, or ends."""
    try:
        await hold_for_repairs(ctx)
        await verdicts.uphold_earlier(ctx)
        await holding.hold(ctx)
    except Answer as answer:
        # Whatever approval the step was waiting for, or had, was for other circumstances.
        why = "a check, a conflict or an earlier approval holds the run"
        if answer.outcome.state == "wait" and (void := own.withdrawal(why, ctx.ref.epoch)):
            await ctx.commit(void, own)
        raise


async def hold_for_repairs(ctx: ActivityContext) -> None:
    """Returns if no conflict is open, and nothing that the run rests on is undone or to be undone."""
    if await ctx.tail.about(ctx.ledger, "conflict"):
        await asking.hold_for_conflicts(ctx)
    if ctx.may_have_debts:
        await asking.hold_for_undos(ctx)
