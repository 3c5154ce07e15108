"""A `Swarm` step: its agents hand over through `toolsets.teams`, and the last one's answer is its value."""

from perdure.activities.core import groups
from perdure.activities.core.context import ActivityContext
from perdure.activities.steps.kind import Container, written
from perdure.messages import outcomes
from perdure.store.ledger import kinds, partitions
from perdure.store.ledger.entries import Entry


class SwarmStep(Container):
    async def run(self, ctx: ActivityContext) -> outcomes.Done:
        """Return the agent that now has control as `choice`, or None once that agent has answered."""
        await groups.clear_for_new_pass(ctx, "handoffs")
        agents = await _in_control(ctx)
        number, name = len(agents) - 1, agents[-1]
        writes = await partitions.current(ctx.ledger, [ctx.partition(name)], bodies=False)
        answered = any(write.step == f"{name}{ctx.scope}#{number}" for write in writes.values())
        return outcomes.Done(count=number, choice=None if answered else name)

    async def sources(self, ctx: ActivityContext) -> list[Entry[kinds.Write] | None]:
        return await written(ctx, (await _in_control(ctx))[-1], [ctx.scope])


async def _in_control(ctx: ActivityContext) -> list[str]:
    """The agents that have had control, in order."""
    handoffs, _ = await groups.listed(ctx, "handoffs")
    return [ctx.node.children[0].name, *(each["to"] for each in handoffs)]
