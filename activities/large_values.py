"""Keeps the work on a large value from holding up the event loop, which sends every activity's heartbeats."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from perdure.definitions.functions import in_thread
from perdure.values import records

T = TypeVar("T")

_MANY_PARTS = 2000


async def off_loop(work: Callable[[], T], value: Any) -> T:
    """`work` takes time in proportion to `value`. For a small one, a thread would cost more than it does."""
    result: T = await in_thread(work) if _is_large(value) else work()
    return result


def _is_large(value: Any) -> bool:
    waiting, parts = [value], 0
    while waiting:
        each = waiting.pop()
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
