"""A report: where it was measured, and its figures as text."""

import os
import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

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
_WITH_SPREAD = ("ms", "turns_a_second", "times_payloads", "duplicates")


def machine() -> dict[str, Any]:
    model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    return {
        "cpu": model.strip("\t :") or platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30, 1),
        "load_at_start": round(os.getloadavg()[0], 2),
        "python": platform.python_version(),
        **{package: version(package) for package in _PACKAGES},
    }


def lines(report: Mapping[str, Any]) -> Iterator[str]:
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
    median, least, most = (f"{round(value[name], 2):.4g}" for name in ("median", "min", "max"))
    return f"{median} ({least}..{most})" if column in _WITH_SPREAD and value["rounds"] > 1 else median
