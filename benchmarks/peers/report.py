"""A report: where it was measured, and its figures as text."""

import json
import os
import platform
import sys
from collections.abc import Iterator, Mapping
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, NoReturn

from benchmarks.peers import targets

_PACKAGES = (
    "perdure",
    "temporalio",
    "openai",
    "langgraph",
    "langgraph-checkpoint-postgres",
    "langchain-openai",
    "dbos",
    "temporalio-openai-agents",
    "openai-agents",
)
_WITH_SPREAD = ("ms", "turns_a_second", "times_payloads", "duplicates", "inbox_ms", "approve_ms", "resume_ms")


def machine() -> dict[str, Any]:
    model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    installed = {each.name: each.version for each in distributions()}
    return {
        "cpu": model.strip("\t :") or platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30, 1),
        "load_at_start": round(os.getloadavg()[0], 2),
        "python": platform.python_version(),
        **{package: installed[package] for package in _PACKAGES if package in installed},
    }


def conclude(report: Mapping[str, Any], as_json: bool) -> NoReturn:
    """Print the report, and exit with 1 if a target is missed."""
    print(json.dumps(report) if as_json else "\n".join(_lines(report)))
    sys.exit(0 if all(verdict["met"] for verdict in report["targets"]) else 1)


def conclude_one(name: str, title: str, figures: Mapping[str, Any], as_json: bool) -> NoReturn:
    """As `conclude`, for a measure that was taken by itself."""
    measures = {name: {"title": title, "figures": figures}}
    conclude({"machine": machine(), "measures": measures, "targets": targets.verdicts(measures)}, as_json)


def _lines(report: Mapping[str, Any]) -> Iterator[str]:
    yield ", ".join(f"{name} {value}" for name, value in report["machine"].items())
    yield "Figures are medians (min..max). cpu_* is milliseconds of CPU a turn (a run, for four agents)."
    for measure in report["measures"].values():
        yield f"\n{measure['title']}"
        yield from _table(measure["figures"])
    yield ""
    for verdict in report["targets"]:
        text = f"{'met   ' if verdict['met'] else 'MISSED'}  {verdict['target']}: {_ratio(verdict)}"
        text += f" ({verdict['limit']})"
        if verdict.get("beside"):
            text += f"; {_ratio(verdict['beside'])}"
        if verdict.get("not_run"):
            text += f"; not run: {', '.join(verdict['not_run'])}"
        yield text


def _ratio(found: Mapping[str, Any]) -> str:
    return f"{found['ratio']:g}" + (f" of {found['of']}" if "of" in found else "")


def _table(figures: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    columns = list(dict.fromkeys(column for found in figures.values() for column in found))
    columns.sort(key=lambda column: column == "stopped")
    rows = [["", *columns]]
    rows += [[name, *(_cell(each, found.get(each)) for each in columns)] for name, found in figures.items()]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def _cell(column: str, value: Any) -> str:
    if not isinstance(value, dict):
        return "" if value is None else str(value)
    median, least, most = (f"{round(value[name], 2):g}" for name in ("median", "min", "max"))
    return f"{median} ({least}..{most})" if column in _WITH_SPREAD and value["rounds"] > 1 else median
