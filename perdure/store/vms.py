"""Records which host owns each VM, and what it has used.

A VM's id is its run's uid, a slash, and its sandbox's name.
"""

from collections.abc import Collection
from typing import Any

from perdure.store import residents
from perdure.store.database import Database
from perdure.store.ledger import Ledger
from perdure.store.ledger.entries import Entry

_BYTE_HOURS = "v.stored_byte_hours + v.stored_bytes * extract(epoch FROM now() - v.reported_at) / 3600"


async def acquire(database: Database, tenant: str, vm: str, host: str) -> int:
    """Make `host` the VM's owner, and return its lease token, which supersedes all earlier ones."""
    async with database.session(tenant) as connection:
        token: int = await connection.fetchval(
            "INSERT INTO vms AS v (tenant, id, host) VALUES ($1, $2, $3)"
            " ON CONFLICT (tenant, id) DO UPDATE SET host = $3, token = v.token + 1 RETURNING token",
            *(tenant, vm, host),
        )
    return token


async def tokens(database: Database, tenant: str, vms: Collection[str]) -> dict[str, int]:
    """Return the current lease token of each of these VMs."""
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            "SELECT id, token FROM vms WHERE tenant = $1 AND id = ANY($2)", tenant, list(vms)
        )
    return {row["id"]: row["token"] for row in rows}


async def holds(ledger: Ledger, vm: str, token: int | None) -> bool:
    """Whether `token` is the VM's current lease. In a transaction, it then stays so until the commit."""
    async with ledger.session() as connection:
        query = "SELECT token FROM vms WHERE tenant = $1 AND id = $2 FOR SHARE"
        return token is not None and await connection.fetchval(query, ledger.tenant, vm) == token


async def before_snapshot(ledger: Ledger, topic: str, snapshot: str | None) -> Entry | None:
    """Return the last of a VM's entries that names a snapshot other than `snapshot`."""
    where = "topic = $2 AND facts->>'snapshot' IS DISTINCT FROM $3"
    tail = "ORDER BY topic DESC, seq DESC LIMIT 1"
    return next(iter(await ledger.select(where, topic, snapshot, bodies=False, tail=tail)), None)


async def report(
    database: Database, tenant: str, vm: str, token: int, tier: str, local: int, stored: int, seconds: float
) -> None:
    """Add `seconds` to a VM's running time, and set its tier and sizes if `token` is its current lease."""
    async with database.session(tenant) as connection:
        await connection.execute(
            f"""UPDATE vms v SET running_seconds = running_seconds + $7, stored_byte_hours = {_BYTE_HOURS},
                reported_at = now(),
                tier = CASE WHEN token = $3 THEN $4 ELSE tier END,
                local_bytes = CASE WHEN token = $3 THEN $5 ELSE local_bytes END,
                stored_bytes = CASE WHEN token = $3 THEN $6 ELSE stored_bytes END
            WHERE tenant = $1 AND id = $2""",
            *(tenant, vm, token, tier, local, stored, seconds),
        )


async def forget_files(database: Database, host: str, kept: Collection[tuple[str, str]]) -> None:
    """Mark a host's VMs as cold, except those whose tenant and id are in `kept`."""
    for tenant in await database.tenants():
        async with database.session(tenant) as connection:
            await connection.execute(
                """UPDATE vms SET tier = 'cold', local_bytes = 0
                WHERE tenant = $1 AND host = $2 AND tier <> 'cold' AND id <> ALL($3)""",
                *(tenant, host, [vm for owner, vm in kept if owner == tenant]),
            )


async def snapshots_in_use(database: Database, tenant: str) -> set[str]:
    """Return every snapshot that a run or resident could still use, by going on, by rollback or by fork."""
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            """SELECT DISTINCT e.facts->>'snapshot' FROM runs r JOIN ledger e ON e.run = r.uid
            WHERE r.tenant = $1 AND r.key IS NOT NULL AND e.topic > 'vm:' AND e.topic < 'vm;'
                AND (e.position ^@ '!' OR NOT e.seq <@ r.undone)""",
            tenant,
        )
        # The task that named a resident's snapshot may have been erased.
        lasting = await residents.snapshots(connection)
    return {row[0] for row in rows if row[0]} | lasting


async def page(
    database: Database, tenant: str, after: str, limit: int, prefix: str = ""
) -> list[dict[str, Any]]:
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            f"""SELECT v.id, r.id AS run,
                (SELECT name FROM residents WHERE uid = split_part(v.id, '/', 1)::uuid) AS resident,
                split_part(v.id, '/', 2) AS sandbox, host, tier,
                local_bytes, stored_bytes, running_seconds,
                {_BYTE_HOURS} AS stored_byte_hours, reported_at
            FROM vms v LEFT JOIN runs r ON r.uid = split_part(v.id, '/', 1)::uuid
            WHERE v.tenant = $1 AND v.id > $2 AND v.id ^@ $4 ORDER BY v.id LIMIT $3""",
            *(tenant, after, limit, prefix),
        )
    return [dict(row) for row in rows]


async def tenants_with_vms(database: Database) -> list[str]:
    found = []
    for tenant in await database.tenants():
        async with database.session(tenant) as connection:
            if await connection.fetchval("SELECT EXISTS (SELECT FROM vms WHERE tenant = $1)", tenant):
                found.append(tenant)
    return found
