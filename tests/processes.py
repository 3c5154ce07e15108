"""What the kernel says of processes that a test started."""

import contextlib
import os
from pathlib import Path


def state(pid):
    """R, S, T (stopped) and so on. Z stands for any process that has ended, reaped or not."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def command_line(pid):
    """Its arguments, each ended by a zero byte. Empty once it has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


def alive(pids):
    return [pid for pid in pids if state(pid) not in "ZX"]


def vmms(home):
    """The VMM processes that belong to a PERDURE_HOME."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text().startswith(("qemu", "firecracker")):
                places = [os.readlink(link) for link in (process / "cwd", *(process / "fd").iterdir())]
                if any(str(home) in text for text in (*places, (process / "cmdline").read_text())):
                    found.append(int(process.name))
    return found
