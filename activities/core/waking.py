"""Tells a workflow that the ledger has changed. Each raises `Unavailable` while Temporal is away."""

from functools import partial

from temporalio.common import Priority
from temporalio.service import RPCError, RPCStatusCode

from perdure.activities.core.runtime import Runtime
from perdure.errors import Unavailable
from perdure.messages.activities import WORKFLOW_TASK_TIMEOUT
from perdure.messages.debts import DEBT_WORKFLOW, Pay, debt_workflow_id
from perdure.messages.positions import workflow_id
from perdure.messages.residents import RESIDENT_WORKFLOW, resident_workflow_id
from perdure.messages.signals import WAKE
from perdure.store.ledger import Ledger


async def run(runtime: Runtime, tenant: str, run_id: str) -> None:
    """A run that has ended has no workflow, and needs none."""
    try:
        await runtime.temporal.get_workflow_handle(workflow_id(tenant, run_id)).signal(WAKE)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise Unavailable(f"Temporal did not take the signal: {error.message}") from None


async def debts(runtime: Runtime, ledger: Ledger) -> None:
    """Starts the workflow that pays the run's debts, or has it go through them once more."""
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
    """Wake a resident. If Temporal is away, that is tried again in the background."""
    wake = partial(resident, runtime, tenant, name)
    try:
        await wake()
    except Unavailable:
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
