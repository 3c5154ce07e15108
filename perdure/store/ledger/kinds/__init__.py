"""The facts of each kind of ledger entry, as a tagged union. docs/ledger.md describes the kinds.

To add a kind, write its class and list it in its module's union. The type checker then reports each
`match` that does not handle it.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, get_args

from perdure.store.ledger.kinds.agents import (
    AgentFacts,
    BoardChange,
    Carried,
    Compression,
    Constraint,
    ConstraintStatus,
    Forgotten,
    Frame,
    Invalid,
    ModelError,
    ModelIntent,
    ModelReply,
    ModelRetry,
    Rebuild,
    RebuildRequest,
    RebuiltRetry,
    Recalled,
    Remembered,
    Reminder,
    Setup,
    Violation,
)
from perdure.store.ledger.kinds.base import AboutCall, Facts, NamesTool, Unknown
from perdure.store.ledger.kinds.calls import (
    Attempt,
    CallAttempt,
    CallFacts,
    CallOutcome,
    Completion,
    Deferred,
    Doubt,
    Error,
    Intent,
    Kept,
    Late,
    NotUndone,
    Observation,
    Owed,
    Progress,
    ReadAgain,
    Recheck,
    Reconciled,
    Report,
    Retry,
    Settled,
    Stalled,
)
from perdure.store.ledger.kinds.requests import (
    AboutRequest,
    Baseline,
    Confirmed,
    Decision,
    Dropped,
    Expired,
    Lapsed,
    Request,
    RequestFacts,
    RequestStatus,
    Used,
    Void,
    new_request_id,
)
from perdure.store.ledger.kinds.runs import (
    Attached,
    Cancel,
    Compensated,
    Created,
    Cut,
    Driver,
    Ended,
    Failure,
    Fork,
    MayAskUndo,
    Resumed,
    Rollback,
    RunFacts,
    Started,
    WindingDown,
)
from perdure.store.ledger.kinds.steps import (
    Blocked,
    Continued,
    Delivered,
    Done,
    Event,
    EventRepeated,
    File,
    Refused,
    Signal,
    Start,
    StepFacts,
    Timer,
    Verdict,
    Waiting,
    Write,
)
from perdure.store.ledger.kinds.vms import (
    Checkpoint,
    CommandCompletion,
    Console,
    Egress,
    FilesMoved,
    FromGuest,
    HttpCompletion,
    HttpIntent,
    InUse,
    Parked,
    Released,
    Rewound,
    Transfer,
    VmFacts,
    VmState,
    Woken,
)

__all__ = [
    "AboutCall", "AboutRequest", "AgentFacts", "AnyFacts", "Attached", "Attempt", "Baseline", "Blocked",
    "BoardChange", "CallAttempt", "CallFacts", "CallOutcome", "Cancel", "Carried", "Checkpoint",
    "CommandCompletion", "Compensated", "Completion", "Compression", "Confirmed", "Console", "Constraint",
    "ConstraintStatus", "Continued", "Created", "Cut", "Decision", "Deferred", "Delivered", "Done",
    "Doubt", "Driver", "Dropped", "Egress", "Ended", "Error", "Event", "EventRepeated", "Expired",
    "Facts", "Failure", "File", "FilesMoved", "Forgotten", "Fork", "Frame", "FromGuest", "HttpCompletion",
    "HttpIntent", "InUse", "Intent", "Invalid", "Kept", "Lapsed", "Late", "MayAskUndo", "ModelError",
    "ModelIntent", "ModelReply", "ModelRetry", "NamesTool", "NotUndone", "Observation", "Owed", "Parked",
    "Progress", "ReadAgain", "Rebuild", "RebuildRequest", "RebuiltRetry", "Recalled", "Recheck",
    "Reconciled", "Refused", "Released", "Remembered", "Reminder", "Report", "Request", "RequestFacts",
    "RequestStatus",
    "Resumed", "Retry", "Rewound", "Rollback", "RunFacts", "Settled", "Setup", "Signal", "Stalled",
    "Start", "Started", "StepFacts", "Timer", "Transfer", "Unknown", "Used", "Verdict", "Violation",
    "VmFacts", "VmState", "Void", "Waiting", "WindingDown", "Woken", "Write", "new_request_id", "read",
]  # fmt: skip

AnyFacts = RunFacts | CallFacts | RequestFacts | StepFacts | AgentFacts | VmFacts | Unknown

# The classes for each stored kind. The one with no `when` comes last, since it matches any facts.
_SHAPES: dict[str, list[type[AnyFacts]]] = defaultdict(list)
for _shape in sorted(get_args(AnyFacts), key=lambda shape: not shape.WHEN):
    _SHAPES[_shape.KIND].append(_shape)


def read(kind: str, stored: Mapping[str, Any]) -> AnyFacts:
    """Return the typed facts of an entry, from its stored kind and facts."""
    for shape in _SHAPES.get(kind, ()):
        if not shape.WHEN or not stored.keys().isdisjoint(shape.WHEN):
            return shape.from_json(stored)
    return Unknown()
