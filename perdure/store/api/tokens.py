"""API tokens and console sessions. Only their hashes are stored.

Both read `KIND.TENANT.SECRET`: row-level security must know the tenant before a hash can be looked up.
"""

import hashlib
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from perdure.errors import InvalidInput, NotFound
from perdure.store.database import Database
from perdure.store.ledger import starters

MAX_NAME = 200
_CREDENTIAL = re.compile(r"pd[ts]\.([a-z0-9_-]{1,63})\.[0-9a-f]{64}")
_COLUMNS = "id, tenant, name, roles, created_at, expires_at, pipeline, run_id AS run"
_SELECT = f"SELECT {_COLUMNS} FROM api_tokens WHERE tenant = $1"
_LIVE = "(expires_at IS NULL OR expires_at > now())"


@dataclass(frozen=True)
class Token:
    """An API token's record, which does not hold the token's text."""

    id: str
    tenant: str
    name: str
    roles: list[str]
    created_at: datetime
    expires_at: datetime | None
    # If either is set, it reaches only the runs of that pipeline, or the run with that id.
    pipeline: str | None = None
    run: str | None = None


@dataclass(frozen=True)
class Session:
    """Who is signed in to the console. For a person with no token, `token` has their name and roles."""

    token: Token
    # Such a person's roles in each tenant.
    grants: dict[str, list[str]]
    expires_at: datetime


def is_name(name: object) -> bool:
    return starters.is_name(name, MAX_NAME)


def checked_name(name: str, what: str) -> str:
    if not is_name(name):
        raise InvalidInput(f"{what} must be 1 to {MAX_NAME} printable characters.")
    return name


def _hash(credential: str) -> bytes:
    # 256 random bits can't be guessed, so a slow hash would add nothing.
    return hashlib.sha256(credential.encode()).digest()


async def issue(
    database: Database,
    tenant: str,
    name: str,
    roles: list[str],
    lifetime: timedelta | None = None,
    secret: bytes | None = None,
    pipeline: str | None = None,
    run: str | None = None,
) -> tuple[Token, str]:
    """Create a token, and return its record and its text. The same `secret` gives the same token again."""
    checked_name(name, "A token's name")
    text = f"pdt.{tenant}.{(secret or secrets.token_bytes(32)).hex()}"
    async with database.transaction(tenant) as connection:
        await connection.execute("INSERT INTO tenants VALUES ($1) ON CONFLICT DO NOTHING", tenant)
        await connection.execute(
            "INSERT INTO api_tokens (id, tenant, hash, name, roles, expires_at, pipeline, run_id)"
            " VALUES ($1, $2, $3, $4, $5, now() + $6, $7, $8) ON CONFLICT (hash) DO NOTHING",
            *(f"tok_{secrets.token_hex(8)}", tenant, _hash(text), name, roles, lifetime, pipeline, run),
        )
        [row] = await connection.fetch(f"{_SELECT} AND hash = $2", tenant, _hash(text))
    return Token(**row), text


async def of_tenant(database: Database, tenant: str) -> list[Token]:
    async with database.session(tenant) as connection:
        return [Token(**row) for row in await connection.fetch(f"{_SELECT} ORDER BY created_at", tenant)]


async def revoke(database: Database, tenant: str, token_id: str) -> None:
    """Delete a token, and with it the console sessions that it opened."""
    if token_id not in [token.id for token in await of_tenant(database, tenant)]:
        raise NotFound("The tenant has no token of that id. `perdure token list` shows the ids.")
    async with database.session(tenant) as connection:
        await connection.execute("DELETE FROM api_tokens WHERE tenant = $1 AND id = $2", tenant, token_id)


async def by_text(database: Database, text: str) -> Token | None:
    """Return the token with this text, unless it is unknown or has expired."""
    if not (match := _CREDENTIAL.fullmatch(text)):
        return None
    async with database.session(match[1]) as connection:
        row = await connection.fetchrow(f"{_SELECT} AND {_LIVE} AND hash = $2", match[1], _hash(text))
    return Token(**row) if row else None


class KnownTokens:
    """A server's copy of every live token's hash, by which it checks a callback while PostgreSQL is down."""

    def __init__(self) -> None:
        self._by_hash: dict[bytes, Token] = {}

    async def refresh(self, database: Database) -> None:
        found: dict[bytes, Token] = {}
        for tenant in await database.tenants():
            async with database.session(tenant) as connection:
                query = f"SELECT hash, {_COLUMNS} FROM api_tokens WHERE tenant = $1 AND {_LIVE}"
                found |= {hashed: Token(*rest) for hashed, *rest in await connection.fetch(query, tenant)}
        self._by_hash = found

    def note(self, text: str, token: Token | None) -> None:
        """Take in what the database has just said of a token."""
        if token:
            self._by_hash[_hash(text)] = token
        else:
            self._by_hash.pop(_hash(text), None)

    def by_text(self, text: str) -> Token | None:
        token = self._by_hash.get(_hash(text))
        return None if token and token.expires_at and token.expires_at <= datetime.now(UTC) else token


async def by_session(database: Database, text: str) -> Session | None:
    """Return a console session, unless it or the token that opened it is unknown or has expired."""
    if not (match := _CREDENTIAL.fullmatch(text)):
        return None
    tenant = match[1]
    async with database.session(tenant) as connection:
        row = await connection.fetchrow(
            "SELECT *, now() FROM console_sessions WHERE hash = $1 AND expires_at > now()", _hash(text)
        )
        if row and row["grants"]:
            person = Token("", tenant, row["name"], row["grants"][tenant], row["now"], row["expires_at"])
            return Session(person, row["grants"], row["expires_at"])
        token = row and await connection.fetchrow(f"{_SELECT} AND {_LIVE} AND id = $2", tenant, row["token"])
    return Session(Token(**token), {}, row["expires_at"]) if row and token else None


async def open_session(
    database: Database,
    tenant: str,
    lifetime: timedelta,
    *,
    token: str | None = None,
    name: str | None = None,
    grants: dict[str, list[str]] | None = None,
) -> str:
    """Start a console session for the token with this id, or for a person. Returns its secret text."""
    session = f"pds.{tenant}.{secrets.token_hex(32)}"
    async with database.session(tenant) as connection:
        await connection.execute("DELETE FROM console_sessions WHERE expires_at <= now()")
        await connection.execute(
            "INSERT INTO console_sessions VALUES ($1, $2, $3, now() + $4, $5, $6)",
            *(_hash(session), tenant, token, lifetime, name, grants),
        )
    return session


async def close_session(database: Database, tenant: str, session: str) -> None:
    async with database.session(tenant) as connection:
        await connection.execute("DELETE FROM console_sessions WHERE hash = $1", _hash(session))
