"""The state machine of one call, as a table of every state and every event. An undo is a call too.

Code that writes to the ledger consults this table before it commits. `perdure audit` replays stored ledgers
through it, and the model checker's transitions are generated from it.
"""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Literal, NamedTuple

Status = Literal["happened", "not_happened", "in_doubt"]


class State(StrEnum):
    """How far a call has got. It is never stored, but computed from the call's ledger entries."""

    NEW = auto()
    # An attempt has begun, and has not reported back.
    RUNNING = auto()
    # The attempt returned `Later()`, and its callback is awaited.
    DEFERRED = auto()
    # The attempt raised an error or ran out of time, so it may or may not have happened.
    ERRED = auto()
    # The reconcile hook or a person is being asked.
    IN_DOUBT = auto()
    # In these three, a person or the reconcile hook has answered. The call itself may still contradict them.
    RETRY_ALLOWED = auto()
    SAID_HAPPENED = auto()
    SAID_NOT = auto()
    # In these two, the call itself has answered, with its result, its callback or a `ToolError`.
    HAPPENED = auto()
    REFUSED = auto()

    @property
    def status(self) -> Status:
        """Whether the call's effect took place, as far as is known in this state."""
        if self in (State.HAPPENED, State.SAID_HAPPENED):
            return "happened"
        if self in (State.NEW, State.RETRY_ALLOWED, State.SAID_NOT, State.REFUSED):
            return "not_happened"
        return "in_doubt"


class Event(StrEnum):
    """Something that happens to a call, and that may move it to another `State`."""

    BEGIN = auto()
    # Another attempt begins, and the receiver can't tell it from a new call.
    RETRY = auto()
    # Another attempt begins, and is safe: the receiver recognises its key, or the call changes nothing.
    RETRY_KEYED = auto()
    DEFER = auto()
    FAIL = auto()
    DOUBT = auto()
    SAY_HAPPENED = auto()
    SAY_NOT = auto()
    ALLOW_RETRY = auto()
    # The last three report what really happened. Once a call has begun, no state refuses them.
    SUCCEED = auto()
    # An old attempt succeeded after a new one was allowed. With no key, the effect may have happened twice.
    SUCCEED_REPLACED = auto()
    REFUSE = auto()


@dataclass(frozen=True)
class Refusal:
    """A cell of the table that forbids the event in that state."""

    why: str


@dataclass(frozen=True)
class Contradiction:
    """A cell whose event contradicts the ledger. It is recorded, leads to `state`, and a person is told."""

    state: State
    why: str


Next = State | Refusal | Contradiction


class Row(NamedTuple):
    """What each `Event` does in one state. With a field for each, the type checker finds any left out."""

    begin: Next
    retry: Next
    retry_keyed: Next
    defer: Next
    fail: Next
    doubt: Next
    say_happened: Next
    say_not: Next
    allow_retry: Next
    succeed: Next
    succeed_replaced: Next
    refuse: Next


_NOT_BEGUN = Refusal("the call has no intent")
_BEGUN = Refusal("the call has an intent already")
_MAY_HAVE_LANDED = Refusal("an earlier attempt may have happened, and nobody has said that it did not")
_HAS_HAPPENED = Refusal("the call has happened")
_NOT_RUNNING = Refusal("no attempt is under way")
_NOT_IN_DOUBT = Refusal("the call is not in doubt")

_DENIED = Contradiction(
    State.HAPPENED, "It was said that this call had not happened, but it has now succeeded."
)
_TWICE = Contradiction(State.HAPPENED, f"{_DENIED.why} It may have been made twice.")
_NOT_REFUSED = Contradiction(
    State.HAPPENED, "This call reported that it had failed, but it has now succeeded."
)
_NOT_DONE = Contradiction(
    State.REFUSED, "It was said that this call had happened, but the call itself has now failed."
)

TABLE: dict[State, Row] = {
    State.NEW: Row(
        begin=State.RUNNING,
        retry=_NOT_BEGUN,
        retry_keyed=_NOT_BEGUN,
        defer=_NOT_BEGUN,
        fail=_NOT_BEGUN,
        doubt=_NOT_BEGUN,
        say_happened=_NOT_BEGUN,
        say_not=_NOT_BEGUN,
        allow_retry=_NOT_BEGUN,
        succeed=_NOT_BEGUN,
        succeed_replaced=_NOT_BEGUN,
        refuse=_NOT_BEGUN,
    ),
    State.RUNNING: Row(
        begin=_BEGUN,
        retry=_MAY_HAVE_LANDED,
        retry_keyed=State.RUNNING,
        defer=State.DEFERRED,
        fail=State.ERRED,
        doubt=State.IN_DOUBT,
        say_happened=_NOT_IN_DOUBT,
        say_not=_NOT_IN_DOUBT,
        allow_retry=_NOT_IN_DOUBT,
        succeed=State.HAPPENED,
        succeed_replaced=_TWICE,
        refuse=State.REFUSED,
    ),
    State.DEFERRED: Row(
        begin=_BEGUN,
        retry=_MAY_HAVE_LANDED,
        retry_keyed=_MAY_HAVE_LANDED,
        defer=_NOT_RUNNING,
        fail=State.ERRED,
        doubt=State.IN_DOUBT,
        say_happened=_NOT_IN_DOUBT,
        say_not=_NOT_IN_DOUBT,
        allow_retry=_NOT_IN_DOUBT,
        succeed=State.HAPPENED,
        succeed_replaced=_TWICE,
        refuse=State.REFUSED,
    ),
    State.ERRED: Row(
        begin=_BEGUN,
        retry=_MAY_HAVE_LANDED,
        retry_keyed=State.RUNNING,
        defer=_NOT_RUNNING,
        fail=State.ERRED,
        doubt=State.IN_DOUBT,
        say_happened=_NOT_IN_DOUBT,
        say_not=_NOT_IN_DOUBT,
        allow_retry=_NOT_IN_DOUBT,
        succeed=State.HAPPENED,
        succeed_replaced=_TWICE,
        refuse=State.REFUSED,
    ),
    State.IN_DOUBT: Row(
        begin=_BEGUN,
        retry=_MAY_HAVE_LANDED,
        retry_keyed=State.RUNNING,
        defer=_NOT_RUNNING,
        fail=_NOT_RUNNING,
        doubt=State.IN_DOUBT,
        say_happened=State.SAID_HAPPENED,
        say_not=State.SAID_NOT,
        allow_retry=State.RETRY_ALLOWED,
        succeed=State.HAPPENED,
        succeed_replaced=_TWICE,
        refuse=State.REFUSED,
    ),
    State.RETRY_ALLOWED: Row(
        begin=_BEGUN,
        retry=State.RUNNING,
        retry_keyed=State.RUNNING,
        defer=_NOT_RUNNING,
        fail=_NOT_RUNNING,
        doubt=_NOT_IN_DOUBT,
        say_happened=_NOT_IN_DOUBT,
        say_not=_NOT_IN_DOUBT,
        allow_retry=_NOT_IN_DOUBT,
        succeed=State.HAPPENED,
        succeed_replaced=_TWICE,
        refuse=State.REFUSED,
    ),
    State.SAID_HAPPENED: Row(
        begin=_BEGUN,
        retry=_HAS_HAPPENED,
        retry_keyed=_HAS_HAPPENED,
        defer=_NOT_RUNNING,
        fail=_NOT_RUNNING,
        # The result that was given did not fit the step's type.
        doubt=State.IN_DOUBT,
        say_happened=_NOT_IN_DOUBT,
        say_not=_NOT_IN_DOUBT,
        allow_retry=_NOT_IN_DOUBT,
        succeed=State.HAPPENED,
        succeed_replaced=_TWICE,
        refuse=_NOT_DONE,
    ),
    State.SAID_NOT: Row(
        begin=_BEGUN,
        # A step is made again by `perdure retry`.
        retry=State.RUNNING,
        retry_keyed=State.RUNNING,
        defer=_NOT_RUNNING,
        fail=_NOT_RUNNING,
        doubt=_NOT_IN_DOUBT,
        # A person can give any of these three answers about an undo that failed.
        say_happened=State.SAID_HAPPENED,
        say_not=State.SAID_NOT,
        allow_retry=State.RETRY_ALLOWED,
        succeed=_DENIED,
        succeed_replaced=_TWICE,
        refuse=State.REFUSED,
    ),
    State.HAPPENED: Row(
        begin=_BEGUN,
        retry=_HAS_HAPPENED,
        retry_keyed=_HAS_HAPPENED,
        # A callback can arrive before the attempt returns, or before a person answers. Its success stands.
        defer=State.HAPPENED,
        fail=State.HAPPENED,
        doubt=State.HAPPENED,
        say_happened=State.HAPPENED,
        say_not=State.HAPPENED,
        allow_retry=State.HAPPENED,
        succeed=State.HAPPENED,
        succeed_replaced=_TWICE,
        refuse=State.HAPPENED,
    ),
    State.REFUSED: Row(
        begin=_BEGUN,
        retry=State.RUNNING,
        retry_keyed=State.RUNNING,
        defer=_NOT_RUNNING,
        fail=_NOT_RUNNING,
        doubt=_NOT_IN_DOUBT,
        say_happened=State.SAID_HAPPENED,
        say_not=State.REFUSED,
        allow_retry=State.RETRY_ALLOWED,
        succeed=_NOT_REFUSED,
        succeed_replaced=_TWICE,
        refuse=State.REFUSED,
    ),
}


def step(state: State, event: Event) -> Next:
    """Look up what `event` does to a call that is in `state`."""
    following: Next = getattr(TABLE[state], event.value)
    return following
