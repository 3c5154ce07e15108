"""The targets. Each is a ratio of medians from one run, so that it means the same on any machine."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from benchmarks.rounds import Figures

LOCAL, ORDINARY, PLUGIN = "perdure-local", "perdure-ordinary", "temporal-plugin"
_PEERS = ("langgraph", "dbos", PLUGIN)
_TUNED = ("langgraph-tuned", "dbos-tuned")


@dataclass(frozen=True)
class Target:
    text: str
    measure: str
    figure: str
    subject: str
    limit: float
    # The best of these is the yardstick. With none, the figure itself is held to the limit.
    against: tuple[str, ...] = ()
    # The ratio to the best of these is shown too, and decides nothing.
    beside: tuple[str, ...] = ()
    at_least: bool = False

    def judge(self, figures: Figures) -> dict[str, Any] | None:
        """None unless the run measured the subject, and something to hold it against."""
        if self.subject not in figures:
            return None
        own = {"ratio": figures[self.subject][self.figure]["median"]}
        if not (found := self._ratio(figures, self.against) if self.against else own):
            return None
        return {
            "target": self.text,
            "limit": f"{'at least' if self.at_least else 'at most'} {self.limit:g}",
            **found,
            "met": found["ratio"] >= self.limit if self.at_least else found["ratio"] <= self.limit,
            "not_run": [name for name in self.against if name not in figures],
            "beside": self._ratio(figures, self.beside),
        }

    def _ratio(self, figures: Figures, others: tuple[str, ...]) -> dict[str, Any] | None:
        medians = {
            name: found[self.figure]["median"] for name, found in figures.items() if self.figure in found
        }
        if not (present := [name for name in others if name in medians]):
            return None
        best = (max if self.at_least else min)(present, key=medians.__getitem__)
        # A count may be 0.
        return {"ratio": round(medians[self.subject] / (medians[best] or 1), 3), "of": best}


TARGETS = (
    Target("Time a turn, ordinary activities", "turn", "ms", ORDINARY, 0.45, (PLUGIN,)),
    Target("Time a turn, local activities", "turn", "ms", LOCAL, 0.75, _TUNED, _PEERS),
    Target("Time a turn late in a long run", "long", "ms", LOCAL, 0.75, _TUNED, _PEERS),
    Target("Turns a second", "throughput", "turns_a_second", LOCAL, 1.3, _TUNED, _PEERS, at_least=True),
    Target("Four agents, local activities", "sequence", "ms", LOCAL, 3, ("temporal-1",)),
    Target("Four agents, ordinary", "sequence", "ms", ORDINARY, 1.2, ("temporal-4",), ("temporal-4-model",)),
    Target("Bytes stored", "long", "times_payloads", LOCAL, 1, ("dbos",)),
    Target("Waiting, history events added", "waiting", "history_events", "many", 0),
    Target("Waiting, transactions while quiet", "waiting", "transactions", "many", 1.5, ("few",)),
    Target("Waiting, worker memory, second half over first", "waiting", "memory_growth", "many", 1.1),
    Target("Waiting, inbox", "waiting", "inbox_ms", "many", 1.5, ("few",)),
    Target("Waiting, approval until recorded", "waiting", "approve_ms", "many", 1.3, ("few",)),
    Target("Waiting, approval until the result", "waiting", "resume_ms", "many", 1.3, ("few",)),
    Target("Duplicate effects, local activities", "duplicates", "duplicates", LOCAL, 0),
    Target("Duplicate effects, ordinary activities", "duplicates", "duplicates", ORDINARY, 0),
    Target("A quiet tenant's p95 in a flood", "flood", "p95", "other-at-work", 2, ("no-flood",)),
    Target("A flood that nobody else feels", "flood", "flood_s", "other-idle", 1.2, ("only-tenant",)),
    Target("Warm wake", "wake", "p50", "warm-wake", 1.25, ("warm-bare",)),
    Target("Cold wake", "wake", "p50", "cold-wake", 1.3, ("cold-bare",)),
)


def verdicts(measures: Mapping[str, Any]) -> list[dict[str, Any]]:
    found = [each.judge(measures[each.measure]["figures"]) for each in TARGETS if each.measure in measures]
    return [verdict for verdict in found if verdict]
