"""Entries about a VM: its state, the files that move in and out, and its guest's HTTP requests."""

from perdure.store.ledger.kinds.base import Facts
from perdure.store.ledger.kinds.calls import Completion, Intent


class VmState(Facts):
    """Every entry under a VM's topic repeats these, so that the last one says where the VM stands."""

    sandbox: str
    # The last durable snapshot, and the content hash of its /workspace.
    snapshot: str | None
    workspace: str | None = None
    host: str | None
    # The path of the agent that used it last.
    user: str | None = None
    # The id of a resident's VM, which outlasts the run.
    vm: str | None = None


class CommandCompletion(Completion, VmState, kind="completion", when=("sandbox",)):
    """A command has changed the VM. It has no checkpoint yet, so `workspace` is None."""

    # The command's key, and the content hash of /workspace before it.
    command: str
    before: str | None


class Checkpoint(VmState, kind="checkpoint"):
    seconds: float | None = None
    # The VM was lost before the snapshot was taken, so it is back at the one before.
    lost: bool = False


class Parked(VmState, kind="parked"):
    seconds: float | None = None


class Woken(VmState, kind="woken"):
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
    """The payload lists files that are to move into or out of the VM."""


class FilesMoved(Facts, kind="completion", when=("files",)):
    files: int


class Console(Facts, kind="console"):
    """The payload is what the guest has logged since the last such entry."""

    sandbox: str


class FromGuest(Facts):
    """An entry about an HTTP request that a guest has sent through the proxy."""

    # The sandbox's name, and the key of the command that was running in it.
    egress: str
    command: str | None


class Egress(FromGuest, kind="egress"):
    """A request that changed nothing, or that the proxy refused."""

    status: int | None


class HttpIntent(Intent, FromGuest, kind="intent", when=("egress",)):
    """A request that may change the world is about to be sent."""

    # The snapshot that the guest was running on from.
    follows: str | None


class HttpCompletion(Completion, FromGuest, kind="completion", when=("egress",)):
    status: int | None


VmFacts = (
    CommandCompletion | Checkpoint | Parked | Woken | InUse | Released | Rewound | Transfer | FilesMoved
    | Console | Egress | HttpIntent | HttpCompletion
)  # fmt: skip
