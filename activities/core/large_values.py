"""Keeps the work on a large value from holding up the event loop, which sends every activity's heartbeats."""

from collections.abc import Callable
from typing import Any, TypeVar

from perdure.definitions.functions import in_thread
from perdure.values.sizes import is_large

T = TypeVar("T")


async def off_loop(work: Callable[[], T], value: Any) -> T:
    """Run `work`, whose cost grows with `value`, in a thread if `value` is large.

    For a small value, the thread would cost more than the work.
    """
    result: T = await in_thread(work) if is_large(value) else work()
    return result
