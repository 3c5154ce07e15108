"""A VM worker's part in erasure and retention: it ends processes, and deletes files and snapshots."""

import asyncio
from contextlib import suppress

from perdure import logs
from perdure.errors import Forbidden, Unavailable
from perdure.logs import logger
from perdure.store import Database
from perdure.store.database import Erased
from perdure.store.tenants import erasures, retention
from perdure.store.tenants.erasures import Task
from perdure.vmhost import Vm, VmHost

_PAUSE_SECONDS, _LEFTOVER_SECONDS = 1, 3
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


async def delete_leftover_vms(database: Database, host: VmHost) -> None:
    """Delete the VMs of expired runs and erased residents, for as long as the worker runs."""
    while True:
        await asyncio.sleep(_LEFTOVER_SECONDS)
        with suppress(Unavailable):
            taken = await retention.take(database, ["vm"], host.config.name, _HOLDER_SECONDS)
            for tenant in {each.tenant for each in taken}:
                with logs.about(tenant=tenant):
                    await _delete(database, host, tenant, [each for each in taken if each.tenant == tenant])


async def _delete(database: Database, host: VmHost, tenant: str, vms: list[retention.Leftover]) -> None:
    # If the tenant has been erased meanwhile, so have these.
    with suppress(Erased, Forbidden):
        for each in vms:
            with suppress(Erased):
                await host.release(Vm(tenant, each.name))
        # All at once, since the store reads each of the tenant's manifests to see which chunks are in use.
        keep = await erasures.snapshots_of_forks(database, tenant)
        await host.store.erase_vms(tenant, [each.name for each in vms], keep)
    for each in vms:
        await retention.finish(database, each)
