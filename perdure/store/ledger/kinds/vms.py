"""Entries about a VM: its state, the files that move in and out, and its guest's HTTP requests."""

from dataclasses import field

from perdure.store.ledger.kinds.base import Facts
from perdure.store.ledger.kinds.calls import Completion, Intent


class VmState(Facts):
    """A VM's state. Every entry under the VM's topic repeats it, so only the last one need be read.

    One that records a new snapshot has, as its payload, the files that changed since the one before.
    """

    sandbox: str
    # The last durable snapshot, and the content hash of its /workspace.
    snapshot: str | None
    workspace: str | None = None
    host: str | None
    # The path of the agent that used it last.
    user: str | None = None
    # The id of a resident's VM, which outlasts the run.
    vm: str | None = None
    # The key of the command that the snapshot is in the middle of.
    job: str = ""


class CommandCompletion(Completion, VmState, kind="completion", when=("sandbox",)):
    """A command has changed the VM. It has no checkpoint yet, so `workspace` is None."""

    # The command's key, and the content hash of /workspace before it.
    command: str
    before: str | None


class Checkpoint(VmState, kind="checkpoint"):
    """Records the VM's durable snapshot after a command."""

    seconds: float | None = None
    # The VM was lost before the snapshot was taken, so it is back at the one before.
    lost: bool = False


class Parked(VmState, kind="parked"):
    """The VM was saved as a snapshot, and its process was ended."""

    seconds: float | None = None
    # If a person has changed the VM, the `Look` entry that says who.
    look: int | None = None


class MidCommand(VmState):
    """A snapshot that was taken in the middle of a command."""

    # How many there were before it, and the seconds for which the command has run.
    part: int
    ran: float
    # The ids of the held requests that the command waits for.
    held: list[str]


class Midway(MidCommand, Checkpoint, kind="checkpoint", when=("held",)):
    """A checkpoint from which a command goes on if its host is lost."""


class ParkedMidway(MidCommand, Parked, kind="parked", when=("held",)):
    """The VM was parked because a request of its command must wait."""


class Woken(VmState, kind="woken"):
    """The VM was resumed from its snapshot."""

    seconds: float
    # Where its snapshot came from.
    tier: str


class InUse(VmState, kind="in_use"):
    """The VM's process may be running."""


class Released(VmState, kind="released"):
    """The VM's process and local files are gone. Its snapshots stay."""


class Rewound(Facts, kind="rewound"):
    """The VM was lost, and went back to its last checkpoint. The payload tells the agent."""

    sandbox: str
    # The intents of the commands that were undone, and of the HTTP requests that still stand.
    commands: list[int]
    requests: list[int] | None = None


class Transfer(Facts, kind="transfer"):
    """Files are to move into or out of the VM. The payload lists them."""


class FilesMoved(Facts, kind="completion", when=("files",)):
    """The files of a `Transfer` have been moved."""

    files: int


class CommandSetup(Facts, kind="command_setup"):
    """Stores, as its payload, what a VM worker needs to run a `Command`."""


class CommandFiles(Facts, kind="command_files"):
    """The payload names the files that have a `Command`'s `result`, and its `output` if that was cut."""


class Console(Facts, kind="console"):
    """Stores, as its payload, what the guest has logged since the last such entry."""

    sandbox: str


class Look(Facts, kind="look"):
    """A person is about to look into a VM, or was refused. The payload says who, at what, and why not."""

    # shell, diff, open or cp.
    action: str
    # The entries of the checkpoints. 0 is the VM as it began.
    checkpoints: list[int]
    # What the person changes is to become the VM's next checkpoint.
    live: bool = False
    refused: bool = False


class FromGuest(Facts):
    """An entry about an HTTP request that a guest has sent through the proxy."""

    # The sandbox's name, and the key of the command that was running in it.
    egress: str
    command: str | None


class Egress(FromGuest, kind="egress"):
    """A request that changed nothing, or that the proxy refused."""

    status: int | None


class Held(FromGuest, kind="held"):
    """A request that is not sent until a snapshot has its client waiting. The payload has the request."""

    id: str
    # The host of its entry in the allow list. None for a model call.
    rule: str | None
    needs_approval: bool = False


class Cleared(Facts, kind="cleared"):
    """An agent worker has found that a held request may be sent now."""

    # The request to a person that its intent is to use.
    approval: str | None = None
    # As in its intent.
    repeats: int = 0
    relatives: list[str] = field(default_factory=list)


class Delivery(FromGuest, kind="delivery"):
    """The reply to a held request was given to its client, in the VM with this lease and last snapshot."""

    token: int
    follows: str | None


class HttpIntent(Intent, FromGuest, kind="intent", when=("egress",)):
    """A request that may change the world is about to be sent."""

    # The snapshot that the guest was running on from.
    follows: str | None
    # If the request was held, the lease under which it is sent. That snapshot then has its client waiting,
    # so a restored guest asks for the reply, and forgets nothing.
    token: int | None = None


class HttpCompletion(Completion, FromGuest, kind="completion", when=("egress",)):
    """Records how the request of an `HttpIntent` ended."""

    status: int | None


VmFacts = (
    CommandCompletion | Checkpoint | Parked | Woken | InUse | Released | Rewound | Transfer | FilesMoved
    | Console | Egress | HttpIntent | HttpCompletion | Midway | ParkedMidway | CommandSetup | CommandFiles
    | Held | Cleared | Delivery | Look
)  # fmt: skip
