"""Gathers, from the store, the material that an agent's context is rebuilt from.

A rebuild reads only the turns since the last one. Whatever must outlive those turns is carried forward, as
entry numbers in the facts of the `rebuild` entry, so that turn 5,000 costs what turn 100 did.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from perdure.activities.approvals import observations
from perdure.activities.approvals.observations import Recheck
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import StepError
from perdure.activities.llm import attachments
from perdure.activities.usercode import calling
from perdure.context import parts, registry
from perdure.context.conversation import Conversation
from perdure.context.parts import Part
from perdure.context.rebuild import Material, Source
from perdure.definitions import Agent
from perdure.logs import logger
from perdure.store import payloads
from perdure.store.ledger import briefs, effects, footing, kinds, partitions, requests
from perdure.store.ledger.effects import Effect
from perdure.store.ledger.entries import Entry, NewEntry, of_kind

_MOST_EFFECTS = 200
_MOST_CALLS = 100
_ARGUMENTS, _RESULT = 200, 120
_MISSION = ("input", "item", "task")
_UNVERIFIED = "NEEDS VERIFICATION:"


@dataclass
class Brief:
    """The material for one rebuild of an agent's context, and what to record with it."""

    material: Material
    # Entries that record the reads made for it.
    entries: list[NewEntry] = field(default_factory=list)
    # Facts for the next rebuild to start from.
    carried: kinds.Carried = field(default_factory=kinds.Carried)


def system_text(agent: Agent, description: str) -> str:
    """The agent's system message. `description` is the pipeline's."""
    paragraphs = [agent.instructions, description and f"You are one step of this pipeline: {description}"]
    if not agent.writes.is_text:
        schema = payloads.as_text(agent.writes.schema)
        paragraphs.append(f"When you are done, reply with nothing but JSON that fits this schema:\n{schema}")
    return "\n\n".join(filter(None, paragraphs)) or "Carry out the mission."


async def steps_behind(ctx: ActivityContext, reads: Iterable[Entry[kinds.Write]]) -> set[str]:
    """The paths of the agent and of the steps whose work its inputs were made from."""
    ancestry = await partitions.ancestry(ctx.ledger, reads)
    return {ctx.path} | {write.facts.by or write.step or "" for write in ancestry}


async def gather(
    ctx: ActivityContext, agent: Agent, previous: Conversation | None, turns: list[list[Part]], room: int
) -> Brief:
    """Collect all that a rebuilt context may hold. `room`, in bytes, bounds how much is fetched."""
    reads = await ctx.reads()
    known = registry.fold(ctx.run.constraints, await ctx.tail.about(ctx.ledger, registry.TOPIC))
    rules = registry.active(known, ctx.name, ctx.path)
    material = Material(
        system_text(agent, ctx.pipeline.description),
        sources=[_source(ctx, alias, write) for alias, write in reads.items()],
        constraints=[rule.line() for rule in rules],
        turns=turns,
        first=not ctx.turn,
    )
    named = [alias for alias, source in zip(reads, material.sources, strict=True) if "sha256" in source.text]
    material.attachments = await attachments.of_inputs(
        ctx, agent, {a: ctx.value(reads[a]).data for a in named}
    )
    brief, before = Brief(material), previous.rebuild.facts if previous else kinds.Carried()
    steps = await steps_behind(ctx, reads.values())
    await _add_effects(ctx, brief, before, steps, min(_MOST_EFFECTS, max(room // 600, 8)))
    for extension in ctx.runtime.extensions_of(agent):
        brief.entries += await extension.brief(ctx, material, room)
    if previous and not material.first:
        most = min(_MOST_CALLS, max(room // 1500, 8))
        turn = ctx.turn or 0
        since = max(min(previous.frame.facts.base - 1, turn - most), 0)
        calls = await briefs.of_calls(ctx.ledger, ctx.path, range(since, turn))
        await _add_calls(ctx, material, calls, most + len(turns))
        await _add_pending(ctx, brief, before, calls)
        await _add_freshness(ctx, agent, brief, before, calls)
        await _add_subtask(ctx, brief, before)
    return brief


def _source(ctx: ActivityContext, alias: str, write: Entry[kinds.Write]) -> Source:
    facts = write.facts
    heading = alias
    if write.step != "input":
        heading += f" (version {facts.version}, written by {write.step} at {_when(write)}"
        heading += f", policy {facts.policy}"
        heading += "; corrected by a person" * facts.corrected
        heading += "; made from compressed input, so it may lack details" * facts.compressed
        heading += ")"
    return Source(heading, parts.text_of(ctx.value(write).data), write.seq, mission=alias in _MISSION)


def _when(entry: Entry) -> str:
    return entry.at.strftime("%Y-%m-%d %H:%M UTC")


def _quoted(value: Any, room: int) -> str:
    """The value as JSON on one line, so that no tool's output can pass for a section of the context."""
    return parts.clip(payloads.as_text(value), room)


def _call_text(tool: str, arguments: Any) -> str:
    return f"{tool}({_quoted(arguments, _ARGUMENTS)})"


def _effect_line(ctx: ActivityContext, effect: Effect) -> str:
    who = "" if effect.intent.step == ctx.path else f" by {effect.intent.step}"
    line = f"DONE{who}: {_call_text(effect.tool, effect.intent.payload)}"
    line += f" -> {_quoted(effect.result, _RESULT)} (entry {effect.intent.seq})"
    return line + ". The run was rolled back to before it, but it still stands." * effect.intent.undone


async def _add_effects(
    ctx: ActivityContext, brief: Brief, before: kinds.Carried, steps: set[str], most: int
) -> None:
    """List the effects that stand, and those in doubt, of the agent and of the steps behind its inputs."""
    material = brief.material
    found, total = await effects.recent(ctx.ledger, steps, most)
    material.older_effects = total > len(found)
    if ctx.epoch:
        # An item's agent is not told of the other items' effects, of which there may be thousands.
        standing = await effects.rolled_back(ctx.ledger)
        found += [each for each in standing if not ctx.scope or each.intent.step in steps]
        # An agent that is told of its own rolled-back call may rely on it and never make it again. So the run
        # records that it keeps that effect.
        own = [each for each in standing if each.intent.step == ctx.path]
        brief.entries += [ctx.new_entry(kept, topic=footing.KEPT) for kept in footing.keeping(own)]
    older = set(before.doubts) - {effect.intent.seq for effect in found}
    found = [await effects.of_intent(ctx.ledger, seq) for seq in sorted(older)] + found
    for effect in found:
        if effect.status == "in_doubt" and effect.stands:
            call = _call_text(effect.tool, effect.intent.payload)
            material.pending.append(f"{_UNVERIFIED} {call} was begun, and may or may not have happened.")
            brief.carried.doubts.append(effect.intent.seq)
        elif effect.stands:
            material.effects.append(_effect_line(ctx, effect))


async def _add_calls(ctx: ActivityContext, material: Material, calls: list[Entry], most: int) -> None:
    """List recent reads, computations, commands and calls that were not run. Effects are listed apart."""
    intents = {entry.position: entry for entry in calls if entry.kind == "intent"}
    listed = {position for position, intent in intents.items() if intent.topic == "effect"}
    results = [each for each in of_kind(calls, kinds.Completion) if each.facts.tool]
    results = [e for e in results if e.position not in listed or e.facts.outcome != "ok"][-most:]
    their_intents = [intents[entry.position] for entry in results if entry.position in intents]
    texts = await briefs.openings(ctx.ledger, [*results, *their_intents], _ARGUMENTS + 10)
    for result in results:
        intent = intents.get(result.position)
        arguments = parts.clip(texts.get(intent.seq, ""), _ARGUMENTS) if intent else "..."
        line = f"{result.facts.tool}({arguments}) -> {parts.clip(texts.get(result.seq, ''), _RESULT)}"
        when = f", read at {_when(result)}" if result.topic == "read" else ""
        material.calls.append((result.seq, f"{line} (entry {result.seq}{when})"))


async def _add_pending(ctx: ActivityContext, brief: Brief, before: kinds.Carried, calls: list[Entry]) -> None:
    """List open conflicts, and calls that were dropped for a void approval and not asked for since."""
    pending = brief.material.pending
    for request in await requests.of_run(ctx.ledger, "open"):
        if request.kind == "conflict":
            why = _quoted(request.entry.payload["why"], 300)
            pending.append(f"{_UNVERIFIED} a person has yet to settle a conflict: {why}")
    numbers = {*before.voided, *(entry.seq for entry in calls if entry.kind == "dropped")}
    last_asked = {
        e.facts.tool: e.seq for e in of_kind(calls, kinds.NamesTool) if e.kind in ("request", "intent")
    }
    for dropped in of_kind(await ctx.ledger.numbered(numbers), kinds.Dropped) if numbers else ():
        if last_asked.get(dropped.facts.tool, 0) < dropped.seq:
            call = _call_text(dropped.facts.tool, dropped.payload)
            pending.append(f"{_UNVERIFIED} {call} was NOT made, because its approval was void.")
            brief.carried.voided.append(dropped.seq)


async def _add_freshness(
    ctx: ActivityContext, agent: Agent, brief: Brief, before: kinds.Carried, calls: list[Entry]
) -> None:
    """Make the agent's latest reads again, and warn of any that are stale or could not be checked."""
    warnings = brief.material.warnings
    reads = await _distinct_reads(ctx, before.reads, calls)
    split = max(len(reads) - agent.context.recheck, 0)
    brief.carried = replace(brief.carried, reads=reads[split:])
    rechecks = await _read_again(ctx, reads[split:])
    if before.unchecked or len(rechecks) < len(reads):
        brief.carried = replace(brief.carried, unchecked=True)
        warnings.append("Older reads were not made again, and may be out of date.")
    rewinds = [entry.seq for entry in calls if entry.kind == "rewound" and entry.topic == "notice"]
    for notice in await ctx.ledger.numbered(rewinds[-3:]) if rewinds else ():
        warnings.append(parts.clip(notice.payload, 600))
    for each in rechecks:
        call = _call_text(each.seen.tool, each.seen.intent.payload)
        now = _quoted(each.result.value, 300)
        if each.result.outcome == "error":
            warnings.append(f"UNCHECKED: {call} may be out of date. Reading it again failed: {now}")
        elif each.changed:
            warnings.append(f"STALE: {call} has changed since you read it. It now gives: {now}")
        # Not under the topic `read`: the agent sees these only in part, so no approval may rest on them.
        brief.entries.append(
            ctx.new_entry(each.facts(kinds.Recheck), each.result.value if each.changed else ...)
        )


async def _distinct_reads(ctx: ActivityContext, carried: list[int], calls: list[Entry]) -> list[int]:
    """The entry of the last result for each tool and arguments, oldest first."""
    results = of_kind(await ctx.ledger.numbered(carried, bodies=False) if carried else [], kinds.Completion)
    numbers = [entry.facts.intent for entry in results]
    intents = {
        e.seq: e for e in (await ctx.ledger.numbered(numbers, bodies=False) if numbers else []) + calls
    }
    results += [entry for entry in of_kind(calls, kinds.Completion) if entry.topic == "read"]
    newest = {}
    for result in sorted(results, key=lambda entry: entry.seq):
        newest[result.facts.tool, intents[result.facts.intent].hash] = result.seq
    return sorted(newest.values())


async def _read_again(ctx: ActivityContext, numbers: list[int]) -> list[Recheck]:
    """Make the reads with these result entries again, as far as the deployed code still can."""
    if not numbers:
        return []
    seen = await observations.with_intents(ctx, await ctx.ledger.numbered(numbers))
    repeatable = []
    for each in seen:
        # A deploy that drops or changes a tool must not hold a run up over an old read.
        try:
            action, _ = await calling.recorded(ctx, each.intent)
        except StepError:
            logger.info("The deployed code can't read %s again, so it is left unchecked.", each.tool)
            continue
        if not action.changes_world:
            repeatable.append(each)
    return await observations.recheck(ctx, repeatable)


async def _add_subtask(ctx: ActivityContext, brief: Brief, before: kinds.Carried) -> None:
    """Tell the agent which turn it is at, and what it last said."""
    material = brief.material
    own = next((s.heading.split()[0] for s in reversed(material.sources) if s.mission), "input")
    material.subtask = f"You are {ctx.path}, at turn {ctx.turn} of your work on the {own} above."
    spoken = [(turn[0].ref, turn[0].message["content"]) for turn in material.turns]
    spoken = [(seq, text) for seq, text in spoken if text]
    if not spoken and before.said:
        spoken = [(e.seq, e.payload["content"]) for e in await ctx.ledger.numbered([before.said])]
    if spoken:
        said, text = spoken[-1]
        brief.carried = replace(brief.carried, said=said)
        material.subtask += f" You last said: {text}"
