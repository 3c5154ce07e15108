"""Walks a plan: decides which step comes next, and asks an activity to carry it out."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from perdure.messages import outcomes
from perdure.messages.activities import Activity
from perdure.messages.inputs import LeaveInput
from perdure.messages.plan import Node
from perdure.workflows.agent_loop import AgentLoop, Spawn
from perdure.workflows.command_loop import CommandLoop
from perdure.workflows.execution import Halt, together
from perdure.workflows.settling import Settler

# The activity for a step that holds no others, where it is not `Activity.STEP`. Histories record these names.
_ACTIVITIES = {
    "check": Activity.CHECK,
    "approval": Activity.APPROVAL,
    "wait": Activity.WAIT,
    "board": Activity.LEAVE,
}


class Interpreter:
    """Runs the nodes of a plan in order, skipping the steps that are already done."""

    def __init__(self, settler: Settler) -> None:
        self._settler = settler
        self._execution = settler.execution
        # Agents that were cancelled, and may still hold a VM.
        self._cut_short: list[AgentLoop] = []
        self._containers = {
            "each": self._each,
            "choose": self._choose,
            "repeat": self._repeat,
            "team": self._team,
            "swarm": self._swarm,
        }

    async def run(self, node: Node, scope: str = "", spawn: Spawn | None = None) -> None:
        """Run a node and all that it holds. `scope` names the enclosing items and passes, as in `[3]#2`."""
        if node.kind == "sequence":
            for child in node.children:
                await self.run(child, scope)
        elif node.kind == "parallel":
            await together(self.run(child, scope) for child in node.children)
        elif (path := node.name + scope) not in self._execution.done:
            if node.kind == "agent":
                await self._agent(AgentLoop(self._settler, node, scope, spawn))
            elif node.kind == "command":
                await self._agent(CommandLoop(self._settler, node, scope))
            elif node.kind in self._containers:
                await self._containers[node.kind](node, scope)
                await self._leave(path)
            else:
                await self._leaf(node, path)
            self._execution.finish(path)

    async def _agent(self, loop: AgentLoop) -> None:
        try:
            await loop.run()
        except asyncio.CancelledError:
            self._cut_short.append(loop)
            raise

    async def _leaf(self, node: Node, path: str) -> None:
        quick = node.kind in ("wait", "board")
        local = quick or (self._execution.plan.local_activities and node.effect != "once")
        activity = _ACTIVITIES.get(node.kind, Activity.STEP)
        await self._settler.finish(activity, self._execution.at(path), path, local=local)

    async def _enter(self, path: str) -> outcomes.Done:
        return await self._settler.finish(Activity.ENTER, self._execution.at(path), path, local=True)

    async def _leave(self, path: str, failure: Halt | None = None) -> outcomes.Done:
        at = LeaveInput(**self._execution.at(path).shared())
        if failure:
            at = at.replace(failure=failure.message, failure_entry=failure.entry)
        return await self._settler.finish(Activity.LEAVE, at, path, local=True)

    async def _each(self, node: Node, scope: str) -> None:
        count = (await self._enter(node.name + scope)).count
        items = (partial(self._item, node, node.children[0], f"{scope}[{index}]") for index in range(count))
        await _pooled(items, min(node.concurrency, count))

    async def _item(self, node: Node, body: Node, scope: str) -> None:
        """Run one item of an Each or one task of a Team. A failure is recorded and skipped, if allowed."""
        path = node.name + scope
        if path in self._execution.done:
            return
        failure = None
        try:
            await self.run(body, scope)
        except Halt as halt:
            if node.kind == "each" and not node.tolerant:
                raise
            failure = halt
            for loop in list(self._cut_short):
                if node.name in loop.node.within and loop.scope.startswith(scope):
                    self._cut_short.remove(loop)
                    await loop.abandon()
        await self._leave(path, failure)
        self._execution.finish(path)

    async def _choose(self, node: Node, scope: str) -> None:
        label = (await self._enter(node.name + scope)).choice
        await self.run(_child(node, label), scope)

    async def _repeat(self, node: Node, scope: str) -> None:
        first = (await self._enter(node.name + scope)).count
        for number in range(first, node.limit):
            await self.run(node.children[0], f"{scope}#{number}")
            path = f"{node.name}{scope}#{number}"
            verdict = await self._leave(path)
            self._execution.finish(path)
            if verdict.choice == "stop":
                return

    async def _team(self, node: Node, scope: str) -> None:
        async def spawn(tasks: list[tuple[int, str]]) -> None:
            work = [partial(self._item, node, _child(node, name), f"{scope}[{n}]") for n, name in tasks]
            await _pooled(work, min(node.concurrency, len(work)))

        if "#" in scope:
            await self._enter(node.name + scope)
        await self.run(node.children[0], scope, spawn)

    async def _swarm(self, node: Node, scope: str) -> None:
        while (hop := await self._enter(node.name + scope)).choice:
            await self.run(_child(node, hop.choice), f"{scope}#{hop.count}")


def _child(node: Node, name: str | None) -> Node:
    return next(child for child in node.children if child.name == name)


async def _pooled(work: Iterable[Callable[[], Awaitable[None]]], width: int) -> None:
    """Do the work in order, with at most `width` jobs under way at once."""
    queue = iter(work)

    async def take() -> None:
        for job in queue:
            await job()

    await together(take() for _ in range(width))
