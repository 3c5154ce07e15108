"""Works out what must be redone when a value is corrected or edited, or why that is refused."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from perdure.errors import Conflict, NotFound
from perdure.messages.plan import Node, Plan
from perdure.messages.positions import partition_in, split_path
from perdure.store.ledger import Ledger, kinds, partitions
from perdure.store.ledger.entries import RUN, Entry, NewEntry, of_kind
from perdure.values import Stored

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
    if refusal := tracer.trace(kept):
        first, why = refusal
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

    def trace(self, kept: list[Entry]) -> tuple[Entry, str] | None:
        """Return the earliest entry that stands in the way of the correction, with the reason."""
        for entry in kept:
            self.follow(entry)
        self.look_ahead()
        return min(self.refusals, key=lambda refusal: refusal[0].seq, default=None)

    def follow(self, entry: Entry) -> None:
        name, scope = split_path(entry.step or "")
        node = self._plan.steps.get(name)
        if isinstance(entry.facts, kinds.Write):
            self._follow_write(entry.expect(kinds.Write), node)
        elif node and _decides(entry):
            seqs = [self._live.get(partition_in(self._plan, read, scope), 0) for read in node.reads.values()]
            for old in (self._old[seq] for seq in seqs if seq in self._old):
                if old.through is None and self._is_redone(node, scope):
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

    def _is_redone(self, step: Node, scope: str) -> bool:
        """Whether this step will look at the new value: it is a check, and the run will come to it again.

        The run goes over its plan, but enters no finished step.
        """
        around = [node for node in self._plan.steps.values() if node.children and step in node.walk()]
        return step.kind == "check" and not scope and self._finished.isdisjoint(node.name for node in around)

    def _needs_fresh_values(self, node: Node) -> bool:
        return node.kind in _VERBS or node.has_predicate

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
            if self._needs_fresh_values(node):
                for read in stale.keys() & node.reads.values():
                    old = stale[read]
                    assert old.through
                    why = f"{node.name} would go by {read!r}, made from the old value of {old.corrected!r}."
                    self.refusals.append((old.through, why))


class _EditTracer(_Tracer):
    """Does the same for an approver's edit, which cuts nothing, and must be what the later effects use."""

    def __init__(self, plan: Plan, kept: list[Entry], corrected: Mapping[int, str], asker: str) -> None:
        super().__init__(plan, kept, corrected)
        self._asker = asker

    def follow(self, entry: Entry) -> None:
        super().follow(entry)
        name, scope = split_path(entry.step or "")
        node = self._plan.steps.get(name)
        if node and node.kind == "step" and entry.kind == "intent" and entry.step not in self._finished:
            reads = {partition_in(self._plan, read, scope) for read in node.reads.values()}
            for partition in reads & set(self._corrected.values()):
                self.refusals.append((entry, f"{entry.step} has begun with the old value of {partition!r}."))

    def _is_redone(self, step: Node, scope: str) -> bool:
        """Approvals, and the checks before the step that asks, are gone through again before any effect."""
        return step.kind == "approval" or step.name in self._plan.steps[split_path(self._asker)[0]].guards

    def _needs_fresh_values(self, node: Node) -> bool:
        acts = node.kind in ("agent", "command") or node.effect in ("idempotent", "once")
        return super()._needs_fresh_values(node) or (acts and node.name not in self._finished)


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


async def write_edits(
    ledger: Ledger, request: Entry[kinds.Request], edited: Mapping[str, tuple[Stored, int]]
) -> list[Entry[kinds.Write]]:
    """Write an approver's edited partitions, each given with its schema version. `ledger` is locked.

    Raises `Conflict` if one has changed since the request, or if the run would still act on the old value.
    """
    if not edited:
        return []
    old = await partitions.current(ledger, edited, bodies=False)
    for name, write in old.items():
        if write.seq != request.payload["partitions"][name]["seq"]:
            raise Conflict(f"{name!r} has changed since this was asked. Edit the request that follows.")
    plan = Plan.model_validate((await ledger.stream(RUN)).all(kinds.Started)[-1].payload["plan"])
    kept = [entry for entry in await ledger.page(bodies=False) if not entry.undone]
    tracer = _EditTracer(plan, kept, {write.seq: name for name, write in old.items()}, request.step or "")
    if refusal := tracer.trace(kept):
        raise Conflict(
            f"The edit is refused: {refusal[1]} Reject this, or roll the run back with a corrected value."
        )
    versions = await partitions.next_versions(ledger, edited)
    # Unlike a correction of the input, an edit of it is something that a rollback can go back past.
    entries = [
        replace(replacing(old[name], versions[name], schema, value), position=f"{old[name].step}:corrected")
        for name, (value, schema) in edited.items()
    ]
    return of_kind(await ledger.append(entries), kinds.Write)
