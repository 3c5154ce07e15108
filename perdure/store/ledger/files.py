"""The bytes behind `File` values. A tenant stores each file once, and it lasts while any run holds it."""

import base64
import hashlib
from typing import Any

from perdure.definitions.files import SHA256, files_named_in
from perdure.definitions.functions import in_thread
from perdure.errors import InvalidInput, NotFound
from perdure.store.database import Database
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import NewEntry

# An upload that no run has taken is deleted after this long.
UPLOAD_HOURS = 24
# Enough to tell a file's type.
_FIRST_BYTES = 8192


async def upload(database: Database, tenant: str, data: bytes) -> str:
    """Store bytes for a run that is yet to take them, and return their SHA-256."""
    sha256 = await _hash(data)
    async with database.transaction(tenant) as connection:
        await connection.execute("INSERT INTO tenants VALUES ($1) ON CONFLICT DO NOTHING", tenant)
        await connection.execute(
            "INSERT INTO files VALUES ($1, $2, $3, now() + make_interval(hours => $4))"
            " ON CONFLICT (tenant, sha256) DO UPDATE SET wanted_until = excluded.wanted_until",
            *(tenant, sha256, data, UPLOAD_HOURS),
        )
    return sha256


async def save(ledger: Ledger, data: bytes) -> str:
    """Store bytes that a run has made, and return their SHA-256."""
    sha256 = await _hash(data)
    async with ledger.locked() as ledger, ledger.session() as connection:
        # The update changes nothing. It locks the row against the erasure of its last holder.
        await connection.execute(
            "INSERT INTO files AS f VALUES ($1, $2, $3)"
            " ON CONFLICT (tenant, sha256) DO UPDATE SET wanted_until = f.wanted_until",
            *(ledger.tenant, sha256, data),
        )
        insert = "INSERT INTO file_holders VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING true"
        if await connection.fetchval(insert, ledger.run, ledger.tenant, sha256):
            entry = NewEntry(kinds.File(bytes=len(data)), _position(ledger, sha256), {"sha256": sha256})
            await ledger.append([entry])
    return sha256


async def hold(ledger: Ledger, sha256: str, data: bytes) -> None:
    """Have a run hold bytes that are no `File`. They are sent only if the tenant lacks them."""
    async with ledger.locked() as ledger, ledger.session() as connection:
        # As in `save`, each update only locks the row.
        lock = "UPDATE files SET wanted_until = wanted_until WHERE tenant = $1 AND sha256 = $2 RETURNING true"
        if not await connection.fetchval(lock, ledger.tenant, sha256):
            await connection.execute(
                "INSERT INTO files AS f VALUES ($1, $2, $3)"
                " ON CONFLICT (tenant, sha256) DO UPDATE SET wanted_until = f.wanted_until",
                *(ledger.tenant, sha256, data),
            )
        insert = "INSERT INTO file_holders VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
        await connection.execute(insert, ledger.run, ledger.tenant, sha256)


async def take(ledger: Ledger, data: Any) -> None:
    """Have a run hold the tenant's files that this JSON names. It came from outside, as an input does."""
    if not (named := _hashes_in(data)):
        return
    async with ledger.locked() as ledger, ledger.session() as connection:
        await connection.execute(
            """WITH taken AS (
                UPDATE files f SET wanted_until = NULL WHERE tenant = $2 AND sha256 = ANY($3)
                    AND NOT EXISTS (SELECT FROM file_holders h WHERE h.run = $1 AND h.sha256 = f.sha256)
                RETURNING sha256)
            INSERT INTO file_holders SELECT $1, $2, sha256 FROM taken""",
            *(ledger.run, ledger.tenant, named),
        )


async def require(database: Database, tenant: str, data: Any, run: Ledger | None = None) -> None:
    """Raise `InvalidInput` if this JSON names a file that the tenant does not have.

    `run` is the one that it is for, which may hold such a file from release 0.1.0.
    """
    if not (named := _hashes_in(data)):
        return
    async with database.session(tenant) as connection:
        query = "SELECT sha256 FROM files WHERE tenant = $1 AND sha256 = ANY($2)"
        known = {row["sha256"] for row in await connection.fetch(query, tenant, named)}
    for file in files_named_in(data):
        if file.sha256 not in known and not (run and await _in_entries(run, file.sha256) is not None):
            raise InvalidInput(
                f"The file {file.path[:200]!r} was not uploaded for this tenant, or was left unused for "
                f"{UPLOAD_HOURS} hours. Upload it, and give the value that comes back."
            )


async def share(parent: Ledger, fork: Ledger) -> None:
    """Have a fork hold all that its parent holds."""
    async with fork.session() as connection:
        await connection.execute(
            "INSERT INTO file_holders SELECT $1, tenant, sha256 FROM file_holders WHERE run = $2",
            fork.run,
            parent.run,
        )


async def load(ledger: Ledger, sha256: str | None) -> bytes:
    """Return the bytes with this SHA-256. Raises `NotFound` if the run does not hold them."""
    return await _read(ledger, sha256, "body")


async def beginning(ledger: Ledger, sha256: str | None) -> bytes:
    """As `load`, for only the first bytes."""
    return (await _read(ledger, sha256, f"substr(body, 1, {_FIRST_BYTES})"))[:_FIRST_BYTES]


async def _read(ledger: Ledger, sha256: str | None, what: str) -> bytes:
    if not SHA256.fullmatch(sha256 or ""):
        raise NotFound(f"The run holds no file with the SHA-256 {sha256!a:.100}.")
    async with ledger.session() as connection:
        query = f"SELECT {what} FROM file_holders JOIN files USING (tenant, sha256)"
        query += " WHERE run = $1 AND sha256 = $2"
        body: bytes | None = await connection.fetchval(query, ledger.run, sha256)
    if body is None and (body := await _in_entries(ledger, sha256)) is None:
        raise NotFound(f"The run holds no file with the SHA-256 {sha256}.")
    return body


async def _in_entries(ledger: Ledger, sha256: str | None) -> bytes | None:
    """Release 0.1.0 put a file's bytes in its entry. A fork's inherited ones are under its parent's key."""
    for entry in await ledger.at([_position(ledger, sha256)]) or await ledger.about("file"):
        if entry.payload["sha256"] == sha256:
            return base64.b64decode(entry.payload["base64"])
    return None


async def delete_unused(database: Database, tenant: str) -> None:
    """Delete the uploads that no run has taken in time."""
    async with database.transaction(tenant) as connection:
        expired = await connection.fetch(
            "UPDATE files SET wanted_until = NULL WHERE tenant = $1 AND wanted_until < now()"
            " RETURNING sha256",
            tenant,
        )
        await connection.executemany(
            "DELETE FROM files WHERE tenant = $1 AND sha256 = $2"
            " AND NOT EXISTS (SELECT FROM file_holders WHERE tenant = $1 AND sha256 = $2)",
            [(tenant, row["sha256"]) for row in expired],
        )


def _hashes_in(data: Any) -> list[str]:
    return sorted({file.sha256 or "" for file in files_named_in(data)})


async def _hash(data: bytes) -> str:
    sha256: str = await in_thread(lambda: hashlib.sha256(data).hexdigest())
    return sha256


def _position(ledger: Ledger, sha256: str | None) -> str:
    return f"!file:{ledger.digest(sha256)}"
