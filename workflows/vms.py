"""A run's VMs as the workflow sees them: who holds each, where it lives, and whether it is awake."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio.exceptions import ActivityError

from perdure.messages import outcomes
from perdure.messages.activities import Activity
from perdure.messages.inputs import ActivityInput
from perdure.messages.outcomes import Outcome
from perdure.messages.positions import split_path
from perdure.messages.runs import MachineState
from perdure.workflows.execution import Execution, Halt, Reload, stop
from perdure.workflows.ordering import until

_HOST_TIMEOUT = timedelta(seconds=3)
_QUEUE_TIMEOUT = timedelta(seconds=10)


class VmHandle:
    """The workflow's handle on one VM. Its operations run one after another, in the order asked for."""

    def __init__(self, execution: Execution, name: str, state: MachineState) -> None:
        self.name, self.holder, self.awake = name, state.holder, state.hot
        self.shared = execution.plan.sandboxes[split_path(name)[0]].shared
        self.exists = state.host is not None
        self.tasks: list[asyncio.Task[Outcome]] = []
        self._execution = execution
        self._host = state.host
        self._lock = asyncio.Lock()
        self._saving: asyncio.Task[Outcome] | None = None
        if state.unsaved:
            self._saving = self._start(Activity.VM_CHECKPOINT, execution.at(""), "checkpoint")

    @property
    def unsaved(self) -> bool:
        """Whether the last command's checkpoint has yet to be waited for."""
        return self._saving is not None

    async def saved(self) -> None:
        """Wait until the last command's checkpoint is durable."""
        if self._saving:
            await asyncio.shield(self._saving)
            self._saving = None

    async def command(self, activity: Activity, at: ActivityInput, summary: str) -> bool:
        """Run a command, and start its checkpoint without waiting for it. False if it is parked midway."""
        await self.saved()
        self.awake = self.exists = True
        outcome = await self._run(activity, at, summary)
        if isinstance(outcome, outcomes.NeedsCheckpoint):
            self._saving = self._start(Activity.VM_CHECKPOINT, self._execution.at(at.path), "checkpoint")
        self.awake = not isinstance(outcome, outcomes.HeldRequests)
        return self.awake

    async def park(self, path: str) -> None:
        """Snapshot the VM and end its process, and wait for all of its pending operations."""
        await self.saved()
        if self.awake:
            self.awake = False
            self._start(Activity.VM_PARK, self._execution.at(path), "park")
        for task in list(self.tasks):
            await asyncio.shield(task)

    def wake(self, path: str) -> None:
        """Start waking the VM, without waiting for that."""
        if self.exists and not self.awake:
            self.awake = True
            self._start(Activity.VM_WAKE, self._execution.at(path), "wake")

    async def release(self) -> None:
        """End the process and drop the local files. The snapshots stay, for rollback and fork."""
        await stop(self.tasks)
        self._saving = None
        if self.exists:
            self.awake = self.exists = False
            at = self._execution.at("").replace(sandbox=self.name)
            # If no host answers, none has a process to end; its files go by its own timers.
            await self._offer(Activity.VM_RELEASE, at, f"VM {self.name}: release")

    def _start(self, activity: Activity, at: ActivityInput, summary: str) -> "asyncio.Task[Outcome]":
        task = asyncio.create_task(self._run(activity, at, summary))
        self.tasks = [*(each for each in self.tasks if not each.done()), task]
        return task

    async def _run(self, activity: Activity, at: ActivityInput, summary: str) -> Outcome:
        """Run a VM activity after those before it. If no host takes it, record that, and wait for one."""
        at, summary = at.replace(sandbox=self.name), f"VM {self.name}: {summary}"
        async with self._lock:
            outcome = await self._offer(activity, at, summary)
            if not outcome:
                queue = self._execution.opened.vm_task_queue
                reason = f"No VM worker is taking work from the task queue {queue!r}. Start `perdure vmhost`."
                await self._execution.note(at, reason)
                outcome = await self._try(activity, at, summary, None, None)
                assert outcome
                await self._execution.note(at, None)
        self._host = outcome.host or self._host
        if isinstance(outcome, outcomes.Wait):
            # Only a conflict makes a VM call wait, and the next pass finds that in the ledger.
            raise Reload
        return outcome

    async def _offer(self, activity: Activity, at: ActivityInput, summary: str) -> Outcome | None:
        """Offer the activity to the host that has the VM, and if that host is gone, to any."""
        outcome = await self._try(activity, at, summary, self._host, _HOST_TIMEOUT) if self._host else None
        return outcome or await self._try(activity, at, summary, None, _QUEUE_TIMEOUT)

    async def _try(
        self,
        activity: Activity,
        at: ActivityInput,
        summary: str,
        host: str | None,
        timeout: timedelta | None,
    ) -> Outcome | None:
        """Run the activity on `host`, or on any. None if no host took it in time, or the host gave it up."""
        opened = self._execution.opened
        routing = {
            "task_queue": opened.vm_task_queue + (f"@{host}" if host else ""),
            "schedule_to_start_timeout": timeout,
            "heartbeat_timeout": timedelta(seconds=opened.vm_heartbeat_seconds),
        }
        try:
            return await self._execution.call(activity, at, summary, local=False, **routing)
        except ActivityError:
            return None


class VmHandles:
    """All of a run's VMs, by name."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        known = execution.opened.progress.machines
        self._all = {name: VmHandle(execution, name, state) for name, state in known.items()}
        # Agents that hold a VM without using it, such as a lead whose workers are at work.
        self.not_using_vm: set[str] = set()

    @asynccontextmanager
    async def hold(self, name: str | None, path: str) -> AsyncIterator[VmHandle | None]:
        """Wait until no other agent is using the VM, and keep it for the agent at `path`."""
        if name is None:
            yield None
            return
        if name not in self._all:
            self._all[name] = VmHandle(self._execution, name, MachineState())
        machine = self._all[name]
        while machine.holder not in (None, path):
            await until(lambda: machine.holder is None)
        machine.holder = path
        try:
            yield machine
        except Halt:
            await self._stop_holding(machine, path)
            raise
        await self._stop_holding(machine, path)

    async def _stop_holding(self, machine: VmHandle, path: str) -> None:
        """Release an agent's own VM. A shared one is kept for the next agent, and parked if a step waits."""
        if not machine.shared:
            await machine.release()
            del self._all[machine.name]
        elif self._execution.sleepers:
            await machine.park(path)
        machine.holder = None

    def idle(self, path: str) -> list[VmHandle]:
        """The VMs that nobody needs while `path` sleeps."""
        asleep = {None, path, *self.not_using_vm, *(sleeper.path for sleeper in self._execution.sleepers)}
        return [machine for machine in self._all.values() if machine.exists and machine.holder in asleep]

    def wake_for(self, path: str) -> None:
        """Start waking what the run will need now that `path` has its answer."""
        if any(sleeper.path == path for sleeper in self._execution.sleepers):
            return
        done = self._execution.done
        wanted = {node.sandbox for node in self._execution.plan.steps.values() if node.name not in done}
        for machine in self._all.values():
            if machine.holder == path or (machine.holder is None and machine.name in wanted):
                machine.wake(path)

    async def stop(self) -> None:
        """Cancel the VMs' pending operations."""
        await stop(task for machine in self._all.values() for task in machine.tasks)

    async def release(self) -> None:
        """Release every VM. Failures are ignored, since the run has ended."""
        await asyncio.gather(*(machine.release() for machine in self._all.values()), return_exceptions=True)
