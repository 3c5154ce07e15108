"""Runs the activity for a position until it is settled, sleeping through whatever it waits for."""

from perdure.messages import outcomes
from perdure.messages.activities import Activity
from perdure.messages.inputs import ActivityInput
from perdure.workflows.execution import Execution, Sleeper, together, wait_for
from perdure.workflows.mailbox import Mailbox
from perdure.workflows.vms import VmHandle, VmHandles

# A deploy wakes blocked runs at once. This timer is for a rolling deploy, in which an old worker may take
# that wake-up.
_BLOCKED_FIRST, _BLOCKED_LONGEST = 10.0, 86_400.0


class Settler:
    """Handles the outcomes that mean the same at every position: park, wait and blocked."""

    def __init__(self, execution: Execution, mailbox: Mailbox) -> None:
        self.execution = execution
        self.machines = VmHandles(execution)
        self._mailbox = mailbox
        mailbox.awaited = lambda: [sleeper.on for sleeper in execution.sleepers]

    async def settle(
        self, activity: Activity, at: ActivityInput, summary: str, *, local: bool
    ) -> outcomes.Progressed:
        """Run the activity until it makes progress, parking VMs and sleeping whenever it asks for that."""
        blocked_for = 0.0
        while True:
            serial = self._mailbox.serial
            awake = any(machine.awake for machine in self.machines.idle(at.path))
            outcome = await self.execution.call(activity, at.replace(vm_awake=awake), summary, local=local)
            if blocked_for and not isinstance(outcome, outcomes.Blocked):
                await self.execution.note(at, None)
                blocked_for = 0.0
            match outcome:
                case outcomes.Park():
                    await self._park(at.path)
                case outcomes.Wait():
                    sleeper = Sleeper(at.path, outcome.on, outcome.request, outcome.message)
                    await self._sleep(sleeper, serial, outcome.seconds)
                case outcomes.Blocked():
                    await self.execution.note(at, outcome.message)
                    blocked_for = min(blocked_for * 4 or _BLOCKED_FIRST, _BLOCKED_LONGEST)
                    sleeper = Sleeper(at.path, None, None, outcome.message)
                    await self._sleep(sleeper, serial, outcome.seconds or blocked_for)
                case _:
                    return outcome

    async def finish(
        self, activity: Activity, at: ActivityInput, summary: str, *, local: bool
    ) -> outcomes.Done:
        """As `settle`, for a position that is not an agent's."""
        outcome = await self.settle(activity, at, summary, local=local)
        assert isinstance(outcome, outcomes.Done)
        return outcome

    async def run_command(self, machine: VmHandle, at: ActivityInput, summary: str) -> None:
        """Run a command in a VM to its end, seeing to each request for which it is parked on the way."""
        while not await machine.command(Activity.VM_COMMAND, at, summary):
            await self.settle(
                Activity.CLEAR, at, f"{at.path}: held request", local=self.execution.plan.local_activities
            )

    async def _park(self, path: str) -> None:
        await together(machine.park(path) for machine in self.machines.idle(path))

    async def _sleep(self, sleeper: Sleeper, serial: int, seconds: float | None) -> None:
        """Park idle VMs, and sleep until a wake-up or for `seconds`.

        `serial` was read before the activity ran, so a wake-up that came in since then is not missed.
        """
        path = sleeper.path
        self.execution.sleepers.append(sleeper)
        try:
            if not self._mailbox.woken(sleeper.on, serial):
                self.execution.changed()
                await self._park(path)
                await wait_for(lambda: self._mailbox.woken(sleeper.on, serial), seconds, path)
        finally:
            self.execution.sleepers.remove(sleeper)
        self.execution.changed()
        if sleeper.on in self._mailbox.decided:
            self.machines.wake_for(path)
