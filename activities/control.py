"""Entering and leaving the steps that hold other steps. Their selectors run here, and are recorded."""

from collections import deque
from dataclasses import replace
from typing import Any

from pydantic import RootModel

from perdure.activities import board, hooks, teams
from perdure.activities.large_values import off_loop
from perdure.activities.site import Answer, Site
from perdure.definitions import Choose, Each, Repeat
from perdure.definitions.actions import DEFAULT_TIMEOUT
from perdure.definitions.control import MAX_ITEMS, case_label
from perdure.definitions.functions import Function
from perdure.messages.calls import Outcome
from perdure.messages.positions import frames, partition_in, split_path
from perdure.store import effects, partitions, payloads, requests, runs
from perdure.store.entries import Draft, Entry, Stream
from perdure.values import Misfit, Stored


async def enter(site: Site) -> Outcome:
    if site.node.kind in ("team", "swarm"):
        await teams.begin(site)
        return await teams.next_hop(site) if site.node.kind == "swarm" else Outcome()
    if site.node.kind == "repeat":
        passes = await site.ledger.done_under(f"{site.path}#")
        return Outcome(count=site.node.limit if passes and passes[-1].facts["stop"] else len(passes))
    stream = await site.ledger.stream(f"{site.path}:start")
    start = stream.last("start") or await (_list_items if site.node.kind == "each" else _choose)(site, stream)
    return Outcome(count=start.facts.get("items", 0), choice=start.facts.get("case"))


async def leave(site: Site) -> Outcome:
    """Finish a step, or one of its items or passes."""
    stream = await site.ledger.stream(site.path)
    if done := stream.last("done", "write"):
        return Outcome(choice="stop" if done.facts.get("stop") else None)
    if site.node.kind == "board":
        await site.commit([await board.snapshot(site)], stream)
        return Outcome()
    if site.ref.text:
        await _give_up(site, stream)
        return Outcome()
    if len(frames(site.scope)) == len(site.node.within):
        sources = await _sources(site)

        def gathered() -> Stored:
            values = [source and site.typed_write(source) for source in sources]
            return site.contract(site.name).store(values if site.node.kind == "each" else values[0])

        value = await off_loop(gathered, [source and source.payload for source in sources])
        # The choice itself was made from what the step reads, so that is lineage too.
        reads = [*(source for source in sources if source), *(await site.reads(bodies=False)).values()]
        await site.commit([await site.write(value, reads)], stream)
        return Outcome()
    facts: dict[str, Any] = {"stop": await _should_stop(site)} if site.node.kind == "repeat" else {}
    await site.commit([site.draft("done", facts, topic="done")], stream)
    return Outcome(choice="stop" if facts.get("stop") else None)


async def _give_up(site: Site, stream: Stream) -> None:
    """Mark an item as failed. The run goes on, so what the item's other branches waited for is withdrawn."""
    why = [site.ref.text or ""]
    for entry in await site.ledger.numbered([site.ref.index]) if site.ref.index else ():
        if entry.kind == "failure" and entry.agent and await _budget_is_spent(site):
            # That is the run's failure, not the item's: skipping would drop every item that is left.
            raise Answer(Outcome(state="failed", message=why[0], entry=entry.seq))
        if entry.kind in ("decision", "expired") and not _is_inside(site, entry):
            # A check or an approval from before the item was asked about again, and it binds all the items.
            raise Answer(Outcome(state="rejected", message=why[0], entry=entry.seq))
        if entry.kind == "decision":
            why.append(f"By {entry.payload['by']}. {entry.payload['reason']}".strip())
        elif entry.payload:
            why.append(str(entry.payload))

    async with site.ledger.locked() as ledger:
        drafts = [
            requests.void(request.entry, f"{site.path} failed")
            for request in await requests.of_run(ledger, "open", "approved")
            if _is_inside(site, request.entry) and request.kind not in requests.LASTING
        ]
        # The undo of an earlier pass's effect goes on, whatever becomes of the item.
        waits = [entry for entry in await runs.waits(ledger) if effects.UNDO not in entry.position]
        drafts += [entry.follow("continued") for entry in waits if _is_inside(site, entry)]
        done = site.draft("done", {"failed": True}, " ".join(why), topic="done", position=site.path)
        await site.commit([*drafts, done], stream, ledger)


def _is_inside(item: Site, entry: Entry) -> bool:
    name, scope = split_path(entry.step or "")
    node = item.plan.steps.get(name)
    return bool(node and item.name in node.within and scope.startswith(item.scope))


async def _budget_is_spent(site: Site) -> bool:
    run, pipeline = await runs.current(site.ledger), site.pipeline
    budgets = ((run.turns, pipeline.max_turns), (run.tokens, pipeline.max_tokens))
    return any(budget and spent >= budget for spent, budget in budgets)


async def _select(site: Site, function: Function, reads: dict[str, Entry]) -> Stored:
    arguments = site.arguments(function, reads)
    values = await off_loop(lambda: site.typed_arguments(arguments), arguments.data)
    result = await hooks.run(site, function, values, DEFAULT_TIMEOUT)
    if result.outcome != "ok" or result.stored.problem:
        await site.fail(
            f"The function that steers {site.path} failed.", result.stored.problem or result.value
        )
    return result.stored


async def _list_items(site: Site, stream: Stream) -> Entry:
    each, reads = site.code(Each), await site.reads()
    items = await _items(site, each, reads)
    names = [partition_in(site.plan, f"{site.name}.item", f"{site.scope}[{n}]") for n in range(len(items))]
    slots = await partitions.next_versions(site.ledger, names)
    origins = await _origins(site, each, reads, len(items))
    # Apart from `start`, which each later execution reads; and before it, so that no rollback keeps it alone.
    position = f"{site.path}:items"
    writes = [
        site.write_to(slots[name], item, origin, finishes=False, position=position)
        for name, item, origin in zip(names, items, origins, strict=True)
    ]
    if f"{site.name}.input" in site.plan.partitions:
        writes.append(replace(await _rest_of_input(site, each, reads["input"]), position=position))
    start = site.draft("start", {"items": len(items)}, position=stream.position)
    return (await site.commit([*writes, start], stream))[-1]


async def _items(site: Site, each: Each, reads: dict[str, Entry]) -> list[Stored]:
    contract = site.contract(f"{site.name}.item")
    if isinstance(each.over, Function):
        listed = await _select(site, each.over, reads)
        found = listed.items() if isinstance(listed.data, list) else listed.data
    else:
        [write] = reads.values()
        found = site.typed_write(write)
        for field in each.over.split(".")[1:]:
            found = found.get(field) if isinstance(found, dict) else getattr(found, field, None)
        if isinstance(found, set | frozenset):
            found = sorted(found, key=lambda item: payloads.as_text(contract.store(item).data))
        found = found.root if isinstance(found, RootModel) else found
    if not isinstance(found, list | tuple | deque):
        await site.fail(f"{site.path} runs over a {type(found).__name__}, not a list.")
    if len(found) > MAX_ITEMS:
        await site.fail(f"{site.path} has {len(found)} items, and the limit is {MAX_ITEMS}.")
    items = []
    for index, item in enumerate(found):
        try:
            # An item of a partition has been validated with it.
            items.append(contract.admit(item) if isinstance(item, Stored) else contract.store(item))
        except Misfit as error:
            await site.fail(f"Item {index} of {site.path} does not fit its type.", str(error))
    return items


async def _origins(site: Site, each: Each, reads: dict[str, Entry], count: int) -> list[list[Entry]]:
    """What each item was made from. After another Each, that is its own item there, and not all of them."""
    whole = list(reads.values())
    earlier = site.plan.steps.get(site.node.reads.get(each.over, "")) if isinstance(each.over, str) else None
    gives = earlier and earlier.kind == "each" and earlier.children[0].gives
    if not gives or whole[0].facts.get("corrected"):
        return [whole] * count
    scope, made_from = split_path(whole[0].step or "")[1], whole[0].facts["reads"]
    seqs = [made_from.get(partition_in(site.plan, gives, f"{scope}[{index}]")) for index in range(count)]
    found = {e.seq: e for e in await site.ledger.numbered([seq for seq in seqs if seq], bodies=False)}
    return [[found[seq]] if seq else whole for seq in seqs]


async def _rest_of_input(site: Site, each: Each, write: Entry) -> Draft:
    """The input as the items' agents see it: with a note in place of the list."""

    def without(value: Any, fields: list[str]) -> Any:
        if not fields:
            return f"(A list. You are given one of its items, as {each.item!r}.)"
        if not isinstance(value, dict) or fields[0] not in value:
            return value
        return value | {fields[0]: without(value[fields[0]], fields[1:])}

    rest = without(site.value(write).data, str(each.over).split(".")[1:])
    return await site.write(rest, [write], f"{site.name}.input")


async def _choose(site: Site, stream: Stream) -> Entry:
    label = case_label((await _select(site, site.code(Choose).by, await site.reads())).data)
    cases = [case.name for case in site.node.children]
    if label not in cases:
        await site.fail(f"{site.path} chose none of its cases ({', '.join(cases)}).", f"It chose {label!r}.")
    return (await site.commit([site.draft("start", {"case": label}, position=stream.position)], stream))[0]


async def _should_stop(site: Site) -> bool:
    until = site.code(Repeat).until
    if until and (await _select(site, until, await site.reads())).data:
        return True
    last = int(frames(site.scope)[-1][1:]) + 1 >= site.node.limit
    if last and until and not site.node.tolerant:
        await site.fail(f"{site.name} was not done after its limit of {site.node.limit} passes.")
    return last


async def _sources(site: Site) -> list[Entry | None]:
    """The writes that make up the step's value: one for each item of an Each, else just one."""
    node, scopes = site.node, [site.scope]
    gives = node.children[0].gives
    failed: set[str] = set()
    if node.kind == "swarm":
        gives = (await teams.hops(site))[-1]
    elif node.kind in ("each", "choose"):
        outcome = await enter(site)
        if node.kind == "choose":
            gives = next(case.gives for case in node.children if case.name == outcome.choice)
        else:
            scopes = [f"{site.scope}[{index}]" for index in range(outcome.count)]
            marks = await site.ledger.at([site.name + scope for scope in scopes], bodies=False)
            failed = {split_path(mark.position)[1] for mark in marks if mark.facts.get("failed")}
    if gives is None:
        return [None] * len(scopes)
    names = {scope: partition_in(site.plan, gives, scope) for scope in scopes if scope not in failed}
    found = await partitions.current(site.ledger, list(names.values()))
    return [found.get(names.get(scope, "")) for scope in scopes]
