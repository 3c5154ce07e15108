"""An assertion that waits."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast, overload

T = TypeVar("T")


@overload
async def eventually(
    probe: Callable[[], Awaitable[T | None]], *, timeout: float = ..., interval: float = ...
) -> T: ...
@overload
async def eventually(probe: Callable[[], T | None], *, timeout: float = ..., interval: float = ...) -> T: ...
async def eventually(
    probe: Callable[[], Awaitable[T | None] | T | None], *, timeout: float = 60, interval: float = 0.05
) -> T:
    """Call `probe`, sync or async, until it returns a true value, and return that value.

    It is called every `interval` seconds, and an `AssertionError` from it counts as "not yet". After
    `timeout` seconds, this raises an `AssertionError` that says what the probe last did.
    """
    deadline = time.monotonic() + timeout
    while True:
        cause = None
        try:
            outcome = probe()
            value = await outcome if inspect.isawaitable(outcome) else outcome
            if value:
                return cast(T, value)
            last = f"it returned {value!r}"
        except AssertionError as error:
            last, cause = str(error), error
        if time.monotonic() > deadline:
            raise AssertionError(f"Still not true after {timeout:g} s: {last}") from cause
        await asyncio.sleep(interval)
