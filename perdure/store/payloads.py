"""Encodes, hashes and encrypts payloads. Any text reads back unchanged, NUL and half surrogates included."""

import json
from dataclasses import dataclass
from typing import Any, TypeVar

from blake3 import blake3
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from perdure.errors import InvalidInput
from perdure.messages.depth import check_depth
from perdure.values import Stored

T = TypeVar("T")

MAX_PAYLOAD_BYTES = 32 * 1024 * 1024
# JSON of more than this is read in a thread, away from the event loop.
LARGE_BYTES = 256 * 1024
_SEALED = b"\x01"
# The encoders, by whether they sort keys. `json.dumps` would build a new one for every call.
_ENCODERS = {
    sort: json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), sort_keys=sort)
    for sort in (False, True)
}


def as_text(value: Any, sort_keys: bool = False) -> str:
    try:
        return _ENCODERS[sort_keys].encode(value)
    except ValueError:
        # JSON has no NaN or Infinity. As text, pydantic reads them back into floats.
        return as_text(json.loads(json.dumps(value), parse_constant=str), sort_keys)


def encode(value: Any, sort_keys: bool = False) -> bytes:
    return as_text(value, sort_keys).encode("utf-8", "surrogatepass")


def decode(body: bytes) -> Any:
    # The parser is C code that holds the GIL. A Python hook lets other threads run during a large parse.
    hook = (lambda each: each) if len(body) > LARGE_BYTES else None
    return json.loads(body.decode("utf-8", "surrogatepass"), object_hook=hook)


def same(a: Any, b: Any) -> bool:
    """Whether two values are equal as JSON, whatever the order of keys. Unlike ==, it tells true from 1."""
    return encode(a, sort_keys=True) == encode(b, sort_keys=True)


def checked(value: T, what: str) -> T:
    """Return JSON data or a stored value as it is, or raise `InvalidInput` if it is too deep or too large."""
    data = value.data if isinstance(value, Stored) else value
    check_depth(data, what)
    if (size := len(encode(data))) > MAX_PAYLOAD_BYTES:
        raise InvalidInput(f"{what} has {size} bytes, and the limit is {MAX_PAYLOAD_BYTES}.")
    return value


def keyed_hash(key: bytes, body: bytes) -> bytes:
    """Hash bytes under a run's key, so that once the key is erased nobody can test a guess against it."""
    return blake3(body, key=key).digest(16)


@dataclass(frozen=True, slots=True)
class Packed:
    """A payload as a row of the table `payloads`."""

    hash: bytes
    body: bytes
    exact: bytes | None = None


def pack(payload: Any, key: bytes) -> Packed:
    """Encode and hash JSON data or a `Stored` value under a run's key."""
    if not isinstance(payload, Stored):
        return packed(encode(payload), None, key)
    return packed(encode(payload.data), payload.exact, key)


def packed(body: bytes, exact: dict[str, Any] | None, key: bytes) -> Packed:
    """Do as `pack`, for a body that is encoded already. An exact form that holds a secret is encrypted."""
    if exact is None:
        return Packed(keyed_hash(key, body), body)
    text = encode(exact)
    # Encrypted, so that no query, dump or statement log shows a secret, and none outlives the run's key.
    stored = _SEALED + _cipher(key).encrypt(text, None) if b'"$":"secret"' in text else text
    return Packed(keyed_hash(key, body + b"\n" + text), body, stored)


def unpack_exact(stored: bytes | None, key: bytes) -> dict[str, Any] | None:
    """Decode a stored exact form, and decrypt it if it holds a secret."""
    if stored is None:
        return None
    exact: dict[str, Any] = decode(
        _cipher(key).decrypt(stored[1:], None) if stored[:1] == _SEALED else stored
    )
    return exact


def _cipher(key: bytes) -> AESSIV:
    return AESSIV(blake3(key, derive_key_context="perdure exact values 1").digest(64))
