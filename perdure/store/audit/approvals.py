"""Audits approvals: each used one was given under its policy, and each gated effect used one."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from perdure.messages.plan import Plan
from perdure.messages.positions import split_path
from perdure.store.audit.faults import Fault
from perdure.store.ledger import Ledger, debts, kinds, partitions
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
        fault = _unapproved_use(entry, before) if entry.kind == "used" else _ungated(entry, before)
        if message := fault or await _other_arguments(ledger, entry, before):
            found.append(Fault(entry.seq, "approval", message))
    return found


def _unapproved_use(used: Entry, before: list[Entry]) -> str | None:
    request = used.expect(kinds.Used).facts.request
    about = [each for each in of_kind(before, kinds.AboutRequest) if each.facts.request == request]
    state = about[-1].facts.status_after if about else "unknown"
    if state != "approved":
        return f"The request {request} was used, but it was {state}, not approved."
    asked = of_kind(about, kinds.Request)
    broken = _broken_policy(asked[0], about) if asked else "was never opened"
    return broken and f"The request {request} was used, but {broken}."


def _broken_policy(request: Entry[kinds.Request], about: list[Entry[kinds.AboutRequest]]) -> str | None:
    """Say how an approved request's votes fall short of its policy, if they do."""
    policy = request.facts
    votes = [each for each in of_kind(about, kinds.Answer) if each.kind != "edit"]
    voters = {vote.facts.voter for vote in votes}
    if len(voters - {""} if policy.needs_names else voters) < policy.quorum:
        return f"it had {len(voters - {''})} of the {policy.quorum} different approvers that it needed"
    if not voters.isdisjoint(policy.excluded):
        return "whoever started the run was among its approvers"
    if of_kind(about, kinds.Edit):
        return "it had been edited"
    if (
        policy.expires is not None
        and (votes[-1].at - request.at).total_seconds() > policy.expires - policy.age
    ):
        return "it was approved after its deadline"
    return None


async def _other_arguments(ledger: Ledger, entry: Entry, before: list[Entry]) -> str | None:
    """Return a message if a call under a quorum or an edit was not made with exactly what was approved."""
    asked = of_kind(before, kinds.Request)[-1:]
    if entry.kind != "intent" or not asked or not (asked[0].facts.quorum > 1 or asked[0].facts.editable):
        return None
    request, intent = await ledger.numbered([asked[0].seq, entry.seq])
    # An erased run has no payloads, and a pure step's intent has none.
    if request.payload is None or intent.payload is None:
        return None
    if entry.agent:
        same = request.value_in("arguments").same(intent.value.for_approver())
    else:
        # A step's arguments are partitions, which new code may read differently. So versions are compared.
        then = await partitions.as_of(ledger, entry.seq)
        same = all(
            name in then and then[name].seq == each["seq"]
            for name, each in request.payload["partitions"].items()
        )
    return (
        None
        if same
        else f"{entry.subject} was called with other arguments than {asked[0].facts.request} showed."
    )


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
