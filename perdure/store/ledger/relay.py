"""Carries a look's messages between a client and a VM host, which share only PostgreSQL.

The two agree on a key by X25519, so neither a dump nor a log of statements can be read, even with the
master key. A message is deleted as it is taken.
"""

import asyncio
import contextlib
import itertools
import json
from collections.abc import AsyncGenerator
from typing import Any, Literal

from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from perdure.errors import Unavailable
from perdure.store.database import Database
from perdure.store.ledger.looks import BEAT_SECONDS, CHANNEL, Look
from perdure.store.notifications import Listener

Side = Literal["client", "host"]
Message = tuple[dict[str, Any], bytes]


class KeyPair:
    """One side's keys for one look."""

    def __init__(self) -> None:
        self._private = X25519PrivateKey.generate()
        self.public = self._private.public_key().public_bytes_raw()

    def shared_with(self, public: bytes) -> bytes:
        secret = self._private.exchange(X25519PublicKey.from_public_bytes(public))
        return blake3(secret, derive_key_context="perdure look relay 1").digest()


class Relay:
    """One side's end. Messages arrive once and in order, or else it raises `Unavailable`."""

    def __init__(self, database: Database, listener: Listener, look: Look, side: Side, key: bytes) -> None:
        self._database, self._listener, self._look = database, listener, look
        self._side: Side = side
        self._other: Side = "host" if side == "client" else "client"
        self._cipher = AESGCM(key)
        self._sent = itertools.count()
        self._sending = asyncio.Lock()

    async def send(self, header: dict[str, Any], body: bytes = b"") -> None:
        """Send a message. If the look is over, it is dropped."""
        # A cancelled send would leave a gap in the numbers.
        sending = asyncio.ensure_future(self._send(json.dumps(header).encode() + b"\n" + body))
        sending.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(sending)

    async def messages(self) -> AsyncGenerator[Message, None]:
        """Yield the other side's messages, for ever."""
        expected = itertools.count()
        with self._listener.watching(f"{self._look.id} {self._side}") as news:
            while True:
                await self._listener.connect()
                news.clear()
                async with self._database.session(self._look.tenant) as connection:
                    rows = await connection.fetch(
                        "DELETE FROM look_messages WHERE look = $1 AND receiver = $2"
                        " RETURNING number, sealed",
                        *(self._look.id, self._side),
                    )
                for _, sealed in sorted(map(tuple, rows)):
                    try:
                        content = self._cipher.decrypt(_nonce(self._side, next(expected)), sealed, None)
                    except InvalidTag:
                        raise Unavailable("A message between the client and the VM host was lost.") from None
                    header, _, body = content.partition(b"\n")
                    yield json.loads(header), body
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(BEAT_SECONDS):
                        await news.wait()

    async def _send(self, content: bytes) -> None:
        async with self._sending, self._database.session(self._look.tenant) as connection:
            number = next(self._sent)
            await connection.execute(
                """WITH sent AS (
                    INSERT INTO look_messages SELECT id, tenant, $2, $3, $4
                    FROM looks WHERE id = $1 FOR KEY SHARE)
                SELECT pg_notify($5, $1 || ' ' || $2)""",
                *(self._look.id, self._other, number),
                *(self._cipher.encrypt(_nonce(self._other, number), content, None), CHANNEL),
            )


def _nonce(receiver: Side, number: int) -> bytes:
    return receiver[:4].encode() + number.to_bytes(8)
