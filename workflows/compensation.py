"""Has a run wait for its undos, which `workflows.debts` makes."""

from perdure.messages.activities import Activity
from perdure.messages.inputs import OldUndoInput, UndoWaitInput
from perdure.workflows.execution import Halt
from perdure.workflows.settling import Settler


async def compensate(settler: Settler, ending: Halt | None) -> None:
    """Wait for the undos that are due before the run's `ending`, or after a rollback if that is None."""
    run = settler.execution.at("").shared()
    wait = UndoWaitInput(**run, before="rollback")
    if ending:
        wait = UndoWaitInput(**run, before=ending.status, failure=ending.message, failure_entry=ending.entry)
    while due := (await settler.finish(Activity.UNDOABLE, wait, "find effects", local=True)).tasks:
        # Only histories from release 0.1.0 list tasks. They must still replay.
        for seq, tool in due:
            await settler.finish(Activity.UNDO, OldUndoInput(**run, effect=seq), f"undo {tool}", local=False)
