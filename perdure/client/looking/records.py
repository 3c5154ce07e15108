"""What the methods of `VmHandle` return. All text in these comes from the guest, so escape it."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel


class VmCheckpoint(BaseModel):
    """A stored state of a VM. `seq` is its ledger entry, and `workspace` the content hash of /workspace."""

    seq: int
    at: datetime
    sandbox: str
    # What led to it, such as a command.
    after: str
    workspace: str | None


class VmOutput(BaseModel):
    """How a command in a VM ended."""

    exit_code: int
    stdout: bytes
    stderr: bytes
    # After a live command, the entry of the VM's new checkpoint.
    checkpoint: int | None = None


class FileChange(BaseModel):
    """A file, folder or link that differs between two checkpoints."""

    path: str
    change: Literal["added", "changed", "removed"]
    # A unified diff of its text. It is empty where there is none to show, and `note` then says why.
    diff: str = ""
    note: str = ""


class VmDiff(BaseModel):
    """The changes under `path` between the checkpoints `start` and `end`. 0 is the VM as it began."""

    sandbox: str
    start: int
    end: int
    path: str
    files: list[FileChange]


class VmCopy(BaseModel):
    """What was copied out of a VM."""

    checkpoint: int
    destination: Path
    files: int
    bytes: int
    # For each path that was left out, the reason.
    skipped: dict[str, str]
