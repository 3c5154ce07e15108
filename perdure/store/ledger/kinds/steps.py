"""Entries that record a step's progress and value, and what a run waits for or is sent."""

from dataclasses import field
from typing import Any

from perdure.store.ledger.kinds.base import Facts


class Write(Facts, kind="write"):
    """A new version of a partition. The payload is the value, and the facts are its lineage."""

    partition: str
    version: int
    # The live version that this one replaces.
    prior: int | None
    # For each partition that the value was made from, the entry of the version that was read.
    reads: dict[str, int]
    input_hash: str
    policy: str
    agent_version: str
    # The version of the partition's schema, if it is not the first.
    schema: int | None = None
    # The path of the agent that wrote a partition of its team or swarm.
    by: str = ""
    # Whether it was made from a context that had been shortened, and that context's size in tokens.
    compressed: bool = False
    footprint: int = 0
    # The content hash of the /workspace of each VM that the writer used.
    workspaces: dict[str, str] = field(default_factory=dict)
    # A person has corrected the value. It is `given` until a worker has validated it.
    corrected: bool = False
    given: bool = False

    @property
    def schema_version(self) -> int:
        return self.schema or 1


class Start(Facts, kind="start"):
    """A step that holds other steps has begun. One of the fields says how."""

    # For an Each, the number of items.
    items: int | None = None
    # For a Choose, the label of the case.
    case: str | None = None
    # For a Team, each new task's number and its worker's name.
    tasks: list[list[Any]] | None = None


class Done(Facts, kind="done"):
    """A step that writes no value has finished, or an item or a pass has."""

    # For a pass of a Repeat, whether it was the last.
    stop: bool | None = None
    # For an item, that it has failed and is skipped. The payload says why.
    failed: bool = False
    # For an Approval step, the partitions that it covered.
    approved: list[str] | None = None


class Verdict(Facts, kind="verdict"):
    """A check has run. The payload is all that it saw."""

    passed: bool
    policy: str


class File(Facts, kind="file"):
    """Stores the content of a `File` value as its payload."""

    bytes: int


class Timer(Facts, kind="timer"):
    """A Wait step has begun. Its timeout counts from this entry."""


class Waiting(Facts, kind="waiting"):
    """The position is waiting. The payload says for what."""


class Blocked(Facts, kind="blocked"):
    """No worker can go on with the position. The payload says why."""


class Continued(Facts, kind="continued"):
    """The position is no longer waiting or blocked."""

    # The entry of the event that a Wait step has taken, or 0.
    event: int = 0


class Delivered(Facts):
    """An event has arrived. The payload is its value."""

    # Identifies the signal that carried it, so that handling that signal again changes nothing.
    signal: str


class Event(Delivered, kind="event"):
    """An event for a Wait step, or a call's callback."""


class EventRepeated(Delivered, kind="event_repeated"):
    """An event with the id of an earlier one. Nothing acts on it."""


class Signal(Facts, kind="signal"):
    """Stores, as its payload, a signal's body that is too large for Temporal or may hold a secret."""

    name: str


class Refused(Facts, kind="refused"):
    """A signal was refused with this error code."""

    code: str


StepFacts = (
    Write | Start | Done | Verdict | File | Timer | Waiting | Blocked | Continued | Event | EventRepeated
    | Signal | Refused
)  # fmt: skip
