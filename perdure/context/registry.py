"""The constraint registry: a run's rules, decisions and ruled-out options, with their status."""

import secrets
from dataclasses import dataclass, replace
from typing import Any, Literal

from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import Entry, NewEntry

TOPIC = "constraint"
MAX_TEXT = 2000

Kind = Literal["constraint", "decision", "ruled_out"]
Scope = Literal["run", "agent", "task"]
Status = Literal["active", "satisfied", "waived"]
Source = Literal["pipeline", "person", "agent"]
_LABELS = {"constraint": "", "decision": "Decided: ", "ruled_out": "Ruled out: "}


@dataclass(frozen=True)
class Rule:
    """A constraint, a decision or a ruled-out option that is kept in agents' prompts."""

    id: str
    text: str
    source: Source
    kind: Kind = "constraint"
    scope: Scope = "run"
    # An agent's name for the scope `agent`, and one of its paths for `task`.
    target: str | None = None
    status: Status = "active"
    why: str = ""
    by: str | None = None
    seq: int | None = None

    def applies(self, agent: str, path: str) -> bool:
        return self.target in (None, path if self.scope == "task" else agent)

    def line(self) -> str:
        """Return the rule as a prompt shows it."""
        said = _LABELS[self.kind] + self.text + (f" (Why: {self.why})" if self.why else "")
        if self.source != "agent":
            return f"[{self.id}] {said}"
        # An agent may have been led to write it by a tool's output, so it must not pass for a person's rule.
        return f"[{self.id}, noted by the agent {self.by}] " + "\n  > ".join(said.splitlines())


def rule_from(entry: Entry[kinds.Constraint]) -> Rule:
    return Rule(**vars(entry.facts), **entry.payload, seq=entry.seq)


async def load(ledger: Ledger, pinned: list[dict[str, Any]]) -> dict[str, Rule]:
    """Return every rule by id. `pinned` are the pipeline's own, as they were when the run began."""
    return fold(pinned, await ledger.about(TOPIC))


def fold(pinned: list[dict[str, Any]], entries: list[Entry]) -> dict[str, Rule]:
    """Do as `load`, with entries that have been read already."""
    rules = {
        each["id"]: Rule(
            each["id"],
            each["text"],
            "pipeline",
            scope="agent" if each["agent"] else "run",
            target=each["agent"],
        )
        for each in pinned
    }
    for entry in entries:
        if isinstance(entry.facts, kinds.Constraint):
            rules.setdefault(entry.facts.id, rule_from(entry.expect(kinds.Constraint)))
        elif isinstance(entry.facts, kinds.ConstraintStatus) and entry.facts.id in rules:
            rules[entry.facts.id] = replace(rules[entry.facts.id], status=entry.facts.status)
    return rules


def adding(position: str, rule: Rule) -> NewEntry:
    """Make the entry that adds a rule to the run."""
    facts = kinds.Constraint(
        id=rule.id, source=rule.source, kind=rule.kind, scope=rule.scope, target=rule.target
    )
    return NewEntry(facts, position, {"text": rule.text, "why": rule.why, "by": rule.by}, topic=TOPIC)


def new_id() -> str:
    return f"c-{secrets.token_hex(5)}"


def active(rules: dict[str, Rule], agent: str, path: str) -> list[Rule]:
    """Return the active rules that apply to an agent at this path."""
    return [rule for rule in rules.values() if rule.status == "active" and rule.applies(agent, path)]


def deployed(rule_id: str, text: str, agent: str | None) -> NewEntry:
    """Make the entry for a rule that a deploy added to the pipeline after the run began."""
    return adding(
        "!constraint", Rule(rule_id, text, "pipeline", scope="agent" if agent else "run", target=agent)
    )


def closing(position: str, rule: Rule, status: Status, by: str, reason: str) -> NewEntry:
    """Make the entry that marks a rule as satisfied or waived."""
    facts = kinds.ConstraintStatus(id=rule.id, status=status)
    return NewEntry(facts, position, {"by": by, "reason": reason}, topic=TOPIC)
