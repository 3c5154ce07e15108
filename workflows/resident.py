"""A resident's workflow. It only sleeps and starts tasks: the queue and triggers are in PostgreSQL."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import Priority, RawValue, RetryPolicy
from temporalio.exceptions import ApplicationError, ChildWorkflowError, WorkflowAlreadyStartedError

from perdure.messages.activities import WORKFLOW_TASK_TIMEOUT
from perdure.messages.plan import Message
from perdure.messages.residents import RESIDENT_WORKFLOW, TASK_WORKFLOW, Advance, Next, ResidentActivity
from perdure.messages.runs import Carry, Receipt, Signal
from perdure.messages.signals import WAKE
from perdure.workflows import ordering
from perdure.workflows.execution import wait_for
from perdure.workflows.pipeline import PipelineWorkflow

_REFUSALS_KEPT = 20
_RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.25), maximum_interval=timedelta(seconds=30))
# A task is normally awaited as a child. One that someone else started must be polled, at these intervals.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 300.0
# A longer sleep is taken in parts, since Temporal bounds a timer.
_LONGEST_SLEEP = 365 * 86_400.0
# Past this many events, the workflow continues as new even during a task, which it must then poll.
_LONGEST_HISTORY = 8000


class _Carried(Message):
    """What an execution takes over from the one before it."""

    refused: list[dict[str, Any]] = []  # noqa: RUF012
    # Whether the previous execution's history holds the bodies of signals, and so must be deleted.
    signalled: bool = False


@workflow.defn(name=RESIDENT_WORKFLOW, sandboxed=False, failure_exception_types=[RuntimeError, ValueError])
class ResidentWorkflow:
    """Records a resident's signals, and runs its tasks one at a time as child workflows."""

    def __init__(self) -> None:
        self._signals: deque[Signal] = deque()
        self._count = 0
        self._woken = False
        self._refused: list[dict[str, Any]] = []
        self._next = Next()

    @workflow.signal(dynamic=True, description="message or event")
    def signal(self, name: str, body: Sequence[RawValue]) -> None:
        self._woken = True
        if name == WAKE:
            return
        self._count += 1
        try:
            [value] = [workflow.payload_converter().from_payload(each.payload) for each in body]
        except Exception:
            value = None
        self._signals.append(
            Signal(name=name, id=f"{workflow.info().original_execution_run_id}:{self._count}", body=value)
        )

    @workflow.query(name="status", description="The task under way, and refused signals")
    def status(self) -> dict[str, Any]:
        return {"task": self._next.workflow_id or None, "refused": self._refused}

    @workflow.run
    async def run(self, carried: Any = None) -> None:
        self._order = ordering.begin()
        kept = _Carried.model_validate(carried or {})
        self._refused = kept.refused
        request = Advance(drop=workflow.info().continued_run_id if kept.signalled else None)
        # After continuing as new because of signals, run one task before doing so again. Otherwise a stream
        # of signals would hold the task up for ever.
        task_goes_first, pause = kept.signalled, _FIRST_PAUSE
        while True:
            await self._record_signals()
            self._woken = False
            self._next = Next.model_validate(await _run_activity(ResidentActivity.ADVANCE, request))
            request = Advance()
            if self._next.problem:
                raise ApplicationError(self._next.problem, type="not_found", non_retryable=True)
            # Signals' bodies are in this history. The next execution deletes it.
            signalled = self._count and not (task_goes_first and self._next.task)
            if signalled or self._order.history_length > self._next.history_events:
                await self._continue_as_new()
            task_goes_first = False
            if self._next.task is None:
                await self._sleep(self._next.seconds)
            elif await self._run_task(self._next):
                request, pause = Advance(ended=self._next.task), _FIRST_PAUSE
            else:
                await self._sleep(pause)
                pause = min(pause * 1.5, _LONGEST_PAUSE)

    async def _sleep(self, seconds: float | None) -> None:
        await wait_for(
            lambda: self._woken or bool(self._signals), seconds and min(seconds, _LONGEST_SLEEP), "idle"
        )

    async def _record_signals(self) -> None:
        """Record the queued signals in PostgreSQL, and keep the latest refusals for the `status` query."""
        while self._signals:
            signal = self._signals.popleft()
            receipt = Receipt.model_validate(await _run_activity(ResidentActivity.POST, signal))
            if receipt.code:
                refusal = {"signal": signal.name[:100], "code": receipt.code, "reason": receipt.reason}
                refusal["at"] = workflow.now().isoformat()
                self._refused = [*self._refused, refusal][-_REFUSALS_KEPT:]

    async def _run_task(self, task: Next) -> bool:
        """Run the task's workflow to its end. Returns False if that workflow is running already."""
        try:
            child = await workflow.start_child_workflow(
                TASK_WORKFLOW,
                args=[None, {"perdure": Carry().pack()}],
                id=task.workflow_id,
                task_timeout=WORKFLOW_TASK_TIMEOUT,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                priority=Priority(fairness_key=task.tenant),
            )
        except WorkflowAlreadyStartedError:
            return False
        while not child.done():
            await ordering.until(lambda: child.done() or bool(self._signals) or self._history_is_full())
            await self._record_signals()
            if self._history_is_full():
                await self._continue_as_new()
        # The child's error is ignored, because the ledger records how the task ended.
        with contextlib.suppress(ChildWorkflowError, asyncio.CancelledError):
            child.result()
        return True

    def _history_is_full(self) -> bool:
        return self._order.history_size > 20 * 2**20 or self._order.history_length > _LONGEST_HISTORY

    async def _continue_as_new(self) -> None:
        # No await may come between the last look at the signals and the end, or one could be lost.
        await self._record_signals()
        kept = _Carried(refused=self._refused, signalled=bool(self._count))
        workflow.continue_as_new(kept.pack(), task_timeout=WORKFLOW_TASK_TIMEOUT)


async def _run_activity(activity: ResidentActivity, message: Message) -> Any:
    handle = workflow.start_local_activity(
        activity.value,
        message.pack(),
        start_to_close_timeout=timedelta(minutes=10),
        retry_policy=_RETRY,
        # Longer pauses become timers, so that an outage does not keep a worker from stopping.
        local_retry_threshold=timedelta(seconds=2),
    )
    return await ordering.current().result(handle)


@workflow.defn(name=TASK_WORKFLOW, sandboxed=False)
class TaskWorkflow(PipelineWorkflow):
    """An ordinary run, but it returns nothing: Temporal would copy a result to the resident's history."""

    @workflow.init
    def __init__(self, input: Any, carry: Any) -> None:
        super().__init__([input, carry])

    @workflow.run
    async def run(self, input: Any, carry: Any) -> None:
        await self.main()


RESIDENT_WORKFLOWS: list[type] = [ResidentWorkflow, TaskWorkflow]
