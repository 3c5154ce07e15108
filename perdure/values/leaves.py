"""Tree nodes for the single values that JSON can't hold exactly, such as decimals, times and bytes."""

import base64
import ipaddress
import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from fractions import Fraction
from pathlib import PosixPath, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic_core import TzInfo, to_jsonable_python

from perdure.values.numbers import Digits

_PATHS = (PosixPath, PurePosixPath, PureWindowsPath)
_ADDRESSES = [
    getattr(ipaddress, f"IPv{v}{kind}") for v in (4, 6) for kind in ("Interface", "Address", "Network")
]
# Each of these is made again from its `str`.
_AS_TEXT: dict[str, type] = {
    kind.__name__: kind for kind in (Decimal, UUID, Fraction, complex, ZoneInfo, *_PATHS, *_ADDRESSES)
}
_BASE64 = "base64:"
_UNROUNDED = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)

# A subclass comes before its base, so that the first match is the closest.
TYPES: tuple[type, ...] = (float, bytes, bytearray, datetime, date, time, timedelta, re.Pattern)
TYPES += tuple(_AS_TEXT.values())
TAGS = {"float", "digits", "bytes", "binary", "datetime", "date", "time", "timedelta", "pattern", *_AS_TEXT}


def encode(value: Any, kind: type) -> Any:
    """Return the node for a value. `kind` is the member of `TYPES` that it is an instance of."""
    if isinstance(value, Digits):
        return {"$": "digits", "v": value.text}
    if kind is float:
        spelt = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        return float(value) if math.isfinite(value) else {"$": "float", "v": spelt}
    if kind in (bytes, bytearray):
        return _bytes(bytes(value)) | ({"mutable": True} if kind is bytearray else {})
    if kind in (datetime, time):
        return _moment(value, kind)
    if kind is date:
        return {"$": "date", "v": value.isoformat()}
    if kind is timedelta:
        parts = [value.days, value.seconds, value.microseconds]
        return {"$": "timedelta", "v": to_jsonable_python(timedelta(*parts)), "parts": parts}
    if kind is re.Pattern:
        binary = isinstance(value.pattern, bytes)
        text = value.pattern.decode("latin-1") if binary else value.pattern
        return {"$": "pattern", "v": text, "flags": value.flags, "binary": binary}
    return {"$": kind.__name__, "v": str(value).strip("()") if kind is complex else str(value)}


def _bytes(value: bytes) -> dict[str, Any]:
    try:
        return {"$": "bytes", "v": value.decode()}
    except UnicodeDecodeError:
        return {"$": "binary", "v": _BASE64 + base64.b64encode(value).decode()}


def _moment(value: Any, kind: Any) -> dict[str, Any]:
    leaf: dict[str, Any] = {"$": kind.__name__, "v": re.sub(r"\+00:00$", "Z", kind.isoformat(value))}
    zone = value.tzinfo
    if isinstance(zone, ZoneInfo) and zone.key:
        leaf["zone"] = zone.key
    elif not isinstance(zone, timezone | TzInfo | None):
        leaf["lost_zone"] = type(zone).__name__
    return leaf | ({"fold": 1} if value.fold else {})


def decode(leaf: dict[str, Any]) -> Any:
    """Return the value that `encode` made this node from."""
    tag, text = leaf["$"], leaf["v"]
    match tag:
        case "float":
            return float(text)
        case "digits":
            return Digits(text)
        case "bytes" | "binary":
            value = text.encode() if tag == "bytes" else base64.b64decode(text.removeprefix(_BASE64))
            return bytearray(value) if leaf.get("mutable") else value
        case "datetime":
            return _in_zone(datetime.fromisoformat(text), leaf)
        case "time":
            return _in_zone(time.fromisoformat(text), leaf)
        case "date":
            return date.fromisoformat(text)
        case "timedelta":
            return timedelta(*leaf["parts"])
        case "pattern":
            return re.compile(text.encode("latin-1") if leaf["binary"] else text, leaf["flags"])
    return _AS_TEXT[tag](text)


def _in_zone(value: Any, leaf: dict[str, Any]) -> Any:
    value = value.replace(fold=leaf.get("fold", 0))
    try:
        zoned = value.replace(tzinfo=ZoneInfo(leaf["zone"])) if "zone" in leaf else value
    except ZoneInfoNotFoundError:
        return value
    # A zone's rules may have changed since. Then keep the stored offset, so that the moment stays the same.
    return zoned if zoned.utcoffset() == value.utcoffset() else value


def comparable(leaf: dict[str, Any]) -> Any:
    """Return a form of a leaf that is the same for equal values, such as one moment in two time zones."""
    match leaf["$"]:
        case "digits":
            return float(leaf["v"])
        case "Decimal" if (number := Decimal(leaf["v"])).is_finite():
            return {"$": "Decimal", "v": str(number.normalize(_UNROUNDED)) if number else "0"}
        case "datetime" if (moment := datetime.fromisoformat(leaf["v"])).tzinfo:
            return {"$": "datetime", "v": str(moment - datetime(2000, 1, 1, tzinfo=UTC))}
    return {key: each for key, each in leaf.items() if key in ("$", "v", "flags")}


def rewritten(leaf: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """Apply `change` to a leaf that holds free text, as bytes and paths do. Others are returned unchanged."""
    if leaf["$"] == "binary":
        return leaf | _bytes(
            change(decode(leaf).decode(errors="surrogateescape")).encode(errors="surrogateescape")
        )
    if leaf["$"] == "bytes" or _AS_TEXT.get(leaf["$"]) in _PATHS:
        return leaf | {"v": change(leaf["v"])}
    return leaf
