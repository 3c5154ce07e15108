"""A migration that runs while processes of the release before it are at work."""

import asyncio

import asyncpg
import pytest

from perdure import Unavailable
from perdure.store import Database, migrate, schema
from perdure.testing import eventually
from perdure.workers.devstack.postgres import ADMIN, OWNER, WORKER
from tests.databases import as_admin, use_new_database


@pytest.fixture
async def url_as(harness, monkeypatch):
    """Makes a database, and a migration that it lacks. Returns a function from a role to its URL."""
    name = await use_new_database(harness, monkeypatch)
    later = schema.migrations() | {
        9999: "ALTER TABLE runs ADD later text; ALTER TABLE requests ADD later text"
    }
    monkeypatch.setattr(schema, "migrations", lambda: later)
    return lambda role: harness.stack.postgres.url(role, name)


async def test_it_tries_again_after_a_deadlock_with_a_worker(harness, url_as):
    worker = await asyncpg.connect(url_as(ADMIN))
    async with worker.transaction():
        await worker.execute("TABLE perdure.requests")
        migrating = asyncio.create_task(migrate(url_as(OWNER)))
        waiting = "SELECT FROM pg_locks WHERE relation = 'requests'::regclass AND NOT granted"
        await eventually(lambda: as_admin(harness, waiting), interval=0.01)
        # So that PostgreSQL gives up the migration, and not this transaction.
        await worker.execute("SET LOCAL deadlock_timeout = '1min'; TABLE perdure.runs")
    assert await migrating == [9999]
    await worker.close()


async def test_a_statement_that_it_has_outdated_may_be_tried_again(url_as):
    database = await Database.connect(url_as(WORKER))

    async def read():
        async with database.transaction("default") as connection:
            return await connection.fetch("SELECT * FROM runs")

    await read()
    await migrate(url_as(OWNER))
    with pytest.raises(Unavailable):
        await read()
    assert await read() == []
    await database.close()
