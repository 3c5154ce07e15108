"""A resident's two activities: `post` records a signal, and `advance` works out what comes next."""

from datetime import timedelta
from functools import partial
from typing import Any

from blake3 import blake3
from pydantic import ValidationError
from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError, RPCStatusCode

from perdure import logs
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
from perdure.messages.positions import DEFAULT_TENANT, workflow_id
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

# How soon to look again at a task that a quota holds back. One whose code is missing waits six times as long.
_HELD_SECONDS = 10.0


def resident_activities(runtime: Runtime) -> list[ActivityFunction]:
    work = {ResidentActivity.POST: post, ResidentActivity.ADVANCE: advance}
    return [as_activity(name, partial(each, runtime)) for name, each in work.items()]


async def _lock_resident(runtime: Runtime, connection: Connection, tenant: str, name: str) -> ResidentRow:
    """Lock the resident's row. It is created on first use, if the app declares the resident."""
    if row := await ResidentRow.lock(connection, name):
        return row
    if declared_name(name) not in runtime.app.residents:
        known = ", ".join(runtime.app.residents) or "none"
        raise NotFound(f"This app has no resident {declared_name(name)!r}. It has: {known}.")
    return await ResidentRow.lock_or_create(connection, tenant, name, runtime.settings.task_queue)


async def post(runtime: Runtime, message: Any) -> Receipt:
    """Record a message or an event for a resident. The receipt says why, if it is refused."""
    signal = Signal.model_validate(message)
    tenant = None
    try:
        tenant, name = split_resident_id(activity.info().workflow_id or "")
        body = _read(signal)
        id = body.id or residents.own_id(signal.id)
        async with runtime.database.transaction(tenant) as connection:
            row = await _lock_resident(runtime, connection, tenant, name)
            editor = await Editor.open(connection, name)
            if isinstance(body, Said):
                await row.post(id, "message", {"text": body.text})
            else:
                await row.post_event(editor, id, body.name, payloads.checked(body.value, "The value"))
    except (InvalidInput, NotFound, Conflict, Forbidden) as error:
        with logs.about(tenant=tenant):
            logger.info("A signal to %r is refused: %s.", activity.info().workflow_id, error.code)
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
    """Bring a resident's queue up to date, and tell its workflow which task to run or how long to sleep."""
    request = Advance.model_validate(message)
    own_id = activity.info().workflow_id or ""
    if request.drop:
        await _delete_history(runtime, own_id, request.drop)
    tenant = None
    try:
        tenant, name = split_resident_id(own_id)
        async with runtime.database.transaction(tenant) as connection:
            row = await _lock_resident(runtime, connection, tenant, name)
            resident = runtime.app.residents.get(declared_name(name))
            if resident is None:
                # A deploy that declares it again wakes it. The timer is for a rolling deploy, in which an old
                # worker may take that wake-up.
                with logs.about(tenant=tenant):
                    logger.warning("This worker's app has no resident %r, so it waits.", declared_name(name))
                row.declared = ""
                await row.save()
                return Next(seconds=_HELD_SECONDS * 6 if await row.unfinished(1) else None)
            editor = await Editor.open(connection, name)
            tasks = ResidentTasks(runtime.database, resident, row, editor)
            await tasks.follow(_declaration(runtime, resident))
            task, run = await tasks.next_task(request.ended)
            wake_at = await tasks.wake_at()
            await row.save()
    except (InvalidInput, NotFound, Forbidden) as error:
        with logs.about(tenant=tenant):
            logger.warning("The resident's workflow %r is refused: %s.", own_id, error.code)
        return Next(problem=str(error))
    await notifying.alert(runtime, tenant, editor.withdrawn)
    following = Next(tenant=tenant, history_events=runtime.settings.history_events)
    if task is None:
        left = wake_at and max(wake_at - row.now, timedelta(milliseconds=10))
        return following.replace(seconds=left and left.total_seconds())
    if run is None or not (run.opened or await quotas.admit(runtime.database, run)):
        with logs.about(tenant=tenant, run=run.id if run else None):
            logger.info("A quota holds back task %d of the resident %r.", task.number, name)
        return following.replace(seconds=_HELD_SECONDS)
    return following.replace(task=task.number, workflow_id=workflow_id(tenant, run.id))


async def _delete_history(runtime: Runtime, workflow: str, execution: str) -> None:
    """Delete an old execution's history. Its signals are in PostgreSQL now, where erasure can reach them."""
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
    """A hash of the resident's schedules, policy and tools, which shows when a deploy changes them."""
    code = provenance.versions(runtime.settings.task_queue, resident.pipeline)
    return blake3(payloads.encode([resident.schedules, code], sort_keys=True)).hexdigest(8)


async def follow_deploy(runtime: Runtime) -> None:
    """Mark memory records stale if their policy or tool has changed, and wake the residents concerned."""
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
            names = await residents.to_wake_after_deploy(connection, queue, declarations)
            # No message need ever come for one with a schedule. Other tenants' copies begin with their first.
            for name, resident in app.residents.items() if tenant == DEFAULT_TENANT else ():
                if resident.schedules and not await ResidentRow.find(connection, name):
                    names.append(name)
        await notifying.alert(runtime, tenant, editor.withdrawn)
        for name in names:
            await waking.resident_soon(runtime, tenant, name)

    for tenant in sorted({DEFAULT_TENANT, *await residents.tenants(runtime.database)}):
        try:
            await visit(tenant)
        except Exception as error:
            # One tenant's failure must not keep the others from being visited.
            with logs.about(tenant=tenant):
                logger.warning(
                    "The check of memory against this deploy failed with %s.", type(error).__name__
                )
                runtime.keep_running(
                    f"check the memory of {tenant} against this deploy", partial(visit, tenant)
                )
