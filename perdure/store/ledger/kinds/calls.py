"""Entries in the life of a call to a tool or a step's function, and of the debt to undo it."""

from dataclasses import field
from typing import Literal

from perdure.messages.plan import Effect
from perdure.store.ledger.kinds.base import AboutCall, Facts, NamesTool

# The first four are for a call that was made. The others say why a call was not.
CallOutcome = Literal[
    "ok", "refused", "error", "later",
    "invalid", "unknown", "blocked", "rejected", "void", "stale", "reminded", "kept", "simulated",
]  # fmt: skip


class Attempt(Facts):
    """An entry that begins an attempt at a call: to a tool, a step's function or a model."""

    # When Temporal scheduled the attempt's activity, in seconds since 1970.
    scheduled: float = 0


class CallAttempt(Attempt):
    """An attempt at a call to a tool or a step's function."""

    # Whether the call needed an approval.
    gated: bool = False
    # The intent of the rolled-back call that this one repeats with a person's consent, or 0.
    repeats: int = 0
    # The keys of the relatives' calls that this one repeats. None if the relatives were not looked at.
    relatives: list[str] | None = None
    # The VM host that runs a command.
    host: str = ""


class Intent(CallAttempt, NamesTool, kind="intent"):
    """The first attempt at a call. The payload has the arguments."""

    tool: str = field()
    effect: Effect | Literal["vm"]
    # The idempotency key. A call that changes nothing has one only if its function takes a `Call`.
    key: str = ""


class Retry(CallAttempt, AboutCall, kind="retry", when=("intent",)):
    """A further attempt at a call."""

    changes_world: bool = False
    # Who allowed it, if that was needed: `person` or `reconcile`.
    by: str = ""
    # The attempt picks up a command that its VM is still running.
    reattach: bool = False


class Progress(Facts, kind="progress"):
    """A call has saved its progress. The payload is what it gave to `call.checkpoint`."""


class Stalled(Facts, kind="stalled"):
    """A worker was slow to go from the intent to the call, and has checked that it was not superseded."""


class Report(AboutCall, NamesTool):
    """An entry that says what came of a call. The payload is the result, or the error's text."""

    outcome: CallOutcome | Literal[""] = ""
    # The entry that began the attempt which gave the result, or 0.
    attempt: int = 0
    # Where the result came from, if not from an attempt: `person`, `reconcile`, or a kind of entry.
    by: str = ""


class Completion(Report, kind="completion"):
    """The call is settled, and the run goes on with this result."""

    outcome: CallOutcome = field()
    # The agent has handed control to another.
    handoff: bool = False
    # Whether the result was shortened to fit the agent's context.
    compressed: bool | None = None
    # These three are for a command in a VM.
    exit_code: int | None = None
    seconds: float | None = None
    truncated: bool = False


class Error(Report, kind="error", when=("intent", "tool")):
    """An attempt has failed. The call is not settled."""

    timed_out: bool = False
    # The callback did not come in time, and the call is not to be made again without a person's word.
    gave_up: bool = False
    # The step has failed with this error. Retrying the run calls it again.
    final: bool = False
    # It is known that the call did not happen.
    not_done: bool = False


class Deferred(Report, kind="deferred"):
    """The call returned `Later`. Its result is to come as a callback, within `seconds`."""

    seconds: float | None


class Late(Report, kind="late"):
    """The result of an attempt that had been superseded or given up on."""


class Doubt(AboutCall, kind="doubt"):
    """It is not known whether the call happened."""


class Reconciled(Facts, kind="reconciled"):
    """The reconcile hook was asked, and could not settle the call."""


class Kept(Facts, kind="kept"):
    """The position takes the earlier effects with these keys as made."""

    keys: list[str]


class ReadAgain(Report):
    """A read was made again. `intent` is that of the first read."""

    changed: bool = False


class Observation(ReadAgain, kind="observation"):
    """A read that was made again for an approval."""

    # The entry with the earlier result, if the run's own effect has made the change.
    was: int = 0


class Recheck(ReadAgain, kind="recheck"):
    """A read that was made again for a rebuilt context. No approval rests on it."""


class Owed(Facts, kind="owed"):
    """The undo of the call whose intent is the entry `effect` is owed."""

    effect: int


class Settled(Facts, kind="settled"):
    """An undo is no longer owed. `how` is the debt's new state."""

    effect: int
    how: str


class NotUndone(Facts, kind="not_undone"):
    """An effect can't be undone. The payload says why."""


CallFacts = (
    Intent | Retry | Progress | Stalled | Completion | Error | Deferred | Late | Doubt | Reconciled | Kept
    | Observation | Recheck | Owed | Settled | NotUndone
)  # fmt: skip
