"""Tenants' keys. Each needs PERDURE_MASTER_KEY and the tenant's row, so a database dump is not enough.

A tenant's keys derive from its *root*: a 32-byte key and a salt. Until the first rotation, that key is the
master key and the salt is stored as it is. A rotation stores the root encrypted under the new master key, so
the tenant's keys stay the same and nothing that they encrypt has to be written again.
"""

import base64
import binascii
import secrets
from dataclasses import dataclass, field
from typing import Self

from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from perdure.errors import SetupError
from perdure.store.database import Connection, Database

_FORMAT = b"\x01"
# Whoever changes the current key takes this lock alone, and whoever makes a root shares it.
CURRENT_KEY_LOCK = "8, 0"


@dataclass(frozen=True)
class MasterKeys:
    """The keys in PERDURE_MASTER_KEY: one, or during a rotation the new one and then the old."""

    all: tuple[bytes, ...] = field(repr=False)

    @property
    def ids(self) -> list[str]:
        return [blake3(key, derive_key_context="perdure master key id 1").hexdigest(8) for key in self.all]

    def with_id(self, key_id: str) -> bytes:
        if key_id not in self.ids:
            raise SetupError(
                f"The master key was rotated to the one with the id {key_id}, which PERDURE_MASTER_KEY lacks."
            )
        return self.all[self.ids.index(key_id)]


def master_key(text: str | None) -> MasterKeys:
    """Decode the value of PERDURE_MASTER_KEY, or raise `SetupError`."""
    try:
        keys = tuple(base64.b64decode(each.strip(), validate=True) for each in (text or "").split(","))
    except (binascii.Error, ValueError):
        keys = (b"",)
    if any(len(key) != 32 for key in keys):
        raise SetupError(
            "PERDURE_MASTER_KEY must be 32 bytes in base64. Make one with `openssl rand -base64 32`."
        )
    if len(keys) > 2 or len(set(keys)) < len(keys):
        raise SetupError("PERDURE_MASTER_KEY takes one key, or two different ones as NEW,OLD.")
    return MasterKeys(keys)


async def tenant_key(database: Database, master: MasterKeys, tenant: str, purpose: str) -> bytes:
    """Derive a tenant's key for one purpose. The tenant's root is created on first use."""
    async with database.session(tenant) as connection:
        if (root := await root_of(connection, master, tenant)) is None:
            async with connection.transaction():
                await _create_root(connection, master, tenant)
                root = await root_of(connection, master, tenant)
    assert root
    return blake3(root[32:] + f"{purpose}:{tenant}".encode(), key=root[:32]).digest()


async def root_of(connection: Connection, master: MasterKeys, tenant: str) -> bytes | None:
    row = await connection.fetchrow("SELECT salt, key_id, sealed FROM tenant_salts WHERE tenant = $1", tenant)
    if row is None:
        return None
    if row["salt"]:
        return master.all[-1] + bytes(row["salt"])
    return bytes.fromhex(_roots_vault(master, row["key_id"]).open(tenant, row["sealed"]))


def sealed_root(master: MasterKeys, key_id: str, tenant: str, root: bytes) -> bytes:
    return _roots_vault(master, key_id).seal(tenant, root.hex())


async def current_id(connection: Connection) -> str | None:
    """Return the id of the key that the last rotation has brought in, if there has been one."""
    key_id: str | None = await connection.fetchval("SELECT id FROM master_keys WHERE is_current")
    return key_id


def _roots_vault(master: MasterKeys, key_id: str) -> "Vault":
    return Vault(blake3(master.with_id(key_id), derive_key_context="perdure tenant roots 1").digest())


async def _create_root(connection: Connection, master: MasterKeys, tenant: str) -> None:
    await connection.execute(f"SELECT pg_advisory_xact_lock_shared({CURRENT_KEY_LOCK})")
    await connection.execute("INSERT INTO tenants VALUES ($1) ON CONFLICT DO NOTHING", tenant)
    salt, sealed = secrets.token_bytes(32), None
    if key_id := await current_id(connection):
        sealed = sealed_root(master, key_id, tenant, secrets.token_bytes(32) + salt)
    await connection.execute(
        "INSERT INTO tenant_salts VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        *(tenant, None if sealed else salt, key_id, sealed),
    )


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
