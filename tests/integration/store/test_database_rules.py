"""The database itself refuses what would break the ledger, whatever a worker's code does."""

import asyncio

import asyncpg
import pytest

from perdure import Forbidden, SetupError
from perdure.store import Database, migrate
from perdure.store.database import Erased, WriteConflict
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import NewEntry
from perdure.store.schema import check_role, check_schema, migrations


def write(step, version, prior):
    facts = kinds.Write(
        partition="order",
        version=version,
        prior=prior,
        reads={},
        input_hash="",
        agent_version="1",
        policy="1",
    )
    return [NewEntry(facts, step, 1, step)]


async def test_a_stale_write_and_a_write_by_a_non_owner_are_refused(ledger):
    await ledger.append(write("order", 1, None))
    with pytest.raises(WriteConflict, match="order is at version 1"):
        await ledger.append(write("order", 2, None))
    with pytest.raises(Forbidden, match="owns"):
        await ledger.append(write("payment", 2, 1))
    racers = await asyncio.gather(
        *(ledger.append(write("order", 2, 1)) for _ in range(5)), return_exceptions=True
    )
    assert sum(isinstance(each, WriteConflict) for each in racers) == 4


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE ledger SET kind = 'x'",
        "DELETE FROM ledger",
        "TRUNCATE ledger",
        "UPDATE partition_versions SET version = 9",
        "DELETE FROM partition_versions",
        "UPDATE payloads SET body = ''",
    ],
)
async def test_history_cannot_be_edited_even_by_the_owner(stack, database, ledger, edit):
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        async with ledger.session() as connection:
            await connection.execute(edit)
    owner = await Database.connect(stack.owner_url)
    with pytest.raises(Forbidden, match="append-only"):
        async with owner.session(ledger.tenant) as connection:
            await connection.execute(edit)
    await owner.close()


@pytest.mark.parametrize(
    "bypass",
    [
        "UPDATE requests SET status = 'approved'",
        "UPDATE runs SET epoch = 0",
        "INSERT INTO ledger SELECT * FROM ledger",
    ],
)
async def test_a_worker_writes_through_the_ledger_alone(ledger, bypass):
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        async with ledger.session() as connection:
            await connection.execute(bypass)


async def test_another_tenant_can_neither_read_nor_append(database, ledger):
    stranger = Ledger(database, "stranger", ledger.run, ledger.key)
    assert (len(await ledger.page()), await stranger.page()) == (2, [])
    with pytest.raises(Erased):
        await stranger.append([NewEntry(kinds.Waiting(), "x")])


async def test_every_table_of_tenants_data_is_under_forced_row_level_security(database):
    async with database.session("") as connection:
        unguarded = await connection.fetch(
            "SELECT relname FROM pg_class WHERE relnamespace = 'perdure'::regnamespace AND relkind = 'r'"
            " AND NOT (relrowsecurity AND relforcerowsecurity)"
        )
    shared = {"erasure_exemptions", "grants", "migrations", "pipelines", "tenants"}
    # These hold ids of keys, tenants' names, times and hashes.
    shared |= {"master_keys", "processes", "restores", "schedules", "used_ids"}
    assert {row["relname"] for row in unguarded} == shared


async def test_a_worker_refuses_to_run_as_the_owner(stack, database):
    await check_role(database)
    owner = await Database.connect(stack.owner_url)
    with pytest.raises(SetupError, match="owns the tables"):
        await check_role(owner)
    await owner.close()


async def test_migrations_apply_once_however_many_race(stack, harness):
    name = harness.unique("fresh").replace("-", "_")
    await stack.postgres.create_database(name)
    worker = await Database.connect(stack.postgres.url("perdure_worker", name))
    with pytest.raises(SetupError, match="perdure migrate"):
        await check_schema(worker)
    url = stack.postgres.url("perdure_owner", name)
    applied = await asyncio.gather(*(migrate(url, "perdure_worker") for _ in range(3)))
    assert sorted(applied) == [[], [], list(migrations())]
    await check_schema(worker)
    await worker.close()


async def test_every_trigger_function_has_a_trigger(database):
    """One that a migration writes in place of a function of `follow_entry` would never run."""
    query = """SELECT proname FROM pg_proc p WHERE pronamespace = 'perdure'::regnamespace
        AND prorettype = 'trigger'::regtype AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgfoid = p.oid)"""
    async with database.session("") as connection:
        assert await connection.fetch(query) == []
