"""A guest's HTTP request as the arguments that an approver reads, and may edit."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from perdure.activities.calls import edits
from perdure.errors import InvalidInput
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry
from perdure.store.ledger.voting import Edited
from perdure.values import Stored, fields
from perdure.values.tree import MASK

_LONGEST_TEXT, _BINARY_PREVIEW = 64 * 1024, 1024
_CREDENTIALS = ("authorization", "cookie", "x-api-key")


def shown(method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes) -> dict[str, Any]:
    joined: dict[str, list[str]] = {}
    for name, value in headers:
        joined.setdefault(name.lower(), []).append(MASK if name.lower() in _CREDENTIALS else value)
    listed = {name: ", ".join(values) for name, values in joined.items()}
    return {"method": method, "url": url, "headers": listed} | _of_body(body)


def _of_body(body: bytes) -> dict[str, Any]:
    """Describe a body. One that is long or not text is shown in part, with the file that has it all."""
    sha256 = hashlib.sha256(body).hexdigest()
    described = {"body_bytes": len(body), "body_sha256": sha256}
    with suppress(UnicodeDecodeError):
        if len(body) <= _LONGEST_TEXT and b"\0" not in body:
            return {"body": body.decode()} | described
    whole = {"path": "request-body", "sha256": sha256, "size": len(body)}
    return {"body_begins": ascii(body[:_BINARY_PREVIEW])[2:-1], "body": whole} | described


def with_fields(arguments: dict[str, Any]) -> dict[str, Any]:
    """Add the body's fields as `json`, if it is a JSON object that would be written back as it is meant."""
    with suppress(ValueError, RecursionError, TypeError):
        data = json.loads(arguments["body"])
        if isinstance(data, dict) and _exactly(edited_body(data)) == _exactly(arguments["body"]):
            return arguments | {"json": data}
    return arguments


def _exactly(text: str | bytes) -> Any:
    return json.loads(text, parse_float=Decimal, object_pairs_hook=tuple)


def edited_body(data: Any) -> bytes:
    return json.dumps(data, allow_nan=False).encode()


def edited(request: Entry[kinds.Request], given: Stored) -> Edited | None:
    """Apply an approver's edits to the fields of a JSON body. None if they change nothing."""
    was = now = request.payload["arguments"]
    changes = []
    for path, value in edits.by_path(request, given.whole()).items():
        old = fields.value_at(was, path)
        if not path.startswith("json.") or not (old is None or _kind(value) is _kind(old)):
            raise InvalidInput(f"The edit does not fit: {path} takes a value like {json.dumps(old)[:60]}.")
        if value != old:
            now = fields.replaced(now, path, value)
            changes.append({"field": path, "was": old, "now": value})
    if not changes:
        return None
    try:
        body = edited_body(now["json"])
    except (TypeError, ValueError):
        raise InvalidInput("The edit does not fit: it is not plain JSON.") from None
    if len(body) > _LONGEST_TEXT:
        raise InvalidInput(f"The edited body would be over {_LONGEST_TEXT} bytes.")
    touched = [
        each for each in request.facts.editable if any(fields.is_within(c["field"], each) for c in changes)
    ]
    return Edited(Stored(now | _of_body(body)), touched, changes, {}, True)


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)
