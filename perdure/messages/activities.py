"""The activities' names, and the limits and names that workflows, workers and clients must agree on."""

from datetime import timedelta
from enum import StrEnum

# Together with the sticky-queue timeout, these bound how long a dead worker holds a run up.
HEARTBEAT_TIMEOUT = timedelta(seconds=5)
WORKFLOW_TASK_TIMEOUT = timedelta(seconds=5)

STATUS_ATTRIBUTE = "PerdureStatus"
TENANT_ATTRIBUTE = "PerdureTenant"
LABELS_ATTRIBUTE = "PerdureLabels"

# Inputs, results and signal bodies past this size cross Temporal by reference.
INLINE_BYTES = 64 * 1024
# The key of such a reference. Its value is the number of the ledger entry that holds the data.
STORED = "$perdure_entry"
# The key of a signal's body that was encrypted, because it could not be stored while the database was down.
SEALED = "$perdure_sealed"


class Activity(StrEnum):
    """The names under which workers register a run's activities with Temporal."""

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
    CLEAR = "perdure.clear"
    VM_COMMAND = "perdure.vm.command"
    VM_FILES = "perdure.vm.files"
    VM_CHECKPOINT = "perdure.vm.checkpoint"
    VM_PARK = "perdure.vm.park"
    VM_WAKE = "perdure.vm.wake"
    VM_RELEASE = "perdure.vm.release"
