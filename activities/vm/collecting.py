"""Deletes snapshots that no ledger names, and then the images and templates that nothing uses.

Such snapshots are those rolled back, and those whose commit never came.
"""

import asyncio
import random

from perdure.errors import PerdureError
from perdure.logs import logger
from perdure.store import Database, vms
from perdure.vmhost import SnapshotStore
from perdure.vmhost.images import garbage
from perdure.vmhost.images.cache import Cache

_INTERVAL = 6 * 3600
# Longer than any snapshot takes to get from the store into the ledger.
GRACE_SECONDS = 3600


async def collect(database: Database, store: SnapshotStore, grace_seconds: float = GRACE_SECONDS) -> None:
    """For each tenant, delete the snapshots that no ledger names and that are older than the grace period."""
    for tenant in await vms.tenants_with_vms(database):
        await store.collect(tenant, await vms.snapshots_in_use(database, tenant), grace_seconds)


async def collect_images(
    database: Database, store: SnapshotStore, cache: Cache, unused_seconds: float = garbage.UNUSED_SECONDS
) -> list[str]:
    """Delete the images and templates that no tenant needs, and that no host has used for that long."""
    named: set[str] = set()
    for tenant in await vms.tenants_with_vms(database):
        named |= await vms.snapshots_in_use(database, tenant)
    return await garbage.collect(store, cache, await database.tenants(), named, unused_seconds)


async def keep_collecting(database: Database, store: SnapshotStore, cache: Cache) -> None:
    """Collect snapshots and images about every six hours while the worker runs."""
    while True:
        # Spread out, so that hosts which started together don't all do the same work at once.
        await asyncio.sleep(_INTERVAL * random.uniform(0.5, 1.5))
        try:
            await collect(database, store)
            await collect_images(database, store, cache)
        except PerdureError as error:
            logger.warning("Snapshots or images could not be collected: %s", error)
