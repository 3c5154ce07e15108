"""Reads what a team or a swarm has recorded: its plan or its handoffs, and its workers' results."""

from dataclasses import replace
from typing import Any

from perdure.activities.core.context import ActivityContext
from perdure.messages.positions import frames, partition_in
from perdure.store.ledger import kinds, partitions
from perdure.store.ledger.entries import Entry


def group_of(ctx: ActivityContext, kind: str) -> ActivityContext | None:
    """The team that this agent leads, or the swarm that it is in."""
    name = ctx.plan.groups.get(ctx.name)
    if name is None or ctx.plan.steps[name].kind != kind:
        return None
    return ctx.at(name + "".join(frames(ctx.scope)[: len(ctx.plan.steps[name].within)]))


async def listed(
    group: ActivityContext, suffix: str
) -> tuple[list[dict[str, Any]], list[Entry[kinds.Write]]]:
    """A team's plan or a swarm's handoffs so far, and a list with the write that holds them, if any."""
    name = group.partition(f"{group.name}.{suffix}")
    writes = list((await partitions.current(group.ledger, [name])).values())
    return (writes[0].payload if writes else []), writes


async def clear_for_new_pass(group: ActivityContext, suffix: str) -> None:
    """Empty a team's plan or a swarm's handoffs, if they are left from an earlier pass of a Repeat."""
    so_far, writes = await listed(group, suffix)
    if so_far and writes[0].step != group.path:
        stream = await group.ledger.stream(f"{group.path}:start")
        empty = await group.write([], [], f"{group.name}.{suffix}")
        await group.commit([replace(empty, position=stream.position)], stream)


async def task_results(
    team: ActivityContext, tasks: list[tuple[int, str]], bodies: bool = True
) -> dict[int, Entry[kinds.Write]]:
    """The result of each finished task, by number. `tasks` pairs task numbers with workers' names."""
    names = {number: partition_in(team.plan, worker, f"{team.scope}[{number}]") for number, worker in tasks}
    found = await partitions.current(team.ledger, list(names.values()), bodies=bodies)
    # A task that failed in this pass of a Repeat may have a result from the pass before.
    own = {f"{worker}{team.scope}[{number}]" for number, worker in tasks}
    return {
        number: found[name] for number, name in names.items() if name in found and found[name].step in own
    }


async def results(ctx: ActivityContext) -> list[Entry[kinds.Write]]:
    """The writes of a lead's workers, which are part of the lineage of what it does next.

    The list is empty for a step that leads no team.
    """
    if not (team := group_of(ctx, "team")):
        return []
    plan, _ = await listed(team, "plan")
    return list(
        (await task_results(team, [(each["number"], each["worker"]) for each in plan], False)).values()
    )
