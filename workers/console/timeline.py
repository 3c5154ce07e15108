"""Ledger entries as a story: one sentence each, with the bookkeeping set apart."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from perdure.store.ledger import Ledger
from perdure.store.ledger.entries import Entry
from perdure.workers.console.formats import gist, label

WINDOW = 200

# Kind -> its tone, and a sentence that is filled from the entry's facts.
_SENTENCES = {
    "created": ("", "Run created"),
    "write": ("", "Wrote {partition}, version {version}"),
    "request": ("warn", "Asked a person"),
    "decision": ("good", "{status} by {by}"),
    "void": ("warn", "Request withdrawn"),
    "lapsed": ("warn", "Approval no longer holds"),
    "expired": ("bad", "Request expired"),
    "verdict": ("good", "Check passed"),
    "violation": ("bad", "A constraint blocked {tool}"),
    "error": ("bad", "Call failed"),
    "failure": ("bad", "Step failed"),
    "invalid": ("warn", "Invalid answer sent back to the model"),
    "retry": ("warn", "Call tried again"),
    "doubt": ("bad", "Call in doubt"),
    "late": ("warn", "A call finished late"),
    "owed": ("warn", "Undo of entry {effect} owed"),
    "settled": ("", "Undo of entry {effect} settled: {how}"),
    "compression": ("warn", "Entry {entry} compressed in the context"),
    "parked": ("", "VM put to sleep"),
    "rewound": ("warn", "Workspace rewound"),
    "waiting": ("warn", "Waiting"),
    "blocked": ("warn", "Blocked"),
    "event": ("", "Event received"),
    "constraint": ("", "Constraint added"),
    "refused": ("bad", "Signal refused"),
    "rollback": ("warn", "Rolled back by {by}"),
    "fork": ("warn", "Forked by {by}"),
    "resumed": ("warn", "Retried by {by}"),
    "cancel": ("bad", "Cancelled by {by}"),
    "ended": ("good", "Run {status}"),
}
_BAD_ENDS = ("rejected", "failed", "cancelled")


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
    return [_moment(with_payloads.get(entry.seq, entry)) for entry in wanted]


def _sentence(entry: Entry) -> tuple[str, str] | None:
    facts = entry.facts
    match entry.kind:
        case "completion" if "tokens" in facts:
            return "", "Model replied, {tokens:,} tokens"
        case "completion" if "tool" in facts and facts.get("outcome", "ok") != "ok":
            return "warn", "{tool}: {outcome}"
        case "intent" if "tool" in facts and facts.get("effect") != "pure":
            return "", "Called {tool}"
        case "rebuild" if facts["reason"] != "start":
            return "", "Context rebuilt ({reason})"
        case "woken" if "seconds" in facts:
            return "", "VM woke from {tier} in {seconds} s"
        case "observation" | "recheck" if facts.get("changed"):
            return "warn", "{tool} now gives something else"
        case "verdict" if not facts.get("passed", True):
            return "bad", "Check failed"
    return _SENTENCES.get(entry.kind)


def _moment(entry: Entry) -> Moment:
    tone, sentence = _sentence(entry) or ("quiet", label(entry.kind))
    said: dict[str, Any] = entry.payload if isinstance(entry.payload, dict) else {}
    text = sentence.format_map(defaultdict(str, {"by": said.get("by")} | entry.facts))
    match entry.kind:
        case "decision":
            text, detail = text[0].upper() + text[1:], said.get("reason")
        case "void" | "request":
            detail = said.get("why") or said.get("arguments")
        case "ended" | "refused":
            detail = said.get("message") or said.get("reason")
        case "completion" if "tokens" in entry.facts:
            detail = said.get("content")
        case "created" | "verdict" | "rollback" | "fork" | "resumed" | "cancel":
            detail = None
        case _:
            detail = entry.payload
    return Moment(entry, "bad" if entry.facts.get("status") in _BAD_ENDS else tone, text, gist(detail, 160))
