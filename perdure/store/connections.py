"""Opens connections that act for one tenant at a time, straight to PostgreSQL or through a pooler.

A pooler such as PgBouncer may give each transaction another server connection, and so another client's
session. Behind one, nothing is kept in the session: each transaction sets its own tenant and settings.
"""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import asyncpg

_SETTINGS = {
    "search_path": "perdure",
    # A frozen worker must not keep a run's lock from the worker that takes over.
    "idle_in_transaction_session_timeout": "5s",
    "jit": "off",
    # A prepared statement keeps its plan, and one made while a table is small would scan it for ever.
    "enable_seqscan": "off",
}


def _setting(for_transaction: bool) -> str:
    calls = (f"set_config('{name}', '{value}', {for_transaction})" for name, value in _SETTINGS.items())
    return f"SELECT {', '.join(calls)}"


class DirectConnection(asyncpg.Connection):
    """A connection whose session is its own."""

    _tenant: str | None = None

    async def act_for(self, tenant: str) -> None:
        if tenant != self._tenant:
            self._tenant = None
            await self.execute("SELECT set_config('perdure.tenant', $1, false)", tenant)
            self._tenant = tenant


def _in_transaction(statement: Callable[..., Awaitable[Any]]) -> Any:
    async def run(self: "PooledConnection", *arguments: Any, **options: Any) -> Any:
        if self.is_scoped:
            return await statement(self, *arguments, **options)
        async with self.transaction():
            return await statement(self, *arguments, **options)

    return run


class PooledConnection(asyncpg.Connection):
    """A connection through a pooler. A statement outside a transaction gets one of its own."""

    _tenant = ""
    is_scoped = False

    async def act_for(self, tenant: str) -> None:
        self._tenant = tenant

    @asynccontextmanager
    async def transaction(self, **options: Any) -> AsyncIterator[None]:  # type: ignore[override]
        is_outermost, self.is_scoped = not self.is_scoped, True
        try:
            async with super().transaction(**options):
                if is_outermost:
                    # As a literal it takes one round trip, and in hexadecimal it needs no quoting.
                    tenant = f"convert_from(decode('{self._tenant.encode().hex()}', 'hex'), 'UTF8')"
                    await self.execute(f"{_setting(True)}, set_config('perdure.tenant', {tenant}, true)")
                yield
        finally:
            self.is_scoped = not is_outermost

    execute = _in_transaction(asyncpg.Connection.execute)
    executemany = _in_transaction(asyncpg.Connection.executemany)
    fetch = _in_transaction(asyncpg.Connection.fetch)
    fetchrow = _in_transaction(asyncpg.Connection.fetchrow)
    fetchval = _in_transaction(asyncpg.Connection.fetchval)


class Connector:
    """Opens a pool's connections. It looks for a pooler itself, since a wrong setting would mix tenants."""

    def __init__(self) -> None:
        self.is_pooled = False

    async def __call__(self, url: str | None = None, **options: Any) -> Any:
        del options["connection_class"]
        options |= {"server_settings": {"application_name": "perdure"}, "timeout": 10, "command_timeout": 60}
        if not self.is_pooled:
            direct = await asyncpg.connect(url, connection_class=DirectConnection, **options)
            try:
                # A pooler makes up the process id that it tells its client.
                is_own = f"pg_backend_pid() = {direct.get_server_pid()}"
                if await direct.execute(f"{_setting(False)} WHERE {is_own}") == "SELECT 1":
                    return direct
            except BaseException:
                direct.terminate()
                raise
            self.is_pooled = True
            await direct.close()
        return await asyncpg.connect(
            url, connection_class=PooledConnection, statement_cache_size=0, **options
        )


async def use_json(connection: Any) -> None:
    await connection.set_type_codec("jsonb", schema="pg_catalog", encoder=json.dumps, decoder=json.loads)
