"""What the code for a kind of step must provide."""

from abc import ABC, abstractmethod
from typing import Protocol

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.large_values import off_loop
from perdure.activities.core.stops import Handled
from perdure.activities.steps import failed_items
from perdure.messages import outcomes
from perdure.messages.inputs import LeaveInput
from perdure.messages.positions import frames, partition_in
from perdure.store.ledger import kinds, partitions
from perdure.store.ledger.entries import Entry, NewEntry
from perdure.values import Stored


class StepKind(Protocol):
    """The code that carries out one kind of step. A module with a function `run` fits this."""

    async def run(self, ctx: ActivityContext) -> Handled:
        """Carry the step out. This may be called any number of times, so it first reads what is recorded."""


class Container(ABC):
    """A step that holds other steps. The workflow calls `run`, then runs those steps, and then `leave`."""

    @abstractmethod
    async def run(self, ctx: ActivityContext) -> outcomes.Done:
        """Record how the step begins, and tell the workflow what to run."""

    async def leave(self, ctx: ActivityContext) -> Handled:
        """Finish the step, or one of its items or passes."""
        stream = await ctx.ledger.stream(ctx.path)
        if stream.last(kinds.Write):
            return outcomes.Done()
        if done := stream.last(kinds.Done):
            return _after(done.facts)
        if ctx.input_as(LeaveInput).failure:
            return await failed_items.skip(ctx, stream)
        if len(frames(ctx.scope)) == len(ctx.node.within):
            await ctx.commit([await self._write(ctx)], stream)
            return outcomes.Done()
        facts = await self.end_part(ctx)
        await ctx.commit([ctx.new_entry(facts, topic="done")], stream)
        return _after(facts)

    async def end_part(self, ctx: ActivityContext) -> kinds.Done:
        """What to record at the end of one item or pass."""
        return kinds.Done()

    async def sources(self, ctx: ActivityContext) -> list[Entry[kinds.Write] | None]:
        """The writes that the step's value is made from."""
        return await written(ctx, ctx.node.children[0].gives, [ctx.scope])

    def combine(self, values: list[object]) -> object:
        """The step's value, from those of its `sources`."""
        return values[0]

    async def _write(self, ctx: ActivityContext) -> NewEntry:
        sources = await self.sources(ctx)

        def combined() -> Stored:
            values = [source and ctx.typed_write(source) for source in sources]
            return ctx.contract(ctx.name).store(self.combine(values))

        value = await off_loop(combined, [source and source.payload for source in sources])
        # The choice itself was made from what the step reads, so that is lineage too.
        return await ctx.write(value, [*filter(None, sources), *(await ctx.reads(bodies=False)).values()])


def _after(done: kinds.Done) -> outcomes.Done:
    """The outcome that tells the workflow whether a Repeat stops after this pass."""
    return outcomes.Done(choice="stop" if done.stop else None)


async def written(
    ctx: ActivityContext, partition: str | None, scopes: list[str]
) -> list[Entry[kinds.Write] | None]:
    """The live version of a partition in each of these scopes, or None where there is none."""
    if partition is None:
        return [None] * len(scopes)
    names = [partition_in(ctx.plan, partition, scope) for scope in scopes]
    found = await partitions.current(ctx.ledger, names)
    return [found.get(name) for name in names]
