"""Where a VM stands, in the caller's terms: on a base snapshot, with at most one command on top."""

from pydantic import BaseModel, ConfigDict

from perdure.vmhost.values import Checkpoint


class Command(BaseModel):
    model_config = ConfigDict(frozen=True)

    key: str
    # What the guest deduplicates by. The key won't do: the base may remember a command with the same one.
    nonce: str
    read_only: bool


class Position(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = 1
    base: str | None
    command: Command | None = None
    # Handed to the caller for `base` and `command`. Until a call names it, we can't know that it arrived.
    checkpoint: Checkpoint | None = None
    # The snapshot that the VM has not run since.
    saved: Checkpoint | None = None

    def on(self, base: str | None) -> "Position | None":
        """The same position as seen by a caller who names `base`, or None if the VM is somewhere else."""
        if self.checkpoint and self.checkpoint.snapshot == base:
            return Position(base=base, saved=self.saved)
        return self if self.base == base else None

    def admits(self, key: str | None) -> bool:
        """Whether nothing but `key` has changed the VM since its base."""
        return self.command is None or self.command.read_only or self.command.key == key

    def holds(self, key: str) -> bool:
        return self.command is not None and self.command.key == key

    def but(self, **changes: Checkpoint | None) -> "Position":
        return self.model_copy(update=changes)
