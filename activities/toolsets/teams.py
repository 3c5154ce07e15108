"""The tools of a team's lead and of a swarm's peers. Each choice that they make is a versioned write."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, Field

from perdure.activities.approvals import scopes
from perdure.activities.calls.builtin_tool import BuiltinTool, builtin
from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core import groups
from perdure.activities.core.context import ActivityContext, Author
from perdure.activities.core.extensions import Extension
from perdure.activities.core.stops import Handled
from perdure.activities.toolsets import recall
from perdure.context import parts
from perdure.definitions import Agent, Swarm, Team
from perdure.definitions.teams import handoff_tool
from perdure.errors import ToolError
from perdure.messages import outcomes
from perdure.messages.positions import partition_in
from perdure.store.ledger import kinds, partitions
from perdure.store.ledger.entries import Entry, Stream
from perdure.values import Contract

_LONGEST_SUMMARY = 2000


def _introduction(worker: Agent) -> str:
    first_line = worker.instructions.strip().partition("\n")[0]
    return f"{worker.name} ({parts.clip(first_line, 160)})" if first_line else worker.name


class TeamTools(Extension):
    """Gives a team's lead the tools to delegate, and a swarm's agent the tools to hand over."""

    def tools(self, ctx: ActivityContext) -> list[BuiltinTool]:
        if team := groups.group_of(ctx, "team"):
            listed = "; ".join(_introduction(worker) for worker in team.code(Team).workers.values())
            return [
                replace(delegate, description=f"{delegate.description} Workers: {listed}", alone=True),
                open_result,
            ]
        if swarm := groups.group_of(ctx, "swarm"):
            return [
                BuiltinTool(
                    handoff_tool(target),
                    f"Hand the work over to {target}. This ends your part.",
                    contract,
                    partial(_hand_over, swarm, target, contract),
                    alone=True,
                )
                for target, contract in swarm.code(Swarm).edges.get(ctx.name, {}).items()
            ]
        return []


class Task(BaseModel):
    worker: str
    task: Annotated[str, Field(min_length=1)]


@builtin
async def delegate(call: RequestedCall, tasks: Annotated[list[Task], Field(min_length=1)]) -> Handled:
    """Hand tasks to workers, who run at once, and get a summary of each. Call again to revise the plan."""
    ctx, team = call.ctx, groups.group_of(call.ctx, "team")
    assert team
    stream = await ctx.ledger.stream(f"{ctx.position}:start")
    start = stream.last(kinds.Start) or await _plan(call, team, stream, tasks)
    numbered = [(number, worker) for number, worker in start.facts.tasks or ()]
    marks = {mark.position: mark for mark in await ctx.ledger.at([f"{team.path}[{n}]" for n, _ in numbered])}
    if len(marks) < len(numbered):
        return outcomes.Spawn(tasks=numbered)
    written = await groups.task_results(team, numbered)
    limits = await call.context_limits()
    room = min(max(limits.room * 2 // 5 // len(numbered) - 50, 40), _LONGEST_SUMMARY)
    lines, compressed = [], False
    for number, worker in numbered:
        if number not in written:
            why = marks[f"{team.path}[{number}]"].payload
            lines.append(f"Task {number} ({worker}) FAILED: {parts.clip(str(why), max(room, 300))}")
            continue
        value = written[number].payload
        text = parts.text_of(value)
        own = value.get("summary") if isinstance(value, dict) and parts.size(text) > room else None
        summary = parts.clip(own if isinstance(own, str) else text, room)
        compressed = compressed or summary != text
        lines.append(f"Task {number} ({worker}, {len(text)} characters): {summary}")
    return await call.complete("\n".join(lines), compressed=compressed)


async def _plan(
    call: RequestedCall, team: ActivityContext, stream: Stream, tasks: list[Task]
) -> Entry[kinds.Start]:
    """Add the tasks to the team's plan, write each one's partition, and commit the `start` entry."""
    ctx = call.ctx
    workers = [child.name for child in team.node.children[1:]]
    plan, _ = await groups.listed(team, "plan")
    if unknown := {task.worker for task in tasks} - set(workers):
        raise ToolError(f"There is no worker {min(unknown)!r}. You have: {', '.join(workers)}.")
    if len(plan) + len(tasks) > team.node.limit:
        raise ToolError(f"The team is limited to {team.node.limit} tasks, and {len(plan)} are used.")
    added = [{"number": number, **task.model_dump()} for number, task in enumerate(tasks, len(plan) + 1)]
    values: dict[str, Any] = {team.partition(f"{team.name}.plan"): plan + added}
    for each in added:
        values[partition_in(ctx.plan, f"{team.name}.task", f"{team.scope}[{each['number']}]")] = each["task"]
    versions = await partitions.next_versions(ctx.ledger, values)
    reads = (await ctx.reads(bodies=False)).values()
    author = Author(call.frame.facts.footprint, call.frame.facts.compressed, path=ctx.path)
    writes = [
        team.write_version(versions[name], value, reads, False, stream.position, author)
        for name, value in values.items()
    ]
    start = ctx.new_entry(
        kinds.Start(tasks=[[each["number"], each["worker"]] for each in added]), position=stream.position
    )
    return (await ctx.commit([start, *writes], stream))[0].expect(kinds.Start)


@builtin
async def open_result(
    call: RequestedCall, task: int = 0, offset: recall.Offset = 0, search: recall.Search = ""
) -> Handled:
    """Read a task's whole result from a character offset, or search it. With no task, search them all."""
    team = groups.group_of(call.ctx, "team")
    assert team
    plan, _ = await groups.listed(team, "plan")
    if not task and not search:
        raise ToolError("Give a task to read, a text to search for, or both.")
    found = await groups.task_results(
        team, [(e["number"], e["worker"]) for e in plan if task in (0, e["number"])]
    )
    if not task:
        return await recall.search_among(call, found.values(), offset, search)
    if not found:
        raise ToolError(f"Task {task} has no result. The plan has {len(plan)} tasks, numbered from 1.")
    return await recall.read(call, found[task], offset, search)


async def _hand_over(
    swarm: ActivityContext, target: str, contract: Contract, call: RequestedCall, message: Any
) -> Handled:
    """Record a handoff to `target`, which ends this agent's part."""
    ctx = call.ctx
    handoffs, _ = await groups.listed(swarm, "handoffs")
    if len(handoffs) >= swarm.node.limit:
        raise ToolError(
            f"The limit of {swarm.node.limit} handoffs is reached. Give the final answer yourself."
        )
    workspaces = await scopes.workspaces(ctx.ledger, [ctx.sandbox] if ctx.sandbox else [])
    write = await swarm.write(
        [
            *handoffs,
            {"from": ctx.name, "to": target, "message": (await call.stored(contract, message)).data},
        ],
        (await ctx.reads(bodies=False)).values(),
        f"{swarm.name}.handoffs",
        Author(call.frame.facts.footprint, call.frame.facts.compressed, workspaces, ctx.path),
    )
    after = [replace(write, position=ctx.position), ctx.new_entry(kinds.Done(), topic="done")]
    await call.complete(f"Handed over to {target}.", after=after, handoff=True)
    return outcomes.Handoff()
