"""Finds the `Approval` steps that cover a step: those that the run passed on its way there."""

from dataclasses import dataclass

from perdure.activities.core.context import ActivityContext
from perdure.messages.plan import Node
from perdure.messages.positions import frames, split_path
from perdure.store.ledger import kinds, partitions
from perdure.store.ledger.entries import Entry, of_kind


async def covering(ctx: ActivityContext) -> list[str]:
    """The paths of the `Approval` steps that cover this step, in the order in which they were approved."""
    if not ctx.plan.approvals or ctx.name not in ctx.plan.steps:
        return []
    cache = ctx.runtime.covering_approvals
    if (known := cache.get(ctx.cache_key)) is not None:
        return known
    found = [done for approval in ctx.plan.approvals for done in await _passed(ctx, approval)]
    paths = cache[ctx.cache_key] = [done.position for done in sorted(found, key=lambda done: done.seq)]
    return paths


@dataclass(frozen=True)
class _Frames:
    """A scope's frames, split in two.

    `shared` come from the steps that enclose both the approval and the covered step. `own` are the rest.
    """

    shared: list[str]
    own: list[str]

    @property
    def passes(self) -> list[int]:
        return [int(frame[1:]) for frame in self.shared if frame[0] == "#"]


def _items(scope: list[str]) -> str:
    return "".join(frame for frame in scope if frame[0] == "[")


async def _passed(ctx: ActivityContext, approval: Node) -> list[Entry[kinds.Done]]:
    """The `done` entry of this approval's latest pass, for each item that bears on the step."""
    depth = sum(a == b for a, b in zip(approval.within, ctx.node.within, strict=False))
    here = _Frames(frames(ctx.scope)[:depth], [])
    comes_first = approval.name in ctx.plan.approvals_before[ctx.name]
    if approval.name == ctx.name or not (comes_first or here.passes):
        return []
    latest: dict[str, Entry[kinds.Done]] = {}
    for done in await ctx.ledger.done_under(approval.name + "".join(here.shared).partition("#")[0]):
        name, scope = split_path(done.position)
        there = _Frames(frames(scope)[:depth], frames(scope)[depth:])
        earlier = there.passes < here.passes or (comes_first and there.passes == here.passes)
        if name == approval.name and earlier and _items(there.shared) == _items(here.shared):
            latest[_items(there.own)] = done
    found = list(latest.values())
    if any(latest):
        found = await _of_items_that_count(ctx, approval, found, depth)
    return await _not_replaced(ctx, found) if any("#" in done.position for done in found) else found


async def _of_items_that_count(
    ctx: ActivityContext, approval: Node, found: list[Entry[kinds.Done]], depth: int
) -> list[Entry[kinds.Done]]:
    """Filter the approvals given inside an `Each` that the step comes after.

    Those of skipped items are dropped. If the step's inputs come from only some items, only theirs are kept.
    """

    def item_paths(done: Entry) -> list[str]:
        own = frames(split_path(done.position)[1])
        inside = [(place, name) for place, name in enumerate(approval.within) if place >= depth]
        return [name + "".join(own[: place + 1]) for place, name in inside if own[place][0] == "["]

    marks = await ctx.ledger.at([path for done in found for path in item_paths(done)], bodies=False)
    skipped = {mark.position for mark in of_kind(marks, kinds.Done) if mark.facts.failed}
    found = [done for done in found if skipped.isdisjoint(item_paths(done))]
    ancestry = await partitions.ancestry(ctx.ledger, (await ctx.reads(bodies=False)).values())
    sources = {write.facts.partition for write in ancestry}

    def is_source(done: Entry) -> bool:
        each, scope = split_path(item_paths(done)[-1])
        return f"{each}.item{_items(frames(scope))}" in sources

    return [done for done in found if is_source(done)] or found


async def _not_replaced(ctx: ActivityContext, found: list[Entry[kinds.Done]]) -> list[Entry[kinds.Done]]:
    """Drop each approval whose partitions a later pass has written again, since it covers nothing now."""
    names = {name for done in found for name in done.facts.approved or ()}
    writes = await partitions.current(ctx.ledger, names, bodies=False)
    return [done for done in found if all(writes[name].seq < done.seq for name in done.facts.approved or ())]


def may_be_covered(ctx: ActivityContext) -> bool:
    """Whether the plan has an `Approval` step. Unlike `covering`, this never reads the ledger."""
    return bool(ctx.plan.approvals)
