"""Tells a large value from a small one, without walking all of it."""

from collections.abc import Iterator
from typing import Any

from perdure.values import records

_MANY_PARTS = 2000
_SCALARS = {str, int, float, bool, type(None)}


def is_large(value: Any) -> bool:
    """Return whether a value has many parts. A long string counts as one, since C code stores it quickly."""
    waiting, parts = [value], 0
    while waiting:
        each = waiting.pop()
        if type(each) in _SCALARS:
            continue
        if isinstance(each, dict):
            each = each.values()
        elif records.is_record(type(each)):
            each = records.fields(each).values()
        elif isinstance(each, Iterator):
            return True
        elif not isinstance(each, list | tuple | set | frozenset):
            continue
        if (parts := parts + len(each)) > _MANY_PARTS:
            return True
        waiting += each
    return False
