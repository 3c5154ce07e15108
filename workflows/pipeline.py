"""The workflow behind every pipeline: it opens a run, follows its plan, and closes it."""

import asyncio
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from perdure.errors import InvalidInput
from perdure.messages.activities import WORKFLOW_TASK_TIMEOUT, Activity
from perdure.messages.depth import check_depth
from perdure.messages.labels import checked_labels
from perdure.messages.runs import Carry, Close, Closed, Open, Opened
from perdure.messages.signals import CANCELLED_IN, RELOAD, WAKE
from perdure.workflows import display, ordering
from perdure.workflows.compensation import compensate
from perdure.workflows.execution import Execution, Halt, Reload, run_local, stop, wait_for
from perdure.workflows.interpreter import Interpreter
from perdure.workflows.mailbox import EVERYTHING, Mailbox
from perdure.workflows.ordering import until
from perdure.workflows.settling import Settler

_DRAIN_SECONDS = 30
_LONGEST_HISTORY = 30_000
_LARGEST_HISTORY = 8 * 2**20
# After continue-as-new, each branch replays its position. The history must have room for more than that, or
# the workflow would continue as new for ever.
_EVENTS_FOR_EACH_BRANCH = 25


def _decode(values: Sequence[Any]) -> list[Any]:
    """Decode raw arguments. Raises ValueError if one is not valid JSON, or is nested too deeply."""
    convert = workflow.payload_converter().from_payload
    try:
        decoded = [convert(value.payload) if isinstance(value, RawValue) else value for value in values]
        for value in decoded:
            check_depth(value, "It")
    except InvalidInput as error:
        raise ValueError(str(error)) from None
    except Exception as error:
        raise ValueError(f"It is not valid JSON: {error.__cause__ or error}") from None
    return decoded


def _memo(name: str) -> Any:
    """Return a memo, with which Temporal's own tools can say who starts a run, and label it."""
    try:
        return workflow.memo_value(name, None)
    except Exception:
        # A memo that can't be decoded says nothing, and must not fail the workflow's task for ever.
        return None


def _labels() -> dict[str, str]:
    """A memo that is no set of labels may be the user's own, from before it had a meaning here."""
    try:
        return checked_labels(_memo("labels"))
    except InvalidInput:
        return {}


class PipelineWorkflow:
    """Runs one run of a pipeline. Its subclasses register it with Temporal under a workflow type."""

    def __init__(self, args: Sequence[Any]) -> None:
        self._problem: str | None = None
        self._input: Any = None
        self._carry = Carry(resume=False)
        try:
            self._input, *rest = _decode(args) or [None]
            if rest:
                self._carry = Carry.model_validate(rest[0]["perdure"])
        except (ValidationError, KeyError, TypeError):
            self._problem = f"A pipeline takes one input, not {len(args)}."
        except ValueError as error:
            self._problem = f"The input can't be read. {error}"
        self._mailbox = Mailbox(self._carry)
        self._settler: Settler | None = None
        self._closed: Closed | None = None
        self._tenant: str | None = None
        self._cancelled = False
        self._cancelled_in: int | None = None
        self._delivering: asyncio.Task[None] | None = None

    # One dynamic handler takes all signals, because only that kind gets raw bodies. Otherwise Temporal would
    # drop a misspelt signal, or one that doesn't decode, while its sender saw success.
    @workflow.signal(dynamic=True, description="approve, reject, resolve or event")
    def signal(self, name: str, body: Sequence[RawValue]) -> None:
        if name == RELOAD:
            self._mailbox.reload = True
        elif name == WAKE:
            self._mailbox.wake(EVERYTHING)
        else:
            self._post(name, body)

    @workflow.update(
        name="decide", description='{"id": REQUEST, "decision": "approve" | "reject" | "resolve"}'
    )
    async def decide(self, *body: Any) -> dict[str, Any]:
        receipt = await self._post("decide", body)
        if receipt.code:
            raise ApplicationError(receipt.reason, type=receipt.code)
        return {"recorded": True}

    @workflow.query(name="status", description="Open requests, waits and refused signals")
    def status(self) -> dict[str, Any]:
        return display.report(self._execution, self._closed, self._mailbox.refused)

    def _post(self, name: str, body: Sequence[Any]) -> "asyncio.Future[Any]":
        try:
            values = _decode(body)
            return self._mailbox.post(name, values[0] if len(values) == 1 else values or None)
        except ValueError as error:
            return self._mailbox.post(name, str(error))

    @property
    def _execution(self) -> Execution | None:
        return self._settler.execution if self._settler else None

    def _show(self) -> None:
        display.show(self._execution, self._closed, self._tenant)

    async def main(self) -> Any:
        """Make passes over the run until it has ended, or the workflow must continue as new."""
        if self._problem:
            self._closed = Closed(status="failed", message=self._problem)
            raise ApplicationError(self._problem, type="invalid_input", non_retryable=True)
        ordering.begin()
        # The pass runs in a task of its own, so that a cancellation can't interrupt its bookkeeping.
        current_pass = asyncio.create_task(self._run_pass())
        while True:
            try:
                await until(current_pass.done)
            except asyncio.CancelledError:
                # Both are cancelled only when the worker drops the workflow from its cache.
                if current_pass.cancelled():
                    raise
                self._take_cancellation()
                continue
            closed = current_pass.result()
            # No await may come between this test and the end, or a signal could be lost there.
            if (
                self._mailbox.empty
                and workflow.all_handlers_finished()
                and not self._needs_another_pass(closed)
            ):
                break
            current_pass = asyncio.create_task(self._run_pass())
        if closed is None:
            carry = Carry(signals=self._mailbox.count, refused=self._mailbox.refused, rolled_over=True)
            workflow.continue_as_new(
                args=[None, {"perdure": carry.pack()}], task_timeout=WORKFLOW_TASK_TIMEOUT
            )
        if closed.status == "completed":
            return closed.result
        if closed.status == "cancelled" and self._cancelled:
            raise asyncio.CancelledError
        raise ApplicationError(closed.message, type=closed.code or closed.status, non_retryable=True)

    def _take_cancellation(self) -> None:
        # The run may have been rolled back before any worker saw this. If this pass began before that
        # rollback, the next one finds out.
        _, ours, epoch = (workflow.cancellation_reason() or "").partition(CANCELLED_IN)
        if ours and epoch.isdecimal():
            now = self._execution.at("").epoch if self._execution else 0
            if now > int(epoch) and workflow.patched("ignore-cancellation-from-before-a-rollback"):
                return
            self._cancelled_in = int(epoch)
        self._cancelled = True

    def _needs_another_pass(self, closed: Closed | None) -> bool:
        """Whether another pass is needed, because the run changed or was cancelled during the last one."""
        return self._mailbox.reload or (closed.reopened if closed else self._cancelled)

    async def _run_pass(self) -> Closed | None:
        """Open the run, follow its plan, and close it. A result of None asks for continue-as-new."""
        opened = await self._open()
        closed = opened.closed
        # Temporal's CLI starts a workflow with a task timeout that would double the time to recover. Such a
        # workflow continues as new at once, with a shorter one.
        slow = workflow.info().task_timeout > WORKFLOW_TASK_TIMEOUT and not self._carry.rolled_over
        if closed is None and (self._cancelled or not slow):
            closed = await self._follow(opened)
        if closed and not closed.reopened:
            self._closed = closed
            if self._settler:
                await self._settler.machines.release()
            self._show()
        await until(lambda: self._mailbox.empty and workflow.all_handlers_finished())
        return closed

    async def _open(self) -> Opened:
        info = workflow.info()
        self._mailbox.reload, self._closed = False, None
        request = Open(
            by=str(_memo("by") or "") or None,
            labels=_labels(),
            workflow_id=info.workflow_id,
            pipeline=info.workflow_type,
            chain=info.first_execution_run_id,
            input=self._input,
            exact=self._carry.exact,
            resume=self._carry.resume,
        )
        opened = Opened.model_validate(await run_local(Activity.OPEN, request, "open the run"))
        if opened.at and self._cancelled_in is not None and opened.at.epoch > self._cancelled_in:
            # That cancellation was carried out, and the run has been rolled back since.
            self._cancelled, self._cancelled_in = False, None
        if opened.at:
            self._carry.resume, self._carry.exact, self._input = True, None, None
            self._tenant = opened.at.tenant if opened.searchable else None
        display.label(opened.labels)
        self._delivering = self._delivering or asyncio.create_task(self._mailbox.deliver(opened.at))
        return opened

    async def _follow(self, opened: Opened) -> Closed | None:
        """Run the plan, wait for any undos, and record the ending. None asks for continue-as-new."""
        execution = Execution(opened, self._show)
        self._settler = Settler(execution, self._mailbox)
        self._show()
        ending = Halt("cancelled", "The run was cancelled.")
        try:
            if opened.ending:
                ending = Halt(opened.ending.status, opened.ending.message, opened.ending.entry)
            elif not opened.cancelling and not self._cancelled:
                outcome = await self._supervise(asyncio.create_task(self._work(self._settler)), execution)
                if outcome is None and not self._cancelled:
                    return Closed(status="failed", reopened=True) if self._mailbox.reload else None
                ending = outcome or ending
            if ending.status == "cancelled":
                self._cancelled_in = execution.at("").epoch
            if ending.status == "cancelled" or (
                ending.status != "completed" and execution.plan.undo_on_failure
            ):
                await self._wind_down(self._settler, ending)
        except Reload:
            return Closed(status="failed", reopened=True)
        close = Close(at=execution.at(""), status=ending.status, message=ending.message, entry=ending.entry)
        return Closed.model_validate(await run_local(Activity.CLOSE, close, "close the run"))

    async def _work(self, settler: Settler) -> Halt:
        """Interpret the plan, and return how the run ends."""
        try:
            if settler.execution.opened.undoing:
                await compensate(settler, None)
            await Interpreter(settler).run(settler.execution.plan.root)
        except Halt as halt:
            return halt
        return Halt("completed", "")

    async def _wind_down(self, settler: Settler, ending: Halt) -> None:
        """Wait for the undos that are due before the run ends. Raises `Reload` if the run changes first."""
        undoing = asyncio.create_task(compensate(settler, ending))
        await until(lambda: undoing.done() or self._mailbox.reload)
        if not undoing.done():
            await stop([undoing])
            raise Reload
        if isinstance(undoing.exception(), Reload):
            raise Reload

    async def _supervise(self, work: "asyncio.Task[Halt]", execution: Execution) -> Halt | None:
        """Wait for the plan to end, and return how. No activity is left running.

        Returns None if a cancellation, a reload or a history that has grown too long interrupts it.
        """
        assert self._settler
        order = ordering.current()
        allowance = execution.opened.history_events

        def interrupted() -> bool:
            return work.done() or self._cancelled or self._mailbox.reload

        def too_long() -> bool:
            limit = min(allowance + _EVENTS_FOR_EACH_BRANCH * execution.widest, _LONGEST_HISTORY)
            return order.history_length > limit or order.history_size > _LARGEST_HISTORY

        while not interrupted():
            await until(lambda: interrupted() or too_long())
            execution.paused = True
            # One long call must not hold up every other branch, so the drain has a timeout until the history
            # reaches its limit.
            seconds = _DRAIN_SECONDS if order.history_length < _LONGEST_HISTORY else None
            if interrupted() or await wait_for(
                lambda: interrupted() or not execution.in_flight, seconds, "drain"
            ):
                break
            execution.paused = False
            allowance = order.history_length + execution.opened.history_events
        finished = work.done()
        await stop([work])
        await self._settler.machines.stop()
        await until(lambda: not execution.in_flight)
        execution.paused = False
        return work.result() if finished else None


# Not sandboxed: the sandbox guards against user code, and none runs here.
@workflow.defn(dynamic=True, sandboxed=False)
class AnyPipeline(PipelineWorkflow):
    """Takes every workflow type on its task queue, so that an unknown one fails instead of hanging."""

    @workflow.init
    def __init__(self, args: Sequence[RawValue]) -> None:
        super().__init__(args)

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> Any:
        return await self.main()
