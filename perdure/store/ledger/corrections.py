"""Works out what a fork or rollback must redo when a value is corrected, or why it can't be corrected."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from perdure.errors import Conflict, NotFound
from perdure.messages.plan import Node, Plan
from perdure.messages.positions import partition_in, split_path
from perdure.store.ledger import Ledger, kinds, partitions
from perdure.store.ledger.entries import Entry, NewEntry, of_kind

_VERBS = {"choose": "chose by", "each": "listed", "repeat": "ended a pass by", "check": "checked"}
_VERBS |= {"approval": "approved", "team": "planned from", "swarm": "handed over by"}


@dataclass(frozen=True)
class _Outdated:
    """A kept version that is a corrected partition's old value, or was made from one."""

    corrected: str
    # The first write on the way from that old value to this one. None for the old value itself.
    through: Entry | None


def to_redo(plan: Plan | None, kept: list[Entry], names: Collection[str]) -> list[int]:
    """Return the entries of the checks that must be run again, given the entries that a cut keeps.

    Raises `Conflict`, with the place to cut instead, if an old value decided anything else, or would.
    """
    written = {entry.facts.partition: entry.seq for entry in of_kind(kept, kinds.Write)}
    for name in names:
        if name not in written:
            raise NotFound(f"{name!r} is not written at that point. These are: {', '.join(sorted(written))}.")
    if not names or plan is None:
        return []
    tracer = _Tracer(plan, kept, {written[name]: name for name in names})
    for entry in kept:
        tracer.follow(entry)
    tracer.look_ahead()
    if tracer.refusals:
        first, why = min(tracer.refusals, key=lambda refusal: refusal[0].seq)
        cut = next(entry.seq for entry in kept if entry.position == first.position) - 1
        raise Conflict(f"{why} Cut at or before the step {first.step!r}, or at entry {cut}.")
    return [entry.seq for entry in kept if entry.position in tracer.checks]


class _Tracer:
    """Follows the old values through the kept entries, and then through the rest of the plan."""

    def __init__(self, plan: Plan, kept: list[Entry], corrected: Mapping[int, str]) -> None:
        self._plan, self._corrected = plan, corrected
        self._finished = {entry.step for entry in kept if entry.topic == "done"}
        self._old: dict[int, _Outdated] = {}
        self._live: dict[str, int] = {}
        self.checks: set[str] = set()
        self.refusals: list[tuple[Entry, str]] = []

    def follow(self, entry: Entry) -> None:
        name, scope = split_path(entry.step or "")
        node = self._plan.steps.get(name)
        if isinstance(entry.facts, kinds.Write):
            self._follow_write(entry.expect(kinds.Write), node)
        elif node and _decides(entry):
            seqs = [self._live.get(partition_in(self._plan, read, scope), 0) for read in node.reads.values()]
            for old in (self._old[seq] for seq in seqs if seq in self._old):
                if node.kind == "check" and old.through is None and self._is_reached_again(node, scope):
                    self.checks.add(entry.position)
                else:
                    self._refuse(entry, node, old)

    def _follow_write(self, write: Entry[kinds.Write], node: Node | None) -> None:
        self._live[write.facts.partition] = write.seq
        sources = [self._old[seq] for seq in write.facts.reads.values() if seq in self._old]
        if write.seq in self._corrected:
            self._old[write.seq] = _Outdated(self._corrected[write.seq], None)
        elif sources and not write.facts.corrected:
            made = [_Outdated(source.corrected, source.through or write) for source in sources]
            self._old[write.seq] = min(made, key=lambda old: old.through.seq if old.through else 0)
            # A partition such as `lines.item` or `crew.plan` holds what its step has listed or planned.
            if node and "." in write.facts.partition:
                self._refuse(write, node, self._old[write.seq])

    def _is_reached_again(self, check: Node, scope: str) -> bool:
        """Whether the run will come to this check again.

        It goes over its plan, but enters no finished step.
        """
        around = [node for node in self._plan.steps.values() if node.children and check in node.walk()]
        return not scope and self._finished.isdisjoint(node.name for node in around)

    def _refuse(self, entry: Entry, node: Node, old: _Outdated) -> None:
        why = f"{entry.step} {_VERBS[node.kind]} the old value of {old.corrected!r}"
        indirect = old.through and old.through.step != entry.step
        self.refusals.append(
            (old.through or entry, why + ", or what was made from it" * bool(indirect) + ".")
        )

    def look_ahead(self) -> None:
        """Refuse if a step could later decide by a kept value that was made from the old one."""
        stale = {
            split_path(name)[0]: self._old[seq]
            for name, seq in self._live.items()
            if seq in self._old and self._old[seq].through
        }
        corrected = set(self._corrected.values())
        # Once for each step, since in a loop a value reaches earlier steps too.
        for _ in self._plan.steps:
            for node in self._plan.steps.values():
                sources = [*node.reads.values(), *(child.gives for child in node.children)]
                if node.gives and node.gives not in corrected and (found := stale.keys() & sources):
                    stale.setdefault(node.gives, stale[min(found)])
        for node in self._plan.steps.values():
            if node.kind in _VERBS or node.has_predicate:
                for read in stale.keys() & node.reads.values():
                    old = stale[read]
                    assert old.through
                    why = f"{node.name} would go by {read!r}, made from the old value of {old.corrected!r}."
                    self.refusals.append((old.through, why))


def _decides(entry: Entry) -> bool:
    """Whether the entry records a choice, a list, the end of a pass, a verdict or an approval."""
    match entry.facts:
        case kinds.Start() as start:
            return start.case is not None or start.items is not None
        case kinds.Done() as done:
            return done.stop is not None or done.approved is not None
        case other:
            return isinstance(other, kinds.Verdict)


async def writes(ledger: Ledger, values: Mapping[str, Any], schemas: Mapping[str, int]) -> list[NewEntry]:
    """Make the entries that write corrected values.

    They are marked `given` until a worker, which has the app's types, has validated them.
    """
    old = await partitions.current(ledger, values, bodies=False)
    versions = await partitions.next_versions(ledger, values)
    return [
        replacing(old[name], versions[name], schemas.get(name, 1), value, given=True)
        for name, value in values.items()
    ]


def replacing(
    old: Entry[kinds.Write], version: partitions.NextVersion, schema: int, value: Any, given: bool = False
) -> NewEntry:
    """Make the write of a corrected value. It keeps the lineage of the version that it replaces."""
    facts = replace(
        old.facts, version=version.version, prior=version.prior, schema=schema, corrected=True, given=given
    )
    position = "!input" if facts.partition == "input" else f"{old.step}:corrected"
    return NewEntry(facts, position, value, old.step, topic="notice")
