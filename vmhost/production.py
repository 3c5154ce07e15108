"""Checks a machine against Firecracker's guide to production hosts. It only reads files.

What stops Firecracker from running is a failure. The rest are warnings, which are `ok` and have a fix.
"""

import re
import stat
from collections.abc import Sequence
from pathlib import Path

from perdure.vmhost.drivers.base import kernel_series
from perdure.vmhost.drivers.firecracker_jail import has_controllers
from perdure.vmhost.values import Finding

# Those on which Firecracker 1.16 is tested.
_KERNELS = ("5.10", "6.1", "6.18")
_CPU = "sys/devices/system/cpu"


def check(programs: Sequence[Path], folder: Path, cache: Path, root: Path = Path("/")) -> list[Finding]:
    """Check the machine whose /proc and /sys are under `root`. `folder` and `cache` need not exist yet."""
    folder, cache = folder.resolve(), cache.resolve()
    return [
        _kernel(root),
        _cgroups(root),
        _file_system(root, folder, cache),
        _owners(root, [*programs, folder, cache]),
        _swap(root),
        _smt(root),
        _page_merging(root),
        _cpu_flaws(root),
        _kernel_console(root),
        _vm_start(root),
    ]


def _kernel(root: Path) -> Finding:
    release = _read(root / "proc/sys/kernel/osrelease") or "unknown"
    if kernel_series(release) in _KERNELS:
        return Finding("Host kernel", True, release)
    fix = f"Use a series that it is tested on: {', '.join(_KERNELS)}."
    return Finding("Host kernel", True, f"Firecracker is not tested on {release}.", fix)


def _cgroups(root: Path) -> Finding:
    if has_controllers(root / "sys/fs/cgroup"):
        return Finding("Cgroups", True, "v2, with cpu, memory and pids")
    detail = "There is no cgroup v2 with cpu, memory and pids, so a VMM's use of them is not limited."
    return Finding("Cgroups", True, detail, "Boot with systemd.unified_cgroup_hierarchy=1.")


def _file_system(root: Path, folder: Path, cache: Path) -> Finding:
    name = "VM folder"
    point, options = _mount_of(root, folder)
    if forbidding := sorted(options & {"nodev", "noexec"}):
        detail = f"{point} is mounted {' and '.join(forbidding)}, so Firecracker can't run in its jail."
        return Finding(name, False, detail, "Remount it, or move PERDURE_VM_FOLDER.")
    if _mount_of(root, cache)[0] != point:
        detail = f"{folder} and {cache} are on two mounts, so every wake copies an image."
        return Finding(name, True, detail, "Put PERDURE_VM_FOLDER and PERDURE_CACHE on one.")
    return Finding(name, True, f"on {point}, with the cache")


def _owners(root: Path, paths: Sequence[Path]) -> Finding:
    """The jailer runs as root and trusts its paths, so whoever can replace a part of one can become root."""
    exposed = []
    for path in sorted({part for each in paths for part in (each, *each.parents)}):
        try:
            found = (root / path.relative_to("/")).stat()
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
        writable = found.st_mode & stat.S_IWOTH or (found.st_mode & stat.S_IWGRP and found.st_gid != 0)
        if found.st_uid != 0 or writable:
            exposed.append(str(path))
    if not exposed:
        return Finding("Jailer's paths", True, "only root can change them")
    detail = f"Users other than root can change {', '.join(exposed)}."
    return Finding("Jailer's paths", True, detail, "Use other paths, or `chown root` and `chmod go-w` these.")


def _swap(root: Path) -> Finding:
    areas = [line.split()[0] for line in _read(root / "proc/swaps").splitlines()[1:]]
    if not areas:
        return Finding("Swap", True, "off")
    detail = f"Guests' memory can be written to {', '.join(areas)}, and stay there."
    return Finding("Swap", True, detail, "Run `swapoff -a`, and take swap out of /etc/fstab.")


def _smt(root: Path) -> Finding:
    if _read(root / _CPU / "smt/active") != "1":
        return Finding("SMT", True, "off")
    detail = "Two tenants' guests can share a core, which opens side channels between them."
    return Finding("SMT", True, detail, "Boot with nosmt.")


def _page_merging(root: Path) -> Finding:
    if _read(root / "sys/kernel/mm/ksm/run") != "1":
        return Finding("Page merging", True, "off")
    detail = "KSM is on, and merged pages can show one guest what another has in memory."
    return Finding("Page merging", True, detail, "Write 2 to /sys/kernel/mm/ksm/run, and disable ksmtuned.")


def _cpu_flaws(root: Path) -> Finding:
    reports = {path.name: _read(path) for path in sorted((root / _CPU / "vulnerabilities").glob("*"))}
    fix = "Update the microcode and the kernel, and boot without mitigations=off."
    if not reports:
        return Finding("CPU flaws", True, "The kernel does not report on them.", fix)
    # A part can be open, as in "Mitigation: Retpolines; BHI: Vulnerable". SMT has a check of its own.
    open_flaws = [name for name, text in reports.items() if re.search(r"(?i)(?<!SMT )vulnerable", text)]
    if not open_flaws:
        return Finding("CPU flaws", True, "the kernel reports none as open")
    return Finding("CPU flaws", True, f"Not mitigated: {', '.join(open_flaws)}.", fix)


def _kernel_console(root: Path) -> Finding:
    arguments = _read(root / "proc/cmdline").split()
    serial = any(re.match(r"console=tty[A-Z]", each) for each in arguments)
    if not serial or any(re.fullmatch(r"quiet|loglevel=[0-4]", each) for each in arguments):
        return Finding("Kernel console", True, "quiet, or not a serial port")
    detail = "The host's kernel logs to a serial port, which can slow a wake."
    return Finding("Kernel console", True, detail, "Boot with quiet loglevel=1.")


def _vm_start(root: Path) -> Finding:
    """On Linux 6.1, KVM waits for a slow cgroup lock as it creates a VM, unless one of two options is set."""
    if (
        kernel_series(_read(root / "proc/sys/kernel/osrelease") or "unknown") != "6.1"
        or _read(root / "sys/module/kvm/parameters/nx_huge_pages") == "never"
        or "favordynmods" in _mount_of(root, Path("/sys/fs/cgroup"))[1]
    ):
        return Finding("VM start", True, "not slowed by Linux 6.1's cgroup lock")
    fix = "Run `mount -o remount,favordynmods /sys/fs/cgroup` at each boot."
    return Finding("VM start", True, "Linux 6.1 is slow to create a VM, and so to wake one.", fix)


def _mount_of(root: Path, path: Path) -> tuple[Path, set[str]]:
    """Return the mount point that holds `path`, and its options. A later mount hides an earlier one."""
    found: tuple[Path, set[str]] = Path("/"), set()
    for line in _read(root / "proc/mounts").splitlines():
        _, escaped, _, options, *_ = line.split(" ")
        point = Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped))
        if path.is_relative_to(point) and point.is_relative_to(found[0]):
            found = point, set(options.split(","))
    return found


def _read(path: Path) -> str:
    """Return a file's text, or "" if it can't be read, as when the kernel lacks the feature."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
