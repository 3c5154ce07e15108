"""Tells a workflow that the ledger has changed.

All but `resident_soon` raise `Unavailable` if Temporal can't be reached.
"""

from functools import partial

from temporalio.common import Priority
from temporalio.service import RPCError, RPCStatusCode

from perdure import logs
from perdure.activities.core.runtime import Runtime
from perdure.errors import Unavailable
from perdure.logs import logger
from perdure.messages.activities import WORKFLOW_TASK_TIMEOUT
from perdure.messages.debts import DEBT_WORKFLOW, Pay, debt_workflow_id
from perdure.messages.positions import workflow_id
from perdure.messages.residents import RESIDENT_WORKFLOW, resident_workflow_id
from perdure.messages.signals import WAKE
from perdure.store.ledger import Ledger


async def run(runtime: Runtime, tenant: str, run_id: str) -> None:
    """Wake a run's workflow. Does nothing if the run has ended and so has none."""
    try:
        await runtime.temporal.get_workflow_handle(workflow_id(tenant, run_id)).signal(WAKE)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise Unavailable(f"Temporal did not take the signal: {error.message}") from None


async def debts(runtime: Runtime, ledger: Ledger) -> None:
    """Start the workflow that pays the run's debts, or have it go through them once more."""
    try:
        await runtime.temporal.start_workflow(
            DEBT_WORKFLOW,
            Pay(tenant=ledger.tenant, run=str(ledger.run)).pack(),
            id=debt_workflow_id(str(ledger.run)),
            task_queue=runtime.settings.task_queue,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            start_signal=WAKE,
            priority=Priority(fairness_key=ledger.tenant),
        )
    except RPCError as error:
        raise Unavailable(f"Temporal did not take the signal: {error.message}") from None


async def resident_soon(runtime: Runtime, tenant: str, name: str) -> None:
    """Wake a resident. If Temporal can't be reached, keep trying in the background."""
    wake = partial(resident, runtime, tenant, name)
    try:
        await wake()
    except Unavailable:
        with logs.about(tenant=tenant):
            logger.warning("The resident %r could not be woken. That is retried in the background.", name)
            runtime.keep_running(f"wake the resident {name}", wake)


async def resident(runtime: Runtime, tenant: str, name: str) -> None:
    """Have a resident look at its queue and its triggers. One whose workflow was lost gets a new one."""
    try:
        await runtime.temporal.start_workflow(
            RESIDENT_WORKFLOW,
            id=resident_workflow_id(tenant, name),
            task_queue=runtime.settings.task_queue,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            start_signal=WAKE,
        )
    except RPCError as error:
        raise Unavailable(f"Temporal did not take the signal: {error.message}") from None
