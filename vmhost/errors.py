"""The errors particular to VMs. Each sits directly under PerdureError, so its code crosses Temporal."""

from perdure.errors import PerdureError


class VmLost(PerdureError):
    """The live VM is gone, with whatever ran since its last checkpoint. Run the command again."""

    code = "vm_lost"


class SnapshotDamaged(PerdureError):
    """A snapshot is missing, or a part of it fails verification. Trying again won't help."""

    code = "snapshot_damaged"


class SnapshotIncompatible(PerdureError):
    """A snapshot needs another VMM, CPU or release of Perdure than this host has."""

    code = "snapshot_incompatible"


class StorageFailed(PerdureError):
    """The snapshot store or the host's disk is full or out of reach. Earlier snapshots are whole."""

    code = "storage_failed"
