"""One pass of a framework's loop, as a task beside the activity that answers its calls.

A call that can't be answered now is left waiting for ever, and the task is cancelled. So nothing is raised
inside the loop that the framework or a tool could catch, and go on from.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from temporalio import activity

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import code_does_not_fit, try_again
from perdure.activities.hosted.dependencies import Dependencies
from perdure.activities.hosted.record import Record
from perdure.definitions import Hosted
from perdure.frameworks import interface
from perdure.messages.outcomes import Outcome, PendingCall

T = TypeVar("T")

# Once one call must wait, the loop has this long to ask for those beside it. It has longer if a reply is
# known to hold more, but not for ever, since a framework may run them in order or not at all.
_GRACE_SECONDS = 0.05
_LONG_GRACE_SECONDS = 2.0
# The loop's own code may take this long between two calls.
STUCK_SECONDS = 300.0
_CLEAN_UP_SECONDS = 10.0

# The loop whose call the current task is answering.
answering: contextvars.ContextVar["Loop | None"] = contextvars.ContextVar("perdure_loop", default=None)


@dataclass(frozen=True)
class Asked:
    """A tool call that the loop has asked for, and the context variables of the task that asked."""

    call: interface.ToolCall
    turn: int
    index: int
    variables: contextvars.Context


@dataclass(frozen=True)
class ModelFailure:
    """The last attempt at a turn raised `error`, and the loop has not made another."""

    turn: int
    error: Exception


Halt = Outcome | ModelFailure | BaseException


class Loop:
    """Runs a hosted agent's loop. With `upto`, it only replays, and no further than that turn."""

    def __init__(self, ctx: ActivityContext, hosted: Hosted, record: Record, upto: int | None) -> None:
        self.ctx, self.hosted, self.record, self.upto = ctx, hosted, record, upto
        self.deps = Dependencies(None, None)
        # Tool calls by position: those under way, and the reads, which an approval may need made again.
        self.asked: dict[str, Asked] = {}
        # The positions whose replies or results the loop has been given.
        self.answered: set[str] = set()
        # The positions of the tool calls that this pass has made itself.
        self.made: set[str] = set()
        self.failures: dict[str, ModelFailure] = {}
        # The calls that only the workflow can take further, and whatever else has stopped the loop.
        self.pending: list[PendingCall] = []
        self.halts: list[Halt] = []
        # By lane, the calls of its last reply that the loop has not asked for, or whose agents are running.
        self.expected: dict[str, set[int]] = {}
        # Held from the choice of a new turn's number until its intent is committed. Whoever writes a turn has
        # then seen all before it, so two workers can't give one model call two turns.
        self.numbering = asyncio.Lock()
        self.output: Any = None
        self.error: BaseException | None = None
        self._variables = contextvars.copy_context()
        self._variables.run(answering.set, self)
        self._serving: set[asyncio.Task[Any]] = set()
        self._changed = asyncio.Event()

    def start(self, run: Callable[[], Awaitable[Any]]) -> None:
        async def guarded() -> None:
            try:
                self.output = await run()
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                self.error = error

        name = f"The loop of {self.ctx.path}, in the run {self.ctx.run.id!r},"
        self._task = asyncio.create_task(guarded(), name=name, context=self._variables.copy())
        self._task.add_done_callback(lambda _: self._changed.set())

    @property
    def has_ended(self) -> bool:
        return self._task.done()

    # For the loop's tasks.

    async def admit(self) -> None:
        """Begin to answer a call, unless the loop has been stopped."""
        if asyncio.get_running_loop() is not self._task.get_loop():
            raise interface.Unsupported(
                "a tool runs its agent in a thread. Make it async, and await the agent"
            )
        self._changed.set()
        # A long replay must not keep the activity's heartbeats from being sent.
        await asyncio.sleep(0)
        if self.halts:
            await self.hang()

    async def serve(self, work: Coroutine[Any, Any, T]) -> T:
        """Do Perdure's part of a call in a task of its own, which the framework can't cancel."""
        if activity.is_worker_shutdown():
            work.close()
            await self.halt(try_again("The worker is stopping, so another goes on with the loop.", 0.1))
        task = asyncio.create_task(work, context=self._variables.copy())
        self._serving.add(task)
        task.add_done_callback(self._served)
        await asyncio.wait([task])
        return await self.hang() if task.cancelled() or task.exception() else task.result()

    def _served(self, task: "asyncio.Task[Any]") -> None:
        self._serving.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.halts.append(error)
        self._changed.set()

    async def halt(self, why: Halt) -> NoReturn:
        self.halts.append(why)
        await self.hang()

    async def hang(self) -> NoReturn:
        self._changed.set()
        while True:
            await asyncio.Future()

    def enter(self, variables: contextvars.Context) -> None:
        """Give the current task what the framework has set in `variables`, so that it can make a call."""
        for variable, value in variables.items():
            if self._variables.get(variable, ...) is not value:
                variable.set(value)
        interface.current_lane.set(None)

    def skipped(self, positions: Iterable[str]) -> Halt | None:
        """Why the loop may not go on, if it has not been given the answers at all of these positions."""
        if not (missing := sorted(set(positions) - self.answered)):
            return None
        if failure := next(filter(None, map(self.failures.get, missing)), None):
            return failure
        tool = self.record.tool_at(missing[0])
        return self.differs(missing[0], f"it went on without the call of {tool or 'a tool or a model'}")

    def differs(self, position: str, how: str) -> Exception:
        """The error for a loop that departs from its record. `how` must hold no text from a model."""
        return code_does_not_fit(f"The loop of {self.ctx.path} differs from its record at {position}: {how}.")

    # For the activity.

    async def until_stopped(self) -> None:
        """Wait until the loop has ended or can get no further, and no call is under way."""
        while self._serving or not self.has_ended:
            if not await self._change(None if self._serving else self._patience()):
                return

    def _patience(self) -> float:
        if self.halts:
            return _GRACE_SECONDS
        if self.pending:
            return _LONG_GRACE_SECONDS if any(self.expected.values()) else _GRACE_SECONDS
        return STUCK_SECONDS

    async def reach(self, position: str) -> Asked | None:
        """Wait until the loop has asked for the call at this position. None if it does not."""
        while position not in self.asked and not (self.has_ended or self.halts):
            if not await self._change(STUCK_SECONDS):
                break
        return self.asked.get(position)

    async def _change(self, seconds: float | None) -> bool:
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._changed.wait()
        # The timer also runs out when other work has held the event loop up.
        return self._changed.is_set()

    async def aclose(self) -> None:
        """Stop the loop. Its calls end first, since an effect may finish and may need the loop's sessions."""
        self.halts.append(asyncio.CancelledError())
        try:
            for task in self._serving:
                task.cancel()
            await asyncio.gather(*self._serving, return_exceptions=True)
        finally:
            self._task.cancel()
            await asyncio.wait([self._task], timeout=_CLEAN_UP_SECONDS)
