"""Interleaved rounds, and the median and spread of what they find."""

import statistics
import sys
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any

Sample = Mapping[str, float | str]
# For each contender and each figure: its median, min, max and rounds; or a remark.
Figures = dict[str, dict[str, Any]]


async def interleave(
    names: Sequence[str], rounds: int, take: Callable[[str], Awaitable[Sample]], once: Collection[str] = ()
) -> Figures:
    """Each round starts one contender further on, so that none always goes first.

    Those in `once` take part in the first round only.
    """
    samples: dict[str, list[Sample]] = {name: [] for name in names}
    for number in range(rounds):
        for place in range(len(names)):
            name = names[(number + place) % len(names)]
            if number and name in once:
                continue
            samples[name].append(sample := await take(name))
            figure, value = next(iter(sample.items()))
            print(f"  round {number + 1}/{rounds}  {name}: {figure} {value:.5g}", file=sys.stderr)
    return {name: summarize(taken) for name, taken in samples.items()}


def summarize(samples: Sequence[Sample]) -> dict[str, Any]:
    figures = dict.fromkeys(figure for sample in samples for figure in sample)
    return {figure: _spread([each[figure] for each in samples if figure in each]) for figure in figures}


def _spread(values: list[Any]) -> dict[str, Any] | str:
    if isinstance(values[0], str):
        return "; ".join(dict.fromkeys(values))
    found = {"median": statistics.median(values), "min": min(values), "max": max(values)}
    return {name: round(value, 3) for name, value in found.items()} | {"rounds": len(values)}
