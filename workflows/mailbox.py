"""Queues signals and updates. Each is recorded in the ledger in order of arrival, and wakes its step."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection
from typing import Any

from temporalio import workflow

from perdure.messages.activities import Activity
from perdure.messages.inputs import ActivityInput
from perdure.messages.runs import Carry, Delivery, Receipt, Signal
from perdure.messages.signals import RELOAD, WAKE
from perdure.workflows.execution import run_local
from perdure.workflows.ordering import until

EVERYTHING = WAKE
_REFUSALS_KEPT = 20


class Mailbox:
    """Queues signals, and remembers what they have woken."""

    def __init__(self, carry: Carry) -> None:
        self.count = carry.signals
        self.refused = list(carry.refused)
        self.reload = False
        # The ids of requests that were decided, as opposed to only named in a refused signal.
        self.decided: set[str] = set()
        # Gives the requests and events that steps are waiting for at the moment.
        self.awaited: Callable[[], Collection[str | None]] = tuple
        # Counts wake-ups, so that a step can ask whether it was woken after a given moment.
        self.serial = 0
        self._woken: dict[str, int] = {}
        self._queue: deque[tuple[Signal, asyncio.Future[Receipt]]] = deque()

    @property
    def empty(self) -> bool:
        return not self._queue

    def post(self, name: str, body: Any) -> "asyncio.Future[Receipt]":
        """Queue a signal. The future gives its receipt once the ledger has accepted or refused it."""
        # A reset reapplies signals in order, so they get their old ids and count as repeats.
        self.count += 1
        signal = Signal(name=name, id=f"{workflow.info().first_execution_run_id}:{self.count}", body=body)
        receipt: asyncio.Future[Receipt] = asyncio.Future()
        self._queue.append((signal, receipt))
        return receipt

    def wake(self, name: str) -> None:
        """Wake the steps that wait for the request or event `name`, or all steps for `EVERYTHING`."""
        self.serial += 1
        self._woken[name] = self.serial

    def woken(self, name: str | None, since: int) -> bool:
        """Whether `name` has been woken since `serial` had the value `since`."""
        return max(self._woken.get(name or EVERYTHING, 0), self._woken.get(EVERYTHING, 0)) > since

    async def deliver(self, at: ActivityInput | None) -> None:
        """Record the queued signals one by one, for as long as the workflow runs.

        `at` is None if the run's start was refused, and then every signal is refused too.
        """
        while True:
            await until(lambda: not self.empty)
            signal, future = self._queue[0]
            receipt = Receipt(code="not_found", reason="The run never started.")
            if at:
                delivery = Delivery(at=at, signal=signal)
                receipt = Receipt.model_validate(
                    await run_local(Activity.SIGNAL, delivery, signal.name[:100])
                )
            self._queue.popleft()
            self._act_on(signal, receipt)
            future.set_result(receipt)

    def _act_on(self, signal: Signal, receipt: Receipt) -> None:
        if receipt.code:
            refusal = {"signal": signal.name[:100], "id": receipt.named, "reason": receipt.reason}
            refusal |= {"code": receipt.code, "at": workflow.now().isoformat()}
            self.refused = [*self.refused, refusal][-_REFUSALS_KEPT:]
        elif receipt.wake:
            self.decided.add(receipt.wake)
        if receipt.wake == RELOAD:
            self.reload = True
        elif receipt.wake:
            # A superseded attempt may have replaced the request that a step believes it waits on.
            stray = receipt.request and not receipt.code and receipt.wake not in self.awaited()
            self.wake(EVERYTHING if stray else receipt.wake)
