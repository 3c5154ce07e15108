"""One pass of a workflow over a run: calling activities, sleeping, and pausing for continue-as-new.

The workflow keeps nothing that the ledger lacks. It asks an activity to settle a position, and the
activity answers from the ledger wherever it can. That one rule is what makes a replay, a reset, a
retry, a rollback and continue-as-new all safe.
"""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy

from perdure.messages import outcomes
from perdure.messages.activities import HEARTBEAT_TIMEOUT, Activity
from perdure.messages.inputs import ActivityInput, CallInput, Ending, NoteInput
from perdure.messages.outcomes import Outcome
from perdure.messages.plan import Message
from perdure.messages.requests import RequestKindName
from perdure.messages.runs import Opened
from perdure.workflows import ordering
from perdure.workflows.ordering import until

T = TypeVar("T")
# The outcomes after which a pass over the run goes on.
Answer = outcomes.Progressed | outcomes.Park | outcomes.Wait | outcomes.Blocked

# Activities bound their own tries and time, in the ledger. What reaches this policy is a lost worker
# or database, which is worth retrying for ever, and soon.
_RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.25), maximum_interval=timedelta(seconds=2))
_UNBOUNDED = timedelta(days=365)
ACTIVITY_OPTIONS: dict[str, Any] = {
    "retry_policy": _RETRY,
    "start_to_close_timeout": _UNBOUNDED,
    "cancellation_type": workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
}
# Temporal refuses a workflow more than 2,000 pending activities, and the workflow then never moves again.
_MOST_IN_FLIGHT = 500
# These are counted apart, since the commands in flight may be waiting for the memory that they free.
_FREEING_VMS = (Activity.VM_CHECKPOINT, Activity.VM_PARK, Activity.VM_RELEASE)


class Halt(Exception):
    """The run, or one item of it, stops here. `entry` holds what must stay out of Temporal."""

    def __init__(self, status: Ending, message: str, entry: int | None = None) -> None:
        super().__init__(message)
        self.status, self.message, self.entry = status, message, entry


class Reload(Exception):
    """The run was rolled back, cancelled or ended during this pass, so it must be opened again."""


@dataclass(frozen=True)
class Sleeper:
    """A step that waits: for the request or event `on`, or for whatever `reason` says."""

    path: str
    on: str | None
    request: RequestKindName | None
    reason: str


async def run_local(activity: Activity, message: Message, summary: str | None = None) -> Any:
    """Run a local activity that must not be held up or cancelled with the steps."""
    handle = workflow.start_local_activity(
        activity.value, message.pack(), summary=summary, **ACTIVITY_OPTIONS
    )
    return await ordering.current().result(handle)


class Execution:
    """What the workflow knows during one pass over a run, and its way of calling activities."""

    def __init__(self, opened: Opened, changed: Callable[[], None]) -> None:
        assert opened.at and opened.plan
        self.opened = opened
        self.plan = opened.plan
        self.done = set(opened.progress.done)
        # For each step under way, the last ledger entry that its activities have reported.
        self.clocks: dict[str, int] = {}
        self.sleepers: list[Sleeper] = []
        self.blocked: dict[str, str] = {}
        # Called when what Temporal shows of the run is out of date.
        self.changed = changed
        # While this is true no activity starts, so that the workflow can continue as new.
        self.paused = False
        self.in_flight = 0
        # The most activities and sleeping steps that there have been at once.
        self.widest = 0
        self._run = opened.at
        self._room = asyncio.Semaphore(_MOST_IN_FLIGHT)
        self._room_to_free_vms = asyncio.Semaphore(_MOST_IN_FLIGHT)

    def at(self, path: str, turn: int | None = None) -> ActivityInput:
        """The activity input for a step of this run, or for one of an agent's turns."""
        return self._run.replace(path=path, turn=turn)

    async def call(
        self, activity: Activity, at: ActivityInput, summary: str, *, local: bool, **routing: Any
    ) -> Answer:
        """Run one activity. Raises `Reload` or `Halt` if its outcome ends this pass over the run."""
        outcome = await self._run_activity(activity, at, summary, local, routing)
        if outcome.clock:
            self.clocks[at.path] = max(outcome.clock, self.clocks.get(at.path, 0))
        match outcome:
            case outcomes.Busy():
                return await self.call(activity, at, summary, local=False, **routing)
            case outcomes.Restart():
                raise Reload
            case outcomes.Failed() | outcomes.Rejected():
                raise Halt(outcome.state, outcome.message, outcome.entry)
            case _:
                return outcome

    async def _wait_for_slot(self, activity: Activity) -> asyncio.Semaphore | None:
        """Wait until an activity may start, first come first served.

        Returns the semaphore to release when the activity has ended, if one was taken.
        """
        room = self._room_to_free_vms if activity in _FREEING_VMS else self._room
        limited = not room.locked() or workflow.patched("limit-activities-in-flight")
        if limited:
            await room.acquire()
        try:
            if self.paused:
                await until(lambda: not self.paused)
        except asyncio.CancelledError:
            if limited:
                room.release()
            raise
        return room if limited else None

    async def _run_activity(
        self, activity: Activity, at: ActivityInput, summary: str, local: bool, routing: dict[str, Any]
    ) -> Outcome:
        room = await self._wait_for_slot(activity)
        packed = at.replace(clock=self.clocks.get(at.path, 0)).pack()
        if local:
            handle = workflow.start_local_activity(
                activity.value, packed, summary=summary, **ACTIVITY_OPTIONS
            )
            result = ordering.current().in_turn(handle)
        else:
            routing.setdefault("heartbeat_timeout", HEARTBEAT_TIMEOUT)
            result = handle = workflow.start_activity(
                activity.value, packed, summary=summary, **ACTIVITY_OPTIONS, **routing
            )
            ordering.current().read_history()
        self.in_flight += 1
        self.widest = max(self.widest, self.in_flight + len(self.sleepers))
        result.add_done_callback(partial(self._activity_ended, room))
        try:
            # Shielded, because an activity that completes despite a cancellation would swallow it.
            return outcomes.unpack(await asyncio.shield(result))
        except asyncio.CancelledError:
            handle.cancel()
            raise

    def _activity_ended(self, room: asyncio.Semaphore | None, handle: "asyncio.Future[Any]") -> None:
        self.in_flight -= 1
        if room:
            room.release()
        if not handle.cancelled():
            # Retrieve the exception, so that asyncio does not report it as never retrieved.
            handle.exception()

    async def note(self, at: ActivityInput, reason: str | None) -> None:
        """Record why a position is blocked, or with None that it no longer is."""
        call = at.call if isinstance(at, CallInput) else None
        await self.call(Activity.NOTE, NoteInput(**at.shared(), call=call, reason=reason), "note", local=True)
        if reason:
            self.blocked[at.path] = reason
        else:
            self.blocked.pop(at.path, None)
        self.changed()

    def finish(self, path: str) -> None:
        """Mark a step as done, so that this pass does not run it again."""
        self.done.add(path)
        self.clocks.pop(path, None)


async def together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run all at once. If one fails, the others are cancelled and waited for."""
    coroutines = list(work)
    if len(coroutines) == 1:
        return [await coroutines[0]]
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        return await asyncio.gather(*tasks)
    except (Exception, asyncio.CancelledError):
        await stop(tasks)
        raise


async def stop(tasks: Iterable["asyncio.Task[Any]"]) -> None:
    """Cancel the tasks, and wait until they have ended."""
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def wait_for(condition: Callable[[], bool], seconds: float | None, summary: str) -> bool:
    """Wait for a condition, for at most `seconds`. Returns whether it came true."""
    task = asyncio.current_task()
    assert task
    cancellations = task.cancelling()
    with contextlib.suppress(TimeoutError):
        await until(condition, seconds, summary)
    # On Python 3.11, a wait with a timeout swallows a cancellation that comes just as the wait ends.
    if task.cancelling() > cancellations and workflow.patched("stop-when-woken-and-cancelled"):
        raise asyncio.CancelledError
    return condition()
