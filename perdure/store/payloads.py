"""How payloads are written down. Any text reads back unchanged, NUL and half surrogates included."""

import json
from typing import Any

from blake3 import blake3

from perdure.errors import InvalidInput
from perdure.messages.depth import check_depth

MAX_PAYLOAD_BYTES = 32 * 1024 * 1024
# By whether they sort keys. `json.dumps` would build a new one for every call.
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
    return json.loads(body.decode("utf-8", "surrogatepass"))


def same(a: Any, b: Any) -> bool:
    """Equal as JSON, whatever the order of keys. Unlike ==, it tells true from 1."""
    return encode(a, sort_keys=True) == encode(b, sort_keys=True)


def checked(value: Any, what: str) -> Any:
    """JSON data from outside, refused if it is past the limits."""
    check_depth(value, what)
    if (size := len(encode(value))) > MAX_PAYLOAD_BYTES:
        raise InvalidInput(f"{what} has {size} bytes, and the limit is {MAX_PAYLOAD_BYTES}.")
    return value


def keyed_hash(key: bytes, body: bytes) -> bytes:
    """Keyed, so that once a run's key is erased nobody can test a guess against its hashes."""
    return blake3(body, key=key).digest(16)
