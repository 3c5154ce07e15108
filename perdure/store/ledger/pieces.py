"""Large content that a run holds, in compressed and encrypted pieces among its tenant's files.

Equal pieces of one tenant encrypt alike, so runs that are given the same content store it once. Like any
file, a piece is shared with forks, and is deleted with the last run that holds it.
"""

import hashlib
from dataclasses import dataclass
from typing import Self

import zstandard
from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from perdure.definitions.functions import in_thread
from perdure.errors import SetupError
from perdure.store import keys
from perdure.store.ledger import Ledger, files

PIECE_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Pieces:
    ledger: Ledger
    cipher: AESSIV

    @classmethod
    async def of(cls, ledger: Ledger, master: str | None) -> Self:
        key = await keys.tenant_key(ledger.database, keys.master_key(master), ledger.tenant, "pieces")
        return cls(ledger, AESSIV(blake3(key).digest(64)))

    async def save(self, piece: bytes) -> str:
        """Store a piece, and return the name by which to load it."""

        def seal() -> tuple[str, bytes]:
            sealed = self.cipher.encrypt(zstandard.compress(piece, 1), None)
            return hashlib.sha256(sealed).hexdigest(), sealed

        name, sealed = await in_thread(seal)
        await files.hold(self.ledger, name, sealed)
        return str(name)

    async def load(self, name: str) -> bytes:
        sealed = await files.load(self.ledger, name)
        try:
            piece: bytes = await in_thread(lambda: zstandard.decompress(self.cipher.decrypt(sealed, None)))
        except InvalidTag:
            raise SetupError(
                "The run's files can't be decrypted: PERDURE_MASTER_KEY is not the key that stored them."
            ) from None
        return piece
