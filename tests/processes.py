"""What the kernel says of processes that a test started."""

from pathlib import Path


def state(pid):
    """R, S, T (stopped) and so on. Z stands for any process that has ended, reaped or not."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def alive(pids):
    return [pid for pid in pids if state(pid) not in "ZX"]
