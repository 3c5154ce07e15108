"""The SDK clients through which a worker reaches model servers."""

from collections.abc import Callable, Hashable
from contextlib import AsyncExitStack
from typing import Any, TypeVar

T = TypeVar("T")


class ModelClients:
    """Keeps one client for each server. All tenants share it, so it must hold no key and no cookie."""

    def __init__(self) -> None:
        self._clients: dict[Hashable, Any] = {}
        # Whoever makes a client adds the way to close it here.
        self.closing = AsyncExitStack()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._clients:
            self._clients[key] = make()
        client: T = self._clients[key]
        return client
