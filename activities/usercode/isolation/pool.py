"""The worker's side of isolation: gives each job a process of its own, and keeps idle ones for reuse."""

import asyncio
import itertools
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Self

from opentelemetry import propagate

from perdure import logs
from perdure.activities.core.large_values import off_loop
from perdure.activities.usercode.calling import Job, Result
from perdure.activities.usercode.isolation import child
from perdure.activities.usercode.isolation.channel import (
    Answer,
    Ask,
    Cancel,
    Channel,
    Finished,
    Run,
    Shared,
    Started,
    shared_objects,
)
from perdure.activities.usercode.isolation.forker import Forker
from perdure.activities.usercode.services import Services, services_of
from perdure.definitions import App, Call
from perdure.definitions.functions import Function
from perdure.errors import Conflict, SetupError
from perdure.logs import logger

# A process that has had no job for this long is ended, unless it is the last.
_IDLE_SECONDS = 60.0
# How long cancelled code may clean up, and how long a process may take to leave the app's lifespan.
_CLEAN_UP_SECONDS = 2.0
_EXIT_SECONDS = 10.0


class ProcessPool:
    """Make one after the app is loaded, and before the event loop starts. `set_up` runs in each process."""

    def __init__(self, app: App, set_up: Callable[[], None]) -> None:
        shared = self._shared = shared_objects()

        def serve(connection: socket.socket) -> None:
            set_up()
            asyncio.run(child.serve(app, shared, connection))

        self._forker = Forker(serve)
        self._processes: set[_Process] = set()
        # In order of their last use, each with the timer that will end it.
        self._idle: dict[_Process, asyncio.TimerHandle] = {}
        self._numbers = itertools.count()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Start one process at once, so that a lifespan that fails stops the worker from starting."""
        try:
            self._give_back(await self._take())
            yield
        finally:
            for process in self._processes:
                process.close()
            await asyncio.gather(*(process.ended for process in self._processes))
            self._forker.control.close()

    async def until_broken(self) -> None:
        """Raise `SetupError` once no more processes can be started."""
        self._forker.control.setblocking(False)
        with suppress(ConnectionError):
            await asyncio.get_running_loop().sock_recv(self._forker.control, 1)
        raise SetupError("The process that starts the app's processes has died. Start the worker again.")

    def can_run(self, function: Function) -> bool:
        """Whether the function is the app's. Perdure makes others later, such as those of MCP tools."""
        return id(function) in self._shared

    async def run(self, job: Job, may_be_killed: bool) -> Result:
        """Run a job in a process that runs nothing else meanwhile. If that dies, the result is an error.

        Cancelling this cancels the job. If it does not stop, its process is killed, unless it is an effect.
        """
        try:
            process = await self._take()
        except (SetupError, OSError) as error:
            logger.error("%s was not run. %s", job.function.owner, error)
            return Result("error", f"It was not run. {error}")
        try:
            return await process.run(next(self._numbers), job, may_be_killed)
        finally:
            self._give_back(process)

    async def _take(self) -> "_Process":
        while self._idle:
            process, timer = self._idle.popitem()
            timer.cancel()
            if not process.ended.done():
                return process
        process = await _Process.fork(self._forker, self._shared)
        self._processes.add(process)
        process.ended.add_done_callback(lambda _: self._processes.discard(process))
        await process.started()
        return process

    def _give_back(self, process: "_Process") -> None:
        if process.busy:
            process.kill()
        else:
            self._idle[process] = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._retire, process)

    def _retire(self, process: "_Process") -> None:
        if len(self._idle) > 1:
            del self._idle[process]
            process.close()


class _Process:
    def __init__(self, channel: Channel, connection: socket.socket, status: socket.socket) -> None:
        self._channel = channel
        self._status = status
        # It has a job that has not reported its end.
        self.busy = False
        # Gives the way in which the process ended, in words.
        self.ended = asyncio.create_task(self._watch(connection))

    @classmethod
    async def fork(cls, forker: Forker, shared: Shared) -> Self:
        connection, status = forker.fork()
        try:
            return cls(await Channel.over(connection, shared), connection, status)
        except BaseException:
            status.close()
            raise

    async def _watch(self, connection: socket.socket) -> str:
        with self._status:
            self._status.setblocking(False)
            code = await asyncio.get_running_loop().sock_recv(self._status, 16)
        if not code:
            return "was lost"
        # What the process sent can still be read. After that comes the end, even if its own children live.
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RD)
        if not self.busy:
            self._channel.close()
        if int(code) < 0:
            return f"was ended by signal {-int(code)} ({signal.strsignal(-int(code))})"
        return f"exited with the code {int(code)}"

    async def started(self) -> None:
        self.busy = True
        try:
            said = await self._channel.receive()
            if not isinstance(said, Started) or said.error:
                why = said.error if isinstance(said, Started) else f"it {await asyncio.shield(self.ended)}"
                raise SetupError(f"A process for the app's code did not start: {why}. See the worker's log.")
        except BaseException:
            self.kill()
            raise
        self.busy = False

    async def run(self, number: int, job: Job, may_be_killed: bool) -> Result:
        services = services_of(job.injected)
        if isinstance(job.injected, Call):
            job = replace(job, injected=replace(job.injected, _services=None))
        trace: dict[str, str] = {}
        propagate.inject(trace)
        message = Run(number, job, services.secrets if services else {}, logs.fields(), trace)
        try:
            encoded = await off_loop(lambda: self._channel.encode(message), job.values)
        except Exception as error:
            return Result("error", f"It was not run: its arguments can't be sent to its process ({error}).")
        self.busy = True
        self._channel.send(encoded)
        finishing = asyncio.create_task(self._until_finished(number, job, services))
        try:
            try:
                result = await asyncio.shield(finishing)
            except asyncio.CancelledError:
                # A thread can't be cancelled, and an effect that goes on may still have a result.
                if job.function.is_async:
                    self._channel.send(Cancel())
                elif may_be_killed:
                    raise
                await asyncio.wait([finishing], timeout=_CLEAN_UP_SECONDS if may_be_killed else None)
                result = finishing.result() if finishing.done() else None
        finally:
            finishing.cancel()
        if result is None:
            raise asyncio.CancelledError
        return result

    async def _until_finished(self, number: int, job: Job, services: Services | None) -> Result | None:
        async with asyncio.TaskGroup() as answering:
            while message := await self._channel.receive():
                if isinstance(message, Finished):
                    self.busy = False
                    return message.result
                if isinstance(message, Ask):
                    answering.create_task(self._answer(message, services if message.job == number else None))
        self.kill()
        how = await asyncio.shield(self.ended)
        logger.error("%s was under way when its process %s.", job.function.owner, how)
        return Result("error", f"Its process {how} before it returned.")

    async def _answer(self, ask: Ask, services: Services | None) -> None:
        try:
            if services is None:
                raise Conflict("This call has ended, so its Call can no longer be used.")
            answer = Answer(ask.number, await getattr(services, ask.service)(*ask.arguments))
        except Exception as error:
            answer = Answer(ask.number, error=error)
        self._channel.send(answer)

    def close(self) -> None:
        """Let the process leave the app's lifespan and exit. It is killed if that takes too long."""
        self._channel.close()
        asyncio.get_running_loop().call_later(0 if self.busy else _EXIT_SECONDS, self.kill)

    def kill(self) -> None:
        with suppress(OSError):
            self._status.shutdown(socket.SHUT_WR)
        self._channel.close()
