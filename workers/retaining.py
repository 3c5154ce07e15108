"""An agent worker's part in retention: it deletes expired runs, and then their histories."""

import asyncio

from perdure.activities.core.runtime import Runtime
from perdure.client import erasing
from perdure.client.link import Link
from perdure.logs import about, logger
from perdure.store.tenants import retention

_FIRST_SECONDS, _INTERVAL = 10.0, 60.0
_AT_ONCE = 4


async def sweep_forever(runtime: Runtime) -> None:
    await asyncio.sleep(_FIRST_SECONDS)
    while True:
        await sweep(runtime)
        await asyncio.sleep(_INTERVAL)


async def sweep(runtime: Runtime) -> int:
    """Delete the task queue's runs that have expired, and return how many. Tenants take turns."""
    link = Link(runtime.settings, runtime.database, runtime.temporal)
    tenants, deleted = await runtime.database.tenants(), 0
    while True:
        behind = []
        for tenant in tenants:
            if expired := await retention.expire(runtime.database, tenant, runtime.settings.task_queue):
                with about(tenant=tenant):
                    logger.info("%d runs have been kept for long enough, and are deleted.", expired)
            deleted += expired
            behind += [tenant] * (expired >= retention.BATCH)
        await _delete_histories(link)
        if not (tenants := behind):
            return deleted


async def _delete_histories(link: Link) -> None:
    while leftovers := await retention.take(link.database, ["workflow", "resident"]):
        for first in range(0, len(leftovers), _AT_ONCE):
            some = leftovers[first : first + _AT_ONCE]
            await asyncio.gather(*(erasing.delete_histories(link, each) for each in some))
