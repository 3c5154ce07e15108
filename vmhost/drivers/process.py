"""A VMM process that can't outlive its worker, with the end of its console kept in memory."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Sequence
from pathlib import Path

import psutil

from perdure.logs import logger

CONSOLE_BYTES = 256 * 1024
PID_FILE = "pid"
# How long a parent may take to pass its child's exit code on.
_REAP_SECONDS = 2.0
# When its child gets SIGKILL, the `unshare` of util-linux 2.38 prints this and exits with 1.
_CHILD_KILLED = b"unshare: sigprocmask unblock failed: Invalid argument\n"

# A shell wrapper that kills the VMM when its standard input closes. That is a pipe that only the worker
# holds, so it closes however the worker ends. A parent-death signal would not do: the kernel clears it when
# a jailer changes user.
_DIE_WITH_WORKER = '{ (read -r _ <&9; kill -KILL 0) >/dev/null 2>&1 & } 9<&0; exec "$@" </dev/null'


class Process:
    def __init__(self, child: asyncio.subprocess.Process, folder: Path) -> None:
        self.pid = child.pid
        self._child = child
        self._folder = folder
        self._console = bytearray()
        self._followed: int | None = None  # a pidfd
        self._child_was_killed = False
        self._watcher = asyncio.create_task(self._watch())

    @classmethod
    async def spawn(cls, argv: Sequence[str], folder: Path, pass_fds: Sequence[int] = ()) -> "Process":
        """Run `argv` in `folder`. Its output is the guest's console. `pass_fds` must not hold 9."""
        child = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _DIE_WITH_WORKER, "perdure-lifeline", *argv),
            cwd=folder,
            env={"PATH": os.environ.get("PATH", os.defpath)},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        process = cls(child, folder)
        try:
            (folder / PID_FILE).write_text(f"{child.pid} {_start_id(child.pid)}")
        except (OSError, psutil.NoSuchProcess) as error:
            # Without the file, as on a full disk, the process still ends with this worker.
            logger.info("Could not write the pid file in %s: %s", folder, error)
        return process

    def follow(self, pid: int) -> None:
        """Take `pid` for the VMM, where the program that was spawned runs it as a child and waits for it."""
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                self._followed = os.pidfd_open(pid)
                self.pid = pid

    @property
    def alive(self) -> bool:
        return not self._watcher.done()

    @property
    def exit_code(self) -> int | None:
        """The exit code, the negated number of the signal that ended the process, or None while it runs."""
        return -signal.SIGKILL if self._child_was_killed else self._child.returncode

    def console(self) -> str:
        return self._console.decode(errors="replace")

    def note(self, text: str) -> None:
        """Add a line of the host's own to the console."""
        self._console += f"\n{text}\n".encode()

    async def wait(self) -> None:
        await asyncio.shield(self._watcher)

    async def kill(self) -> None:
        if self.alive and self._followed is not None:
            # The VMM may be dying of something else, which only its parent's exit code can tell.
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._followed, signal.SIGKILL)
            await asyncio.wait([self._watcher], timeout=_REAP_SECONDS)
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
        await self.wait()

    async def _watch(self) -> None:
        assert self._child.stdout and self._child.stdin
        while data := await self._child.stdout.read(65536):
            self._console += data
            del self._console[:-CONSOLE_BYTES]
        self._child.stdin.close()
        if await self._child.wait() == 1 and self._console.endswith(_CHILD_KILLED):
            del self._console[-len(_CHILD_KILLED) :]
            self._child_was_killed = True
        if self._followed is not None:
            # Killed together with its parent, it may still be in its cgroup for a moment.
            await _until_ended(self._followed)
        (self._folder / PID_FILE).unlink(missing_ok=True)


async def _until_ended(pidfd: int) -> None:
    """Wait for a process that is not our child, and close its descriptor."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pidfd, ended.set)
    try:
        await ended.wait()
    finally:
        loop.remove_reader(pidfd)
        os.close(pidfd)


def kill_orphan(folder: Path) -> None:
    """End the VMM that an earlier worker left in `folder`, if that very process still runs."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess, ValueError):
        pid, birth = (folder / PID_FILE).read_text().split()
        if birth == _start_id(int(pid)):
            os.killpg(int(pid), signal.SIGKILL)
            logger.warning("Killed the VMM process %s, which an earlier worker left in %s.", pid, folder)
    (folder / PID_FILE).unlink(missing_ok=True)


def boot_id() -> str:
    """Return the kernel's random id for this boot. psutil has only the boot time, which is not stable."""
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _start_id(pid: int) -> str:
    """Return the boot and the clock tick at which a process started. A later one with its pid has others."""
    # Counted from the boot, because psutil's own times move whenever the system's clock is set.
    booted = psutil.boot_time()
    ticks = round((psutil.Process(pid).create_time() - booted) * os.sysconf("SC_CLK_TCK"))
    return f"{boot_id()}/{ticks}"
