"""Migrates a database to this release's schema, and checks its schema and role before a process uses it."""

from contextlib import suppress
from importlib.resources import files

import asyncpg

from perdure.errors import SetupError
from perdure.logs import logger
from perdure.store.database import Database, wrapped

_LOCK = 0x70657264  # "perd"
_TRIES = 20


def migrations() -> dict[int, str]:
    """Return the SQL of each migration by its number, in order."""
    scripts = [
        each for each in (files("perdure.store") / "migrations").iterdir() if each.name.endswith(".sql")
    ]
    return dict(sorted((int(each.name.partition("_")[0]), each.read_text("utf-8")) for each in scripts))


async def migrate(url: str, grant_to: str | None = None) -> list[int]:
    """Apply the missing migrations in one transaction, and return their numbers.

    `url` connects as the database's owner. The role `grant_to` is given the privileges that workers need.
    """
    with wrapped(url):
        connection = await asyncpg.connect(url, timeout=10, statement_cache_size=0)
        try:
            for _ in range(_TRIES - 1):
                # Workers lock tables in another order, and PostgreSQL gives up one of the two.
                with suppress(asyncpg.DeadlockDetectedError):
                    return await _apply_missing(connection, grant_to)
            return await _apply_missing(connection, grant_to)
        except asyncpg.InsufficientPrivilegeError as error:
            raise SetupError(f"Migrations must run as the database's owner: {error}.") from None
        except asyncpg.UndefinedObjectError as error:
            raise SetupError(f"Can't migrate: {error}. Perdure needs PostgreSQL 14 and both roles.") from None
        finally:
            connection.terminate()


async def _apply_missing(connection: "asyncpg.Connection[asyncpg.Record]", grant_to: str | None) -> list[int]:
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock($1)", _LOCK)
        await connection.execute(
            "CREATE SCHEMA IF NOT EXISTS perdure; SET LOCAL search_path = perdure;"
            "CREATE TABLE IF NOT EXISTS migrations"
            " (number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
        applied = {row["number"] for row in await connection.fetch("SELECT number FROM migrations")}
        missing = {number: sql for number, sql in migrations().items() if number not in applied}
        for number, sql in missing.items():
            await connection.execute(sql)
            await connection.execute("INSERT INTO migrations VALUES ($1)", number)
        if grant_to:
            await _grant(connection, grant_to)
    return list(missing)


async def _grant(connection: "asyncpg.Connection[asyncpg.Record]", name: str) -> None:
    role = await connection.fetchval("SELECT quote_ident($1)", name)
    await connection.execute(
        f"GRANT USAGE ON SCHEMA perdure TO {role}; GRANT SELECT ON ALL TABLES IN SCHEMA perdure TO {role}"
    )
    for relation, privileges in await connection.fetch("SELECT relation, privileges FROM grants"):
        await connection.execute(f"GRANT {privileges} ON {relation} TO {role}")


async def check_schema(database: Database) -> None:
    """Raise SetupError if the database lacks one of this release's migrations.

    A database with later migrations passes: they only add, so that old workers can finish their work.
    """
    async with database.session("") as connection:
        try:
            applied = {
                row["number"] for row in await connection.fetch("SELECT number FROM perdure.migrations")
            }
        except (asyncpg.UndefinedTableError, asyncpg.InsufficientPrivilegeError) as error:
            logger.debug("The list of applied migrations can't be read: %s.", type(error).__name__)
            applied = set()
    if migrations().keys() - applied:
        raise SetupError("The database lacks this release's tables or grants. Run `perdure migrate`.")


async def check_role(database: Database) -> None:
    """Raise SetupError if the role is an owner or a superuser, who could bypass the database's rules."""
    async with database.session("") as connection:
        name = await connection.fetchval(
            "SELECT rolname FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolbypassrls"
            " OR pg_has_role("
            "(SELECT relowner FROM pg_class WHERE oid = 'perdure.ledger'::regclass), 'MEMBER'))"
        )
    if name:
        raise SetupError(
            f"PERDURE_DATABASE_URL connects as {name!r}, which owns the tables or bypasses row-level "
            "security. Create a plain role (CREATE ROLE perdure_worker LOGIN PASSWORD '...'), put it in "
            "that URL, and run `perdure migrate` with the owner's URL in PERDURE_MIGRATE_URL."
        )
