"""An agent's turns: a model call, then the tool calls that it asked for."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from perdure.messages import outcomes
from perdure.messages.activities import Activity
from perdure.messages.outcomes import PendingCall
from perdure.messages.plan import Node
from perdure.messages.positions import sandbox_in
from perdure.workflows.execution import together
from perdure.workflows.settling import Settler
from perdure.workflows.vms import VmHandle

Spawn: TypeAlias = Callable[[list[tuple[int, str]]], Awaitable[None]]


class AgentLoop:
    """Runs one agent until it answers or hands over. `spawn` runs the tasks that a team's lead delegates."""

    def __init__(self, settler: Settler, node: Node, scope: str, spawn: Spawn | None = None) -> None:
        self._settler = settler
        self._execution = settler.execution
        self._local = settler.execution.plan.local_activities
        self.node, self.scope = node, scope
        self._path = node.name + scope
        self._sandbox = sandbox_in(settler.execution.plan, node, scope)
        self._spawn = spawn
        self._machine: VmHandle | None = None

    async def run(self) -> None:
        async with self._settler.machines.hold(self._sandbox, self._path) as self._machine:
            turn = self._execution.opened.progress.turns.get(self._path, 0)
            while isinstance(reply := await self._call_model(turn), outcomes.Calls):
                turn = reply.turn or turn
                if await self._run_calls(turn, reply.calls):
                    return
                turn += 1

    async def abandon(self) -> None:
        """Give up the VM of an agent that was cut short, in a run that goes on without it."""
        self._settler.machines.not_using_vm.discard(self._path)
        if self._machine and self._machine.holder == self._path:
            async with self._settler.machines.hold(self._sandbox, self._path):
                pass

    async def _call_model(self, turn: int) -> outcomes.Progressed:
        """Run one model call. The last command's checkpoint is made meanwhile, and is durable on return."""
        machine = self._machine
        while True:
            at = self._execution.at(self._path, turn)
            at = at.replace(
                checkpoint_pending=bool(machine and machine.unsaved), may_batch=self._local and not machine
            )
            summary = f"{self._path}: turn {turn}"
            reply = await self._settler.settle(Activity.MODEL, at, summary, local=self._local)
            if machine:
                await machine.saved()
                if isinstance(reply, outcomes.MoveFiles):
                    await machine.command(Activity.VM_FILES, at, "files")
            if not isinstance(reply, outcomes.NeedsCheckpoint | outcomes.MoveFiles):
                return reply

    async def _run_calls(self, turn: int, calls: list[PendingCall]) -> bool:
        """Run the calls of one reply. Returns True if the agent has handed control to another."""
        ordinary = [
            (index, call) for index, call in enumerate(calls) if call.via != "alone" and not call.settled
        ]
        if any(call.via == "vm" for call in calls):
            # Nothing may act on a command's result before its checkpoint, so these go one by one.
            for index, call in ordinary:
                await self._run_call(turn, index, call)
        else:
            await together(self._run_call(turn, index, call) for index, call in ordinary)
        for index, call in enumerate(calls):
            if call.via == "alone" and await self._run_call(turn, index, call):
                return True
        return False

    async def _run_call(self, turn: int, index: int, call: PendingCall) -> bool:
        """Run one tool call, and any tasks that it delegates. Returns True if it is a handoff."""
        if call.index is not None:
            turn, index = call.turn or 0, call.index
        at = self._execution.at(self._path, turn).at_call(index)
        if self._machine and call.via == "vm":
            await self._settler.run_command(self._machine, at, call.name)
            return False
        if self._machine:
            await self._machine.saved()
        local = self._local and call.via != "ordinary"
        while True:
            outcome = await self._settler.settle(Activity.TOOL, at, f"{self._path}: {call.name}", local=local)
            if not isinstance(outcome, outcomes.Spawn):
                return isinstance(outcome, outcomes.Handoff)
            assert self._spawn
            self._settler.machines.not_using_vm.add(self._path)
            await self._spawn(outcome.tasks)
            self._settler.machines.not_using_vm.discard(self._path)
