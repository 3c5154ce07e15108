"""Tells a run's story from its ledger, one line for each entry that matters."""

from collections.abc import Callable
from typing import Any

from perdure.client import LedgerEntry
from perdure.examples.demos import Line


def dollars(cents: int) -> str:
    return f"${cents / 100:,.2f}"


def describe(entry: LedgerEntry) -> Line:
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
