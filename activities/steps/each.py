"""An `Each` step: lists its items, runs its steps for each, and takes the list of their values."""

from collections import deque
from dataclasses import replace
from typing import Any

from pydantic import RootModel

from perdure.activities.core.context import ActivityContext
from perdure.activities.steps.kind import Container, written
from perdure.activities.steps.selectors import select
from perdure.definitions import Each
from perdure.definitions.control import MAX_ITEMS
from perdure.definitions.functions import Function
from perdure.messages import outcomes
from perdure.messages.positions import partition_in, split_path
from perdure.store import payloads
from perdure.store.ledger import kinds, partitions
from perdure.store.ledger.entries import Entry, NewEntry, Stream, of_kind
from perdure.values import Misfit, Stored


class EachStep(Container):
    async def run(self, ctx: ActivityContext) -> outcomes.Done:
        """List the items, once, and return their number as `count`."""
        stream = await ctx.ledger.stream(f"{ctx.path}:start")
        start = stream.last(kinds.Start) or await _list_items(ctx, stream)
        return outcomes.Done(count=start.facts.items or 0)

    async def sources(self, ctx: ActivityContext) -> list[Entry[kinds.Write] | None]:
        """The write that each item gave, with None for an item that failed."""
        scopes = [f"{ctx.scope}[{index}]" for index in range((await self.run(ctx)).count)]
        ends = of_kind(await ctx.ledger.at([ctx.name + scope for scope in scopes], bodies=False), kinds.Done)
        failed = {split_path(end.position)[1] for end in ends if end.facts.failed}
        finished = [scope for scope in scopes if scope not in failed]
        found = dict(zip(finished, await written(ctx, ctx.node.children[0].gives, finished), strict=True))
        return [found.get(scope) for scope in scopes]

    def combine(self, values: list[object]) -> object:
        return values


async def _list_items(ctx: ActivityContext, stream: Stream) -> Entry[kinds.Start]:
    """Write each item to a partition of its own, and commit the step's `start` entry with them."""
    each, reads = ctx.code(Each), await ctx.reads()
    items = await _items(ctx, each, reads)
    names = [partition_in(ctx.plan, f"{ctx.name}.item", f"{ctx.scope}[{n}]") for n in range(len(items))]
    versions = await partitions.next_versions(ctx.ledger, names)
    origins = await _origins(ctx, each, reads, len(items))
    # The items have their own position, so that reading `start` does not load them. They are committed before
    # `start`, so that no rollback can keep it without them.
    position = f"{ctx.path}:items"
    writes = [
        ctx.write_version(versions[name], item, origin, finishes=False, position=position)
        for name, item, origin in zip(names, items, origins, strict=True)
    ]
    if f"{ctx.name}.input" in ctx.plan.partitions:
        writes.append(replace(await _rest_of_input(ctx, each, reads["input"]), position=position))
    start = ctx.new_entry(kinds.Start(items=len(items)), position=stream.position)
    return (await ctx.commit([*writes, start], stream))[-1].expect(kinds.Start)


async def _items(ctx: ActivityContext, each: Each, reads: dict[str, Entry[kinds.Write]]) -> list[Stored]:
    contract = ctx.contract(f"{ctx.name}.item")
    if isinstance(each.over, Function):
        listed = await select(ctx, each.over, reads)
        found = listed.items() if isinstance(listed.data, list) else listed.data
    else:
        [write] = reads.values()
        found = ctx.typed_write(write)
        for field in each.over.split(".")[1:]:
            found = found.get(field) if isinstance(found, dict) else getattr(found, field, None)
        if isinstance(found, set | frozenset):
            found = sorted(found, key=lambda item: payloads.as_text(contract.store(item).data))
        found = found.root if isinstance(found, RootModel) else found
    if not isinstance(found, list | tuple | deque):
        await ctx.fail(f"{ctx.path} runs over a {type(found).__name__}, not a list.")
    if len(found) > MAX_ITEMS:
        await ctx.fail(f"{ctx.path} has {len(found)} items, and the limit is {MAX_ITEMS}.")
    items = []
    for index, item in enumerate(found):
        try:
            # An item of a partition has been validated with it.
            items.append(contract.admit(item) if isinstance(item, Stored) else contract.store(item))
        except Misfit as error:
            await ctx.fail(f"Item {index} of {ctx.path} does not fit its type.", str(error))
    return items


async def _origins(
    ctx: ActivityContext, each: Each, reads: dict[str, Entry[kinds.Write]], count: int
) -> list[list[Entry[kinds.Write]]]:
    """The writes that each item was made from.

    If the list is an earlier Each's value, that is the matching item's write. Otherwise it is all that is
    read.
    """
    whole = list(reads.values())
    earlier = ctx.plan.steps.get(ctx.node.reads.get(each.over, "")) if isinstance(each.over, str) else None
    gives = earlier and earlier.kind == "each" and earlier.children[0].gives
    if not gives or whole[0].facts.corrected:
        return [whole] * count
    scope, made_from = split_path(whole[0].step or "")[1], whole[0].facts.reads
    seqs = [made_from.get(partition_in(ctx.plan, gives, f"{scope}[{index}]")) for index in range(count)]
    found = {
        e.seq: e.expect(kinds.Write)
        for e in await ctx.ledger.numbered([seq for seq in seqs if seq], bodies=False)
    }
    return [[found[seq]] if seq else whole for seq in seqs]


async def _rest_of_input(ctx: ActivityContext, each: Each, write: Entry[kinds.Write]) -> NewEntry:
    """The input as the items' agents see it: with a note in place of the list."""

    def without(value: Any, fields: list[str]) -> Any:
        if not fields:
            return f"(A list. You are given one of its items, as {each.item!r}.)"
        if not isinstance(value, dict) or fields[0] not in value:
            return value
        return value | {fields[0]: without(value[fields[0]], fields[1:])}

    rest = without(ctx.value(write).data, str(each.over).split(".")[1:])
    return await ctx.write(rest, [write], f"{ctx.name}.input")
