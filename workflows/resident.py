"""A resident's workflow. Its queue and triggers are in PostgreSQL: this only sleeps, and starts tasks."""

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
from perdure.workflows.execution import wait_for
from perdure.workflows.pipeline import PipelineWorkflow

_REFUSALS_KEPT = 20
_RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.25), maximum_interval=timedelta(seconds=30))
# A task is waited for as a child. One that somebody else started can only be asked after.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 300.0
# A longer sleep is taken in parts, since Temporal bounds a timer.
_LONGEST_SLEEP = 365 * 86_400.0
# Past this, an execution rolls over even though it then loses sight of its child.
_CROWDED_HISTORY = 8000


class _Kept(Message):
    """What an execution takes over from the one before it."""

    refused: list[dict[str, Any]] = []  # noqa: RUF012
    # Its history holds the bodies of signals.
    signalled: bool = False


@workflow.defn(name=RESIDENT_WORKFLOW, sandboxed=False, failure_exception_types=[RuntimeError, ValueError])
class ResidentWorkflow:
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
        kept = _Kept.model_validate(carried or {})
        self._refused = kept.refused
        request = Advance(drop=workflow.info().continued_run_id if kept.signalled else None)
        # After rolling over for signals, a task goes first, or a stream of them would hold it up for good.
        owed, pause = kept.signalled, _FIRST_PAUSE
        while True:
            await self._take_in()
            self._woken = False
            self._next = Next.model_validate(await _ask(ResidentActivity.ADVANCE, request))
            request = Advance()
            if self._next.problem:
                raise ApplicationError(self._next.problem, type="not_found", non_retryable=True)
            # Signals' bodies are in this history. The next execution deletes it.
            signalled = self._count and not (owed and self._next.task)
            if signalled or self._history() > self._next.history_events:
                await self._roll_over()
            owed = False
            if self._next.task is None:
                await self._sleep(self._next.seconds)
            elif await self._see_through(self._next):
                request, pause = Advance(ended=self._next.task), _FIRST_PAUSE
            else:
                await self._sleep(pause)
                pause = min(pause * 1.5, _LONGEST_PAUSE)

    def _history(self) -> int:
        return workflow.info().get_current_history_length()

    async def _sleep(self, seconds: float | None) -> None:
        await wait_for(
            lambda: self._woken or bool(self._signals), seconds and min(seconds, _LONGEST_SLEEP), "idle"
        )

    async def _take_in(self) -> None:
        while self._signals:
            signal = self._signals.popleft()
            receipt = Receipt.model_validate(await _ask(ResidentActivity.POST, signal))
            if receipt.code:
                refusal = {"signal": signal.name[:100], "code": receipt.code, "reason": receipt.reason}
                refusal["at"] = workflow.now().isoformat()
                self._refused = [*self._refused, refusal][-_REFUSALS_KEPT:]

    async def _see_through(self, task: Next) -> bool:
        """Run the task's workflow to its end. False if another is following the task already."""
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
            await workflow.wait_condition(lambda: child.done() or bool(self._signals) or self._crowded())
            await self._take_in()
            if self._crowded():
                await self._roll_over()
        # How it ended is for the ledger to say.
        with contextlib.suppress(ChildWorkflowError, asyncio.CancelledError):
            child.result()
        return True

    def _crowded(self) -> bool:
        large = workflow.info().get_current_history_size() > 20 * 2**20
        return large or self._history() > _CROWDED_HISTORY

    async def _roll_over(self) -> None:
        # No await may come between the last look at the signals and the end, or one could be lost.
        await self._take_in()
        kept = _Kept(refused=self._refused, signalled=bool(self._count))
        workflow.continue_as_new(kept.pack(), task_timeout=WORKFLOW_TASK_TIMEOUT)


async def _ask(activity: ResidentActivity, message: Message) -> Any:
    return await workflow.execute_local_activity(
        activity.value,
        message.pack(),
        start_to_close_timeout=timedelta(minutes=10),
        retry_policy=_RETRY,
        # Longer pauses become timers, so that an outage does not keep a worker from stopping.
        local_retry_threshold=timedelta(seconds=2),
    )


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
