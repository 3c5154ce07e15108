"""Has a run wait for its undos, which `workflows.debts` makes."""

from perdure.messages.calls import Activity
from perdure.workflows.execution import Halt
from perdure.workflows.settling import Settler


async def compensate(settler: Settler, ending: Halt | None) -> None:
    """For a run's ending, or with None for its rollbacks. The ledger says what is due, if anything."""
    start = settler.execution.at("")
    asking = start.replace(text="rollback")
    if ending:
        asking = start.replace(text=ending.status, why=ending.message, index=ending.entry)
    while due := (await settler.settle(Activity.UNDOABLE, asking, "find effects", local=True)).tasks:
        # Only histories from release 0.1.0 list tasks. They must still replay.
        for seq, tool in due:
            await settler.settle(Activity.UNDO, start.replace(index=seq), f"undo {tool}", local=False)
