"""Perdure beside LangGraph, DBOS and Temporal's OpenAI Agents plugin. Exits with 1 if a target is missed.

make bench ARGS="--only turn --contenders perdure-local,dbos --rounds 3"
"""

import argparse
import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import flood, waiting, wake
from benchmarks.peers import plot, report, targets
from benchmarks.peers.contenders import CONTENDERS
from benchmarks.peers.measures import duplicates, long, sequence, throughput, turn
from benchmarks.peers.targets import LOCAL, ORDINARY, PLUGIN
from benchmarks.rounds import Figures

_PEERS = ("langgraph", "dbos", PLUGIN)
_RACE = (LOCAL, "langgraph", "langgraph-tuned", "dbos", "dbos-tuned", PLUGIN)
_FLOORS = ("bare-loop", "bare-loop-tuned")


@dataclass(frozen=True)
class Measure:
    title: str
    take: Callable[..., Awaitable[Figures]]
    # The options that `take` is given, after the contenders and the rounds.
    sizes: tuple[str, ...]
    rounds: int
    contenders: tuple[str, ...]
    # These run only when they are named.
    others: tuple[str, ...] = ()


MEASURES = {
    "turn": Measure("Time a turn, {}-turn run", turn.measure, ("turns",), 9, (ORDINARY, *_RACE, *_FLOORS)),
    "long": Measure(
        "At turn {}, 32,000-token window", long.trimmed, ("long_turns",), 3, _RACE, (ORDINARY, *_FLOORS)
    ),
    "defaults": Measure(
        "Untrimmed, until turn {} or {} s",
        long.untrimmed,
        ("long_turns", "budget"),
        1,
        _PEERS,
        ("langgraph-tuned", "dbos-tuned", LOCAL, ORDINARY, *_FLOORS),
    ),
    "throughput": Measure(
        "{} runs at once, {} turns each",
        throughput.measure,
        ("runs", "turns_each"),
        9,
        _RACE,
        (ORDINARY, *_FLOORS),
    ),
    "sequence": Measure(
        "Four agents in sequence, start to result",
        sequence.measure,
        ("repeats",),
        5,
        (LOCAL, ORDINARY, "temporal-1", "temporal-4", "temporal-4-model"),
    ),
    "waiting": Measure(
        "{} waiting runs, against 100",
        lambda names, *sizes: waiting.measure(*sizes),
        ("waiting_runs", "quiet_seconds"),
        9,
        (LOCAL,),
    ),
    "duplicates": Measure(
        "Duplicate payments after a kill",
        duplicates.measure,
        (),
        1,
        (LOCAL, ORDINARY, *_PEERS, "temporal-1", "bare-loop"),
        ("langgraph-tuned", "dbos-tuned"),
    ),
    "flood": Measure(
        "A flood of {} runs, and another tenant's runs in ms",
        lambda names, rounds, runs: flood.measure(runs),
        ("flood_runs",),
        1,
        (ORDINARY,),
    ),
    "wake": Measure(
        "From an approval to a VM's reply in ms, {} times",
        lambda names, rounds, cycles: wake.figures(cycles),
        ("wakes",),
        1,
        (ORDINARY,),
    ),
}
_SIZES = {
    "turns": (100, "turn: the length of the run"),
    "long_turns": (1000, "long, defaults: the length of the run"),
    "budget": (30, "defaults: seconds after which a run is stopped"),
    "runs": (20, "throughput: runs at once"),
    "turns_each": (20, "throughput: the length of each run"),
    "repeats": (10, "sequence: runs in a round"),
    "waiting_runs": (10_000, "waiting: how many runs wait"),
    "quiet_seconds": (60, "waiting: how long they are watched"),
    "flood_runs": (500, "flood: how many runs one tenant starts"),
    "wakes": (40, "wake: how often the VM is woken from each tier"),
}


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    found: dict[str, Any] = {"machine": report.machine(), "measures": {}}
    for name in dict.fromkeys(options.only or MEASURES):
        each = MEASURES[name]
        able = (*each.contenders, *each.others)
        names = [n for n in options.contenders if n in able] if options.contenders else each.contenders
        if not names:
            continue
        sizes = {size: getattr(options, size) for size in each.sizes}
        title, began = each.title.format(*(f"{size:,}" for size in sizes.values())), time.monotonic()
        print(title, file=sys.stderr)
        figures = await each.take(names, options.rounds or each.rounds, *sizes.values())
        seconds = round(time.monotonic() - began)
        found["measures"][name] = {"title": title, "sizes": sizes, "seconds": seconds, "figures": figures}
        if options.save:
            options.save.write_text(json.dumps(found, indent=1))
    return found


def merge(files: list[Path]) -> dict[str, Any]:
    """A later file's measure replaces an earlier one's whole, so that no ratio spans two runs."""
    saved = [json.loads(file.read_bytes()) for file in files]
    measures = {
        name: each["measures"][name] for name in MEASURES for each in saved if name in each["measures"]
    }
    return {"machine": saved[-1]["machine"], "measures": measures}


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number, 1 or more")
    return int(text)


def _contenders(text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    if unknown := [name for name in names if name not in CONTENDERS]:
        raise argparse.ArgumentTypeError(f"there is no {unknown[0]!r}; use {', '.join(CONTENDERS)}")
    return names


def main() -> None:
    parser = argparse.ArgumentParser("make bench", description=__doc__)
    parser.add_argument(
        "--only", action="append", choices=MEASURES, help="repeatable; long has the bytes too"
    )
    parser.add_argument("--contenders", type=_contenders, help=f"with commas: {', '.join(CONTENDERS)}")
    parser.add_argument("--rounds", type=_count, help="by default, each measure's own")
    for size, (default, text) in _SIZES.items():
        flag = f"--{size.replace('_', '-')}"
        parser.add_argument(flag, type=_count, default=default, metavar="N", help=f"{text} ({default})")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write JSON after each measure")
    parser.add_argument(
        "--from", dest="saved", type=Path, nargs="+", action="extend", metavar="FILE", help="merge saved JSON"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the figures, as .svg or .png")
    options = parser.parse_args()
    # Said now, and not after half an hour.
    if options.plot and options.plot.suffix not in (".svg", ".png"):
        parser.error("--plot takes a .svg or .png file")
    if options.waiting_runs < waiting.FEW:
        parser.error(f"--waiting-runs is at least {waiting.FEW}")
    for file in filter(None, (options.plot, options.save)):
        if not file.parent.is_dir():
            parser.error(f"there is no folder {file.parent}")
    for file in options.saved or ():
        if not file.is_file():
            parser.error(f"there is no file {file}")
    found = merge(options.saved) if options.saved else asyncio.run(measure(options))
    if not found["measures"]:
        parser.error("none of those contenders takes part in those measures")
    found["targets"] = targets.verdicts(found["measures"])
    if options.save:
        options.save.write_text(json.dumps(found, indent=1))
    if options.plot:
        plot.draw(found, options.plot)
    report.conclude(found, options.json)


if __name__ == "__main__":
    main()
