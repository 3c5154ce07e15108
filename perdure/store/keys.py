"""Tenants' keys. Each needs PERDURE_MASTER_KEY and the tenant's salt, so a database dump is not enough."""

import base64
import binascii
import secrets
from typing import Self

from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from perdure.errors import SetupError
from perdure.store.database import Database

_FORMAT = b"\x01"


def master_key(text: str | None) -> bytes:
    """Decode the value of PERDURE_MASTER_KEY, or raise `SetupError`."""
    try:
        key = base64.b64decode(text or "", validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if len(key) != 32:
        raise SetupError(
            "PERDURE_MASTER_KEY must be 32 bytes in base64. Make one with `openssl rand -base64 32`."
        )
    return key


async def tenant_key(database: Database, master: bytes, tenant: str, purpose: str) -> bytes:
    """Derive a tenant's key for one purpose. The tenant's salt is created on first use."""
    async with database.session(tenant) as connection:
        query = "SELECT salt FROM tenant_salts WHERE tenant = $1"
        if (salt := await connection.fetchval(query, tenant)) is None:
            await connection.execute("INSERT INTO tenants VALUES ($1) ON CONFLICT DO NOTHING", tenant)
            await connection.execute(
                "INSERT INTO tenant_salts VALUES ($1, $2) ON CONFLICT DO NOTHING",
                tenant,
                secrets.token_bytes(32),
            )
            salt = await connection.fetchval(query, tenant)
    return blake3(salt + f"{purpose}:{tenant}".encode(), key=master).digest()


class Vault:
    """Encrypts one tenant's credentials. Each is bound to its label, so none can pass for another."""

    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)

    @classmethod
    async def of(cls, database: Database, master: str | None, tenant: str) -> Self:
        return cls(await tenant_key(database, master_key(master), tenant, "credentials"))

    def seal(self, label: str, text: str) -> bytes:
        """Encrypt a text. It can be opened only with the same label."""
        nonce = secrets.token_bytes(12)
        return _FORMAT + nonce + self._cipher.encrypt(nonce, text.encode(), _FORMAT + label.encode())

    def open(self, label: str, sealed: bytes) -> str:
        """Decrypt what `seal` returned. Raises `SetupError` if the key or the label is another."""
        try:
            return self._cipher.decrypt(sealed[1:13], sealed[13:], sealed[:1] + label.encode()).decode()
        except InvalidTag:
            raise SetupError(
                "A stored credential can't be decrypted: PERDURE_MASTER_KEY is not the key that stored it."
            ) from None
