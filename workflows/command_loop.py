"""A `Command` step: an agent worker prepares and concludes it, and a VM worker runs its program."""

from perdure.messages import outcomes
from perdure.messages.activities import Activity
from perdure.workflows.agent_loop import AgentLoop


class CommandLoop(AgentLoop):
    """Runs one `Command`. It holds and gives up its VM as an agent does."""

    async def run(self) -> None:
        async with self._settler.machines.hold(self._sandbox, self._path) as self._machine:
            machine, at = self._machine, self._execution.at(self._path, 0)
            assert machine
            while True:
                await machine.saved()
                match await self._settler.settle(Activity.STEP, at, self._path, local=False):
                    case outcomes.MoveFiles():
                        await machine.command(Activity.VM_FILES, at, "files")
                    case outcomes.Calls(turn=turn):
                        await self._settler.run_command(machine, at.replace(turn=turn), self._path)
                    case _:
                        return
