"""Audits approvals: each one that was used had been given, and each gated effect used one."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from perdure.messages.plan import Plan
from perdure.messages.positions import split_path
from perdure.store.audit.faults import Fault
from perdure.store.ledger import Ledger, debts, kinds
from perdure.store.ledger.entries import Entry, of_kind


def _opens_effect(entry: Entry) -> bool:
    return entry.kind == "intent" and entry.topic == "effect" and not entry.position.startswith("!")


def _concerns_approval(entry: Entry) -> bool:
    return entry.kind == "used" or _opens_effect(entry) or _is_gated(entry) or _passes_approval(entry)


def _passes_approval(entry: Entry) -> bool:
    return isinstance(entry.facts, kinds.Done) and entry.facts.approved is not None


def _is_gated(entry: Entry) -> bool:
    return isinstance(entry.facts, kinds.CallAttempt) and entry.facts.gated


async def faults(ledger: Ledger, page: list[Entry]) -> list[Fault]:
    """Return the faults in the use of approvals among one page of entries."""
    wanted = [entry for entry in page if _concerns_approval(entry)]
    streams: dict[str, list[Entry]] = defaultdict(list)
    for entry in (
        await ledger.at({each.position for each in wanted}, undone=True, bodies=False) if wanted else ()
    ):
        streams[entry.position].append(entry)
    found = []
    for entry in wanted:
        before = [
            each for each in streams[entry.position] if each.seq < entry.seq and each.epoch == entry.epoch
        ]
        if message := _unapproved_use(entry, before) if entry.kind == "used" else _ungated(entry, before):
            found.append(Fault(entry.seq, "approval", message))
    return found


def _unapproved_use(used: Entry, before: list[Entry]) -> str | None:
    request = used.expect(kinds.Used).facts.request
    about = [each for each in of_kind(before, kinds.AboutRequest) if each.facts.request == request]
    state = about[-1].facts.status_after if about else "unknown"
    if state == "approved":
        return None
    return f"The request {request} was used, but it was {state}, not approved."


def _ungated(entry: Entry, before: list[Entry]) -> str | None:
    """Return a message if the entry needed an approval and used none.

    Release 0.1.0 marked no call as gated, so a request for approval at its position counts too.
    """
    attempts = [each.seq for each in before if each.kind in ("intent", "retry")]
    since = [each for each in before if each.seq > max(attempts, default=0)]
    asked = [each for each in of_kind(since, kinds.Request) if each.facts.kind == "approval"]
    latest = asked[-1].facts.request if asked else None
    events = {each.kind for each in of_kind(since, kinds.AboutRequest) if each.facts.request == latest}
    facts = entry.facts
    repeats = (
        isinstance(facts, kinds.CallAttempt) and facts.repeats and not isinstance(facts, kinds.FromGuest)
    )
    gated = _is_gated(entry) or repeats or _passes_approval(entry) or (latest and "void" not in events)
    if not gated or "used" in events:
        return None
    return f"{entry.subject or entry.step} needed an approval, and went ahead without using one."


class PassedApprovals:
    """Tracks the `Approval` steps that every path goes through, to find effects that were made before one."""

    def __init__(self, started: dict[str, Any] | None) -> None:
        # An erased run has no plan.
        plan = Plan.model_validate(started["plan"]) if started else None
        certain = {node.name for node in plan.root.children if node.kind == "approval"} if plan else set()
        before = plan.approvals_before if plan else {}
        self._needed = {step: [name for name in names if name in certain] for step, names in before.items()}
        # For each of those steps that is passed, its `done` entry.
        self._passed: dict[str, int] = {}
        self._certain = certain

    def follow(self, page: list[Entry], inherited: int) -> Iterator[Fault]:
        """Take in the next page, and yield its faults.

        Entries up to `inherited` belong to a fork's parent.
        """
        for entry in page:
            if entry.kind == "done" and entry.position in self._certain:
                self._passed[entry.position] = entry.seq
            elif isinstance(entry.facts, kinds.Cut):
                cut = entry.facts.undone
                self._passed = {name: seq for name, seq in self._passed.items() if not debts.within(seq, cut)}
            elif (
                _opens_effect(entry)
                and entry.seq > inherited
                and not isinstance(entry.facts, kinds.FromGuest)
            ):
                for name in self._needed.get(split_path(entry.step or "")[0], ()):
                    if name not in self._passed:
                        message = f"{entry.subject} was called before the approval {name} was given."
                        yield Fault(entry.seq, "approval", message)
