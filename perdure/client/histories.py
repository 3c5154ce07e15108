"""Deletes workflows' histories from Temporal, which deletes in the background and lists with a delay."""

import re
from datetime import datetime

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus

from perdure.client.temporal import ignoring_missing_workflow, reaching

_LIST_TIMEOUT_SECONDS = 120


def _query(workflow_id: str) -> str:
    """Return a visibility query for a workflow id.

    Queries can't match an escaped character, so an id with a quote or backslash is matched by its prefix.
    """
    start = re.split(r"""[\\'"]""", workflow_id)[0]
    if start == workflow_id:
        return f"WorkflowId = '{workflow_id}'"
    return f"WorkflowId STARTS_WITH '{start}'" if start else ""


async def ids_under(temporal: Client, prefix: str) -> set[str]:
    """Return the ids of all workflows, open or closed, that start with `prefix`."""
    async with reaching(temporal, 10 * _LIST_TIMEOUT_SECONDS):
        listed = temporal.list_workflows(f"WorkflowId STARTS_WITH '{prefix}'")
        # Some of Temporal's databases ignore case.
        return {each.id async for each in listed if each.id.startswith(prefix)}


async def stop(temporal: Client, workflow_id: str) -> None:
    """Terminate the workflow, if it is running."""
    with ignoring_missing_workflow("terminate"):
        async with reaching(temporal):
            handle = temporal.get_workflow_handle(workflow_id)
            if (await handle.describe()).status == WorkflowExecutionStatus.RUNNING:
                await handle.terminate(reason="erased")


async def executions(temporal: Client, workflow_id: str) -> list[str]:
    """Return the Temporal run ids of all executions with this workflow id, oldest first, resets included."""
    async with reaching(temporal, _LIST_TIMEOUT_SECONDS):
        listed = temporal.list_workflows(_query(workflow_id))
        found = sorted([(each.start_time, each.run_id) async for each in listed if each.id == workflow_id])
    known = [run_id for _, run_id in found]
    # The newest may not be listed yet, so the chain is followed back until it meets one that is.
    unlisted: list[str] = []
    run_id: str | None = None
    with ignoring_missing_workflow("describe"):
        while run_id != "":
            async with reaching(temporal):
                handle = temporal.get_workflow_handle(workflow_id, run_id=run_id)
                run_id = (await handle.describe()).run_id
                if run_id in known:
                    break
                unlisted.insert(0, run_id)
                events = temporal.get_workflow_handle(workflow_id, run_id=run_id).fetch_history_events(
                    page_size=1
                )
                run_id = (
                    await anext(events)
                ).workflow_execution_started_event_attributes.continued_execution_run_id
    return known + unlisted


async def began_by(temporal: Client, workflow_id: str, run_id: str, moment: datetime) -> bool:
    """Whether an execution is still there, and had started by that moment."""
    with ignoring_missing_workflow("describe"):
        async with reaching(temporal):
            return (
                await temporal.get_workflow_handle(workflow_id, run_id=run_id).describe()
            ).start_time <= moment
    return False


async def delete(temporal: Client, workflow_id: str, run_id: str) -> None:
    """Ask Temporal to delete one execution. `run_id` is Temporal's, not Perdure's."""
    request = DeleteWorkflowExecutionRequest(
        namespace=temporal.namespace,
        workflow_execution=WorkflowExecution(workflow_id=workflow_id, run_id=run_id),
    )
    with ignoring_missing_workflow("delete"):
        async with reaching(temporal):
            await temporal.workflow_service.delete_workflow_execution(request, retry=True)
