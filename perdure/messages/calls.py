"""What a workflow asks of an activity, and what it hears back. Neither holds prompts or results."""

from datetime import timedelta
from enum import StrEnum
from typing import Any, Literal

from perdure.messages.plan import Message, Plan
from perdure.messages.positions import position_of

# Together with the sticky-queue timeout, these bound how long a dead worker holds a run up.
HEARTBEAT_TIMEOUT = timedelta(seconds=5)
WORKFLOW_TASK_TIMEOUT = timedelta(seconds=5)

STATUS_ATTRIBUTE = "PerdureStatus"
TENANT_ATTRIBUTE = "PerdureTenant"

# Inputs, results and signal bodies past this size cross Temporal by reference.
INLINE_BYTES = 64 * 1024
STORED = "$perdure_entry"

Ending = Literal["completed", "rejected", "failed", "cancelled"]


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


class ActivityInput(Message):
    """A position in a run, with what the workflow knows that bears on it."""

    tenant: str = "default"
    run: str
    epoch: int = 0
    path: str = ""
    turn: int | None = None
    index: int | None = None
    # The last ledger entry that the workflow has heard of from this step.
    clock: int = 0
    # The entry at which the run was last retried. Failures before it no longer count.
    since: int = 0
    # The entry at which this chain of workflows took the run over, if it did not start it.
    driver: int = 0
    # A VM is running that must be parked before a request is opened.
    awake: bool = False
    # The last command's checkpoint is not durable yet, so an agent's answer is not final.
    hold: bool = False
    # A model call's activity may go on to the calls and turns that follow it.
    onward: bool = False
    sandbox: str | None = None
    # Why a run is blocked, why an item failed, or how a run is ending.
    text: str | None = None
    why: str = ""

    @property
    def position(self) -> str:
        return position_of(self.path, self.turn, self.index)


class Pending(Message):
    """A tool call in a model's reply. `via` says what kind of activity runs it."""

    name: str
    via: Literal["any", "ordinary", "vm", "alone"] = "any"
    # An earlier execution of the workflow has seen it through, so it need not be asked about.
    settled: bool = False


class Outcome(Message):
    """
    done      the position is settled
    calls     the model wants these tool calls (none: it gets another turn)
    held      the answer waits for a checkpoint; ask again after it
    files     files must move in or out of the VM; ask again after that
    spawn     run these workers, then ask again
    handoff   the agent passed control to `choice`
    park      park the VMs, then ask again
    wait      sleep until `on` is woken or `seconds` pass, then ask again
    blocked   this worker's code can't serve the run
    busy      the worker has no room for a local activity; ask again through an ordinary one
    restart   the ledger has moved on (a rollback, a cancellation, an end): reload the run
    failed, rejected   the run stops; `entry` holds the details
    """

    state: Literal[
        "done", "calls", "held", "files", "spawn", "handoff", "park", "wait", "blocked", "restart",
        "failed", "rejected", "busy",
    ] = "done"  # fmt: skip
    clock: int = 0
    calls: list[Pending] = []
    # The turn that this is the outcome of, if the activity went on past the one it was asked about.
    turn: int | None = None
    on: str | None = None
    # For `wait`: the kind of request, if `on` is one.
    request: str | None = None
    seconds: float | None = None
    # Written by Perdure, never by a tool or a model.
    message: str = ""
    entry: int | None = None
    count: int = 0
    # For `spawn`, the numbers of the tasks and their workers; for compensation, entries and tools.
    tasks: list[tuple[int, str]] = []
    choice: str | None = None
    host: str | None = None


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
    ref: ActivityInput
    status: Ending
    message: str = ""
    entry: int | None = None


class Opened(Message):
    ref: ActivityInput | None = None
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
    ref: ActivityInput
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
