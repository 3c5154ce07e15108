"""Moves every tenant's root under a new master key, one tenant at a time. `store.keys` explains roots."""

from dataclasses import dataclass

from perdure.errors import Conflict, SetupError
from perdure.store import keys, processes
from perdure.store.database import Connection, Database
from perdure.store.keys import MasterKeys, Vault
from perdure.store.tenants import tenants


@dataclass(frozen=True)
class Rotation:
    key_id: str
    # How many tenants this call has moved, and how many were under the key already.
    moved: int
    already: int


async def rotate(database: Database, master: MasterKeys) -> Rotation:
    """Make the first of `master` the only key that is needed. If it is cut short, call it again."""
    new = master.ids[0]
    async with database.session("") as connection:
        current = await keys.current_id(connection)
        known = [row["id"] for row in await connection.fetch("SELECT id FROM master_keys")]
    if current != new:
        await _check_old_key(database, master, current, known)
        await _check_processes(database, new)
        await _make_current(database, current, new)
    outcomes = []
    for tenant in await database.tenants():
        async with database.transaction(tenant) as connection:
            outcomes.append(await _move(connection, master, tenant))
    return Rotation(new, outcomes.count(True), outcomes.count(False))


async def _check_old_key(
    database: Database, master: MasterKeys, current: str | None, known: list[str]
) -> None:
    if len(master.all) < 2:
        raise SetupError("Set PERDURE_MASTER_KEY to both keys, as NEW,OLD, here and in every process.")
    old = master.ids[1]
    if (current and current != old) or (known and old not in known):
        raise SetupError("The second key in PERDURE_MASTER_KEY is not the one in use. Write it as NEW,OLD.")
    for tenant in await database.tenants():
        # A wrong key would be stored as the tenant's root. Either of these raises if it is wrong.
        async with database.session(tenant) as connection:
            key_id = await connection.fetchval("SELECT coalesce(key_id, '') FROM tenant_salts")
        if current and key_id not in (None, current):
            raise Conflict("The last rotation was cut short. Finish it first, with its own two keys.")
        if sealed := (await tenants.grants(database, tenant)).sealed:
            tenants.open_secrets(
                Vault(await keys.tenant_key(database, master, tenant, "credentials")), sealed
            )


async def _check_processes(database: Database, new: str) -> None:
    behind = [each for each in await processes.alive(database) if each.key_ids and new not in each.key_ids]
    if behind:
        names = ", ".join(f"{each.kind} on {each.host}" for each in behind[:10])
        raise Conflict(
            f"These still lack the new key: {names}. Restart them with PERDURE_MASTER_KEY=NEW,OLD."
        )


async def _make_current(database: Database, current: str | None, new: str) -> None:
    async with database.transaction("") as connection:
        await connection.execute(f"SELECT pg_advisory_xact_lock({keys.CURRENT_KEY_LOCK})")
        if await keys.current_id(connection) not in (current, new):
            raise Conflict("Someone else has just rotated the master key.")
        await connection.execute("UPDATE master_keys SET is_current = false WHERE is_current")
        await connection.execute(
            "INSERT INTO master_keys VALUES ($1, true) ON CONFLICT (id) DO UPDATE SET is_current = true", new
        )


async def _move(connection: Connection, master: MasterKeys, tenant: str) -> bool | None:
    """Return whether the tenant's root had to be moved, or None if it has none."""
    new = master.ids[0]
    row = await connection.fetchrow("SELECT key_id FROM tenant_salts WHERE tenant = $1 FOR UPDATE", tenant)
    if row is None or row["key_id"] == new:
        return None if row is None else False
    if len(master.all) < 2:
        raise SetupError("The rotation was cut short. To finish it, set PERDURE_MASTER_KEY to NEW,OLD again.")
    root = await keys.root_of(connection, master, tenant)
    assert root
    await connection.execute(
        "UPDATE tenant_salts SET salt = NULL, key_id = $2, sealed = $3 WHERE tenant = $1",
        *(tenant, new, keys.sealed_root(master, new, tenant, root)),
    )
    return True
