"""How far each step of a run has got. `perdure show` and the console both take it from here."""

from collections import defaultdict

from pydantic import BaseModel

from perdure.client.records import WaivedCheck
from perdure.messages.plan import Node, Plan
from perdure.messages.positions import frames, split_path
from perdure.store.ledger import Ledger, steps, waivers
from perdure.store.ledger.steps import PathTotals

# A step with several copies has the first of these that any copy has.
_FINISHED = ("undone", "waived", "simulated", "done")
_URGENCY = ("in_doubt", "waiting", "running", "failed", "rejected", "stopped", *_FINISHED)


class StepStatus(BaseModel):
    """One step of a run's plan, as `RunHandle.steps` lists it. Inside a loop, it is about the latest pass.

    `status` is pending, running, waiting, in_doubt, done, waived, simulated (in a rehearsal), undone (its
    effect was), failed, rejected, stopped (the run ended first) or skipped (it will not be reached).
    """

    name: str
    kind: str
    status: str
    # For an Each and the steps in it: how many items there are, and how many are done or have failed.
    items: int | None = None
    done: int = 0
    failed: int = 0
    # For a Repeat, the number of passes begun.
    passes: int = 0
    waived: list[WaivedCheck] = []
    # For an agent that has called its model, the path to give to `RunHandle.context`.
    path: str | None = None


async def of_run(ledger: Ledger, plan: Plan, ended: bool) -> list[StepStatus]:
    """Return the status of each named step, in the order of the plan."""
    waived = {
        each.request.step: WaivedCheck.of(each) for each in await waivers.of_run(ledger) if not each.replaced
    }
    return _Walk(plan, await steps.totals(ledger), waived).visit(plan.root, ended, None)


class _Walk:
    """Goes down the plan, with the totals of the paths that belong to the latest pass of each loop."""

    def __init__(self, plan: Plan, totals: list[PathTotals], waived: dict[str | None, WaivedCheck]) -> None:
        self._waived = waived
        known = [
            (plan.steps[name], frames(scope), each)
            for each in totals
            for name, scope in [split_path(each.path)]
            if name in plan.steps
        ]
        # For each loop, in each item and pass around it, the number of its latest pass.
        self._passes: dict[tuple[str, ...], int] = {}
        for node, scope, _ in known:
            for loop, number in _passes_of(plan, node, scope):
                self._passes[loop] = max(self._passes.get(loop, 0), number)
        self._own: dict[str, list[PathTotals]] = defaultdict(list)
        self._parts: dict[str, list[PathTotals]] = defaultdict(list)
        for node, scope, each in known:
            if all(number == self._passes[loop] for loop, number in _passes_of(plan, node, scope)):
                (self._parts if len(scope) > len(node.within) else self._own)[node.name].append(each)

    def visit(self, node: Node, over: bool, items: int | None) -> list[StepStatus]:
        """`over` says that nothing more will run here, and `items` how many copies of the step are due."""
        if node.kind in ("sequence", "parallel"):
            return [each for child in node.children for each in self.visit(child, over, items)]
        own = self._own[node.name]
        states = [self._state(each, over) for each in own]
        finished = sum(state in _FINISHED for state in states)
        shown = StepStatus(name=node.name, kind=node.kind, status="skipped" if over else "pending")
        if states:
            shown.status = min(states, key=_URGENCY.index)
        if states and not over and shown.status in _FINISHED and finished < (items or 0):
            shown.status = "running"
        shown.items, shown.done, shown.failed = items, finished, states.count("failed")
        shown.waived = [self._waived[each.path] for each in own if each.path in self._waived]
        shown.path = next((each.path for each in reversed(own) if each.turns), None)
        shown.passes = max((n + 1 for loop, n in self._passes.items() if loop[0] == node.name), default=0)
        inner = self._inside(node, shown, over or shown.status in _FINISHED)
        if shown.status in ("pending", "running", "skipped", "stopped"):
            begun = [each.status for each in inner if each.status in _URGENCY]
            unfinished = ["stopped" if over else "running"] * bool(begun or states)
            shown.status = min([*begun, *unfinished], key=_URGENCY.index, default=shown.status)
        return [shown, *inner]

    def _inside(self, node: Node, shown: StepStatus, over: bool) -> list[StepStatus]:
        own, parts = self._own[node.name], self._parts[node.name]
        if node.kind == "each" and own:
            shown.items = sum(each.items or 0 for each in own)
            shown.failed = sum(each.done and each.failed for each in parts)
            shown.done = sum(each.done for each in parts) - shown.failed
        # Which items take a case, or how many tasks a team has, is not known beforehand.
        items = shown.items if node.kind in ("each", "repeat") else None
        chosen = {each.chosen for each in own}
        all_chose = node.kind == "choose" and len(own) >= (shown.items or 1)
        found = []
        for child in node.children:
            found += self.visit(child, over or (all_chose and child.name not in chosen), items)
        return found

    def _state(self, totals: PathTotals, over: bool) -> str:
        if totals.in_doubt or totals.waiting:
            return "in_doubt" if totals.in_doubt else "waiting"
        if totals.rejected and (over or not totals.done):
            return "rejected" if over or "[" in totals.path else "running"
        if not totals.done:
            return "failed" if totals.failed else "stopped" if over else "running"
        if totals.undone or totals.simulated:
            return "undone" if totals.undone else "simulated"
        return "waived" if totals.path in self._waived else "done"


def _passes_of(plan: Plan, node: Node, scope: list[str]) -> list[tuple[tuple[str, ...], int]]:
    """Return each Repeat that a path is in, named together with the frames around it, and the path's pass."""
    return [
        ((name, *scope[:depth]), int(frame[1:]))
        for depth, (name, frame) in enumerate(zip([*node.within, node.name], scope, strict=False))
        if plan.steps[name].kind == "repeat"
    ]
