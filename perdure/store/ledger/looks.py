"""The rows of looks into VMs, by which a client finds a VM host and each learns that the other is gone."""

from dataclasses import dataclass
from uuid import UUID

from perdure.store.database import Database
from perdure.store.ledger import Ledger

# A notification on this channel is `UNCLAIMED`, or a look's id and the side that has a message.
CHANNEL = "perdure_looks"
UNCLAIMED = "unclaimed"
# The position and the topic of the ledger's entries. No rollback undoes an entry at such a position.
POSITION, TOPIC = "!look", "look"
# Each side says this often that it is still there, and is given up after this much silence.
BEAT_SECONDS = 1.0
SILENCE_SECONDS = 15.0


@dataclass(frozen=True)
class Look:
    id: UUID
    run: UUID
    tenant: str
    seq: int
    host: str | None
    problem: str | None
    client_key: bytes
    host_key: bytes | None
    client_is_silent: bool
    host_is_silent: bool

    @property
    def vm(self) -> str:
        """The clone's id, as an erasure names it."""
        return f"{self.run}/!{self.id}"


_LOOK = """id, run, tenant, seq, host, problem, client_key, host_key,
    client_until < now() AS client_is_silent, coalesce(host_until < now(), false) AS host_is_silent"""


async def add(ledger: Ledger, seq: int, preferred: str | None, client_key: bytes) -> Look:
    """Ask the VM hosts for the look that the entry `seq` records. `ledger` must be locked."""
    async with ledger.session() as connection:
        # These are left when both sides die.
        await connection.execute(
            "DELETE FROM looks WHERE tenant = $1 AND greatest(client_until, host_until) < now()",
            ledger.tenant,
        )
        [row] = await connection.fetch(
            "INSERT INTO looks (run, tenant, seq, preferred, client_key, client_until)"
            f" VALUES ($1, $2, $3, $4, $5, now() + make_interval(secs => $6)) RETURNING {_LOOK}",
            *(ledger.run, ledger.tenant, seq, preferred, client_key, SILENCE_SECONDS),
        )
        await connection.execute("SELECT pg_notify($1, $2)", CHANNEL, UNCLAIMED)
    return Look(**row)


async def claim(database: Database, host: str) -> Look | None:
    """Give a host one look of any tenant that waits for a host, if there is one."""
    async with database.session("") as connection:
        waiting = await connection.fetch(
            """SELECT tenant, id FROM looks WHERE host IS NULL AND client_until > now() AND $1 <> ALL(passed)
                AND (preferred = $1 OR created_at < now() - interval '1 second')""",
            host,
        )
    for tenant, id in waiting:
        async with database.session(tenant) as connection:
            if row := await connection.fetchrow(
                "UPDATE looks SET host = $2, host_until = now() + make_interval(secs => $3)"
                f" WHERE id = $1 AND host IS NULL RETURNING {_LOOK}",
                *(id, host, SILENCE_SECONDS),
            ):
                return Look(**row)
    return None


async def pass_on(database: Database, look: Look, problem: str) -> None:
    """Leave a claimed look to the other hosts."""
    async with database.session(look.tenant) as connection:
        await connection.execute(
            "UPDATE looks SET passed = passed || host, host = NULL, host_until = NULL, problem = $2"
            " WHERE id = $1",
            *(look.id, problem),
        )


async def accept(database: Database, look: Look, host_key: bytes) -> None:
    async with database.session(look.tenant) as connection:
        await connection.execute("UPDATE looks SET host_key = $2 WHERE id = $1", look.id, host_key)


async def beat(database: Database, look: Look, side: str) -> Look | None:
    """Say that `side`, client or host, is still there. Returns the look, or None if it is over."""
    async with database.session(look.tenant) as connection:
        row = await connection.fetchrow(
            f"UPDATE looks SET {side}_until = now() + make_interval(secs => $2)"
            f" WHERE id = $1 RETURNING {_LOOK}",
            *(look.id, SILENCE_SECONDS),
        )
    return Look(**row) if row else None


async def remove(database: Database, look: Look) -> None:
    """End a look, and delete its messages."""
    async with database.session(look.tenant) as connection:
        await connection.execute("DELETE FROM looks WHERE id = $1", look.id)
