"""The agent worker: runs an app's workflows, model calls and tools."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from temporalio.service import RPCError
from temporalio.worker import Worker

from perdure.activities.agent_worker import agent_activities
from perdure.activities.core.runtime import Runtime
from perdure.activities.residents import activities
from perdure.activities.usercode.isolation.pool import ProcessPool
from perdure.client.temporal import reaching
from perdure.definitions import App
from perdure.errors import PerdureError
from perdure.logs import about, logger
from perdure.messages.activities import STATUS_ATTRIBUTE, TENANT_ATTRIBUTE
from perdure.messages.positions import workflow_id
from perdure.messages.signals import WAKE
from perdure.settings import Settings
from perdure.store import catalog
from perdure.store.ledger import runs
from perdure.workers import janitor, retaining, search_attributes, watchdog
from perdure.workers.governing import start_tenant_tasks
from perdure.workers.hosting import connected, worker_options
from perdure.workers.presence import present
from perdure.workers.scheduling import publishing
from perdure.workers.scheduling.ticks import tick_activity
from perdure.workflows.debts import DebtWorkflow
from perdure.workflows.pipeline import AnyPipeline
from perdure.workflows.resident import RESIDENT_WORKFLOWS
from perdure.workflows.tick import TickWorkflow

# Past this many workflows, the SDK evicts waiting ones, so that memory does not grow with their number.
_CACHED_WORKFLOWS = 500


@asynccontextmanager
async def agent_worker(
    app: App, settings: Settings, processes: ProcessPool | None = None
) -> AsyncIterator[Runtime]:
    """Serve an app. On the way out, calls under way get `drain_seconds` to finish."""
    async with connected(app, settings, processes=processes) as runtime:
        await prepare_to_serve(runtime)
        options = worker_options(settings)
        worker = Worker(
            runtime.temporal,
            task_queue=settings.task_queue,
            workflows=[AnyPipeline, DebtWorkflow, TickWorkflow, *RESIDENT_WORKFLOWS],
            activities=[*agent_activities(runtime), tick_activity(runtime)],
            max_cached_workflows=max(_CACHED_WORKFLOWS, options["max_concurrent_workflow_tasks"]),
            **options,
        )
        with watchdog.watching(worker):
            async with (
                worker,
                present("worker", settings, runtime.database, runtime.temporal, runtime.serving),
            ):
                yield runtime


async def prepare_to_serve(runtime: Runtime) -> None:
    """Publish the app's pipelines, and start the worker's background tasks.

    Two of those wake the runs and residents that the newly deployed code may let go on.
    """
    pipelines, queue = runtime.app.pipelines.values(), runtime.settings.task_queue
    described = {pipeline.name: pipeline.describe() for pipeline in pipelines}
    for resident in runtime.app.residents.values():
        described[resident.pipeline.name].setdefault("residents", []).append(resident.name)
    await catalog.publish(
        runtime.database, queue, list(described.values()), {each.name: each.keep for each in pipelines}
    )
    await _find_search_attributes(runtime)

    async def wake() -> None:
        for run in await runs.stalled(
            runtime.database, queue, {each.name: each.policy for each in pipelines}
        ):
            try:
                async with reaching(runtime.temporal):
                    await runtime.temporal.get_workflow_handle(workflow_id(run.tenant, run.id)).signal(WAKE)
            except RPCError:
                # Only "not found" gets here. An outage raises Unavailable, and this task is started again.
                with about(tenant=run.tenant, run=run.id):
                    logger.debug("The run has no open workflow to wake after the deploy.")

    runtime.keep_running("wake runs after a deploy", wake)
    runtime.keep_running("wake residents after a deploy", lambda: activities.follow_deploy(runtime))
    runtime.keep_running("janitor", lambda: janitor.sweep_forever(runtime))
    runtime.keep_running("publish schedules", lambda: publishing.keep_publishing(runtime))
    runtime.keep_running("retention", lambda: retaining.sweep_forever(runtime))
    start_tenant_tasks(runtime)


async def _find_search_attributes(runtime: Runtime) -> None:
    """Note which of Perdure's search attributes runs can set. Try to add the others for the next start.

    `perdure migrate` adds them too, but it may have run where Temporal can't be reached.
    """
    temporal = runtime.temporal
    runtime.searchable = runtime.labels_searchable = await search_attributes.are_usable(temporal)
    if runtime.searchable:
        return
    # Release 0.1.0 had only these two.
    runtime.searchable = await search_attributes.are_usable(temporal, STATUS_ATTRIBUTE, TENANT_ATTRIBUTE)
    try:
        await search_attributes.add_missing(temporal)
    except PerdureError as error:
        logger.warning("Search attributes were not added: %s %s", error, search_attributes.HOW_TO_ADD)
    else:
        logger.info("This worker will set Perdure's search attributes from its next start.")
