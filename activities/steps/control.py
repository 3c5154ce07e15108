"""Entering and leaving the steps that hold other steps. Their selectors run here, and are recorded."""

from collections import deque
from dataclasses import replace
from typing import Any

from pydantic import RootModel

from perdure.activities.core.context import ActivityContext, Answer
from perdure.activities.core.large_values import off_loop
from perdure.activities.toolsets import teams
from perdure.activities.toolsets.board import extension
from perdure.activities.usercode import hooks
from perdure.definitions import Choose, Each, Repeat
from perdure.definitions.actions import DEFAULT_TIMEOUT
from perdure.definitions.control import MAX_ITEMS, case_label
from perdure.definitions.functions import Function
from perdure.messages.calls import Outcome
from perdure.messages.positions import frames, partition_in, split_path
from perdure.store import payloads
from perdure.store.ledger import effects, partitions, requests, runs
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.values import Misfit, Stored


async def enter(ctx: ActivityContext) -> Outcome:
    if ctx.node.kind in ("team", "swarm"):
        await teams.begin(ctx)
        return await teams.next_hop(ctx) if ctx.node.kind == "swarm" else Outcome()
    if ctx.node.kind == "repeat":
        passes = await ctx.ledger.done_under(f"{ctx.path}#")
        return Outcome(count=ctx.node.limit if passes and passes[-1].facts["stop"] else len(passes))
    stream = await ctx.ledger.stream(f"{ctx.path}:start")
    start = stream.last("start") or await (_list_items if ctx.node.kind == "each" else _choose)(ctx, stream)
    return Outcome(count=start.facts.get("items", 0), choice=start.facts.get("case"))


async def leave(ctx: ActivityContext) -> Outcome:
    """Finish a step, or one of its items or passes."""
    stream = await ctx.ledger.stream(ctx.path)
    if done := stream.last("done", "write"):
        return Outcome(choice="stop" if done.facts.get("stop") else None)
    if ctx.node.kind == "board":
        await ctx.commit([await extension.snapshot(ctx)], stream)
        return Outcome()
    if ctx.ref.text:
        await _give_up(ctx, stream)
        return Outcome()
    if len(frames(ctx.scope)) == len(ctx.node.within):
        sources = await _sources(ctx)

        def gathered() -> Stored:
            values = [source and ctx.typed_write(source) for source in sources]
            return ctx.contract(ctx.name).store(values if ctx.node.kind == "each" else values[0])

        value = await off_loop(gathered, [source and source.payload for source in sources])
        # The choice itself was made from what the step reads, so that is lineage too.
        reads = [*(source for source in sources if source), *(await ctx.reads(bodies=False)).values()]
        await ctx.commit([await ctx.write(value, reads)], stream)
        return Outcome()
    facts: dict[str, Any] = {"stop": await _should_stop(ctx)} if ctx.node.kind == "repeat" else {}
    await ctx.commit([ctx.new_entry("done", facts, topic="done")], stream)
    return Outcome(choice="stop" if facts.get("stop") else None)


async def _give_up(ctx: ActivityContext, stream: Stream) -> None:
    """Mark an item as failed. The run goes on, so what the item's other branches waited for is withdrawn."""
    why = [ctx.ref.text or ""]
    for entry in await ctx.ledger.numbered([ctx.ref.index]) if ctx.ref.index else ():
        if entry.kind == "failure" and entry.agent and await _budget_is_spent(ctx):
            # That is the run's failure, not the item's: skipping would drop every item that is left.
            raise Answer(Outcome(state="failed", message=why[0], entry=entry.seq))
        if entry.kind in ("decision", "expired") and not _is_inside(ctx, entry):
            # A check or an approval from before the item was asked about again, and it binds all the items.
            raise Answer(Outcome(state="rejected", message=why[0], entry=entry.seq))
        if entry.kind == "decision":
            why.append(f"By {entry.payload['by']}. {entry.payload['reason']}".strip())
        elif entry.payload:
            why.append(str(entry.payload))

    async with ctx.ledger.locked() as ledger:
        new_entries = [
            requests.void(request.entry, f"{ctx.path} failed")
            for request in await requests.of_run(ledger, "open", "approved")
            if _is_inside(ctx, request.entry) and request.kind not in requests.LASTING
        ]
        # The undo of an earlier pass's effect goes on, whatever becomes of the item.
        waits = [entry for entry in await runs.waits(ledger) if effects.UNDO not in entry.position]
        new_entries += [entry.follow("continued") for entry in waits if _is_inside(ctx, entry)]
        done = ctx.new_entry("done", {"failed": True}, " ".join(why), topic="done", position=ctx.path)
        await ctx.commit([*new_entries, done], stream, ledger)


def _is_inside(item: ActivityContext, entry: Entry) -> bool:
    name, scope = split_path(entry.step or "")
    node = item.plan.steps.get(name)
    return bool(node and item.name in node.within and scope.startswith(item.scope))


async def _budget_is_spent(ctx: ActivityContext) -> bool:
    run, pipeline = await runs.current(ctx.ledger), ctx.pipeline
    budgets = ((run.turns, pipeline.max_turns), (run.tokens, pipeline.max_tokens))
    return any(budget and spent >= budget for spent, budget in budgets)


async def _select(ctx: ActivityContext, function: Function, reads: dict[str, Entry]) -> Stored:
    arguments = ctx.arguments(function, reads)
    values = await off_loop(lambda: ctx.typed_arguments(arguments), arguments.data)
    result = await hooks.run(ctx, function, values, DEFAULT_TIMEOUT)
    if result.outcome != "ok" or result.stored.problem:
        await ctx.fail(f"The function that steers {ctx.path} failed.", result.stored.problem or result.value)
    return result.stored


async def _list_items(ctx: ActivityContext, stream: Stream) -> Entry:
    each, reads = ctx.code(Each), await ctx.reads()
    items = await _items(ctx, each, reads)
    names = [partition_in(ctx.plan, f"{ctx.name}.item", f"{ctx.scope}[{n}]") for n in range(len(items))]
    slots = await partitions.next_versions(ctx.ledger, names)
    origins = await _origins(ctx, each, reads, len(items))
    # Apart from `start`, which each later execution reads; and before it, so that no rollback keeps it alone.
    position = f"{ctx.path}:items"
    writes = [
        ctx.write_to(slots[name], item, origin, finishes=False, position=position)
        for name, item, origin in zip(names, items, origins, strict=True)
    ]
    if f"{ctx.name}.input" in ctx.plan.partitions:
        writes.append(replace(await _rest_of_input(ctx, each, reads["input"]), position=position))
    start = ctx.new_entry("start", {"items": len(items)}, position=stream.position)
    return (await ctx.commit([*writes, start], stream))[-1]


async def _items(ctx: ActivityContext, each: Each, reads: dict[str, Entry]) -> list[Stored]:
    contract = ctx.contract(f"{ctx.name}.item")
    if isinstance(each.over, Function):
        listed = await _select(ctx, each.over, reads)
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
    ctx: ActivityContext, each: Each, reads: dict[str, Entry], count: int
) -> list[list[Entry]]:
    """What each item was made from. After another Each, that is its own item there, and not all of them."""
    whole = list(reads.values())
    earlier = ctx.plan.steps.get(ctx.node.reads.get(each.over, "")) if isinstance(each.over, str) else None
    gives = earlier and earlier.kind == "each" and earlier.children[0].gives
    if not gives or whole[0].facts.get("corrected"):
        return [whole] * count
    scope, made_from = split_path(whole[0].step or "")[1], whole[0].facts["reads"]
    seqs = [made_from.get(partition_in(ctx.plan, gives, f"{scope}[{index}]")) for index in range(count)]
    found = {e.seq: e for e in await ctx.ledger.numbered([seq for seq in seqs if seq], bodies=False)}
    return [[found[seq]] if seq else whole for seq in seqs]


async def _rest_of_input(ctx: ActivityContext, each: Each, write: Entry) -> NewEntry:
    """The input as the items' agents see it: with a note in place of the list."""

    def without(value: Any, fields: list[str]) -> Any:
        if not fields:
            return f"(A list. You are given one of its items, as {each.item!r}.)"
        if not isinstance(value, dict) or fields[0] not in value:
            return value
        return value | {fields[0]: without(value[fields[0]], fields[1:])}

    rest = without(ctx.value(write).data, str(each.over).split(".")[1:])
    return await ctx.write(rest, [write], f"{ctx.name}.input")


async def _choose(ctx: ActivityContext, stream: Stream) -> Entry:
    label = case_label((await _select(ctx, ctx.code(Choose).by, await ctx.reads())).data)
    cases = [case.name for case in ctx.node.children]
    if label not in cases:
        await ctx.fail(f"{ctx.path} chose none of its cases ({', '.join(cases)}).", f"It chose {label!r}.")
    return (await ctx.commit([ctx.new_entry("start", {"case": label}, position=stream.position)], stream))[0]


async def _should_stop(ctx: ActivityContext) -> bool:
    until = ctx.code(Repeat).until
    if until and (await _select(ctx, until, await ctx.reads())).data:
        return True
    last = int(frames(ctx.scope)[-1][1:]) + 1 >= ctx.node.limit
    if last and until and not ctx.node.tolerant:
        await ctx.fail(f"{ctx.name} was not done after its limit of {ctx.node.limit} passes.")
    return last


async def _sources(ctx: ActivityContext) -> list[Entry | None]:
    """The writes that make up the step's value: one for each item of an Each, else just one."""
    node, scopes = ctx.node, [ctx.scope]
    gives = node.children[0].gives
    failed: set[str] = set()
    if node.kind == "swarm":
        gives = (await teams.hops(ctx))[-1]
    elif node.kind in ("each", "choose"):
        outcome = await enter(ctx)
        if node.kind == "choose":
            gives = next(case.gives for case in node.children if case.name == outcome.choice)
        else:
            scopes = [f"{ctx.scope}[{index}]" for index in range(outcome.count)]
            marks = await ctx.ledger.at([ctx.name + scope for scope in scopes], bodies=False)
            failed = {split_path(mark.position)[1] for mark in marks if mark.facts.get("failed")}
    if gives is None:
        return [None] * len(scopes)
    names = {scope: partition_in(ctx.plan, gives, scope) for scope in scopes if scope not in failed}
    found = await partitions.current(ctx.ledger, list(names.values()))
    return [found.get(names.get(scope, "")) for scope in scopes]
