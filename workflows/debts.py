"""The workflow that pays a run's debts, newest effect first.

It is apart from the run's own workflow, so that no cancellation, rollback or ending can interrupt an undo.
It ends when only a person or a callback can move things on. Their answer starts it again.
"""

from typing import Any

from temporalio import workflow

from perdure.messages.activities import HEARTBEAT_TIMEOUT, WORKFLOW_TASK_TIMEOUT
from perdure.messages.debts import DEBT_WORKFLOW, DebtActivity, Paid, Pay
from perdure.messages.signals import WAKE
from perdure.workflows.execution import ACTIVITY_OPTIONS, wait_for

_LONGEST_HISTORY = 1000


@workflow.defn(name=DEBT_WORKFLOW, sandboxed=False)
class DebtWorkflow:
    """Runs the paying activity until no debt of the run can be taken further."""

    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, message: Any) -> None:
        request = Pay.model_validate(message)
        # A wake-up in the middle of a round may be about a debt that the round has passed.
        self._woken = request.again
        while workflow.info().get_current_history_length() < _LONGEST_HISTORY:
            if request.before is None:
                self._woken = False
            paid = Paid.model_validate(
                await workflow.execute_activity(
                    DebtActivity.PAY.value,
                    request.pack(),
                    heartbeat_timeout=HEARTBEAT_TIMEOUT,
                    **ACTIVITY_OPTIONS,
                )
            )
            request = request.replace(before=paid.before, head=paid.head)
            if paid.seconds:
                await wait_for(lambda: self._woken, paid.seconds, "an undo")
            elif paid.before is None and not self._woken:
                return
        workflow.continue_as_new(
            request.replace(again=self._woken).pack(), task_timeout=WORKFLOW_TASK_TIMEOUT
        )
