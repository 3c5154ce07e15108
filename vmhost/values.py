"""The plain values that go in and out of a VmHost."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from perdure.errors import InvalidInput

MAX_OUTPUT_BYTES = 8 * 2**20
MAX_FILE_BYTES = 256 * 2**20
MAX_COMMAND_BYTES = 2**20

Tier = Literal["hot", "warm", "cold"]
DebianPackage = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9+.-]+$")]
# A name with extras and versions. No option, path or URL: pip would build those on the host.
Requirement = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._\[\],<>=!~*+ -]*$")]


class Spec(BaseModel):
    """What a sandbox is made of. Sandboxes that differ only in `allow` share a template."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    memory_mib: int = Field(default=256, ge=128, le=2**20)
    disk_mib: int = Field(default=1024, ge=16, le=2**22)
    cpus: int = Field(default=1, ge=1, le=32)
    packages: tuple[DebianPackage, ...] = ()
    pip: tuple[Requirement, ...] = ()
    warmup: str | None = None
    allow: tuple[str | dict[str, JsonValue], ...] = ()


@dataclass(frozen=True)
class Vm:
    tenant: str
    id: str
    spec: Spec = field(default_factory=Spec)


@dataclass(frozen=True)
class Shell:
    """Run a bash command in /workspace. Output past the limit loses its middle."""

    command: str
    timeout: float = 120.0
    output_limit: int = 65536
    env: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 < self.timeout < float("inf"):
            raise InvalidInput(f"A command's timeout must be above 0 seconds, not {self.timeout}.")
        if not 0 <= self.output_limit <= MAX_OUTPUT_BYTES:
            raise InvalidInput(f"A command's output limit must be from 0 to {MAX_OUTPUT_BYTES} bytes.")


@dataclass(frozen=True)
class ReadFile:
    """Read the first `limit` bytes of a file. It changes nothing, so it needs no checkpoint."""

    path: str
    limit: int = 65536

    def __post_init__(self) -> None:
        if not 0 <= self.limit <= MAX_FILE_BYTES:
            raise InvalidInput(f"A read's limit must be from 0 to {MAX_FILE_BYTES} bytes.")


@dataclass(frozen=True)
class WriteFile:
    """Write a file, making its folders."""

    path: str
    data: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if len(self.data) > MAX_FILE_BYTES:
            raise InvalidInput(f"{self.path!r} has {len(self.data)} bytes; the limit is {MAX_FILE_BYTES}.")


Operation = Shell | ReadFile | WriteFile


@dataclass(frozen=True)
class Result:
    exit_code: int
    output: bytes
    truncated: bool = False
    timed_out: bool = False
    seconds: float = 0.0


@dataclass(frozen=True)
class Checkpoint:
    snapshot: str
    workspace: str  # the content hash of /workspace in that snapshot
    # What the guest says has changed there since its last snapshot, if this one was just taken.
    changes: dict[str, Any] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Wake:
    seconds: float
    tier: str  # where the VM came from: hot, warm, cold or template


@dataclass(frozen=True)
class Usage:
    """What a host reports whenever a VM changes tier or is checkpointed."""

    tier: Tier
    local_bytes: int  # its files on this host
    stored_bytes: int  # what its snapshots hold in the store, beyond the template
    running_seconds: float  # since the previous report: add them up


@dataclass(frozen=True)
class Finding:
    """One line of `perdure doctor`. `fix` says what to do when it is not `ok`."""

    name: str
    ok: bool
    detail: str
    fix: str = ""


@dataclass(frozen=True)
class Progress:
    """Stage `done + 1` of `total` has begun; `done == total` at the end."""

    stage: str
    done: int
    total: int


class HostConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    folder: Path  # this host's VMs; one host at a time
    cache: Path  # images and templates; hosts on one machine may share it
    store_url: str | None = None  # a folder, file:// or s3://bucket/prefix; by default `folder`/store
    store_options: dict[str, str] = Field(default_factory=dict, repr=False)  # for S3, beside AWS_*
    name: str = "local"
    memory_mib: int | None = Field(default=None, gt=0)  # for all hot VMs; by default half the machine's
    warm_mib: int = Field(default=16384, ge=0)  # disk for all warm VMs; the oldest go cold first
    hot_seconds: float = Field(default=300.0, ge=0)
    warm_seconds: float = Field(default=3600.0, ge=0)
    lease_seconds: float = Field(default=2.0, gt=0)  # how often to look for superseded leases
    driver: Literal["auto", "firecracker", "qemu", "qemu-kvm", "qemu-tcg"] = "auto"
    patience: float = Field(default=1.0, ge=1)  # multiplies every limit on a guest that doesn't answer
    debian_mirror: str | None = None  # by default mmdebstrap's
