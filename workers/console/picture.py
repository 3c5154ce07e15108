"""A run's plan as a tree of boxes, each marked with how far its step has got."""

from collections import defaultdict
from dataclasses import dataclass

from perdure.messages.plan import Node
from perdure.messages.positions import split_path
from perdure.store.api.overview import StepTotals


@dataclass(frozen=True)
class Box:
    """One step of the plan. `state` is pending, running, waiting, done, or stopped if the run ended first."""

    node: Node
    state: str
    # A step inside an Each, a Repeat or a Team runs once for each of these.
    paths: list[StepTotals]
    children: list["Box"]

    @property
    def finished(self) -> int:
        return sum(each.done for each in self.paths)


def draw(root: Node, totals: list[StepTotals], ended: bool) -> Box:
    paths = defaultdict(list)
    for each in totals:
        if each.begun:
            paths[split_path(each.path)[0]].append(each)

    def box(node: Node, over: bool) -> Box:
        own = [] if node.kind in ("sequence", "parallel") else paths[node.name]
        state = _state(own, over)
        # A group may finish without a member, as when an Each skips an item that failed.
        return Box(node, state, own, [box(child, over or state == "done") for child in node.children])

    return box(root, ended)


def _state(paths: list[StepTotals], ended: bool) -> str:
    if not paths:
        return "pending"
    if any(each.waiting for each in paths):
        return "waiting"
    if all(each.done for each in paths):
        return "done"
    return "stopped" if ended else "running"
