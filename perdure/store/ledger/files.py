"""The bytes behind `File` values. They are payloads, so they are forked and erased with their run."""

import base64
import hashlib

from perdure.errors import NotFound
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import NewEntry


async def save(ledger: Ledger, data: bytes) -> str:
    """Store bytes, and return their SHA-256."""
    sha256 = hashlib.sha256(data).hexdigest()
    position = _position(ledger, sha256)
    if not await ledger.at([position], bodies=False):
        payload = {"sha256": sha256, "base64": base64.b64encode(data).decode()}
        await ledger.append([NewEntry(kinds.File(bytes=len(data)), position, payload, topic="file")])
    return sha256


async def load(ledger: Ledger, sha256: str | None) -> bytes:
    """Return the bytes with this SHA-256. Raises `NotFound` if the run does not hold them."""
    found = await ledger.at([_position(ledger, sha256)])
    # A fork's inherited files are filed under its parent's key.
    for entry in found or await ledger.about("file"):
        if entry.payload["sha256"] == sha256:
            return base64.b64decode(entry.payload["base64"])
    raise NotFound(f"The run holds no file with the SHA-256 {sha256}.")


def _position(ledger: Ledger, sha256: str | None) -> str:
    return f"!file:{ledger.digest(sha256)}"
