"""Connections, each bound to one tenant at a time, and the driver's errors in Perdure's terms."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

import asyncpg

from perdure.errors import Conflict, Forbidden, NotFound, PerdureError, SetupError, Unavailable
from perdure.logs import logger


class StaleEpoch(Conflict):
    """The run was rolled back, cancelled or ended since the writer last looked."""


class WriteConflict(Conflict):
    """Another writer got there first. The caller must read again and decide anew."""


class HasRelatives(Conflict):
    """The run is related to others by a fork, so it must check their effects before it makes one."""


class ConflictIsOpen(Conflict):
    """The run has an open `conflict` request, so it may start no effect."""


class Erased(NotFound):
    """The run is erased, or the database has never heard of it."""


class LedgerBehind(Conflict):
    """The workflow has heard of entries that the ledger lacks, as after a restore from a backup."""


# The error for each SQLSTATE that the migrations' functions and triggers raise.
_REFUSALS: dict[str, type[PerdureError]] = {
    "PD001": StaleEpoch,
    "PD002": WriteConflict,
    "PD003": WriteConflict,
    "PD004": WriteConflict,
    "PD005": Erased,
    "PD006": LedgerBehind,
    "PD007": Forbidden,
    "PD008": Forbidden,
    "40PD1": HasRelatives,
    "40PD2": ConflictIsOpen,
}
# Lost connections, rolled-back transactions, exhausted resources, shutdowns and I/O errors.
_TRANSIENT_CLASSES = ("08", "25", "40", "53", "57", "58")

# This is longer than the timeout for connecting, so that a failure to connect gets its own message.
_ACQUIRE_SECONDS = 15

_SESSION = {
    "search_path": "perdure",
    "application_name": "perdure",
    # A frozen worker must not keep a run's lock from the worker that takes over.
    "idle_in_transaction_session_timeout": "5s",
    "jit": "off",
    # A prepared statement keeps its plan, and one made while a table is small would scan it for ever.
    "enable_seqscan": "off",
}

# What the current task must wait for before it uses a connection: the commit of a result that it holds.
comes_first: ContextVar[Callable[[], Awaitable[None]] | None] = ContextVar("comes_first", default=None)

if TYPE_CHECKING:
    Connection = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Connection = asyncpg.Connection


class _TenantConnection(asyncpg.Connection):
    _tenant: str | None = None

    async def act_for(self, tenant: str) -> None:
        if tenant != self._tenant:
            self._tenant = None
            await self.execute("SELECT set_config('perdure.tenant', $1, false)", tenant)
            self._tenant = tenant


async def _prepare(connection: Any) -> None:
    await connection.set_type_codec("jsonb", schema="pg_catalog", encoder=json.dumps, decoder=json.loads)


async def _keep_session(connection: Any) -> None:
    """Skip asyncpg's reset of a released connection, which costs a round trip.

    Only the tenant is ever set.
    """


def address(url: str) -> str:
    """Return a database URL's host and port for a message, without its password."""
    return urlsplit(url).netloc.rpartition("@")[2] or "its socket"


@contextmanager
def wrapped(url: str) -> Iterator[None]:
    """Turn the driver's errors in the block into Perdure's. Errors that indicate a bug pass through."""
    try:
        yield
    except asyncpg.PostgresError as error:
        state = error.sqlstate or ""
        if state in _REFUSALS:
            logger.debug("The database refused a statement: %s (%s).", _REFUSALS[state].__name__, state)
            raise _REFUSALS[state](str(error)) from None
        if getattr(error, "constraint_name", None) == "only_the_owner_writes":
            logger.debug("The database refused a write to a partition that the step does not own.")
            raise Forbidden("Only the step that owns a partition may write it.") from None
        if state.startswith(_TRANSIENT_CLASSES):
            raise Unavailable(f"PostgreSQL at {address(url)} is unavailable: {error}") from None
        if state.startswith(("28", "3D")):
            raise SetupError(f"PostgreSQL at {address(url)} refuses the connection: {error}") from None
        raise
    except asyncpg.ClientConfigurationError as error:
        raise SetupError(f"The database URL is malformed: {error}") from None
    except (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
        if isinstance(error, ValueError):
            raise
        cause = str(error) or "no answer in time"
        raise Unavailable(f"Can't reach PostgreSQL at {address(url)}: {cause}") from None


class Database:
    """A pool of connections to PostgreSQL.

    It keeps the tenant in the session, so it can't sit behind a transaction-mode pooler.
    """

    def __init__(self, url: str, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self.url = url
        self._pool = pool

    @classmethod
    async def connect(cls, url: str, connections: int = 10, *, lazily: bool = False) -> Self:
        """Make the pool, and its first connection unless `lazily`."""
        with wrapped(url):
            try:
                pool = await asyncpg.create_pool(
                    url,
                    min_size=0 if lazily else 1,
                    max_size=connections,
                    connection_class=_TenantConnection,
                    init=_prepare,
                    reset=_keep_session,
                    server_settings=_SESSION,
                    timeout=10,
                    command_timeout=60,
                )
            except ValueError as error:
                raise SetupError(f"The database URL is malformed: {error}") from None
        return cls(url, pool)

    @asynccontextmanager
    async def session(self, tenant: str) -> AsyncIterator[Connection]:
        """Yield a connection that sees one tenant's rows. With "", it sees only what belongs to no tenant."""
        if first := comes_first.get():
            await first()
        with wrapped(self.url):
            connection = await self._acquire()
            try:
                await connection.act_for(tenant)  # type: ignore[attr-defined]
                yield connection
            finally:
                await self._pool.release(connection)

    async def _acquire(self) -> Connection:
        try:
            async with asyncio.timeout(_ACQUIRE_SECONDS) as waiting:
                return await self._pool.acquire()
        except TimeoutError:
            if not waiting.expired():
                raise
        raise Unavailable(
            f"All {self._pool.get_max_size()} connections to PostgreSQL at {address(self.url)} stayed busy "
            f"for {_ACQUIRE_SECONDS:g} s. Look for slow queries, or raise PERDURE_DATABASE_CONNECTIONS."
        )

    @asynccontextmanager
    async def transaction(self, tenant: str) -> AsyncIterator[Connection]:
        async with self.session(tenant) as connection, connection.transaction():
            yield connection

    async def tenants(self) -> list[str]:
        async with self.session("") as connection:
            return [row["tenant"] for row in await connection.fetch("SELECT tenant FROM tenants ORDER BY 1")]

    async def close(self) -> None:
        self._pool.terminate()
