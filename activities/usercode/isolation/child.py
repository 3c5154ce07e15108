"""What runs in an isolated process: the app's lifespan, and then one job at a time."""

import asyncio
import itertools
import socket
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, TypeVar

from opentelemetry import context, propagate

from perdure.activities.usercode import calling
from perdure.activities.usercode.isolation.channel import (
    Answer,
    Ask,
    Cancel,
    Channel,
    Finished,
    Run,
    ServiceName,
    Shared,
    Started,
)
from perdure.activities.usercode.services import Services
from perdure.definitions import App, Call, File
from perdure.logs import about, logger
from perdure.values import Stored

T = TypeVar("T")


async def serve(app: App, shared: Shared, connection: socket.socket) -> None:
    """Run the worker's jobs until it closes the connection."""
    channel = await Channel.over(connection, shared)
    async with AsyncExitStack() as stack:
        try:
            resources = await stack.enter_async_context(app.lifespan())
        except Exception as error:
            logger.exception("The app's lifespan has failed.")
            channel.send(Started(f"the app's lifespan raised {type(error).__name__}"))
            return
        channel.send(Started())
        await _Child(channel, resources).serve()


class _Child:
    def __init__(self, channel: Channel, resources: Any) -> None:
        self._channel = channel
        self._resources = resources
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[Answer]] = {}

    async def serve(self) -> None:
        job: asyncio.Task[calling.Result] | None = None
        while message := await self._channel.receive():
            if isinstance(message, Run):
                job = asyncio.create_task(self._run(message))
                job.add_done_callback(self._report)
            elif isinstance(message, Cancel) and job:
                job.cancel()
            elif isinstance(message, Answer) and not (asked := self._asked.pop(message.number)).done():
                asked.set_result(message)

    async def _run(self, message: Run) -> calling.Result:
        job = message.job
        if isinstance(job.injected, Call):
            services = _RemoteServices(self, message)
            job = replace(job, injected=replace(job.injected, resources=self._resources, _services=services))
        context.attach(propagate.extract(message.trace))
        with about(**message.log_fields):
            return await calling.run_here(job)

    def _report(self, job: "asyncio.Task[calling.Result]") -> None:
        if error := not job.cancelled() and job.exception():
            self._channel.send(Finished(calling.Result("error", f"{type(error).__name__}: {error}")))
        else:
            self._channel.send(Finished(None if job.cancelled() else job.result()))

    async def ask(self, job: int, service: ServiceName, *arguments: Any) -> Any:
        number = next(self._numbers)
        self._channel.send(Ask(job, number, service, arguments))
        answer = await self._asked.setdefault(number, asyncio.Future())
        if answer.error:
            raise answer.error
        return answer.value


class _RemoteServices(Services):
    """Asks the worker for whatever needs the database."""

    def __init__(self, child: _Child, run: Run) -> None:
        super().__init__(run.secrets)
        self._child, self._job = child, run.number

    async def keep_progress(self, value: Stored) -> None:
        await self._child.ask(self._job, "keep_progress", value)

    async def read_file(self, file: File) -> bytes:
        data: bytes = await self._child.ask(self._job, "read_file", file)
        return data

    async def save_file(self, path: str, data: bytes) -> File:
        file: File = await self._child.ask(self._job, "save_file", path, data)
        return file

    def _detach(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        return asyncio.create_task(work)
