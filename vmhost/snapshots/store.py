"""The snapshot store's garbage collection, erasure and accounting. It needs no VMM, and no host."""

from collections.abc import Collection, Mapping

from perdure.logs import about
from perdure.vmhost.keys import Keys
from perdure.vmhost.snapshots import garbage
from perdure.vmhost.snapshots.objects import Objects
from perdure.vmhost.snapshots.tenant import TenantSnapshots, hashed, tenant_root
from perdure.vmhost.threads import in_thread


class SnapshotStore:
    def __init__(self, url: str, keys: Keys, options: Mapping[str, str] | None = None) -> None:
        self.objects = Objects(url, options)
        self._keys = keys

    async def of(self, tenant: str) -> TenantSnapshots:
        return TenantSnapshots(self.objects, tenant, await self._keys(tenant))

    async def collect(self, tenant: str, live: Collection[str], grace_seconds: float = 3600.0) -> int:
        """Delete the tenant's snapshots that are not in `live`, and return the bytes freed.

        Whatever is younger than `grace_seconds` stays. That must exceed the time from the start of a
        snapshot until its id is among those that a caller would pass.
        """
        with about(tenant=tenant):
            return await in_thread(garbage.collect, await self.of(tenant), live, grace_seconds)

    async def erase_vm(self, tenant: str, vm: str, keep: Collection[str] = ()) -> int:
        """Delete a released VM's snapshots and every chunk that only they use. Returns the bytes freed.

        `keep` names those of its snapshots that a fork still has as its base.
        """
        return await self.erase_vms(tenant, [vm], keep)

    async def erase_vms(self, tenant: str, vms: Collection[str], keep: Collection[str] = ()) -> int:
        """Do as `erase_vm` for several VMs, in the time that one takes."""
        with about(tenant=tenant):
            return await in_thread(garbage.erase_vms, await self.of(tenant), vms, keep)

    async def erase_tenant(self, tenant: str) -> int:
        """Delete all that a tenant has stored, and return the bytes freed. It needs no key."""
        listing = await in_thread(self.objects.under, tenant_root(tenant))
        for item in listing:
            await in_thread(self.objects.delete, item.name)
        return sum(item.size for item in listing)

    async def stored_bytes(self, tenant: str, vm: str | None = None) -> int:
        """What a tenant, or one of its VMs, has in the store. A chunk counts for the VM that wrote it."""
        prefix = tenant_root(tenant) if vm is None else f"{tenant_root(tenant)}/{hashed(vm)}"
        return sum(item.size for item in await in_thread(self.objects.under, prefix))

    async def snapshot_bytes(self, tenant: str, snapshot: str) -> dict[str, int]:
        """The stored bytes that one snapshot's `ram`, `disk` and `state` need beyond the template."""
        return await in_thread((await self.of(tenant)).sizes, snapshot)
