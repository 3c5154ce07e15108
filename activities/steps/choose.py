"""A `Choose` step: runs one of its cases, and takes that case's value."""

from perdure.activities.core.context import ActivityContext
from perdure.activities.steps.kind import Container, written
from perdure.activities.steps.selectors import select
from perdure.definitions import Choose
from perdure.definitions.control import case_label
from perdure.messages import outcomes
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry


class ChooseStep(Container):
    async def run(self, ctx: ActivityContext) -> outcomes.Done:
        """Pick a case, once, and return its label as `choice`."""
        stream = await ctx.ledger.stream(f"{ctx.path}:start")
        if start := stream.last(kinds.Start):
            return outcomes.Done(choice=start.facts.case)
        label = case_label((await select(ctx, ctx.code(Choose).by, await ctx.reads())).data)
        cases = [case.name for case in ctx.node.children]
        if label not in cases:
            await ctx.fail(
                f"{ctx.path} chose none of its cases ({', '.join(cases)}).", f"It chose {label!r}."
            )
        await ctx.commit([ctx.new_entry(kinds.Start(case=label), position=stream.position)], stream)
        return outcomes.Done(choice=label)

    async def sources(self, ctx: ActivityContext) -> list[Entry[kinds.Write] | None]:
        label = (await self.run(ctx)).choice
        case = next(case for case in ctx.node.children if case.name == label)
        return await written(ctx, case.gives, [ctx.scope])
