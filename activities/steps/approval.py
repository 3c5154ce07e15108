"""An `Approval` step: it is done once a person has approved the partitions that it covers."""

from perdure.activities.approvals import gate, guarding, holding
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import Handled, Stop
from perdure.messages import outcomes
from perdure.store.ledger import kinds


async def run(ctx: ActivityContext) -> Handled:
    stream = await ctx.ledger.stream(ctx.position)
    if stream.last(kinds.Done):
        return outcomes.Done()
    if stop := await guarding.guard(ctx, stream):
        return stop
    approval = await gate.require(ctx, stream, await holding.question_of(ctx), ctx.path)
    if isinstance(approval, Stop):
        return approval
    covered = [write.facts.partition for write in (await ctx.reads(bodies=False)).values()]
    await gate.use(ctx, stream, approval, [ctx.new_entry(kinds.Done(approved=covered), topic="done")])
    return outcomes.Done()
