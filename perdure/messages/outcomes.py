"""What an activity tells the workflow about a position. It never holds a prompt or a tool's result."""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from perdure.messages.plan import Message
from perdure.messages.requests import RequestKindName


class _Outcome(Message):
    # The last ledger entry that the activity wrote or relied on.
    clock: int = 0
    # The VM host that has answered.
    host: str | None = None

    def pack(self) -> dict[str, Any]:
        return self.model_dump(include={"state"}) | super().pack()


class Done(_Outcome):
    """The position is finished. A step that holds other steps also says how to go on."""

    state: Literal["done"] = "done"
    # The number of an Each's items, of a Repeat's next pass, or of a Swarm's handoffs so far.
    count: int = 0
    # A Choose's case, the Swarm's agent that has control, or `stop` after a Repeat's last pass.
    choice: str | None = None
    # Only in histories from release 0.1.0: the entries and tools of the effects to undo.
    tasks: list[tuple[int, str]] = []

    def pack(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


class PendingCall(Message):
    """A tool call in a model's reply."""

    name: str
    # What must run it: any activity, one that is not local, a VM worker, or (`alone`) any activity once the
    # other calls are done.
    via: Literal["any", "ordinary", "vm", "alone"] = "any"
    # An earlier execution of the workflow has finished it, so it need not be asked about.
    settled: bool = False
    # Its position, if that is not its place in the list. A hosted agent lists only the calls that wait.
    turn: int | None = None
    index: int | None = None


class Calls(_Outcome):
    """The model wants these tool calls, and then another turn. There may be none."""

    state: Literal["calls"] = "calls"
    calls: list[PendingCall] = []
    # The turn that asks for them, if the activity went on past the turn that it was asked about.
    turn: int | None = None


class NeedsCheckpoint(_Outcome):
    """Nothing may act on the last command until the VM's checkpoint is durable."""

    state: Literal["held"] = "held"


class MoveFiles(_Outcome):
    """Files must move into or out of the VM. Ask again after that."""

    state: Literal["files"] = "files"


class HeldRequests(_Outcome):
    """The VM is parked in the middle of a command. Have its requests cleared, and then ask again."""

    state: Literal["requests"] = "requests"


class Spawn(_Outcome):
    """Run these tasks of a team, each given as its number and its worker. Ask again after that."""

    state: Literal["spawn"] = "spawn"
    tasks: list[tuple[int, str]] = []


class Handoff(_Outcome):
    """The agent has passed control to another agent of its swarm."""

    state: Literal["handoff"] = "handoff"


class Park(_Outcome):
    """Park the VMs, then ask again."""

    state: Literal["park"] = "park"


class Wait(_Outcome):
    """Sleep until a signal concerns `on`, or `seconds` have passed. Then ask again."""

    state: Literal["wait"] = "wait"
    on: str | None = None
    # The kind of request, if `on` is a request's id.
    request: RequestKindName | None = None
    seconds: float | None = None
    message: str = ""


class Blocked(_Outcome):
    """This worker's code, or a tenant's limit, keeps the position from going on. Ask again later."""

    state: Literal["blocked"] = "blocked"
    message: str = ""
    seconds: float | None = None


class Busy(_Outcome):
    """The worker has no room for a local activity. Ask again through an ordinary one."""

    state: Literal["busy"] = "busy"


class Restart(_Outcome):
    """The run was rolled back, cancelled or ended meanwhile. Open it again."""

    state: Literal["restart"] = "restart"


class Failed(_Outcome):
    """The run, or one item of it, has failed. `message` is Perdure's own text, and `entry` has the rest."""

    state: Literal["failed"] = "failed"
    message: str = ""
    entry: int | None = None


class Rejected(_Outcome):
    """A request that the run, or one item of it, could not do without was rejected or has expired."""

    state: Literal["rejected"] = "rejected"
    message: str = ""
    entry: int | None = None


# The outcomes that the code for a step or an agent acts on. The others mean the same at any position.
Progressed = Done | Calls | NeedsCheckpoint | MoveFiles | HeldRequests | Spawn | Handoff
Outcome = Progressed | Park | Wait | Blocked | Busy | Restart | Failed | Rejected

_OUTCOMES: TypeAdapter[Outcome] = TypeAdapter(Annotated[Outcome, Field(discriminator="state")])


def unpack(packed: dict[str, Any]) -> Outcome:
    return _OUTCOMES.validate_python({"state": "done"} | packed)
