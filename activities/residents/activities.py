"""A resident's two activities: take a signal in, and work out what comes next."""

from datetime import timedelta
from functools import partial
from typing import Any

from blake3 import blake3
from pydantic import ValidationError
from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError, RPCStatusCode

from perdure.activities.core import waking
from perdure.activities.core.runtime import Runtime
from perdure.activities.core.serving import ActivityFunction, as_activity
from perdure.activities.memory import notifying, provenance
from perdure.activities.residents.tasks import ResidentTasks
from perdure.definitions import Agent
from perdure.definitions.memory import Memory
from perdure.definitions.residents import Resident
from perdure.errors import Conflict, Forbidden, InvalidInput, NotFound
from perdure.logs import logger
from perdure.messages.positions import workflow_id
from perdure.messages.residents import (
    Advance,
    Happened,
    Next,
    ResidentActivity,
    Said,
    declared_name,
    split_resident_id,
)
from perdure.messages.runs import Receipt, Signal
from perdure.store import payloads, residents
from perdure.store.database import Connection
from perdure.store.memory import memory_revision
from perdure.store.memory.memories import Editor
from perdure.store.residents import ResidentRow
from perdure.store.tenants import quotas
from perdure.values import problems

# How soon to look again at a task that a quota, or a worker with other code, holds back.
_HELD_SECONDS = 10.0


def resident_activities(runtime: Runtime) -> list[ActivityFunction]:
    work = {ResidentActivity.POST: post, ResidentActivity.ADVANCE: advance}
    return [as_activity(name, partial(each, runtime)) for name, each in work.items()]


async def _resident_row(runtime: Runtime, connection: Connection, tenant: str, name: str) -> ResidentRow:
    if resident_row := await ResidentRow.lock(connection, name):
        return resident_row
    if declared_name(name) not in runtime.app.residents:
        known = ", ".join(runtime.app.residents) or "none"
        raise NotFound(f"This app has no resident {declared_name(name)!r}. It has: {known}.")
    return await ResidentRow.move_in(connection, tenant, name, runtime.settings.task_queue)


async def post(runtime: Runtime, message: Any) -> Receipt:
    signal = Signal.model_validate(message)
    try:
        tenant, name = split_resident_id(activity.info().workflow_id or "")
        body = _read(signal)
        id = body.id or residents.own_id(signal.id)
        async with runtime.database.transaction(tenant) as connection:
            resident_row = await _resident_row(runtime, connection, tenant, name)
            editor = await Editor.open(connection, name)
            if isinstance(body, Said):
                await resident_row.post(id, "message", {"text": body.text})
            else:
                await resident_row.post_event(
                    editor, id, body.name, payloads.checked(body.value, "The value")
                )
    except (InvalidInput, NotFound, Conflict, Forbidden) as error:
        return Receipt(code=error.code, reason=str(error))
    await notifying.alert(runtime, tenant, editor.withdrawn)
    return Receipt()


def _read(signal: Signal) -> Said | Happened:
    try:
        if signal.name == "message":
            return Said.model_validate({"text": signal.body} if isinstance(signal.body, str) else signal.body)
        if signal.name == "event":
            return Happened.model_validate(signal.body)
    except ValidationError as error:
        raise InvalidInput(f"The {signal.name} is malformed: {problems(error)}.") from None
    raise InvalidInput("A resident takes the signals `message` and `event`, each with one JSON body.")


async def advance(runtime: Runtime, message: Any) -> Next:
    request = Advance.model_validate(message)
    own_id = activity.info().workflow_id or ""
    if request.drop:
        await _delete_history(runtime, own_id, request.drop)
    try:
        tenant, name = split_resident_id(own_id)
        async with runtime.database.transaction(tenant) as connection:
            resident_row = await _resident_row(runtime, connection, tenant, name)
            resident = runtime.app.residents.get(declared_name(name))
            if resident is None:
                # A deploy that declares it again wakes it. The timer is for a rolling one.
                resident_row.declared = ""
                await resident_row.save()
                return Next(seconds=_HELD_SECONDS * 6 if await resident_row.unfinished(1) else None)
            editor = await Editor.open(connection, name)
            residence = ResidentTasks(runtime.database, resident, resident_row, editor)
            await residence.follow(_declaration(runtime, resident))
            task, run = await residence.next_task(request.ended)
            wake_at = await residence.wake_at()
            await resident_row.save()
    except (InvalidInput, NotFound, Forbidden) as error:
        return Next(problem=str(error))
    await notifying.alert(runtime, tenant, editor.withdrawn)
    following = Next(tenant=tenant, history_events=runtime.settings.history_events)
    if task is None:
        left = wake_at and max(wake_at - resident_row.now, timedelta(milliseconds=10))
        return following.replace(seconds=left and left.total_seconds())
    if run is None or not (run.opened or await quotas.admit(runtime.database, run)):
        return following.replace(seconds=_HELD_SECONDS)
    return following.replace(task=task.number, workflow_id=workflow_id(tenant, run.id))


async def _delete_history(runtime: Runtime, workflow: str, execution: str) -> None:
    """What signals said is in PostgreSQL now, where erasure can reach it."""
    request = DeleteWorkflowExecutionRequest(
        namespace=runtime.temporal.namespace,
        workflow_execution=WorkflowExecution(workflow_id=workflow, run_id=execution),
    )
    try:
        await runtime.temporal.workflow_service.delete_workflow_execution(request, retry=True)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            logger.warning(
                "Temporal keeps an old history of %r, with its signals: %s", workflow, error.message
            )


def _declaration(runtime: Runtime, resident: Resident) -> str:
    code = provenance.versions(runtime.settings.task_queue, resident.pipeline)
    return blake3(payloads.encode([resident.schedules, code], sort_keys=True)).hexdigest(8)


async def follow_deploy(runtime: Runtime) -> None:
    """Mark stale what rests on a policy or tool that has changed, and wake the residents concerned."""
    queue, app = runtime.settings.task_queue, runtime.app
    remembering = [
        pipeline
        for pipeline in app.pipelines.values()
        for agent in pipeline.code.values()
        if isinstance(agent, Agent) and any(isinstance(each, Memory) for each in agent.builtins)
    ]
    if not remembering and not app.residents:
        return
    prefixes = [provenance.code_watch(queue, pipeline.name) for pipeline in remembering]
    current = {key: value for each in remembering for key, value in provenance.versions(queue, each).items()}
    declarations = {name: _declaration(runtime, resident) for name, resident in app.residents.items()}

    async def visit(tenant: str) -> None:
        async with runtime.database.transaction(tenant) as connection:
            editor = await Editor.open(connection, "deploy")
            await memory_revision.outdate(editor, prefixes, current, "its policy or a tool has changed")
            names = await residents.due_a_look(connection, queue, declarations)
        await notifying.alert(runtime, tenant, editor.withdrawn)
        for name in names:
            await waking.resident_soon(runtime, tenant, name)

    for tenant in await residents.tenants(runtime.database):
        try:
            await visit(tenant)
        except Exception:
            # One tenant's trouble must not keep the others from being visited.
            runtime.keep_running(f"check the memory of {tenant} against this deploy", partial(visit, tenant))
