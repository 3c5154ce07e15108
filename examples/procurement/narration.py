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
    payload = entry.payload
    match entry.kind, entry.facts:
        case "intent", {"key": key} if entry.step == "payment":
            return f"calls the bank with the key {key}", "dim"
        case "intent", {"tool": "shell" | "write_file" | "read_file" as tool}:
            return f"in its VM: {tool} {payload.get('command') or payload.get('path')}", "dim"
        case "intent", {"effect": "read", "tool": tool}:
            return f"calls {tool}({', '.join(map(str, payload.values()))})", "dim"
        case "observation", {"tool": tool, "changed": True}:
            return f"rechecks {tool}: CHANGED", "dim"
        case "observation", {"tool": tool}:
            return f"rechecks {tool}: unchanged", "dim"
        case "write", _ if entry.step in _SUMMARIES:
            return _SUMMARIES[entry.step](payload), ""
        case "verdict", {"passed": passed}:
            return ("check passed", "green") if passed else ("check failed", "red")
        case "parked", {"seconds": seconds}:
            return f"asleep: memory and disk saved in {seconds:.2f} s, process ended", "magenta"
        case "woken", {"seconds": seconds, "tier": tier}:
            return f"awake in {seconds:.2f} s, from its {tier} snapshot", "magenta"
        case "decision", {"status": status}:
            return f"{status} by {payload['by']}", "green" if status == "approved" else "red"
        case "error" | "refused" | "void", _:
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
