"""The messages of the activities that concern a whole run: opening it, closing it, and its signals."""

from typing import Any

from perdure.messages.inputs import ActivityInput, Ending
from perdure.messages.plan import Message, Plan, sent_as


class Open(Message):
    """Asks to start a run in the ledger, or to take over one that is there. The answer is an `Opened`."""

    workflow_id: str
    pipeline: str
    # The id of the first execution in this chain. Continue-as-new and reset both keep it.
    chain: str
    input: Any = None
    # The input's exact form, from a parent workflow.
    exact: dict[str, Any] | None = None
    # The run and its input are in the ledger already.
    resume: bool = False
    # Who is said to have started the workflow, from its memo.
    by: str | None = None
    # The run's labels, from its memo too.
    labels: dict[str, str] = {}


class MachineState(Message):
    """What a workflow needs to know about one of its run's VMs."""

    # The unfinished agent that used it last.
    holder: str | None = None
    host: str | None = None
    hot: bool = False
    # Its last command has no checkpoint yet.
    unsaved: bool = False


class Progress(Message):
    """The finished steps, agents' turns and VMs of a run, from which a new workflow execution goes on.

    It only saves time, since a finished position would answer from the ledger if it were asked again.
    """

    done: list[str] = []
    turns: dict[str, int] = {}
    machines: dict[str, MachineState] = {}


class Closed(Message):
    """How a run has ended."""

    status: Ending
    result: Any = None
    message: str = ""
    # The error's code, where the start itself was refused.
    code: str | None = None
    # A rollback or a retry reopened the run before it could be closed.
    reopened: bool = False


class Close(Message):
    """Asks to end a run with `status`. `entry` is the ledger entry that has the details of a failure."""

    at: ActivityInput = sent_as("ref")
    status: Ending
    message: str = ""
    entry: int | None = None


class Opened(Message):
    """The plan, progress and settings that a workflow runs by, or `closed` if the run is over or refused."""

    at: ActivityInput | None = sent_as("ref", None)
    plan: Plan | None = None
    progress: Progress = Progress()
    closed: Closed | None = None
    cancelling: bool = False
    # The run must wait for undos before it goes on.
    undoing: bool = False
    # The run has failed, and was undoing its effects.
    ending: Close | None = None
    vm_task_queue: str = ""
    # Whether the workflow may set Perdure's search attributes.
    searchable: bool = False
    # The run's labels as `name=value`, if the workflow may set that attribute too.
    labels: list[str] = []
    history_events: int = 0
    vm_heartbeat_seconds: float = 5


class Signal(Message):
    """A signal or update as it arrived. `id` makes handling it twice harmless."""

    name: str
    id: str
    body: Any = None


class Delivery(Message):
    """Asks to record a signal in the run's ledger. The answer is a `Receipt`."""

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
