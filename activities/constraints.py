"""Holds a call to the run's constraints before it runs."""

from dataclasses import dataclass

from perdure.activities import calling, hooks
from perdure.activities.site import Site
from perdure.context import registry
from perdure.context.conversation import frame_of
from perdure.definitions import Action, Tool
from perdure.definitions.arguments import by_name
from perdure.messages.positions import position_of
from perdure.store.entries import Draft, Stream
from perdure.values import Misfit


@dataclass(frozen=True)
class Violation:
    text: str
    entries: list[Draft]


async def violated(site: Site, action: Action, values: calling.Values) -> Violation | None:
    if action.changes_world and site.ref.index is not None and await _behind(site):
        text = "Not run: a person has just added a constraint. If the call keeps to it, make it again."
        return Violation(text, [])
    return await _by_predicates(site, action, values)


async def missed(site: Site, turn: Stream) -> bool:
    """Whether a person has given the agent a constraint since the prompt of this turn was made."""
    frame = frame_of(turn)
    assert frame
    for entry in await site.tail.about(site.ledger, registry.TOPIC, frame.facts["upto"]):
        if entry.facts.get("source") == "person" and registry.rule_from(entry).applies(site.name, site.path):
            return True
    return False


async def _behind(site: Site) -> bool:
    """A call that has been put to a person is that person's to decide."""
    turn, own = await site.tail.streams(site.ledger, position_of(site.path, site.ref.turn), site.position)
    return not own.last("request") and await missed(site, turn)


async def _by_predicates(site: Site, action: Action, values: calling.Values) -> Violation | None:
    rules = [rule for rule in site.pipeline.constraints.values() if rule.covers(action, site.agent_name)]
    if not rules:
        return None
    known = await registry.load(site.ledger, site.run.constraints)
    for rule in rules:
        if rule.id in known and known[rule.id].status != "active":
            continue
        assert rule.allows
        result = await hooks.run(site, rule.allows, values(), action.timeout)
        if result.outcome != "ok" or not result.value:
            failed = f" Its predicate failed: {result.value}" if result.outcome != "ok" else ""
            entries = [site.draft("violation", {"constraint": rule.id, "tool": action.name})]
            if rule.id not in known:
                # Deployed after the run began. Once registered, agents see it and a person can waive it.
                entries.append(registry.deployed(rule.id, rule.text, rule.agent))
            return Violation(
                f"Not run: it would break the constraint {rule.id}: {rule.text}{failed}", entries
            )
    return None


async def screen_command(site: Site, index: int, tool: Tool) -> None:
    """Settle a VM call that a predicate forbids. It is done here because the VM worker has no app code."""
    if not any(rule.covers(tool, site.name) for rule in site.pipeline.constraints.values()):
        return
    command = Site(site.runtime, site.run, site.ref.but(index=index), site.tail)
    command.committed = site.committed
    turn, own = await site.ledger.streams(site.position, command.position)
    if own.entries:
        return
    recorded = turn.all("completion")[-1].payload["calls"][index]
    try:
        values = by_name(tool.arguments.parse(recorded["arguments"]))
    except (Misfit, ValueError, RecursionError):
        return  # The VM worker refuses it, and says why.
    if violation := await _by_predicates(command, tool, values.copy):
        blocked = command.draft("completion", {"tool": tool.name, "outcome": "blocked"}, violation.text)
        await command.commit([*violation.entries, blocked], own)
