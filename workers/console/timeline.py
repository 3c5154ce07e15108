"""Ledger entries as a timeline: one sentence each, with the bookkeeping left out."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, assert_never

from perdure.definitions.prices import in_dollars
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import Entry, of_kind
from perdure.workers.cli.views import person
from perdure.workers.console.formats import gist, label
from perdure.workers.console.words import answer_words

WINDOW = 200

_BAD_ENDS = ("rejected", "failed", "cancelled")
_OUTCOMES = {
    "void": "not run, because what was approved had changed",
    "kept": "not repeated; the earlier result is used",
    "simulated": "only pretended, in this rehearsal",
    "rejected": "not run, because it was not approved",
    "blocked": "not run, because a rule forbids it",
}


@dataclass(frozen=True)
class Moment:
    entry: Entry
    tone: str
    text: str
    detail: str


async def moments(ledger: Ledger, upto: int, everything: bool) -> list[Moment]:
    """Among the `WINDOW` entries that end at `upto`, newest first."""
    entries = await ledger.page(max(upto - WINDOW, 0), min(upto, WINDOW), bodies=False)
    told = [entry.seq for entry in entries if _sentence(entry)]
    with_payloads = {entry.seq: entry for entry in await ledger.numbered(told)}
    wanted = [entry for entry in reversed(entries) if everything or _sentence(entry)]
    decided = {entry.position for entry in entries if entry.kind == "decision"}
    asked = of_kind(await ledger.at(decided, undone=True, bodies=False), kinds.Request)
    kind_of = {entry.facts.request: entry.facts.kind for entry in asked}
    return [_moment(with_payloads.get(entry.seq, entry), kind_of) for entry in wanted]


def _sentence(entry: Entry, asked: str = "") -> tuple[str, str] | None:
    """The entry's tone and sentence, or None for bookkeeping. Every kind of entry has a case.

    For an answer, `asked` is the kind of its request.
    """
    facts = kinds.read(entry.kind, entry.stored_facts)
    said = entry.payload if isinstance(entry.payload, dict) else {}
    verified = facts.vouched if isinstance(facts, kinds.Answer) else said.get("verified") is True
    by = person(str(said.get("by")), verified)
    match facts:
        case kinds.Created():
            return "", "Run created"
        case kinds.Ended():
            return "bad" if facts.status in _BAD_ENDS else "good", f"Run {facts.status}"
        case kinds.Rollback():
            return "warn", f"Rolled back by {by}"
        case kinds.Fork():
            return "warn", f"Forked by {by}"
        case kinds.Resumed():
            return "warn", f"Retried by {by}"
        case kinds.Cancel():
            return "bad", f"Cancelled by {by}"
        case kinds.Failure():
            return "bad", "Step failed"
        case kinds.Write():
            return "", f"Wrote {facts.partition}, version {facts.version}"
        case kinds.Verdict():
            return ("good", "Check passed") if facts.passed else ("bad", "Check failed")
        case kinds.Request():
            return "warn", "Asked a person"
        case kinds.Decision():
            good = (facts.status, asked) == ("approved", "approval")
            tone = "good" if good else "bad" if facts.status == "rejected" else "warn"
            return tone, f"{answer_words(facts.status, asked)} by {by}"
        case kinds.Vote():
            return "", f"Approved by {by}; more approvals are needed"
        case kinds.Edit():
            return "warn", f"Edited by {by}"
        case kinds.Escalated():
            return "warn", "Escalated"
        case kinds.Reminded():
            return "", "Approvers reminded"
        case kinds.Void():
            return "warn", "Request withdrawn"
        case kinds.Lapsed():
            return "warn", "Approval no longer holds"
        case kinds.Expired():
            return "bad", "Request expired"
        case kinds.Intent():
            return ("", f"Called {facts.tool}") if facts.effect != "pure" else None
        case kinds.Completion():
            words = _OUTCOMES.get(facts.outcome, facts.outcome)
            return ("warn", f"{facts.tool}: {words}") if facts.tool and facts.outcome != "ok" else None
        case kinds.ModelError() if facts.fallback is not None:
            return "bad", f"{facts.model} failed, so the next model is asked"
        case kinds.CapRaised():
            return "", f"Cap on cost raised to {in_dollars(Decimal(facts.dollars))} by {by}"
        case kinds.Error() | kinds.ModelError():
            return "bad", "Call failed"
        case kinds.Retry(reattach=True):
            return "", "Command goes on"
        case kinds.Retry() | kinds.ModelRetry() | kinds.RebuiltRetry():
            return "warn", "Call tried again"
        case kinds.Doubt():
            return "bad", "Call in doubt"
        case kinds.Late():
            return "warn", "A call finished late"
        case kinds.Observation() | kinds.Recheck():
            return ("warn", f"{facts.tool} now gives something else") if facts.changed else None
        case kinds.Owed():
            return "warn", f"Undo of entry {facts.effect} owed"
        case kinds.Settled():
            return "", f"Undo of entry {facts.effect} settled: {facts.how}"
        case kinds.ModelReply():
            cost = f", {in_dollars(Decimal(facts.cost))}" if facts.cost else ""
            return "", f"Model replied, {facts.tokens:,} tokens{cost}" + f" ({facts.model})" * bool(
                facts.model
            )
        case kinds.Invalid():
            return "warn", "Invalid answer sent back to the model"
        case kinds.Rebuild():
            return ("", f"Context rebuilt ({facts.reason})") if facts.reason != "start" else None
        case kinds.Compression():
            return "warn", f"Entry {facts.entry} compressed in the context"
        case kinds.Constraint():
            return "", "Constraint added"
        case kinds.Violation():
            return "bad", f"A constraint blocked {facts.tool}"
        case kinds.ParkedMidway():
            return "", "VM put to sleep in the middle of its command"
        case kinds.Look() if facts.refused:
            return "bad", f"Refused vm {facts.action} to {by}"
        case kinds.Look():
            return (
                ("warn", f"Live shell opened by {by}") if facts.live else ("", f"vm {facts.action} by {by}")
            )
        case kinds.PinnedImage():
            return "", f"The sandbox {facts.sandbox} has the image {facts.image}, as {facts.digest}"
        case kinds.PinnedFiles():
            return "", f"Copied {facts.entries:,} files and folders for the sandbox {facts.sandbox}"
        case kinds.Parked():
            return ("warn", "VM changed in a live shell") if facts.look else ("", "VM put to sleep")
        case kinds.Woken():
            return "", f"VM woke from {facts.tier} in {facts.seconds} s"
        case kinds.Rewound():
            return "warn", "Workspace rewound"
        case kinds.Waiting():
            return "warn", "Waiting"
        case kinds.Blocked():
            return "warn", "Blocked"
        case kinds.Event():
            return "", "Event received"
        case kinds.Refused():
            return "bad", "Signal refused"
        case (
            kinds.Started() | kinds.Attached() | kinds.WindingDown() | kinds.Compensated()
            | kinds.Progress() | kinds.Stalled() | kinds.Deferred() | kinds.Reconciled() | kinds.Kept()
            | kinds.NotUndone() | kinds.Used() | kinds.Queued() | kinds.Dropped() | kinds.Confirmed()
            | kinds.Baseline()
            | kinds.Start() | kinds.Done() | kinds.File() | kinds.Timer() | kinds.Continued()
            | kinds.EventRepeated() | kinds.Signal() | kinds.ModelIntent() | kinds.Setup() | kinds.Reminder()
            | kinds.DependenciesChanged()
            | kinds.CommandSetup() | kinds.CommandFiles() | kinds.Held() | kinds.Cleared() | kinds.Delivery()
            | kinds.RebuildRequest() | kinds.ConstraintStatus() | kinds.BoardChange() | kinds.Recalled()
            | kinds.Remembered() | kinds.Forgotten() | kinds.Checkpoint() | kinds.InUse() | kinds.Released()
            | kinds.Transfer() | kinds.FilesMoved() | kinds.Console() | kinds.Egress() | kinds.Unknown()
        ):  # fmt: skip
            return None
        case _:
            assert_never(facts)


def _moment(entry: Entry, kind_of: Mapping[str, str]) -> Moment:
    failing = isinstance(entry.facts, kinds.WindingDown)
    asked = kind_of.get(entry.facts.request, "") if isinstance(entry.facts, kinds.Decision) else ""
    tone, text = _sentence(entry, asked) or ("bad" if failing else "quiet", label(entry.kind))
    said: dict[str, Any] = entry.payload if isinstance(entry.payload, dict) else {}
    match entry.facts:
        case kinds.Answer():
            detail = said.get("reason")
        case kinds.Void() | kinds.Request():
            detail = said.get("why") or said.get("arguments")
        case kinds.Ended() | kinds.Refused():
            detail = said.get("message") or said.get("reason")
        case kinds.Look():
            detail = said.get("why") or said.get("what")
        case kinds.ModelReply():
            detail = said.get("content")
        case (
            kinds.Created()
            | kinds.Verdict()
            | kinds.Cut()
            | kinds.Resumed()
            | kinds.Cancel()
            | kinds.CapRaised()
            | kinds.VmState()
            | kinds.PinnedImage()
            | kinds.PinnedFiles()
        ):
            detail = None
        case _:
            detail = entry.payload
    return Moment(entry, tone, text, gist(detail, 160))
