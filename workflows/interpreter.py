"""Walks a plan."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from perdure.messages.calls import Activity, Outcome
from perdure.messages.plan import Node
from perdure.workflows.agent_loop import AgentLoop, Spawn
from perdure.workflows.execution import Halt, together
from perdure.workflows.settling import Settler

_LEAVES = {
    "step": Activity.STEP,
    "check": Activity.CHECK,
    "approval": Activity.APPROVAL,
    "wait": Activity.WAIT,
}


class Interpreter:
    def __init__(self, settler: Settler) -> None:
        self._settler = settler
        self._execution = settler.execution
        self._cut_short: list[AgentLoop] = []
        self._holders = {
            "each": self._each,
            "choose": self._choose,
            "repeat": self._repeat,
            "team": self._team,
            "swarm": self._swarm,
        }

    async def run(self, node: Node, scope: str = "", spawn: Spawn | None = None) -> None:
        if node.kind == "sequence":
            for child in node.children:
                await self.run(child, scope)
        elif node.kind == "parallel":
            await together(self.run(child, scope) for child in node.children)
        elif (path := node.name + scope) not in self._execution.done:
            if node.kind == "agent":
                await self._agent(AgentLoop(self._settler, node, scope, spawn))
            elif node.kind in _LEAVES:
                await self._leaf(node, path)
            else:
                if node.children:
                    await self._holders[node.kind](node, scope)
                await self._ask(Activity.LEAVE, path)
            self._execution.finish(path)

    async def _agent(self, loop: AgentLoop) -> None:
        try:
            await loop.run()
        except asyncio.CancelledError:
            self._cut_short.append(loop)
            raise

    async def _leaf(self, node: Node, path: str) -> None:
        local = node.kind == "wait" or (self._execution.plan.local_activities and node.effect != "once")
        await self._settler.settle(_LEAVES[node.kind], self._execution.at(path), path, local=local)

    async def _ask(self, activity: Activity, path: str, failure: Halt | None = None) -> Outcome:
        ref = self._execution.at(path)
        if failure:
            ref = ref.replace(text=failure.message, index=failure.entry)
        return await self._settler.settle(activity, ref, path, local=True)

    async def _each(self, node: Node, scope: str) -> None:
        count = (await self._ask(Activity.ENTER, node.name + scope)).count
        items = (partial(self._item, node, node.children[0], f"{scope}[{index}]") for index in range(count))
        await _pooled(items, min(node.concurrency, count))

    async def _item(self, node: Node, body: Node, scope: str) -> None:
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
        await self._ask(Activity.LEAVE, path, failure)
        self._execution.finish(path)

    async def _choose(self, node: Node, scope: str) -> None:
        label = (await self._ask(Activity.ENTER, node.name + scope)).choice
        await self.run(_child(node, label), scope)

    async def _repeat(self, node: Node, scope: str) -> None:
        first = (await self._ask(Activity.ENTER, node.name + scope)).count
        for number in range(first, node.limit):
            await self.run(node.children[0], f"{scope}#{number}")
            path = f"{node.name}{scope}#{number}"
            verdict = await self._ask(Activity.LEAVE, path)
            self._execution.finish(path)
            if verdict.choice == "stop":
                return

    async def _team(self, node: Node, scope: str) -> None:
        async def spawn(tasks: list[tuple[int, str]]) -> None:
            work = [partial(self._item, node, _child(node, name), f"{scope}[{n}]") for n, name in tasks]
            await _pooled(work, min(node.concurrency, len(work)))

        if "#" in scope:
            await self._ask(Activity.ENTER, node.name + scope)
        await self.run(node.children[0], scope, spawn)

    async def _swarm(self, node: Node, scope: str) -> None:
        while (hop := await self._ask(Activity.ENTER, node.name + scope)).choice:
            await self.run(_child(node, hop.choice), f"{scope}#{hop.count}")


def _child(node: Node, name: str | None) -> Node:
    return next(child for child in node.children if child.name == name)


async def _pooled(work: Iterable[Callable[[], Awaitable[None]]], width: int) -> None:
    queue = iter(work)

    async def take() -> None:
        for job in queue:
            await job()

    await together(take() for _ in range(width))
