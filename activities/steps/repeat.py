"""A `Repeat` step: runs its steps in passes until `until` is true, and takes the last pass's value."""

from perdure.activities.core.context import ActivityContext
from perdure.activities.steps.kind import Container
from perdure.activities.steps.selectors import select
from perdure.definitions import Repeat
from perdure.messages import outcomes
from perdure.messages.positions import frames
from perdure.store.ledger import kinds


class RepeatStep(Container):
    async def run(self, ctx: ActivityContext) -> outcomes.Done:
        """Return the number of the next pass as `count`, or the limit if no more are due."""
        passes = await ctx.ledger.done_under(f"{ctx.path}#")
        return outcomes.Done(count=ctx.node.limit if passes and passes[-1].facts.stop else len(passes))

    async def end_part(self, ctx: ActivityContext) -> kinds.Done:
        until = ctx.code(Repeat).until
        if until and (await select(ctx, until, await ctx.reads())).data:
            return kinds.Done(stop=True)
        last = int(frames(ctx.scope)[-1][1:]) + 1 >= ctx.node.limit
        if last and until and not ctx.node.tolerant:
            await ctx.fail(f"{ctx.name} was not done after its limit of {ctx.node.limit} passes.")
        return kinds.Done(stop=last)
