"""Carries out a VM worker's part in erasures: it ends processes, and deletes warm files and snapshots."""

import asyncio

from perdure import logs
from perdure.errors import Forbidden, Unavailable
from perdure.logs import logger
from perdure.store import Database
from perdure.store.database import Erased
from perdure.store.tenants import erasures
from perdure.store.tenants.erasures import Task
from perdure.vmhost import Vm, VmHost

_PAUSE_SECONDS = 1
# Only the host that holds a VM can say when its files are gone, so others leave the VM to it for this long.
_HOLDER_SECONDS = 15


async def erase_vms(database: Database, host: VmHost) -> None:
    """Poll for this host's erasure tasks and carry them out, for as long as the worker runs."""
    unavailable = False
    while True:
        done = 0
        try:
            tasks = await erasures.vm_tasks(database, host.config.name, _HOLDER_SECONDS)
            unavailable = False
        except Unavailable as error:
            if not unavailable:
                logger.warning("Erasures wait for the database. %s", error)
            tasks, unavailable = [], True
        for task in tasks:
            with logs.about(tenant=task.tenant):
                try:
                    await erasures.finish_task(database, task, await _erase(database, host, task))
                    done += 1
                except Exception as error:
                    logger.warning("Erasure %d will be tried again: %s", task.erasure, error)
        if not done:
            await asyncio.sleep(_PAUSE_SECONDS)


async def _erase(database: Database, host: VmHost, task: Task) -> int:
    """Carry out one task, and return the bytes that it freed in the snapshot store."""
    if task.kind == "store":
        return await host.store.erase_tenant(task.tenant)
    if task.host:
        try:
            await host.release(Vm(task.tenant, task.name))
        except (Erased, Forbidden):
            logger.info("Erasure %d finds that another host has released the VM already.", task.erasure)
    if task.whole_tenant:
        return 0
    keep = await erasures.snapshots_of_forks(database, task.tenant)
    return await host.store.erase_vm(task.tenant, task.name, keep)
