"""A person's shell in the guest, on a terminal or on pipes."""

import contextlib
import fcntl
import os
import select
import signal
import struct
from typing import NoReturn

from perdure.vmhost.guest.commands import WORK, WORKSPACE
from perdure.vmhost.guest.environment import ENVIRONMENT, SHELL

_TIOCSCTTY, _TIOCSWINSZ = 0x540E, 0x5414
# More than a pipe or a terminal holds. Whatever follows that after the shell's end is a background process's.
_LAST_BYTES = 256 * 1024


class Shell:
    """Runs `command`, or with none reads commands. With `size`, rows and columns, it has a terminal."""

    def __init__(self, name: str, command: bytes, size: list[int] | None, term: str) -> None:
        self._cgroup = f"{WORK}/{name}"
        os.mkdir(self._cgroup)
        self._terminal = size is not None
        self._errors: int | None = None
        if size:
            self._output, theirs = os.openpty()
            self._input: int | None = self._output
            self.resize(*size)
            standard = [theirs] * 3
        else:
            (stdin, self._input), (self._output, stdout), (self._errors, stderr) = (os.pipe() for _ in "012")
            standard = [stdin, stdout, stderr]
        self._exit, exit_writer = os.pipe()
        self._left = {False: _LAST_BYTES, True: _LAST_BYTES}
        if os.fork() == 0:
            self._supervise(command, term, standard, exit_writer)
        for each in {*standard, exit_writer}:
            os.close(each)

    def read(self, errors: bool) -> bytes:
        """Return the next output, or none once the shell has ended and all that it wrote has been read."""
        file = self._errors if errors else self._output
        if file is None or self._left[errors] <= 0:
            return b""
        ended = self._exit in select.select([file, self._exit], [], [])[0]
        if not select.select([file], [], [], 0)[0]:
            return b""
        try:
            data = os.read(file, 65536)
        except OSError:
            # This is how a terminal says that nobody has it open.
            return b""
        self._left[errors] -= len(data) * ended
        return data

    def write(self, data: bytes) -> None:
        """Send input. With none, end it, unless it is a terminal's. Input that nobody reads is dropped."""
        if self._input is None:
            return
        if not data and not self._terminal:
            file, self._input = self._input, None
            os.close(file)
            return
        with contextlib.suppress(OSError):
            while data:
                data = data[os.write(self._input, data) :]

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self._output, _TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def wait(self) -> bytes:
        """Return the exit code as one byte, or none if it is not known."""
        return os.read(self._exit, 1)

    def close(self) -> None:
        for each in {self._input, self._output, self._errors, self._exit}:
            if each is not None:
                os.close(each)
        with contextlib.suppress(OSError):
            os.rmdir(self._cgroup)

    def _supervise(self, command: bytes, term: str, standard: list[int], exit_writer: int) -> NoReturn:
        """Be the shell's parent, and report its exit code. The agent's reaper would discard that."""
        try:
            with open(f"{self._cgroup}/cgroup.procs", "w") as members:
                members.write("0")
            for number, file in enumerate([*standard, exit_writer]):
                os.dup2(file, number, inheritable=number < 3)
            os.closerange(4, os.sysconf("SC_OPEN_MAX"))
            if (shell := os.fork()) == 0:
                self._become_shell(command, term)
            os.closerange(0, 3)
            code = os.waitstatus_to_exitcode(os.waitpid(shell, 0)[1])
            os.write(3, bytes([code if code >= 0 else 128 - code]))
        finally:
            os._exit(0)

    def _become_shell(self, command: bytes, term: str) -> NoReturn:
        try:
            os.setsid()
            if self._terminal:
                fcntl.ioctl(0, _TIOCSCTTY, 0)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            os.chdir(WORKSPACE)
            arguments = [os.path.basename(SHELL).encode(), *([b"-c", command] if command else [])]
            os.execve(SHELL, arguments, {**ENVIRONMENT, "TERM": term})
        except (OSError, ValueError) as error:
            os.write(2, f"The shell could not start: {error}\n".encode())
        finally:
            os._exit(126)
