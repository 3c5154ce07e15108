"""The settings of a VM host."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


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
    retiring: bool = False  # wake the VMs that exist, and start no new one
    # These four apply to Firecracker alone.
    previous_kernel: str | None = Field(default=None, pattern=r"^\d+\.\d+$")  # wake its snapshots too
    diff_snapshots: bool = False
    disk_mib_per_second: int = Field(default=256, ge=0, le=2**20)  # for each drive of a VM; 0 is no limit
    disk_iops: int = Field(default=10_000, ge=0, le=10**9)  # likewise
    debian_mirror: str | None = None  # by default mmdebstrap's
