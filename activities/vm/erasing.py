"""A VM worker's part in erasures: processes, warm files and snapshots."""

import asyncio
import contextlib

from perdure.errors import Forbidden, Unavailable
from perdure.logs import logger
from perdure.store import Database
from perdure.store.database import Erased
from perdure.store.tenants import erasures
from perdure.store.tenants.erasures import Task
from perdure.vmhost import Vm, VmHost

_PAUSE_SECONDS = 1
# The host that holds a VM can say when its files are gone, so others leave the VM to it for this long.
_HOLDER_SECONDS = 15


async def erase_vms(database: Database, host: VmHost) -> None:
    """Runs for as long as the worker does."""
    while True:
        done = 0
        with contextlib.suppress(Unavailable):
            for task in await erasures.vm_tasks(database, host.config.name, _HOLDER_SECONDS):
                try:
                    await erasures.finish_task(database, task, await _erase(database, host, task))
                    done += 1
                except Exception as error:
                    logger.warning("Erasure %d will be tried again: %s", task.erasure, error)
        if not done:
            await asyncio.sleep(_PAUSE_SECONDS)


async def _erase(database: Database, host: VmHost, task: Task) -> int:
    """Returns the bytes freed in the store."""
    if task.kind == "store":
        return await host.store.erase_tenant(task.tenant)
    if task.host:
        # Refused if the lease is gone, which means that another host has just done this.
        with contextlib.suppress(Erased, Forbidden):
            await host.release(Vm(task.tenant, task.name))
    if task.whole_tenant:
        return 0
    keep = await erasures.snapshots_of_forks(database, task.tenant)
    return await host.store.erase_vm(task.tenant, task.name, keep)
