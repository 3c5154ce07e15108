"""Sandboxes: VMs that are checkpointed, parked and woken. Knows nothing of pipelines or Temporal.

A call goes from `VmHost` through `Fleet` (all of a host's VMs) and `Slot` (one VM, running or not) to
`Instance` (its running process), which uses a driver for the VMM and a `Channel` to the guest's agent.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from perdure.vmhost.config import HostConfig
from perdure.vmhost.errors import SnapshotDamaged, SnapshotIncompatible, StorageFailed, VmLost
from perdure.vmhost.keys import Keys, LocalKeys
from perdure.vmhost.leases import Leases, LocalLeases
from perdure.vmhost.operations import Job, Operation, ReadFile, Result, Shell, WriteFile
from perdure.vmhost.values import Checkpoint, Finding, Progress, Spec, Usage, Vm, Wake

if TYPE_CHECKING:
    from perdure.vmhost.doctor import check
    from perdure.vmhost.host import VmHost
    from perdure.vmhost.snapshots.store import SnapshotStore

__all__ = [
    "Checkpoint",
    "Finding",
    "HostConfig",
    "Job",
    "Keys",
    "Leases",
    "LocalKeys",
    "LocalLeases",
    "Operation",
    "Progress",
    "ReadFile",
    "Result",
    "Shell",
    "SnapshotDamaged",
    "SnapshotIncompatible",
    "SnapshotStore",
    "Spec",
    "StorageFailed",
    "Usage",
    "Vm",
    "VmHost",
    "VmLost",
    "Wake",
    "WriteFile",
    "check",
]

# These bring in QMP, S3 and cryptography, which a caller that only builds values doesn't need.
_LAZY = {"VmHost": "host", "SnapshotStore": "snapshots.store", "check": "doctor"}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
