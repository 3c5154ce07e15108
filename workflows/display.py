"""What Temporal's own UI and CLI show of a run: the `status` query, current details and search attributes."""

import json
from typing import Any

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from perdure.messages.activities import LABELS_ATTRIBUTE, STATUS_ATTRIBUTE, TENANT_ATTRIBUTE
from perdure.messages.requests import request_kind
from perdure.messages.runs import Closed
from perdure.workflows.execution import Execution, Sleeper

_STATUS = SearchAttributeKey.for_keyword(STATUS_ATTRIBUTE)
_TENANT = SearchAttributeKey.for_keyword(TENANT_ATTRIBUTE)
_LABELS = SearchAttributeKey.for_keyword_list(LABELS_ATTRIBUTE)
_MOST_SHOWN = 20


def status_of(execution: Execution | None, closed: Closed | None) -> str:
    """The run's status as Temporal shows it."""
    if closed:
        return closed.status
    return "waiting" if execution and (execution.sleepers or execution.blocked) else "running"


def report(
    execution: Execution | None, closed: Closed | None, refused: list[dict[str, Any]]
) -> dict[str, Any]:
    """The answer to the `status` query."""
    sleepers = execution.sleepers if execution and not closed else []
    waiting = [{"step": s.path, "reason": s.reason} for s in sleepers if not s.request]
    if execution and not closed:
        waiting += [{"step": path, "reason": why} for path, why in execution.blocked.items()]
    return {
        "status": status_of(execution, closed),
        "error": closed.message or None if closed else None,
        "requests": [{"id": s.on, "kind": s.request, "step": s.path} for s in sleepers if s.request],
        "waiting": list({(each["step"], each["reason"]): each for each in waiting}.values()),
        "clocks": execution.clocks if execution else {},
        "refused": refused,
    }


def show(execution: Execution | None, closed: Closed | None, tenant: str | None) -> None:
    """Update the workflow's current details and search attributes.

    `tenant` is None if the namespace lacks Perdure's search attributes.
    """
    lines = (
        [_line(sleeper) for sleeper in execution.sleepers[:_MOST_SHOWN]] if execution and not closed else []
    )
    workflow.set_current_details("\n\n".join(lines))
    status = status_of(execution, closed)
    known = workflow.info().typed_search_attributes
    if tenant and (known.get(_STATUS), known.get(_TENANT)) != (status, tenant):
        workflow.upsert_search_attributes([_STATUS.value_set(status), _TENANT.value_set(tenant)])


def label(labels: list[str]) -> None:
    """Let Temporal find the workflow by its run's labels."""
    if labels and list(workflow.info().typed_search_attributes.get(_LABELS) or ()) != labels:
        workflow.upsert_search_attributes([_LABELS.value_set(labels)])


def _line(sleeper: Sleeper) -> str:
    if not sleeper.request:
        return f"`{sleeper.path}` is waiting. {sleeper.reason}"
    body: dict[str, Any] = {"id": sleeper.on, "by": "YOUR_NAME"}
    signal = "approve"
    if not request_kind(sleeper.request).approvable:
        signal, body["happened"] = "resolve", "RESULT"
    return (
        f"`{sleeper.path}` waits on request `{sleeper.on}` ({sleeper.request}); `perdure inbox` shows what "
        f"it covers. Send the signal `{signal}` with `{json.dumps(body)}`, or `reject`."
    )
