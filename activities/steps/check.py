"""A `@check` step: it is done once its function passes, or a person has waived it."""

from perdure.activities.approvals import verdicts
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import Handled
from perdure.messages import outcomes
from perdure.store.ledger import kinds


async def run(ctx: ActivityContext) -> Handled:
    stream = await ctx.ledger.stream(ctx.position)
    if not stream.last(kinds.Done):
        if stop := await verdicts.uphold(ctx, stream):
            return stop
        await ctx.commit([ctx.new_entry(kinds.Done(), topic="done")], stream)
    return outcomes.Done()
