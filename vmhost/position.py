"""A VM's state in the caller's terms: a base snapshot, with at most one command run on top of it.

This is stored with parked VMs. It has nothing to do with a position in the ledger.
"""

from pydantic import BaseModel, ConfigDict

from perdure.vmhost.values import Checkpoint


class Command(BaseModel):
    model_config = ConfigDict(frozen=True)

    key: str
    # The guest deduplicates commands by this. It can't use the key, which one in the base may have had too.
    nonce: str
    read_only: bool


class Position(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = 1
    base: str | None
    command: Command | None = None
    # The checkpoint of `base` plus `command` that the caller was given. The caller may have failed to record
    # it, so it does not become the base until a call names it.
    checkpoint: Checkpoint | None = None
    # A snapshot of the VM's current state. It is set only while the VM is not running.
    saved: Checkpoint | None = None

    def seen_from(self, base: str | None) -> "Position | None":
        """Return this position for a caller who names `base`, or None if the VM does not build on `base`."""
        if self.checkpoint and self.checkpoint.snapshot == base:
            return Position(base=base, saved=self.saved)
        return self if self.base == base else None

    def changed_only_by(self, key: str | None) -> bool:
        """Say whether no command but `key` has changed the VM since its base."""
        return self.command is None or self.command.read_only or self.command.key == key

    def has_command(self, key: str) -> bool:
        return self.command is not None and self.command.key == key

    def replace(self, **changes: Checkpoint | None) -> "Position":
        return self.model_copy(update=changes)
