"""Tells a run's story from its ledger, one line for each entry that matters."""

from collections.abc import Callable
from typing import Any

from perdure.client import LedgerEntry
from perdure.workers.cli.terminal import console, one_line, say

_MARGIN = 30


def dollars(cents: int) -> str:
    return f"${cents / 100:,.2f}"


def narrate(entry: LedgerEntry) -> None:
    if told := _describe(entry):
        text, style = told
        who = "VM" if entry.kind in ("parked", "woken") else entry.step or ""
        line = one_line(text, min(console().width, 130) - _MARGIN) if style == "dim" else one_line(text)
        say((f"  {entry.at.astimezone():%H:%M:%S}  ", "dim"), (f"{who:<16}", "bold"), (line, style))


def _describe(entry: LedgerEntry) -> tuple[str, str] | None:
    facts, payload = entry.facts, entry.payload
    match entry.kind:
        case "intent" if entry.step == "payment":
            return f"calls the bank with the key {facts['key']}", "dim"
        case "intent" if facts.get("tool") in ("shell", "write_file", "read_file"):
            return f"in its VM: {facts['tool']} {payload.get('command') or payload.get('path')}", "dim"
        case "intent" if facts.get("effect") == "read":
            return f"calls {facts['tool']}({', '.join(map(str, payload.values()))})", "dim"
        case "observation":
            return f"rechecks {facts['tool']}: {'CHANGED' if facts.get('changed') else 'unchanged'}", "dim"
        case "write" if entry.step in _SUMMARIES:
            return _SUMMARIES[entry.step](payload), ""
        case "verdict":
            return ("check passed", "green") if facts["passed"] else ("check failed", "red")
        case "parked":
            return f"asleep: memory and disk saved in {facts['seconds']:.2f} s, process ended", "magenta"
        case "woken" if "seconds" in facts:
            return f"awake in {facts['seconds']:.2f} s, from its {facts['tier']} snapshot", "magenta"
        case "decision":
            return f"{facts['status']} by {payload['by']}", "green" if facts[
                "status"
            ] == "approved" else "red"
        case "error" | "refused" | "void":
            return f"{entry.kind}: {one_line(payload, 300)}", "yellow"
    return None


def _review(value: dict[str, Any]) -> str:
    return "compliant" if value["compliant"] else f"not compliant: {' '.join(value['findings'])}"


_SUMMARIES: dict[str, Callable[[Any], str]] = {
    "policy": lambda v: (
        f"{'allowed' if v['allowed'] else 'refused'}, at about {dollars(v['estimate_cents'])}"
    ),
    "vendor": lambda v: f"{v['name']}: {dollars(v['unit_cents'])} each, in {v['delivery_days']} days",
    "order": lambda v: f"{v['quantity']} {v['item']} for {dollars(v['total_cents'])}",
    "contract": lambda v: f"drafted by process {v['pid']}, which keeps running with the file open",
    "compliance": _review,
    "filing": lambda v: f"stamped by process {v['pid']}: {v['stamp']}",
    "payment": lambda v: f"paid {dollars(v['cents'])} to {v['payee']}",
}
