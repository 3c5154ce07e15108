"""Runs shell commands in the guest, each in a cgroup, so that all it starts can be killed or frozen."""

import contextlib
import fcntl
import os
import select
import signal
import threading
import time

from perdure.vmhost.guest.environment import ENVIRONMENT, SHELL
from perdure.vmhost.guest.frames import Header
from perdure.vmhost.guest.output import Output

CGROUPS = "/sys/fs/cgroup"
WORK = f"{CGROUPS}/work"
WORKSPACE = "/workspace"
# Linux refuses an argument of 128 KiB.
_LONGEST_ARGUMENT = 100_000
_SCRIPT = "/run/perdure/command"
_FREEZE_SECONDS = 30


class Running:
    """A command that has been started."""

    def __init__(self, pipe: int, cgroup: str, timeout: float, output: Output) -> None:
        self.pipe, self.cgroup, self.output = pipe, cgroup, output
        self.started = time.monotonic()
        self.deadline = self.started + timeout

    def freeze(self, frozen: bool) -> None:
        # Its cgroup is gone once it has ended.
        with contextlib.suppress(FileNotFoundError):
            _write(f"{self.cgroup}/cgroup.freeze", str(int(frozen)))


class Commands:
    def __init__(self) -> None:
        os.makedirs(WORK, exist_ok=True)
        # A fork bomb must leave the agent room for its own threads.
        with open("/proc/sys/kernel/threads-max") as most:
            _write(f"{CGROUPS}/cgroup.subtree_control", "+pids")
            _write(f"{WORK}/pids.max", str(min(int(most.read()) // 2, 16384)))
        self._count = 0
        self._spawning = threading.Lock()
        self._spawned = threading.Event()
        self._shell = 0
        self._exits, self._exit_writer = os.pipe()
        threading.Thread(target=self._reap, daemon=True).start()

    def start(self, command: bytes, env: dict[str, str], timeout: float, limit: int) -> Running:
        """Start a command. The one before it must have been waited for."""
        pipe = self._spawn(command, env)
        return Running(pipe, f"{WORK}/{self._count}", timeout, Output(limit, f"output-{self._count}.log"))

    def wait(self, running: Running) -> tuple[Header, bytes]:
        """Collect a command's output until it ends, and return its result."""
        pipe, output, deadline = running.pipe, running.output, running.deadline
        timed_out = False
        watched = [pipe, self._exits]
        while True:
            wait = None if timed_out else min(3600, max(0, deadline - time.monotonic()))
            ready = select.select(watched, [], [], wait)[0]
            if self._exits in ready:
                break
            if pipe in ready:
                data = os.read(pipe, 65536)
                output.add(data)
                if not data:
                    watched.remove(pipe)
            if not timed_out and time.monotonic() >= deadline:
                timed_out = True
                self.interrupt()
        exit_code = os.read(self._exits, 1)[0]
        self._finish(pipe, output)
        kept = output.value()
        return {
            "exit_code": 124 if timed_out else exit_code,
            "timed_out": timed_out,
            "seconds": time.monotonic() - running.started,
            "truncated": output.total > len(kept),
            "printed": output.total,
            "saved": output.saved,
            "saved_bytes": output.saved_bytes,
        }, kept

    def interrupt(self) -> None:
        """Kill the running command and all that it started."""
        with contextlib.suppress(OSError):
            if self._shell:
                _write(f"{WORK}/{self._count}/cgroup.kill", "1")

    def freeze(self) -> None:
        _write(f"{WORK}/cgroup.freeze", "1")
        deadline = time.monotonic() + _FREEZE_SECONDS
        while time.monotonic() < deadline:
            with open(f"{WORK}/cgroup.events", "rb") as events:
                if b"frozen 1" in events.read():
                    return
            time.sleep(0.002)

    def thaw(self) -> None:
        _write(f"{WORK}/cgroup.freeze", "0")

    def _spawn(self, command: bytes, env: dict[str, str]) -> int:
        if b"\0" in command:
            raise ValueError("the command contains a NUL character")
        if len(command) > _LONGEST_ARGUMENT:
            with open(_SCRIPT, "wb") as script:
                script.write(command)
            command = b". " + _SCRIPT.encode()
        os.chdir(WORKSPACE)
        self._count += 1
        os.mkdir(f"{WORK}/{self._count}")
        reader, writer = os.pipe()
        # A child is born in its parent's cgroup, so the agent steps in for that moment.
        _write(f"{WORK}/{self._count}/cgroup.procs", "0")
        try:
            with self._spawning:
                self._shell = os.posix_spawn(
                    SHELL,
                    [os.path.basename(SHELL).encode(), b"-c", command],
                    {**ENVIRONMENT, **env},
                    file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1), (os.POSIX_SPAWN_DUP2, writer, 2)],
                    setsid=True,
                    setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
                )
        except BaseException:
            os.close(reader)
            raise
        finally:
            _write(f"{CGROUPS}/cgroup.procs", "0")
            os.close(writer)
        self._spawned.set()
        return reader

    def _finish(self, pipe: int, output: Output) -> None:
        """Take what the pipe holds now. Background processes may keep it open and write for ever."""
        if select.select([pipe], [], [], 0)[0]:
            output.add(os.read(pipe, fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))
        try:
            os.rmdir(f"{WORK}/{self._count}")
        except OSError:
            threading.Thread(target=_drain, args=(pipe, f"{WORK}/{self._count}"), daemon=True).start()
        else:
            os.close(pipe)

    def _reap(self) -> None:
        """As process 1, the agent inherits every orphan."""
        while True:
            try:
                pid, status = os.wait()
            except ChildProcessError:
                self._spawned.wait()
                self._spawned.clear()
                continue
            with self._spawning:
                if pid == self._shell:
                    self._shell = 0
                    code = os.waitstatus_to_exitcode(status)
                    os.write(self._exit_writer, bytes([code if code >= 0 else 128 - code]))


def _drain(pipe: int, cgroup: str) -> None:
    """Discard later output, since closing the pipe would kill a background process that prints."""
    while os.read(pipe, 65536):
        pass
    os.close(pipe)
    with contextlib.suppress(OSError):
        os.rmdir(cgroup)


def _write(path: str, text: str) -> None:
    file = os.open(path, os.O_WRONLY)
    try:
        os.write(file, text.encode())
    finally:
        os.close(file)
