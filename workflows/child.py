"""Runs a pipeline as a child of one of the user's own workflows."""

import json
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError

with workflow.unsafe.imports_passed_through():
    from pydantic import TypeAdapter, ValidationError
    from pydantic_core import to_jsonable_python

    from perdure.errors import InvalidInput
    from perdure.messages.calls import WORKFLOW_TASK_TIMEOUT, Activity
    from perdure.messages.positions import DEFAULT_TENANT, workflow_id
    from perdure.messages.results import Page, PageWanted


async def execute_pipeline(
    name: str,
    input: Any = None,
    *,
    id: str,
    task_queue: str | None = None,
    tenant: str = DEFAULT_TENANT,
    result_type: Any = Any,
) -> Any:
    """Call it in a workflow. It returns the run's result, or raises `ChildWorkflowError`.

    As anywhere, an `id` that has run before with the same input gives that run's outcome. The task queue
    is by default the caller's. If the caller is cancelled or ends first, the run is cancelled.
    """
    try:
        child = workflow_id(tenant, id)
    except InvalidInput as error:
        raise ApplicationError(str(error), type=error.code, non_retryable=True) from None
    result = await workflow.execute_child_workflow(
        name,
        to_jsonable_python(input),
        id=child,
        task_queue=task_queue,
        task_timeout=WORKFLOW_TASK_TIMEOUT,
        # Temporal's default would terminate it, leaving its VMs running and its ledger open.
        parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
    )
    by_reference = isinstance(result, dict) and "$perdure" in result
    text = await _fetch(child, task_queue) if by_reference else json.dumps(result)
    try:
        return json.loads(text) if result_type is Any else TypeAdapter(result_type).validate_json(text)
    except ValidationError as error:
        # Any other kind of error would have the caller's workflow task retried for ever.
        message = f"The result of the run {id!r} does not fit result_type: {error}"
        raise ApplicationError(message, type=InvalidInput.code, non_retryable=True) from None


async def _fetch(child: str, task_queue: str | None) -> str:
    text, entry = "", 0
    while True:
        answer = await workflow.execute_activity(
            Activity.RESULT.value,
            PageWanted(workflow_id=child, entry=entry, offset=len(text)).pack(),
            task_queue=task_queue,
            start_to_close_timeout=timedelta(seconds=30),
            summary="read the result",
        )
        page = Page.model_validate(answer)
        if page.problem:
            raise ApplicationError(page.problem, type="result_unavailable", non_retryable=True)
        text, entry = text + page.text, page.entry
        if len(text) >= page.length:
            return text
