"""Caches each tenant's limits and secrets in the worker, for at most `LEASE_SECONDS`."""

import time
from dataclasses import dataclass
from datetime import timedelta
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from temporalio.service import RPCError, RPCStatusCode

from perdure import logs
from perdure.activities.core.runtime import Runtime
from perdure.errors import Unavailable
from perdure.logs import logger
from perdure.messages.revisions import REVISION_MEMO, revision_id
from perdure.store import Database
from perdure.store.keys import Vault
from perdure.store.tenants import tenants
from perdure.store.tenants.tenants import Limits

# How long Temporal's copy of the revision is cached. No database is backed up, changed and restored faster.
_COPY_SECONDS = 10


@dataclass
class Granted:
    """A tenant's grants as last read, with the copy of their revision that Temporal keeps."""

    stored: tenants.Grants
    read_at: float
    # Temporal's copy of the revision.
    copy: int
    copy_read_at: float
    secrets: dict[str, str] | None

    @property
    def limits(self) -> Limits:
        return self.stored.limits

    @property
    def restored(self) -> bool:
        """Whether the database was restored from a backup that predates the tenant's last revocation."""
        return self.copy > self.stored.revision


_known: WeakKeyDictionary[Database, LRUCache[str, Granted]] = WeakKeyDictionary()


def restore_notice(tenant: str) -> str:
    return (
        f"The database is older than the last revocation for the tenant {tenant!r}. Revoke again what "
        f"should be, then run `perdure tenant confirm {tenant}`."
    )


async def of(runtime: Runtime, tenant: str) -> Granted:
    """The tenant's grants, from the cache if they are fresh enough."""
    if (known := _known.get(runtime.database)) is None:
        known = _known[runtime.database] = LRUCache(4096)
    last, now = known.get(tenant), time.monotonic()
    if last and now - last.read_at < tenants.LEASE_SECONDS:
        return last
    # Temporal's copy is read first. If it were read second, a change in between could make it look ahead of
    # the database.
    if last and now - last.copy_read_at < _COPY_SECONDS:
        copy, copy_read_at = last.copy, last.copy_read_at
    else:
        copy, copy_read_at = await _copy(runtime, tenant, last), now
    stored = await tenants.grants(runtime.database, tenant)
    secrets = last.secrets if last and last.stored.sealed == stored.sealed else None
    granted = known[tenant] = Granted(stored, now, copy, copy_read_at, secrets)
    return granted


async def secrets(runtime: Runtime, tenant: str) -> dict[str, str]:
    """The tenant's stored secrets, decrypted. After a restore there are none, as some may be revoked."""
    granted = await of(runtime, tenant)
    if granted.restored or not granted.stored.sealed:
        return {}
    if granted.secrets is None:
        vault = await Vault.of(runtime.database, runtime.settings.master_key, tenant)
        granted.secrets = tenants.open_secrets(vault, granted.stored.sealed)
    return granted.secrets


def forget(runtime: Runtime, tenant: str) -> None:
    if known := _known.get(runtime.database):
        known.pop(tenant, None)


async def _copy(runtime: Runtime, tenant: str, last: Granted | None) -> int:
    """The revision of the tenant's grants that Temporal has recorded, or 0."""
    handle = runtime.temporal.get_workflow_handle(revision_id(tenant))
    try:
        described = await handle.describe(rpc_timeout=timedelta(seconds=3))
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return 0
        # An outage of Temporal must not fail a call between its intent and its start.
        if last:
            with logs.about(tenant=tenant):
                logger.warning("Temporal did not say what has been revoked, so the last answer is used.")
            return last.copy
        raise Unavailable(f"Can't ask Temporal what has been revoked: {error.status.name}.") from None
    return int(await described.memo_value(REVISION_MEMO, 0))
