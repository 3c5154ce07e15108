"""One connection that listens for PostgreSQL's notifications, on behalf of any number of waiting tasks."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import asyncpg

from perdure.store.database import wrapped


class Listener:
    """Listens on one channel. A notification can be missed, so whoever waits for one must poll as well."""

    def __init__(self, url: str, channel: str) -> None:
        self._url, self._channel = url, channel
        self._connection: asyncpg.Connection[asyncpg.Record] | None = None
        self._connecting = asyncio.Lock()
        self._waiting: dict[str, set[asyncio.Event]] = {}

    @contextmanager
    def watching(self, payload: str) -> Iterator[asyncio.Event]:
        """Yield an event that each notification with this payload sets. The last to leave disconnects."""
        event = asyncio.Event()
        self._waiting.setdefault(payload, set()).add(event)
        try:
            yield event
        finally:
            self._waiting[payload].remove(event)
            if not self._waiting[payload]:
                del self._waiting[payload]
            if not self._waiting:
                self.close()

    async def connect(self) -> None:
        """Connect, unless the connection is up."""
        async with self._connecting:
            if self._connection is None or self._connection.is_closed():
                with wrapped(self._url):
                    self._connection = await asyncpg.connect(self._url, timeout=10)
                    await self._connection.add_listener(self._channel, self._notified)

    def _notified(self, _connection: Any, _pid: int, _channel: str, payload: object) -> None:
        for event in self._waiting.get(str(payload), ()):
            event.set()

    def close(self) -> None:
        if self._connection:
            self._connection.terminate()
