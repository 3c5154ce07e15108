"""Entries about a whole run. All but `Failure` are at the position `!run`."""

from dataclasses import field

from perdure.messages.inputs import Ending
from perdure.store.ledger.kinds.base import Facts


class Created(Facts, kind="created"):
    """The run was created. The payload is the input as it was given."""

    pipeline: str
    task_queue: str


class Driver(Facts):
    """A workflow has begun to follow the run."""

    # The id of the first execution in the workflow's chain.
    chain: str


class Started(Driver, kind="started"):
    """A worker has started the run.

    The payload has the plan and the constraints that it keeps from now on.
    """

    version: str
    policy: str
    # For each partition, the step that may write it.
    owners: dict[str, str]


class Attached(Driver, kind="attached"):
    """A new workflow has taken the run over."""


class Resumed(Facts, kind="resumed"):
    """A person has retried the failed run."""


class MayAskUndo(Facts):
    """An entry that may ask for the run's effects to be undone."""

    undo: bool = True
    # Whether the debts were opened with this entry. Release 0.1.0 opened none.
    debts: bool = False


class Cancel(MayAskUndo, kind="cancel"):
    """The run was cancelled. The payload says by whom."""

    undo: bool = field()


class Cut(Facts):
    """The run goes back to just after the entry `to`."""

    to: int
    # The entries that this undoes, as a PostgreSQL multirange.
    undone: str


class Rollback(Cut, MayAskUndo, kind="rollback"):
    """The run was rolled back. The payload says by whom."""

    undo: bool = field()
    # The step that was asked for, if the run had gone back past it already.
    short_of: str = ""


class Fork(Cut, kind="fork"):
    """The entries before this one were copied from the run whose uid is `parent`."""

    parent: str
    # False in a rehearsal, which only simulates effects.
    effects: bool


class WindingDown(MayAskUndo, kind="winding_down"):
    """A run that has failed undoes its effects, and then ends with `status`."""

    status: Ending
    # The entry that has the details of the failure.
    entry: int | None


class Compensated(Facts, kind="compensated"):
    """The undos that release 0.1.0 was asked for by a rollback need no more attention."""


class Failure(Facts, kind="failure"):
    """A step has failed. The payload has the details."""


class Ended(Facts, kind="ended"):
    """The run has ended. The payload has the result, or the error."""

    status: Ending


RunFacts = (
    Created
    | Started
    | Attached
    | Resumed
    | Cancel
    | Rollback
    | Fork
    | WindingDown
    | Compensated
    | Failure
    | Ended
)
