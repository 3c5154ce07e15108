"""An agent worker's background tasks for tenants: queued runs, abandoned erasures and unused uploads."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from perdure.activities.core.runtime import Runtime
from perdure.activities.tenants import grants
from perdure.client import erasing
from perdure.client.link import Link
from perdure.errors import Unavailable
from perdure.logs import about, logger
from perdure.store.ledger import costs, drafts, files, runs
from perdure.store.tenants import erasures, quotas
from perdure.workers.pacing import start_flooded_runs

_IDLE_SECONDS = 1.0
_QUEUE_SECONDS = 0.2
_ABANDONED_SECONDS = 10
_FIRST_LEFTOVER_SECONDS, _LEFTOVER_SECONDS = 60.0, 3600.0
# An erasure that waits for a VM worker must not keep the others waiting.
_ERASURE_WAIT_SECONDS = 5


def start_tenant_tasks(runtime: Runtime) -> None:
    """Start tasks that last as long as the worker does. Any number of workers may run them at once."""
    link = Link(runtime.settings, runtime.database, runtime.temporal)
    seen: set[int] = set()

    async def start_queued() -> float:
        tenants = await quotas.tenants_with_queues(link.database)
        for tenant in tenants:
            for uid in await quotas.admit_queued(link.database, tenant):
                await link.start_workflow(await runs.by_uid(link.database, tenant, uid))
        return _QUEUE_SECONDS if tenants else _IDLE_SECONDS

    async def follow_erasures() -> float:
        nonlocal seen
        recent = await erasures.recent(link.database, _ABANDONED_SECONDS)
        for erasure in recent:
            if erasure["number"] not in seen:
                runtime.forget_runs()
                grants.forget(runtime, erasure["tenant"])
        seen = {erasure["number"] for erasure in recent}
        for erasure in recent:
            if erasure["abandoned"]:
                with about(tenant=erasure["tenant"]):
                    logger.info("Taking over erasure %d, which no process is working on.", erasure["number"])
                    await erasing.carry_out(link, erasure["tenant"], erasure["number"], _ERASURE_WAIT_SECONDS)
        return _IDLE_SECONDS

    async def delete_leftovers() -> float:
        for tenant in await link.database.tenants():
            await files.delete_unused(link.database, tenant)
            await drafts.delete_abandoned(link.database, tenant)
            await costs.delete_expired_holds(link.database, tenant)
        return _LEFTOVER_SECONDS

    async def delete_leftovers_later() -> None:
        await asyncio.sleep(_FIRST_LEFTOVER_SECONDS)
        await _repeat("Deleting unused uploads", delete_leftovers)

    runtime.keep_running("delete unused uploads", delete_leftovers_later)
    runtime.keep_running("start queued runs", lambda: _repeat("Starting queued runs", start_queued))
    flooded = partial(start_flooded_runs, runtime, link)
    runtime.keep_running("pace floods", lambda: _repeat("Starting the runs of a flood", flooded))
    runtime.keep_running("follow erasures", lambda: _repeat("Following erasures", follow_erasures))


async def _repeat(doing: str, work: Callable[[], Awaitable[float]]) -> None:
    """Call `work` for ever, pausing for the seconds that it returns. An outage gets one warning."""
    failing = False
    while True:
        try:
            pause, failing = await work(), False
        except Unavailable as error:
            level = logging.DEBUG if failing else logging.WARNING
            logger.log(level, "%s is tried again every %g s. %s", doing, _IDLE_SECONDS, error)
            pause, failing = _IDLE_SECONDS, True
        await asyncio.sleep(pause)
