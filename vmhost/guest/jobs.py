"""A job: a command that runs beside the agent's requests, so that its VM can be snapshotted in the middle."""

import threading
import time

from perdure.vmhost.guest.commands import Commands, Running
from perdure.vmhost.guest.frames import Header


class Job:
    """One command, which the host asks about again and again until it has ended."""

    def __init__(self, key: str, commands: Commands, running: Running, changed: threading.Event) -> None:
        self.key = key
        self.running = running
        self.result: tuple[Header, bytes] | None = None
        # The host has been told the result, so no more of the job's requests are held.
        self.reported = False
        self._commands = commands
        self._changed = changed
        self._thread = threading.Thread(target=self._wait, daemon=True)
        self._thread.start()

    def _wait(self) -> None:
        self.result = self._commands.wait(self.running)
        self._changed.set()

    def kill(self) -> None:
        self._commands.interrupt()
        self._thread.join()
        self.reported = True

    def would_notice(self, new_time_ns: int) -> bool:
        """Whether setting the clock to this could make a timeout of the job run out."""
        return not self.reported and abs(new_time_ns - time.time_ns()) > 2 * 10**9
