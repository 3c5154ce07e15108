"""The interface that each VMM (virtual machine monitor), such as QEMU or Firecracker, is used through.

A snapshot is three files in the VM's folder: device state, flat RAM and a raw disk.
"""

import asyncio
import platform
import re
import signal
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from perdure.vmhost.config import HostConfig
from perdure.vmhost.drivers.process import Process

STATE = "state"
RAM = "ram"
DISK = "disk"
SNAPSHOT_FILES = (STATE, RAM, DISK)

# The guest agent listens on a virtio-serial port where the machine has one, else on vsock.
AGENT_SERIAL_PORT = "perdure.agent"
AGENT_VSOCK_PORT = 52

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True)
class VmConfig:
    """One VM's hardware. The first drive is `root`, read-only and shared; the second is `folder / DISK`."""

    folder: Path
    kernel: Path  # an uncompressed vmlinux
    initrd: Path
    root: Path
    memory_mib: int
    cpus: int
    kernel_arguments: str  # the driver adds those that its VMM needs
    # The host's choices, for a restore. They are no part of a snapshot, and QEMU ignores them.
    diff_snapshots: bool = False
    disk_mib_per_second: int = 0  # 0 is no limit
    disk_iops: int = 0

    def on_host(self, host: HostConfig) -> "VmConfig":
        return replace(
            self,
            diff_snapshots=host.diff_snapshots,
            disk_mib_per_second=host.disk_mib_per_second,
            disk_iops=host.disk_iops,
        )


@dataclass(frozen=True)
class Identity:
    """The VMM and CPU that a snapshot needs. The manifest records them, and a restore compares them."""

    vmm: str
    version: str
    cpu: str
    # Such as "6.1". It is empty where it doesn't matter, and in snapshots from before it was recorded.
    host_kernel: str = ""


def kernel_series(release: str | None = None) -> str:
    """Return "6.1" for "6.1.0-28-amd64". `release` is by default that of the running kernel."""
    return ".".join(re.findall(r"\d+", release or platform.release())[:2])


class Vmm(ABC):
    """One running VMM process."""

    process: Process
    folder: Path

    @abstractmethod
    async def connect(self) -> Stream:
        """Open a byte stream to the guest agent, waiting for it as long as the VMM lives.

        Called after a boot, a restore and every `resume`. The caller closes the stream before `save`.
        """

    @abstractmethod
    async def save(self) -> None:
        """Pause the guest, and leave STATE, RAM and DISK in its folder, unchanging until `resume`.

        A later `save` may change them in place, so to keep them past `resume`, copy them.
        """

    @abstractmethod
    async def resume(self) -> None:
        """Let the guest go on after `save`, also after one that failed."""

    async def kill(self) -> None:
        """End the process and wait for it. Idempotent. After `save`, the three files stay restorable."""
        await self.process.kill()

    def exit_reason(self) -> str:
        """After `kill`, say how the process had already failed, or return "". It quotes no guest's text."""
        code = self.process.exit_code
        # SIGKILL is how we end it ourselves.
        if not code or code == -signal.SIGKILL:
            return ""
        if code > 0:
            return f"The VMM exited with code {code}."
        return f"The VMM was ended by signal {-code} ({signal.strsignal(-code)})."


class Driver(ABC):
    """Starts VMMs. The constructor raises SetupError, saying what to install, if this one can't run here."""

    name: str
    # Changes when the programs are replaced, so that a driver that booted no guest is tried again.
    installation = ""

    @abstractmethod
    async def identity(self) -> Identity: ...

    def can_restore(self, ours: Identity, theirs: Identity) -> bool:
        return ours == theirs

    @abstractmethod
    async def boot(self, config: VmConfig) -> Vmm:
        """Start the kernel. The folder holds DISK only. On failure, raise VmLost and leave no process."""

    @abstractmethod
    async def restore(self, config: VmConfig) -> Vmm:
        """Continue from the three files, which are this VM's own and may be changed in place."""

    @asynccontextmanager
    async def restoring(self, config: VmConfig) -> AsyncIterator[Callable[[], Awaitable[Vmm]]]:
        """Yield a function that does as `restore`. Until it is called, the files' contents may change.

        A VMM that is slow to start can do so meanwhile. If the block raises, no process is left.
        """
        yield partial(self.restore, config)
