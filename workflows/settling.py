"""Asks about a position until it is settled, sleeping through whatever it waits for."""

from perdure.messages.calls import Activity, ActivityInput, Outcome
from perdure.workflows.execution import Execution, Sleeper, together, wait_for
from perdure.workflows.machines import Machines
from perdure.workflows.mailbox import Mailbox

# A deploy wakes blocked runs at once. This timer is for a rolling one, where the old worker answered.
_BLOCKED_FIRST, _BLOCKED_LONGEST = 10.0, 86_400.0


class Settler:
    def __init__(self, execution: Execution, mailbox: Mailbox) -> None:
        self.execution = execution
        self.machines = Machines(execution)
        self._mailbox = mailbox
        mailbox.awaited = lambda: [sleeper.on for sleeper in execution.sleepers]

    async def settle(self, activity: Activity, ref: ActivityInput, summary: str, *, local: bool) -> Outcome:
        blocked_for = 0.0
        while True:
            serial = self._mailbox.serial
            awake = any(machine.hot for machine in self.machines.idle(ref.path))
            outcome = await self.execution.call(activity, ref.replace(awake=awake), summary, local=local)
            if blocked_for and outcome.state != "blocked":
                await self.execution.note(ref, None)
                blocked_for = 0.0
            if outcome.state == "park":
                await self._park(ref.path)
            elif outcome.state == "wait":
                await self._sleep(ref.path, outcome, serial, outcome.seconds)
            elif outcome.state == "blocked":
                await self.execution.note(ref, outcome.message)
                blocked_for = min(blocked_for * 4 or _BLOCKED_FIRST, _BLOCKED_LONGEST)
                await self._sleep(ref.path, outcome, serial, outcome.seconds or blocked_for)
            else:
                return outcome

    async def _park(self, path: str) -> None:
        await together(machine.park(path) for machine in self.machines.idle(path))

    async def _sleep(self, path: str, outcome: Outcome, serial: int, seconds: float | None) -> None:
        """`serial` is from before the activity looked, so that no wake-up can fall between the two."""
        sleeper = Sleeper(path, outcome.on, outcome.request, outcome.message)
        self.execution.sleepers.append(sleeper)
        try:
            if not self._mailbox.woken(outcome.on, serial):
                self.execution.changed()
                await self._park(path)
                await wait_for(lambda: self._mailbox.woken(outcome.on, serial), seconds, path)
        finally:
            self.execution.sleepers.remove(sleeper)
        self.execution.changed()
        if outcome.on in self._mailbox.decided:
            self.machines.wake_for(path)
