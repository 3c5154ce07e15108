"""Gathers, from the store, the material that an agent's context is rebuilt from."""

from perdure.activities import extensions, observations
from perdure.activities.observations import Seen
from perdure.activities.site import Site
from perdure.context import parts, registry
from perdure.context.parts import Part
from perdure.context.rebuild import Material, Source
from perdure.definitions import Agent
from perdure.store import effects, partitions, payloads, requests
from perdure.store.effects import Effect
from perdure.store.entries import Draft, Entry

_MOST_EFFECTS = 200
_MOST_READS = 50
_ARGUMENTS, _RESULT = 200, 120


def system_text(agent: Agent, description: str) -> str:
    paragraphs = [agent.instructions, description and f"You are one step of this pipeline: {description}"]
    if not agent.writes.is_text:
        schema = payloads.as_text(agent.writes.schema)
        paragraphs.append(f"When you are done, reply with nothing but JSON that fits this schema:\n{schema}")
    return "\n\n".join(filter(None, paragraphs)) or "Carry out the mission."


async def gather(
    site: Site, agent: Agent, turns: list[list[Part]], room: int
) -> tuple[Material, list[Draft]]:
    """The material, and entries that record the reads made again for it. `room` bounds what is fetched."""
    reads = await site.reads()
    rules = await registry.load(site.ledger, site.run.constraints)
    material = Material(
        system_text(agent, site.pipeline.description),
        sources=[_source(site, alias, write) for alias, write in reads.items()],
        constraints=[
            r.line() for r in rules.values() if r.status == "active" and r.applies(site.name, site.path)
        ],
        turns=turns,
        first=not site.ref.turn,
    )
    ancestry = await partitions.ancestry(site.ledger, reads.values())
    steps = {site.path} | {write.facts.get("by") or write.step or "" for write in ancestry}
    await _add_effects(site, material, steps, min(_MOST_EFFECTS, max(room // 200, 5)))
    entries = [
        draft for brief in extensions.hooks(site, agent, "brief") for draft in await brief(material, room)
    ]
    if material.first:
        return material, entries
    await _add_pending(site, material)
    texts = [turn[0].message["content"] for turn in turns if turn[0].message["content"]]
    material.subtask = f"You are at turn {site.ref.turn}. Go on from your latest turns below."
    material.subtask += f" You last said: {texts[-1]}" if texts else ""
    return material, entries + await _add_observations(
        site, agent, material, min(_MOST_READS, max(room // 1000, 8))
    )


def _source(site: Site, alias: str, write: Entry) -> Source:
    facts = write.facts
    heading = alias
    if write.step != "input":
        when = write.at.strftime("%Y-%m-%d %H:%M UTC")
        heading += (
            f" (version {facts['version']}, written by {write.step} at {when}, policy {facts['policy']}"
        )
        heading += "; corrected by a person" * bool(facts.get("corrected"))
        heading += (
            "; made from compressed input, so it may lack details" * bool(facts.get("compressed")) + ")"
        )
    return Source(heading, parts.text_of(site.value(write)), write.seq)


def _call_text(tool: str, arguments: object) -> str:
    return f"{tool}({parts.clip(payloads.as_text(arguments), _ARGUMENTS)})"


def _effect_line(site: Site, effect: Effect) -> str:
    who = "" if effect.intent.step == site.path else f" by {effect.intent.step}"
    line = f"DONE{who}: {_call_text(effect.tool, effect.intent.payload)}"
    line += f" -> {parts.clip(parts.text_of(effect.result), _RESULT)} (entry {effect.intent.seq})"
    return line + (
        ". The run was rolled back to before it, but it still stands." if effect.intent.undone else ""
    )


async def _add_effects(site: Site, material: Material, steps: set[str], most: int) -> None:
    found, total = await effects.recent(site.ledger, steps, most)
    material.older_effects = total - len(found)
    if site.ref.epoch:
        # An item's agent has no use for what its thousands of siblings did.
        standing = await effects.rolled_back(site.ledger)
        found += [each for each in standing if not site.scope or each.intent.step in steps]
    for effect in found:
        if effect.status == "in_doubt" and effect.stands:
            call = _call_text(effect.tool, effect.intent.payload)
            material.pending.append(
                f"NEEDS VERIFICATION: {call} was begun, and may or may not have happened."
            )
        elif effect.stands:
            material.effects.append(_effect_line(site, effect))


async def _add_pending(site: Site, material: Material) -> None:
    if await site.ledger.latest("conflict", bodies=False):
        for request in await requests.of_run(site.ledger, "open"):
            if request.kind == "conflict":
                why = parts.clip(request.entry.payload["why"], 300)
                material.pending.append(f"NEEDS VERIFICATION: a person has yet to settle a conflict. {why}")
    for void in await site.ledger.of_steps("void", [site.path], 5):
        if not await site.ledger.asked_again(void):
            call = _call_text(void.facts["tool"], void.payload)
            material.pending.append(
                f"NEEDS VERIFICATION: {call} was NOT made, because its approval was void."
            )


async def _add_observations(site: Site, agent: Agent, material: Material, most: int) -> list[Draft]:
    entries = await site.ledger.of_steps("read", [site.path], most)
    seen = observations.latest(await observations.with_intents(site, entries))
    split = max(len(seen) - agent.context.recheck, 0)
    rechecks = await observations.recheck(site, seen[split:])
    material.steps = [_read_line(each) for each in seen]
    if split or len(entries) == most:
        material.warnings.append("Older reads were not made again, and may be out of date.")
    for notice in await site.ledger.of_steps("notice", [site.path], 3):
        if notice.kind == "rewound":
            material.warnings.append(parts.clip(notice.payload, 600))
    for each in rechecks:
        if each.changed:
            call = _call_text(each.seen.tool, each.seen.intent.payload)
            now = parts.clip(parts.text_of(each.result.value), 300)
            material.warnings.append(f"STALE: {call} has changed since you read it. It now gives: {now}")
    # Not under the topic `read`: the agent sees these only in part, so an approval must not rest on them.
    return [
        site.draft("recheck", each.facts(), each.result.value if each.changed else ...) for each in rechecks
    ]


def _read_line(seen: Seen) -> str:
    value = parts.clip(parts.text_of(seen.entry.payload), _RESULT)
    when = seen.entry.at.strftime("%Y-%m-%d %H:%M UTC")
    return f"Read at {when}: {_call_text(seen.tool, seen.intent.payload)} -> {value} (entry {seen.entry.seq})"
