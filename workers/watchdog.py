"""Notices that code is blocking a worker's event loop, names it in the log, and sends heartbeats meanwhile.

Heartbeats normally come from the loop. Without them, Temporal would give all of this worker's calls to
another, and each `once` call among them would be in doubt.
"""

import asyncio
import contextlib
import sys
import threading
import traceback
from collections.abc import Iterator

from temporalio.bridge.proto import ActivityHeartbeat
from temporalio.worker import Worker

from perdure.logs import logger

_TICK_SECONDS = 0.5
_LOG_AFTER_SECONDS = 2.0
# Past this the loop is taken to be stuck for good, and its calls are better off elsewhere.
_LONGEST_SECONDS = 600.0
_FRAMES_SHOWN = 6


@contextlib.contextmanager
def watching(worker: Worker) -> Iterator[None]:
    """Enter this on the worker's event loop."""
    watchdog = _Watchdog(worker)
    thread = threading.Thread(target=watchdog.run, name="perdure-watchdog", daemon=True)
    thread.start()
    try:
        yield
    finally:
        watchdog.stopping.set()
        thread.join()


class _Watchdog:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._answered = threading.Event()
        self.stopping = threading.Event()

    def run(self) -> None:
        # Counted in ticks and not by the clock, so that a freeze of the whole process is not reported.
        blocked = 0.0
        self._answered.set()
        while not self.stopping.wait(_TICK_SECONDS) and not self._loop.is_closed():
            try:
                if self._answered.is_set():
                    if blocked >= _LOG_AFTER_SECONDS:
                        logger.warning("The event loop runs again, after about %.0f s.", blocked)
                    blocked = 0.0
                    self._answered.clear()
                    self._loop.call_soon_threadsafe(self._answered.set)
                else:
                    blocked += _TICK_SECONDS
                    self._while_blocked(blocked)
            except Exception:
                logger.exception("The watchdog of the event loop failed, and goes on.")

    def _while_blocked(self, blocked: float) -> None:
        if blocked < _LONGEST_SECONDS:
            self._send_heartbeats()
        if blocked == _LOG_AFTER_SECONDS:
            logger.warning(
                self._describe_blocker(blocked, "In async code, await what is slow, or use a plain `def`.")
            )
        elif blocked == _LONGEST_SECONDS:
            logger.error(
                self._describe_blocker(blocked, "This worker's calls now go to other workers. Restart it.")
            )

    def _describe_blocker(self, blocked: float, advice: str) -> str:
        """Return a message with the loop's current stack. It shows lines of source code, and no values."""
        task = asyncio.current_task(self._loop)
        frames = traceback.format_stack(sys._current_frames()[self._loop_thread], _FRAMES_SHOWN)
        who = task.get_name() if task else "A callback"
        return f"{who} has blocked the event loop for {blocked:g} s. {advice}\n{''.join(frames).rstrip()}"

    def _send_heartbeats(self) -> None:
        """Send a heartbeat for each of Perdure's running activities, from this thread.

        This uses the SDK's internals. Its public call needs the event loop, and a heartbeat sent through a
        client would not reset the timeout that the SDK's core keeps for itself.
        """
        activities = self._worker._activity_worker
        for token, running in activities._running_activities.copy().items() if activities else ():
            info = running.info
            # A plugin's host has activities of its own, whose details an empty heartbeat would erase.
            if info and info.activity_type.startswith("perdure.") and not info.is_local and not running.done:
                self._worker._bridge_worker.record_activity_heartbeat(ActivityHeartbeat(task_token=token))
