"""What a workflow passes to an activity: a position in a run, and never a prompt or a result."""

from typing import Any, Literal

from perdure.messages.plan import Message, sent_as
from perdure.messages.positions import position_of

Ending = Literal["completed", "rejected", "failed", "cancelled"]


class ActivityInput(Message):
    """Names a step or an agent's turn, and carries the workflow's state that the activity needs."""

    tenant: str = "default"
    # The run's uid.
    run: str
    epoch: int = 0
    path: str = ""
    turn: int | None = None
    # The last ledger entry that the workflow has heard of from this step.
    clock: int = 0
    # The entry at which the run was last retried. Failures before it no longer count.
    retried_at: int = sent_as("since", 0)
    # The entry at which this chain of workflows took the run over, if it did not start it.
    driver: int = 0
    # A VM is running that must be parked before a request is opened.
    vm_awake: bool = sent_as("awake", False)
    # The last command's checkpoint is not durable yet, so an agent's answer is not final.
    checkpoint_pending: bool = sent_as("hold", False)
    # A model call's activity may go on to the calls and turns that follow it.
    may_batch: bool = sent_as("onward", False)
    # The VM that a VM worker is to act on.
    sandbox: str | None = None

    @property
    def position(self) -> str:
        return position_of(self.path, self.turn)

    def shared(self) -> dict[str, Any]:
        """Return the fields of this base class, from which to make a more specific input."""
        return {name: getattr(self, name) for name in ActivityInput.model_fields}

    def at_step(self, path: str) -> "ActivityInput":
        return ActivityInput(**self.shared()).replace(path=path, turn=None)

    def at_call(self, call: int) -> "CallInput":
        return CallInput(**self.shared(), call=call)


class CallInput(ActivityInput):
    """The input for a position that may be one of the tool calls in a turn."""

    # The call's place in the model's reply, from 0.
    call: int | None = sent_as("index", None)

    @property
    def position(self) -> str:
        return position_of(self.path, self.turn, self.call)


class NoteInput(CallInput):
    """Asks to record why a position is blocked, or with no `reason` that it no longer is."""

    reason: str | None = sent_as("text", None)


class LeaveInput(ActivityInput):
    """Asks to finish a step, an item or a pass."""

    # Why the item failed, if it did, and the ledger entry that has the details.
    failure: str | None = sent_as("text", None)
    failure_entry: int | None = sent_as("index", None)


class UndoWaitInput(ActivityInput):
    """Asks whether a run must wait for undos before it goes on after a rollback, or before it ends."""

    before: Ending | Literal["rollback"] = sent_as("text")
    # Why the run is ending, and the ledger entry that has the details.
    failure: str = sent_as("why", "")
    failure_entry: int | None = sent_as("index", None)


class OldUndoInput(ActivityInput):
    """Asks to undo the effect whose intent is the entry `effect`.

    Only a workflow that release 0.1.0 began sends this.
    """

    effect: int = sent_as("index", 0)
