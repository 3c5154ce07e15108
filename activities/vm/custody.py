"""Gives a VM host the key with which each tenant's snapshots are encrypted."""

from dataclasses import dataclass

from perdure.store import Database, keys


@dataclass(frozen=True)
class StoredKeys:
    """Looks up a tenant's snapshot key in PostgreSQL."""

    database: Database
    master: keys.MasterKeys

    async def __call__(self, tenant: str, /) -> bytes:
        return await keys.tenant_key(self.database, self.master, tenant, "snapshots")
