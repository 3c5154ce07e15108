"""The VM worker: runs the VMs of one machine, for every app."""

import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from cachetools import LRUCache
from pydantic_settings import BaseSettings, SettingsConfigDict
from temporalio.client import Client
from temporalio.worker import Worker

from perdure.activities.core.context import ActivityContext
from perdure.activities.vm.collecting import keep_collecting
from perdure.activities.vm.custody import StoredKeys
from perdure.activities.vm.egress import LedgerEgress
from perdure.activities.vm.erasing import delete_leftover_vms, erase_vms
from perdure.activities.vm.job_log import LedgerJobs
from perdure.activities.vm.leases import StoredLeases
from perdure.activities.vm.looks import serve_looks
from perdure.activities.vm.machine import Hosting
from perdure.activities.vm.serving import vm_activities
from perdure.definitions import App
from perdure.settings import Folder, Settings, setting_errors
from perdure.store import vms
from perdure.store.keys import master_key
from perdure.vmhost import HostConfig, VmHost
from perdure.vmhost.egress import Egress
from perdure.workers.hosting import connected, worker_options
from perdure.workers.presence import present

# Far more than the VMs that fit in memory. A full host queues work itself, and must still accept the calls
# that would free memory, such as parking a VM.
_CONCURRENT_CALLS = 2000


class VmSettings(BaseSettings):
    """PERDURE_VM_<FIELD>. What is not set takes `HostConfig`'s default."""

    model_config = SettingsConfigDict(env_prefix="PERDURE_VM_", env_ignore_empty=True)

    folder: Folder | None = None
    store_url: str | None = None
    name: str | None = None
    memory_mib: int | None = None
    warm_mib: int | None = None
    hot_seconds: float | None = None
    warm_seconds: float | None = None
    driver: str | None = None
    patience: float | None = None
    retiring: bool | None = None
    previous_kernel: str | None = None
    diff_snapshots: bool | None = None
    disk_mib_per_second: int | None = None
    disk_iops: int | None = None
    debian_mirror: str | None = None


def host_config(settings: Settings) -> HostConfig:
    with setting_errors("PERDURE_VM_"):
        given: dict[str, Any] = VmSettings().model_dump(exclude_none=True)
        folder = given.setdefault("folder", settings.home / "vmhost")
        given["store_url"] = store_url(settings)
        given["name"] = given.get("name") or _name(folder)
        return HostConfig(cache=settings.cache / "vm", **given)


def store_url(settings: Settings) -> str:
    with setting_errors("PERDURE_VM_"):
        return VmSettings().store_url or str(settings.home / "snapshots")


def _name(folder: Path) -> str:
    """Return the host's name, making one up the first time.

    It is kept in the host's folder, because runs use the name to come back to the warm VMs in that folder.
    """
    path = folder / "name"
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_text(f"{socket.gethostname()[:40]}-{secrets.token_hex(3)}")
    return path.read_text()


@asynccontextmanager
async def vm_worker(settings: Settings, temporal: Client | None = None) -> AsyncIterator[VmHost]:
    """Serve the shared VM task queue, and this host's own, to which its VMs' runs come back."""
    config, master = host_config(settings), master_key(settings.master_key)
    async with AsyncExitStack() as stack:
        runtime = await stack.enter_async_context(connected(App([]), settings, temporal))
        users: LRUCache[str, ActivityContext] = LRUCache(8192)
        log = LedgerEgress(users, config.name)
        leases, keys = StoredLeases(runtime.database), StoredKeys(runtime.database, master)
        host = await stack.enter_async_context(
            VmHost(config, leases=leases, keys=keys, egress=Egress(log, log.secret, LedgerJobs(log)))
        )
        await vms.forget_files(runtime.database, config.name, [(vm.tenant, vm.id) for vm in host.held()])
        options = worker_options(settings)
        options["max_concurrent_activities"] = _CONCURRENT_CALLS
        activities = vm_activities(runtime, Hosting(host, users))
        for queue in (f"{settings.vm_task_queue}@{config.name}", settings.vm_task_queue):
            await stack.enter_async_context(
                Worker(runtime.temporal, task_queue=queue, activities=activities, **options)
            )
        for name, work in (
            ("erase VMs", lambda: erase_vms(runtime.database, host)),
            ("delete expired VMs", lambda: delete_leftover_vms(runtime.database, host)),
            ("serve looks", lambda: serve_looks(runtime.database, host, host.clones)),
            ("collect", lambda: keep_collecting(runtime.database, host.store, host.templates.cache)),
        ):
            stack.callback(runtime.keep_running(name, work).cancel)
        await stack.enter_async_context(present("vmhost", settings, runtime.database, runtime.temporal))
        yield host


@asynccontextmanager
async def serve_vms(client: Client, *, settings: Settings | None = None) -> AsyncIterator[None]:
    """Do the work of `perdure vmhost` on your own Temporal client, during an `async with` block."""
    # A client hands its plugins to its workers, and the VM queues must not serve pipelines or your workflows.
    config = client.config(active_config=True)
    config["plugins"] = []
    async with vm_worker(settings or Settings.load(), Client(**config)):
        yield
