"""Bounds the memory that request bodies take together. A request that finds no room waits, unread."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import Request

_ROOM_BYTES = 256 * 2**20
# The server buffers about this much of a body anyway, so a smaller one never waits.
_SMALL_BYTES = 64 * 1024
# How many times its size a body can take in memory: JSON once parsed, and a file on its way to PostgreSQL.
JSON_GROWTH, FILE_GROWTH = 25, 4


class BodyRoom:
    """A semaphore over bytes, first come first served."""

    def __init__(self) -> None:
        self._free = _ROOM_BYTES
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def taken(self, request: Request, limit: int, growth: int) -> AsyncIterator[None]:
        """Hold room for a request's body. One that says it is past `limit` needs none, as it is refused."""
        declared = int(request.headers.get("content-length", 0))
        size = limit if "transfer-encoding" in request.headers else declared
        if not _SMALL_BYTES < size <= limit:
            yield
            return
        needed = min(size * growth, _ROOM_BYTES)
        async with self._queue:
            while self._free < needed:
                self._freed.clear()
                await self._freed.wait()
            self._free -= needed
        try:
            yield
        finally:
            self._free += needed
            self._freed.set()
