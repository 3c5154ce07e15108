"""Parses JSON from outside. Duplicate keys and non-finite numbers, on which parsers differ, are refused."""

import json
import math
from typing import Any

from perdure.errors import InvalidInput
from perdure.values.numbers import parse_number


def parse_json(content: bytes, source: str) -> Any:
    """Parse JSON, or raise InvalidInput. `source`, such as "The body", begins the error's message."""
    try:
        return json.loads(
            content, parse_constant=_finite, parse_float=_finite, object_pairs_hook=_unambiguous
        )
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{source} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
    except RecursionError as error:
        raise InvalidInput(f"{source} is nested too deeply.") from error
    except ValueError as error:
        raise InvalidInput(f"{source} is not valid JSON: {error}.") from error


def _finite(number: str) -> float:
    if not math.isfinite(value := parse_number(number)):
        raise ValueError(f"{number[:50]} is not a finite number")
    return value


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"the key {name[:100]!r} appears twice")
        members[name] = value
    return members
