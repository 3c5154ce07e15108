"""The messages between a worker and one of its processes, and the socket that carries them."""

import asyncio
import gc
import io
import pickle
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Self

from perdure.activities.usercode.calling import Job, Result
from perdure.definitions import Action
from perdure.definitions.functions import Function
from perdure.errors import DefinitionError
from perdure.values import Contract

# Objects that existed before the fork, by id. Every process has its own copy of each, under the same id.
Shared = Mapping[int, object]
ServiceName = Literal["keep_progress", "read_file", "save_file"]


@dataclass(frozen=True)
class Started:
    """The process has entered the app's lifespan, unless `error` says why it could not."""

    error: str | None = None


@dataclass(frozen=True)
class Run:
    """Tells the process to run a job. `number` tells its requests from those that an earlier job left."""

    number: int
    job: Job
    secrets: Mapping[str, str]
    # The fields of log records, and the headers of the current trace.
    log_fields: dict[str, str | None]
    trace: dict[str, str]


class Cancel:
    """Tells the process to cancel its job."""


@dataclass(frozen=True)
class Ask:
    """The job calls a method of its `Call` that needs the database."""

    job: int
    number: int
    service: ServiceName
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Answer:
    number: int
    value: Any = None
    error: Exception | None = None


@dataclass(frozen=True)
class Finished:
    """The job has ended. `result` is None if it was cancelled."""

    result: Result | None


Message = Started | Run | Cancel | Ask | Answer | Finished


def shared_objects() -> Shared:
    """Find what a message may name by id: the app's functions, contracts, classes and bound arguments.

    Pickle could copy few of these. It finds functions and classes by name, and many have none.
    """
    for action in _instances(Action):
        # A contract is made on first use. One that can't be made belongs to no pipeline.
        with suppress(DefinitionError):
            _ = action.result
    bound = [value for function in _instances(Function) for value in function.bound.values()]
    return {id(each): each for each in [*_instances(Function, Contract, type), *bound]}


def _instances(*kinds: type) -> list[Any]:
    # Not `isinstance`, which would ask lazy proxies for their class.
    return [each for each in gc.get_objects() if issubclass(type(each), kinds)]


class Channel:
    """One end of the socket between a worker and a process that it has started."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, shared: Shared) -> None:
        self._reader, self._writer, self._shared = reader, writer, shared

    @classmethod
    async def over(cls, connection: socket.socket, shared: Shared) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=connection), shared)

    def encode(self, message: Message) -> bytes:
        shared = self._shared

        class Pickler(pickle.Pickler):
            def persistent_id(self, obj: Any) -> int | None:
                return id(obj) if id(obj) in shared else None

        Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(message)
        return buffer.tell().to_bytes(8) + buffer.getvalue()

    def send(self, message: Message | bytes) -> None:
        """Queue a message, or the bytes that `encode` made of one."""
        self._writer.write(message if isinstance(message, bytes) else self.encode(message))

    async def receive(self) -> Message | None:
        """Return the next message, or None once the other end is gone."""
        shared = self._shared

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, pid: Any) -> object:
                return shared[pid]

        try:
            data = await self._reader.readexactly(int.from_bytes(await self._reader.readexactly(8)))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None
        message: Message = Unpickler(io.BytesIO(data)).load()
        return message

    def close(self) -> None:
        self._writer.close()
