"""Puts a constraint's predicate to a call before it runs."""

from dataclasses import dataclass
from typing import Any

from perdure.activities import calling
from perdure.activities.site import Site
from perdure.context import registry
from perdure.definitions import Action
from perdure.store.entries import Draft


@dataclass(frozen=True)
class Violation:
    text: str
    entries: list[Draft]


async def violated(site: Site, action: Action, values: dict[str, Any]) -> Violation | None:
    rules = [rule for rule in site.pipeline.constraints.values() if rule.covers(action, site.agent_name)]
    if not rules:
        return None
    known = await registry.load(site.ledger, site.run.constraints)
    for rule in rules:
        # A rule that was deployed after the run began has no status here, and holds.
        if rule.id in known and known[rule.id].status != "active":
            continue
        assert rule.allows
        call = await calling.make_call(site, rule.allows, site.key())
        result = await calling.perform(rule.allows, values, call, action.timeout)
        if result.outcome != "ok" or not result.value:
            failed = f" Its predicate failed: {result.value}" if result.outcome != "ok" else ""
            text = f"Not run: it would break the constraint {rule.id}: {rule.text}{failed}"
            return Violation(text, [site.draft("violation", {"constraint": rule.id, "tool": action.name})])
    return None
