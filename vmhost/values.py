"""The plain values that go in and out of a VmHost."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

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
    # An OCI image in place of Debian. Without `digest`, it is whatever the reference names at the time.
    image: str | None = Field(default=None, min_length=1)
    digest: str | None = Field(default=None, pattern=r"^sha256:[0-9a-f]{64}$")

    @classmethod
    def of(cls, settings: dict[str, Any]) -> Self:
        """Make one from a sandbox's settings. The others bear on its commands, or on its files."""
        return cls(**{key: value for key, value in settings.items() if key in cls.model_fields})

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.image and (self.packages or self.pip):
            raise ValueError("`packages` and `pip` are for the default image, and don't go with `image`")
        return self


@dataclass(frozen=True)
class Vm:
    tenant: str
    id: str
    spec: Spec = field(default_factory=Spec)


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
    """One line of `perdure doctor`. `fix` says what to do. One that is `ok` and has a `fix` is a warning."""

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
