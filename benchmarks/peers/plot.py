"""A report as one picture: a panel for each measure, with bars at the medians and lines for the spread."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch

# The measure, its figure, the unit, and a title where the measure's own would not do.
_PANELS = (
    ("turn", "ms", "ms a turn; less is better", None),
    ("long", "ms", "ms a turn; less is better", None),
    ("defaults", "ms", "ms a turn, at the turn reached; less is better", None),
    ("throughput", "turns_a_second", "turns a second; more is better", None),
    ("sequence", "ms", "ms; less is better", None),
    ("long", "times_payloads", "times the tool results; less is better", "Bytes stored by the long run"),
    ("waiting", "resume_ms", "ms from approval to result; less is better", None),
    ("duplicates", "duplicates", "for each kill; less is better", None),
)
_COLOURS = {"Perdure": "#0b6fa4", "peer, as its docs advise": "#d9822b", "peer, tuned": "#f0c391"}
_COLOURS["floor"] = "#b4b9be"


def draw(report: Mapping[str, Any], file: Path) -> None:
    measures, machine = report["measures"], report["machine"]
    panels = [panel for panel in _PANELS if panel[0] in measures]
    rows, columns = math.ceil(len(panels) / 2), min(len(panels), 2)
    # Text stays text, and ids stay the same, so that an SVG is small and its diff readable.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "perdure", "font.size": 9}):
        picture = Figure(figsize=(max(5.5 * columns, 7), 2.5 * rows + 0.7), layout="constrained")
        for place, (name, figure, unit, title) in enumerate(panels, 1):
            axes = picture.add_subplot(rows, columns, place)
            _bars(axes, name, measures[name]["figures"], figure)
            axes.set_title(title or measures[name]["title"], loc="left", fontweight="bold")
            axes.set_xlabel(unit)
        picture.suptitle(f"Medians, with min to max. {machine['cores']} cores of {machine['cpu']}")
        keys = [Patch(color=colour, label=kind) for kind, colour in _COLOURS.items()]
        picture.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
        picture.savefig(file, dpi=130, metadata={"Date": None} if file.suffix == ".svg" else None)


def _bars(axes: Any, measure: str, figures: Mapping[str, Any], figure: str) -> None:
    names = sorted(figures, key=lambda name: figures[name][figure]["median"])
    widest = max(found[figure]["max"] for found in figures.values()) or 1
    for place, name in enumerate(names):
        median, least, most = (figures[name][figure][part] for part in ("median", "min", "max"))
        axes.barh(place, median, color=_COLOURS[_kind(name)], height=0.7)
        axes.hlines(place, least, most, color="black", linewidth=1)
        text = f"{median:.3g}" if median < 100 else f"{median:,.0f}"
        if measure == "defaults":
            text += f" at turn {figures[name]['turn_reached']['median']:,.0f}"
        axes.text(most + widest * 0.015, place, text, va="center")
    labels = (
        [f"{figures[name]['runs']['median']:,} runs" for name in names] if measure == "waiting" else names
    )
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.set_xlim(0, widest * (1.4 if measure == "defaults" else 1.15))
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def _kind(name: str) -> str:
    if name.startswith(("bare-", "temporal-1", "temporal-4")):
        return "floor"
    if name.startswith(("perdure", "few", "many")):
        return "Perdure"
    return "peer, tuned" if name.endswith("-tuned") else "peer, as its docs advise"
