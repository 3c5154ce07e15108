"""Runs a pipeline as a child of one of the user's own workflows."""

import json
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError

with workflow.unsafe.imports_passed_through():
    from perdure.errors import DefinitionError, InvalidInput
    from perdure.messages.activities import WORKFLOW_TASK_TIMEOUT, Activity
    from perdure.messages.labels import checked_labels
    from perdure.messages.positions import DEFAULT_TENANT, workflow_id
    from perdure.messages.results import Page, PageWanted
    from perdure.messages.runs import Carry
    from perdure.values import Contract, Misfit, Stored, capture
    from perdure.values.masking import masked_path


async def execute_pipeline(
    name: str,
    input: Any = None,
    *,
    id: str,
    task_queue: str | None = None,
    tenant: str = DEFAULT_TENANT,
    result_type: Any = Any,
    by: str | None = None,
    labels: Mapping[str, str] | None = None,
) -> Any:
    """Call it in a workflow. It returns the run's result, or raises `ChildWorkflowError`.

    As anywhere, an `id` that has run before with the same input gives that run's outcome. The task queue
    is by default the caller's. If the caller is cancelled or ends first, the run is cancelled. `by` names
    the person for whom the run is started, for `exclude_starter`. `labels` are as for `Client.start`.
    """
    try:
        child, arguments = workflow_id(tenant, id), _arguments(input)
        memo = {name: value for name, value in {"by": by, "labels": checked_labels(labels)}.items() if value}
    except InvalidInput as error:
        raise ApplicationError(str(error), type=error.code, non_retryable=True) from None
    result = await workflow.execute_child_workflow(
        name,
        args=arguments,
        id=child,
        memo=memo or None,
        task_queue=task_queue,
        task_timeout=WORKFLOW_TASK_TIMEOUT,
        # Temporal's default would terminate it, leaving its VMs running and its ledger open.
        parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
    )
    by_reference = isinstance(result, dict) and "$perdure" in result
    text = await _fetch(child, task_queue) if by_reference else json.dumps(result)
    try:
        return json.loads(text) if result_type is Any else _typed(json.loads(text), result_type)
    except (Misfit, DefinitionError) as error:
        # Any other kind of error would have the caller's workflow task retried for ever.
        message = f"The result of the run {id!r} does not fit result_type: {error}"
        raise ApplicationError(message, type=InvalidInput.code, non_retryable=True) from None


def _arguments(input: Any) -> list[Any]:
    given = capture(input)
    if given.problem:
        raise InvalidInput(f"The input can't be stored: {given.problem}.")
    if given.secrets():
        path = masked_path(given.data)
        raise InvalidInput(
            f"The input has a secret, {path}, which Temporal's history would show. Use call.secret."
        )
    carry = Carry(resume=False, exact=given.exact)
    return [given.data, {"perdure": carry.pack()}] if given.exact else [given.data]


def _typed(result: Any, result_type: Any) -> Any:
    """Restore the result to `result_type` without running validators, which ran in the child already."""
    contract = Contract(result_type, "result_type")
    if contract.declared.has_secrets and (path := masked_path(result)):
        raise Misfit(f"{path} is a secret, which Temporal does not carry. Read it with the client")
    return contract.restore(Stored(result))


async def _fetch(child: str, task_queue: str | None) -> str:
    """Read a result that was too large for the child to return, a page at a time, as JSON text."""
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
