"""The chroot, user, namespaces and cgroup in which the jailer confines one Firecracker process."""

import errno
import os
import secrets
import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path

from perdure.vmhost.drivers.base import DISK, VmConfig

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_PARENT = "perdure"
API_SOCKET = "api.sock"

# Above the ids that distributions give to people, services and containers.
_USER_IDS = range(1_900_000_000, 2_000_000_000)
_MIB = 2**20


class Jail:
    """The chroot of one Firecracker process. Files are hard-linked into it.

    The host reads them only by their paths outside, because the jailed process owns the chroot and could
    replace a file there with a symlink to any file of the host.
    """

    def __init__(self, config: VmConfig, firecracker: Path) -> None:
        self._config = config
        self._firecracker = firecracker
        self._id = uuid.uuid4().hex
        self._user = secrets.choice(_USER_IDS)
        self._base = config.folder.absolute() / "jail"
        self._root = self._base / firecracker.name / self._id / "root"
        self._sockets: dict[str, int] = {}

    def create(self) -> None:
        # A killed worker leaves its jail behind.
        shutil.rmtree(self._base, ignore_errors=True)
        self._base.mkdir(mode=0o700)
        self._root.mkdir(parents=True)

    def link_read_only(self, source: Path, name: str) -> None:
        """Let the process read a file that other VMs use too."""
        try:
            os.link(source.resolve(), self._root / name)
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.EMLINK):
                raise
            shutil.copy(source, self._root / name)

    def link_writable(self, name: str) -> None:
        """Let the process read and write a file of the VM's folder."""
        source = self._config.folder / name
        os.chown(source, self._user, self._user)
        self.unlink(name)
        os.link(source, self._root / name)

    def unlink(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)

    def socket_path(self, name: str) -> str:
        """Return a path to the process's socket that is short enough to connect to, and has no symlink."""
        if name not in self._sockets:
            self._sockets[name] = os.open(self._root / name, os.O_PATH | os.O_NOFOLLOW)
        return f"/proc/self/fd/{self._sockets[name]}"

    def command(self, unshare: str, jailer: Path) -> list[str]:
        config = self._config
        largest_file = max((config.folder / DISK).stat().st_size, config.memory_mib * _MIB)
        return [
            # With the jailer's own --new-pid-ns, Firecracker would leave the process group that ends with the
            # worker, and nobody would learn its exit code. Its --netns needs a namespace that has a name,
            # which a killed worker would leave behind.
            *(unshare, "--pid", "--net", "--fork"),
            str(jailer),
            *("--id", self._id),
            *("--exec-file", str(self._firecracker)),
            *("--uid", str(self._user), "--gid", str(self._user)),
            *("--chroot-base-dir", str(self._base)),
            *("--resource-limit", f"fsize={largest_file}", "--resource-limit", "no-file=256"),
            *(self._cgroup_options() if has_cgroups() else ()),
            *("--", "--api-sock", API_SOCKET, "--level", "Warning"),
        ]

    def remove(self) -> None:
        """Delete the chroot and the cgroup, once the process has ended. Idempotent."""
        while self._sockets:
            os.close(self._sockets.popitem()[1])
        shutil.rmtree(self._root.parent, ignore_errors=True)
        for folder in (self._root.parent.parent, self._base, CGROUP_ROOT / CGROUP_PARENT / self._id):
            with suppress(OSError):
                folder.rmdir()

    def _cgroup_options(self) -> list[str]:
        config = self._config
        limits = {
            # Writing a snapshot charges the cgroup for a second copy of RAM, as page cache.
            "memory.max": (2 * config.memory_mib + 64) * _MIB,
            # Half a core beyond the vCPUs, for the thread that emulates devices.
            "cpu.max": f"{config.cpus * 100_000 + 50_000} 100000",
            "pids.max": config.cpus + 16,
        }
        options = ["--cgroup-version", "2", "--parent-cgroup", CGROUP_PARENT]
        for name, value in limits.items():
            options += ["--cgroup", f"{name}={value}"]
        return options


def has_cgroups() -> bool:
    """Whether this process may limit memory, CPU and threads through cgroup v2."""
    return has_controllers(CGROUP_ROOT) and os.access(CGROUP_ROOT, os.W_OK)


def has_controllers(cgroup_root: Path) -> bool:
    controllers = cgroup_root / "cgroup.controllers"
    if not controllers.exists():
        return False
    return {"cpu", "memory", "pids"} <= set(controllers.read_text().split())


def remove_abandoned_cgroups() -> None:
    """Remove the cgroups that killed workers left. The kernel refuses for one that still has a process."""
    for cgroup in (CGROUP_ROOT / CGROUP_PARENT).glob("*/"):
        with suppress(OSError):
            # Another worker's jailer may be about to enter a new one.
            if time.time() - cgroup.stat().st_mtime > 60:
                cgroup.rmdir()
