"""A child process that can be killed, frozen and restarted, and that never outlives its parent."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from perdure.errors import SetupError
from perdure.logs import logger

PERDURE = (sys.executable, "-m", "perdure.workers.cli")

# A shell that kills the child when this process ends. It leads the child's process group, and reads a pipe
# that only we hold. However we end, even by SIGKILL, the pipe closes and the shell kills the group. It also
# kills the pids on the last line that it read, which are frozen descendants in other groups.
_REAPER_SCRIPT = "trap '' HUP INT TERM; while read -r line; do frozen=$line; done; kill -s KILL $frozen 0"


class Process:
    """One command. Its output is appended to `log`, or goes to our own if there is none."""

    stop_signal = signal.SIGTERM

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path] = (),
        *,
        log: Path | None = None,
        env: Mapping[str, str] | None = None,
        ready_text: str | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.name = name
        self.command = command
        self.log = log
        self.env = env
        self._ready_text = ready_text
        self._pass_fds = pass_fds
        self._child: subprocess.Popen[bytes] | None = None
        self._reaper: subprocess.Popen[bytes] | None = None
        self._frozen: list[int] = []
        self._log_offset = 0

    @property
    def pid(self) -> int:
        if self._child is None:
            raise SetupError(f"{self.name} was never started.")
        return self._child.pid

    @property
    def returncode(self) -> int | None:
        return self._child.poll() if self._child else None

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def output(self) -> str:
        """What the process has logged since it was last started."""
        if self.log is None:
            return ""
        with self.log.open("rb") as log:
            log.seek(self._log_offset)
            return log.read().decode(errors="replace")

    async def start(self) -> None:
        """Start the process, and return once it is ready."""
        self._spawn(pass_fds=self._pass_fds)
        await self._until_ready()

    async def wait(self) -> int:
        """Wait for the process to end, and return its exit code."""
        while self.running:
            await asyncio.sleep(0.02)
        return self.returncode or 0

    async def stop(self, grace: float = 20) -> None:
        """Ask the process to end, and kill it if it has not after `grace` seconds."""
        try:
            if self.running:
                self.thaw()
                self.send(self.stop_signal)
                try:
                    await asyncio.wait_for(self.wait(), grace)
                except TimeoutError:
                    logger.warning("%s did not stop within %g s, so it is killed.", self.name, grace)
        finally:
            self.kill()

    async def restart(self) -> None:
        """Kill the process if it is running, and start it again."""
        self.kill()
        await self.start()

    def send(self, number: signal.Signals) -> None:
        """Signal the process alone, and none of its children."""
        if self._child:
            self._child.send_signal(number)

    def kill(self) -> None:
        """SIGKILL the process and all that it started, as a power cut would."""
        if self.running:
            _signal_all(process_tree(self.pid), signal.SIGKILL)
        if self._reaper:
            self._reaper.communicate()
            self._reaper = None
        if self._child:
            self._child.wait()
        self._frozen = []

    def freeze(self) -> None:
        """SIGSTOP the process and all that it started."""
        # The parent stops first, so that it starts no child that we would miss.
        self.send(signal.SIGSTOP)
        self._note_frozen(process_tree(self.pid))
        _signal_all(self._frozen, signal.SIGSTOP)

    def thaw(self) -> None:
        """Let a frozen process go on."""
        _signal_all(self._frozen, signal.SIGCONT)
        self._note_frozen([])

    def _note_frozen(self, pids: list[int]) -> None:
        self._frozen = pids
        if self._reaper and self._reaper.stdin:
            with contextlib.suppress(BrokenPipeError):
                self._reaper.stdin.write(" ".join(map(str, pids)).encode() + b"\n")

    def _spawn(self, **options: Any) -> None:
        self.kill()
        self._reaper = subprocess.Popen(
            ["/bin/sh", "-c", _REAPER_SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            process_group=0,
        )
        with self.log.open("ab") if self.log else contextlib.nullcontext() as log:
            self._log_offset = log.tell() if log else 0
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.env,
                process_group=self._reaper.pid,
                **options,
            )

    async def _until_ready(self, limit: float = 120) -> None:
        # Wait for a line in its log, because a port that answers may belong to another process.
        deadline = time.monotonic() + limit
        while self._ready_text and self._ready_text not in self.output():
            if not self.running or time.monotonic() > deadline:
                self.kill()
                raise SetupError(f"{self.name} did not start: {self.last_words()} (see {self.log})")
            await asyncio.sleep(0.02)

    def last_words(self) -> str:
        """Return the end of the log, on one line."""
        return " ".join(self.output().splitlines()[-3:])[-600:]


def process_tree(root: int) -> list[int]:
    """Return a pid and the pids of all its descendants, parents first."""
    try:
        return [root, *(child.pid for child in psutil.Process(root).children(recursive=True))]
    except psutil.Error:
        # It has ended, or the system hides processes from us. Its process group is still killed.
        return [root]


def _signal_all(pids: list[int], number: signal.Signals) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
