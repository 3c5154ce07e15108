"""Works out from the ledger where a run stands, so that a new execution need not ask about every position."""

from perdure.messages.plan import Plan
from perdure.messages.positions import frames, split_path
from perdure.messages.runs import MachineState, Progress
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import of_kind


async def load(ledger: Ledger, plan: Plan) -> Progress:
    """The run's finished steps, the turns of its unfinished agents, and the state of its VMs."""
    finished = {entry.step for entry in await ledger.about("done", bodies=False) if entry.step}

    def settled_above(path: str) -> bool:
        """Whether a step, item or pass that encloses `path` has finished."""
        name, scope = split_path(path)
        own = frames(scope)
        around = enumerate(plan.steps[name].within)
        above = {step + "".join(own[:count]) for depth, step in around for count in (depth, depth + 1)}
        if len(own) > len(plan.steps[name].within):
            above.add(name + "".join(own[:-1]))
        return not above.isdisjoint(finished)

    def under_way(path: str | None) -> bool:
        return path is not None and path not in finished and not settled_above(path)

    progress = Progress(done=sorted(path for path in finished if not settled_above(path)))
    for path in filter(under_way, {entry.step for entry in await ledger.about("agent", bodies=False)}):
        assert path
        progress.turns[path] = await ledger.last_turn(path) or 0
    for last in await ledger.machines():
        assert last.topic
        name = last.topic.removeprefix("vm:")
        # A shared VM is released when the run ends, and needed again if the run is retried.
        needed = plan.sandboxes[split_path(name)[0]].shared or last.undone or under_way(last.facts.user)
        if isinstance(last.facts, kinds.Released) and not needed:
            continue
        history = of_kind(await ledger.latest(last.topic, bodies=False), kinds.VmState)
        user = next((entry.facts.user for entry in history), None)
        progress.machines[name] = MachineState(
            holder=user if under_way(user) else None,
            host=last.facts.host,
            hot=not isinstance(last.facts, kinds.Parked | kinds.Released),
            unsaved=any(isinstance(entry.facts, kinds.CommandCompletion) for entry in history),
        )
    return progress
