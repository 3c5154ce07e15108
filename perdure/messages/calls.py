"""The names of the activities, and the messages of those that concern a whole run."""

from datetime import timedelta
from enum import StrEnum
from typing import Any

from perdure.messages.inputs import ActivityInput, Ending
from perdure.messages.plan import Message, Plan, sent_as

# Together with the sticky-queue timeout, these bound how long a dead worker holds a run up.
HEARTBEAT_TIMEOUT = timedelta(seconds=5)
WORKFLOW_TASK_TIMEOUT = timedelta(seconds=5)

STATUS_ATTRIBUTE = "PerdureStatus"
TENANT_ATTRIBUTE = "PerdureTenant"

# Inputs, results and signal bodies past this size cross Temporal by reference.
INLINE_BYTES = 64 * 1024
STORED = "$perdure_entry"


class Activity(StrEnum):
    OPEN = "perdure.open"
    CLOSE = "perdure.close"
    NOTE = "perdure.note"
    SIGNAL = "perdure.signal"
    MODEL = "perdure.model"
    TOOL = "perdure.tool"
    STEP = "perdure.step"
    CHECK = "perdure.check"
    APPROVAL = "perdure.approval"
    WAIT = "perdure.wait"
    ENTER = "perdure.enter"
    LEAVE = "perdure.leave"
    RESULT = "perdure.result"
    UNDOABLE = "perdure.undoable"
    UNDO = "perdure.undo"
    VM_COMMAND = "perdure.vm.command"
    VM_FILES = "perdure.vm.files"
    VM_CHECKPOINT = "perdure.vm.checkpoint"
    VM_PARK = "perdure.vm.park"
    VM_WAKE = "perdure.vm.wake"
    VM_RELEASE = "perdure.vm.release"


class Open(Message):
    workflow_id: str
    pipeline: str
    # The id of the first execution in this chain. Continue-as-new and reset both keep it.
    chain: str
    input: Any = None
    # The input's exact form, from a parent workflow.
    exact: dict[str, Any] | None = None
    # The run and its input are in the ledger already.
    resume: bool = False


class MachineState(Message):
    # The unfinished agent that used it last.
    holder: str | None = None
    host: str | None = None
    hot: bool = False
    # Its last command has no checkpoint yet.
    unsaved: bool = False


class Progress(Message):
    """How far the ledger has got. It only saves time: a settled position answers from its record."""

    done: list[str] = []
    turns: dict[str, int] = {}
    machines: dict[str, MachineState] = {}


class Closed(Message):
    status: Ending
    result: Any = None
    message: str = ""
    # The error's code, where the start itself was refused.
    code: str | None = None
    # A rollback or a retry reopened the run before it could be closed.
    reopened: bool = False


class Close(Message):
    at: ActivityInput = sent_as("ref")
    status: Ending
    message: str = ""
    entry: int | None = None


class Opened(Message):
    at: ActivityInput | None = sent_as("ref", None)
    plan: Plan | None = None
    progress: Progress = Progress()
    closed: Closed | None = None
    cancelling: bool = False
    undoing: bool = False
    # The run has failed, and was undoing its effects.
    ending: Close | None = None
    vm_task_queue: str = ""
    searchable: bool = False
    history_events: int = 0
    vm_heartbeat_seconds: float = 5


class Signal(Message):
    """A signal or update as it arrived. `id` makes handling it twice harmless."""

    name: str
    id: str
    body: Any = None


class Delivery(Message):
    at: ActivityInput = sent_as("ref")
    signal: Signal


class Receipt(Message):
    """What came of a signal: `wake` names what waits on it, `code` and `reason` why it was refused."""

    wake: str | None = None
    # Whether `wake` is a request.
    request: bool = False
    # The request that a refused signal named.
    named: str | None = None
    code: str | None = None
    reason: str = ""


class Carry(Message):
    """The workflow's second argument: what it takes over from the execution before it."""

    resume: bool = True
    signals: int = 0
    refused: list[dict[str, Any]] = []
    rolled_over: bool = False
    # From a parent workflow, which has no way to the ledger: the exact form of the input.
    exact: dict[str, Any] | None = None
