"""Limits how deeply JSON from outside may nest, because parsers and serialisers recurse."""

from typing import Any

from perdure.errors import InvalidInput

MAX_DEPTH = 100


def check_depth(value: Any, what: str) -> None:
    """Raise `InvalidInput`, which calls the value `what`, if it nests more than `MAX_DEPTH` levels."""
    level, depth = [value], 0
    while containers := [each for each in level if isinstance(each, dict | list)]:
        if (depth := depth + 1) > MAX_DEPTH:
            raise InvalidInput(f"{what} is nested more than {MAX_DEPTH} levels deep.")
        level = [
            child for each in containers for child in (each.values() if isinstance(each, dict) else each)
        ]
