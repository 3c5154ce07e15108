"""Encrypts what a tenant stores. Images and templates hold nothing of a tenant's and stay plain."""

import os

from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from perdure.errors import SetupError


class Seal:
    """Encrypts (`close`) and decrypts (`open`) bytes. With no key, it passes them through.

    The bytes are bound to a label, so that one stored object can't be passed off as another.
    """

    def __init__(self, key: bytes | None = None) -> None:
        if key is not None and len(key) != 32:
            raise SetupError(f"A tenant's snapshot key must have 32 bytes, not {len(key)}.")
        self._key = key

    def close(self, label: str, data: bytes) -> bytes:
        if self._key is None:
            return data
        nonce = os.urandom(12)
        return nonce + self._cipher(label).encrypt(nonce, data, None)

    def open(self, label: str, data: bytes) -> bytes:
        if self._key is None:
            return data
        try:
            return self._cipher(label).decrypt(data[:12], data[12:], None)
        except InvalidTag:
            raise ValueError("it was altered, or the tenant's key is not the one that wrote it") from None

    def _cipher(self, label: str) -> AESGCM:
        assert self._key
        # A key for each label keeps a busy tenant far from GCM's limit on random nonces.
        return AESGCM(blake3(f"perdure snapshot 1 {label}".encode(), key=self._key).digest())
