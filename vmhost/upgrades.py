"""Keeps parked VMs safe while the hosts' kernel or VMM is upgraded.

A host that refuses a VM raises SnapshotIncompatible, and the run then looks for another host.
"""

import dataclasses

from perdure.vmhost.config import HostConfig
from perdure.vmhost.drivers.base import kernel_series
from perdure.vmhost.errors import SnapshotIncompatible
from perdure.vmhost.snapshots.manifest import Platform

# QEMU supports a move from one host kernel to another.
TIED_TO_KERNEL = ("firecracker",)


def saved_here(platform: Platform | None) -> Platform | None:
    """Return the platform of a snapshot that this machine saves: its template's, with this host's kernel."""
    if platform is None or platform.identity.vmm not in TIED_TO_KERNEL:
        return platform
    identity = dataclasses.replace(platform.identity, host_kernel=kernel_series())
    return platform.model_copy(update={"identity": identity})


def check_kernel(config: HostConfig, platform: Platform | None) -> None:
    """Refuse a snapshot that was saved under another series of Linux, unless the host's settings allow it."""
    theirs = platform.identity.host_kernel if platform else ""
    if theirs and theirs not in (kernel_series(), config.previous_kernel):
        raise SnapshotIncompatible(
            f"This snapshot needs a host with Linux {theirs}, and host {config.name} has {kernel_series()}. "
            f"To wake it there at your own risk, set PERDURE_VM_PREVIOUS_KERNEL={theirs}."
        )


def check_new_vm(config: HostConfig) -> None:
    """Refuse a VM that has no snapshot yet if the host is retiring, since it would then need this host."""
    if config.retiring:
        raise SnapshotIncompatible(f"Host {config.name} starts no new VM, as PERDURE_VM_RETIRING is set.")
