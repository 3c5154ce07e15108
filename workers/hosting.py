"""The connections and Temporal options that the agent worker and the VM worker share."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from importlib.metadata import version
from typing import Any

from temporalio.client import Client

from perdure.activities.core.runtime import Runtime
from perdure.activities.registry import extensions_of
from perdure.activities.telemetry import telemetry_for
from perdure.activities.usercode.isolation.pool import ProcessPool
from perdure.client.temporal import connect_temporal
from perdure.definitions import App
from perdure.settings import Settings
from perdure.store import Database
from perdure.store.schema import check_role, check_schema

# The SDK's defaults would spend most of the heartbeat timeout in throttling, and leave a dead
# worker's workflows on its own queue for 10 seconds.
RECOVERY_OPTIONS: dict[str, Any] = {
    "max_heartbeat_throttle_interval": timedelta(seconds=1),
    "sticky_queue_schedule_to_start_timeout": timedelta(seconds=1),
}
# Slots for Perdure's own short activities, beyond those that user code may fill: see `LocalSlots`.
_SPARE_SLOTS = 50


def worker_options(settings: Settings) -> dict[str, Any]:
    return RECOVERY_OPTIONS | {
        # Without one, the SDK hashes every loaded module each time a worker starts.
        "build_id": f"perdure-{version('perdure')}",
        "graceful_shutdown_timeout": timedelta(seconds=settings.drain_seconds),
        "max_concurrent_activities": settings.concurrent_calls,
        "max_concurrent_local_activities": settings.concurrent_calls + _SPARE_SLOTS,
        "max_concurrent_workflow_tasks": settings.concurrent_calls + _SPARE_SLOTS,
    }


@asynccontextmanager
async def connected(
    app: App, settings: Settings, temporal: Client | None = None, processes: ProcessPool | None = None
) -> AsyncIterator[Runtime]:
    """Connect to PostgreSQL and Temporal, enter the app's lifespan, and yield the worker's runtime.

    With `processes`, it is they that enter the lifespan and run the app's functions.
    """
    async with AsyncExitStack() as stack:
        database = await Database.of(settings)
        stack.push_async_callback(database.close)
        await check_schema(database)
        await check_role(database)
        runtime = Runtime(
            app, settings, database, temporal or await connect_temporal(settings), extensions_of
        )
        runtime.processes = processes
        runtime.resources = await stack.enter_async_context(
            processes.serving() if processes else app.lifespan()
        )
        runtime.telemetry = await stack.enter_async_context(telemetry_for(runtime))
        stack.push_async_callback(runtime.close)
        yield runtime
