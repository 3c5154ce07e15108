"""Connections, each bound to one tenant at a time, and the driver's errors in Perdure's terms."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self, cast
from urllib.parse import urlsplit

import asyncpg

from perdure.errors import Conflict, Forbidden, NotFound, PerdureError, SetupError, Unavailable
from perdure.logs import logger
from perdure.settings import Settings
from perdure.store.connections import Connector, use_json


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

# What the current task must wait for before it uses a connection: the commit of a result that it holds.
comes_first: ContextVar[Callable[[], Awaitable[None]] | None] = ContextVar("comes_first", default=None)

if TYPE_CHECKING:
    Connection = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Connection = asyncpg.Connection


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
        # A migration outdates prepared statements. The driver drops them all at the first such error.
        if state.startswith(_TRANSIENT_CLASSES) or isinstance(error, asyncpg.InvalidCachedStatementError):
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
    """A pool of connections to PostgreSQL. `direct_url` is for listening, which a pooler can't pass on."""

    def __init__(
        self, url: str, direct_url: str, pool: "asyncpg.Pool[asyncpg.Record]", connector: Connector
    ) -> None:
        self.url, self.direct_url = url, direct_url
        self._pool, self._connector = pool, connector
        # The pool lets a newcomer take a connection from a task that waits, which then goes to the back of
        # the line. Under load some would never get one. A semaphore keeps the order.
        self._line = asyncio.Semaphore(pool.get_max_size())

    @classmethod
    async def connect(
        cls, url: str, connections: int = 10, *, lazily: bool = False, direct_url: str | None = None
    ) -> Self:
        """Make the pool, and its first connection unless `lazily`."""
        connector = Connector()
        with wrapped(url):
            try:
                pool = await asyncpg.create_pool(
                    url,
                    min_size=0 if lazily else 1,
                    max_size=connections,
                    connect=cast(Any, connector),
                    init=use_json,
                    reset=_keep_session,
                )
            except ValueError as error:
                raise SetupError(f"The database URL is malformed: {error}") from None
        return cls(url, direct_url or url, pool, connector)

    @classmethod
    async def of(cls, settings: Settings, *, lazily: bool = False) -> Self:
        """Connect to the database that the settings name."""
        url, direct_url = settings.require_database_url(), settings.database_direct_url
        return await cls.connect(url, settings.database_connections, lazily=lazily, direct_url=direct_url)

    @property
    def is_pooled(self) -> bool:
        """Whether a pooler stands between this process and PostgreSQL."""
        return self._connector.is_pooled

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
                await self._release(connection)

    async def _acquire(self) -> Connection:
        try:
            async with asyncio.timeout(_ACQUIRE_SECONDS) as waiting:
                await self._line.acquire()
                try:
                    return await self._pool.acquire()
                except BaseException:
                    self._line.release()
                    raise
        except TimeoutError:
            if not waiting.expired():
                raise
        raise Unavailable(
            f"All {self._pool.get_max_size()} connections to PostgreSQL at {address(self.url)} stayed busy "
            f"for {_ACQUIRE_SECONDS:g} s. Look for slow queries, or raise PERDURE_DATABASE_CONNECTIONS."
        )

    async def _release(self, connection: Connection) -> None:
        try:
            await self._pool.release(connection)
        finally:
            self._line.release()

    @asynccontextmanager
    async def transaction(self, tenant: str) -> AsyncIterator[Connection]:
        async with self.session(tenant) as connection, connection.transaction():
            yield connection

    async def tenants(self) -> list[str]:
        async with self.session("") as connection:
            return [row["tenant"] for row in await connection.fetch("SELECT tenant FROM tenants ORDER BY 1")]

    async def close(self) -> None:
        self._pool.terminate()
