"""Runs blocking work in a thread that does not outlive the task that began it."""

import asyncio
import contextvars
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")


async def in_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Like asyncio.to_thread, but a cancelled caller waits, so that the thread can't undo its clean-up."""
    # The caller's context holds the fields of log records.
    context = contextvars.copy_context()
    work = asyncio.get_running_loop().run_in_executor(None, lambda: context.run(function, *arguments))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        await asyncio.gather(work, return_exceptions=True)
        raise
