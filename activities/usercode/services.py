"""Implements the methods of the `Call` that a user's function receives."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, TypeVar

from perdure.activities.core.context import ActivityContext
from perdure.activities.tenants import secrets
from perdure.definitions import Call, Evidence, File
from perdure.definitions.files import check_size
from perdure.errors import InvalidInput
from perdure.store import outages, payloads
from perdure.store.ledger import files
from perdure.values import Contract, Misfit, Stored

T = TypeVar("T")

# The type of a checkpoint, which nothing declares.
UNTYPED = Contract(Any, "A checkpoint")


class Services(ABC):
    """The part that runs in the function's own process. A subclass reaches the ledger."""

    def __init__(self, tenant_secrets: Mapping[str, str]) -> None:
        self.secrets = tenant_secrets
        self._loop = asyncio.get_running_loop()

    @abstractmethod
    async def keep_progress(self, value: Stored) -> None: ...
    @abstractmethod
    async def read_file(self, file: File) -> bytes: ...
    @abstractmethod
    async def save_file(self, path: str, data: bytes) -> File: ...
    @abstractmethod
    def _detach(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]": ...

    def secret(self, name: str) -> str | None:
        return self.secrets.get(name)

    async def save_progress(self, value: Any) -> None:
        try:
            stored = UNTYPED.store(value)
        except Misfit as error:
            raise InvalidInput(f"The checkpoint can't be stored: {error}.") from None
        await self.keep_progress(stored)

    def start(self, work: Any) -> Any:
        """Run a coroutine for user code: as a task on the event loop, or to its end from another thread."""
        try:
            if asyncio.get_running_loop() is self._loop:
                return self._detach(work)
        except RuntimeError:
            pass  # There is no running loop, so this is a sync function's thread.
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def redact(self, value: Stored) -> Stored:
        return value.rewritten(lambda data: secrets.redact(data, self.secrets)) if self.secrets else value


class WorkerServices(Services):
    """The services in the worker's process, which has the database."""

    def __init__(
        self,
        ctx: ActivityContext,
        tenant_secrets: Mapping[str, str],
        progress: Callable[[Stored], Awaitable[None]] | None,
    ) -> None:
        super().__init__(tenant_secrets)
        self._ctx = ctx
        self._progress = progress
        # How many of the call's requests the database has yet to answer.
        self.pending = 0

    async def keep_progress(self, value: Stored) -> None:
        if self._progress:
            save, checked = self._progress, payloads.checked(self.redact(value), "The checkpoint")
            await self._from_database(lambda: save(checked))

    async def read_file(self, file: File) -> bytes:
        return await self._from_database(lambda: files.load(self._ctx.ledger, file.sha256))

    async def save_file(self, path: str, data: bytes) -> File:
        check_size(path, len(data))
        if name := secrets.found_in(data, self.secrets):
            raise InvalidInput(f"{path} holds the secret {name}, which may not be stored with a run.")
        sha256 = await self._from_database(lambda: files.save(self._ctx.ledger, data))
        return File(path=path, sha256=sha256, size=len(data))

    async def _from_database(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run `work`, waiting out a database outage, since the tool may be half way through its effect."""
        self.pending += 1
        try:
            return await outages.outlast(work, f"{self._ctx.position} of the run {self._ctx.run.id!r}")
        finally:
            self.pending -= 1

    def _detach(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        return self._ctx.runtime.detach(work)


def services_of(injected: Call | Evidence | None) -> Services | None:
    services = injected._services if isinstance(injected, Call) else None
    return services if isinstance(services, Services) else None
