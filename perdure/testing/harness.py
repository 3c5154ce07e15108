"""Starts workers, clients and commands for one test, on task queues that no other test uses."""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perdure.errors import InvalidInput
from perdure.testing.model import ScriptedModel
from perdure.workers.devstack import Process, Stack
from perdure.workers.devstack.process import PERDURE

if TYPE_CHECKING:
    from perdure.client import Client, RunHandle
    from perdure.definitions import App, Pipeline, Resident
    from perdure.settings import Settings


@dataclass(frozen=True)
class Finished:
    """The exit code and output of a command that has ended."""

    code: int
    stdout: str
    stderr: str

    def json(self) -> Any:
        """Parse the standard output as JSON. Raises `AssertionError` if the command failed."""
        assert self.code == 0, f"The command exited with {self.code}: {self.stderr}"
        return json.loads(self.stdout)


class Harness:
    """Starts workers, clients and commands for one test. Get it from the `harness` fixture.

    Tests share one Temporal and one PostgreSQL, but each has its own task queues. Whatever a test starts
    through the harness is stopped when the test ends.
    """

    def __init__(self, stack: Stack, model: ScriptedModel, logs: Path) -> None:
        self.stack = stack
        self.model = model
        self._suffix = uuid.uuid4().hex[:8]
        self.task_queue = self.unique("test")
        self.env = {
            **stack.env,
            **model.env,
            "PERDURE_HOME": str(stack.home),
            "PERDURE_CACHE": str(stack.cache),
            "PERDURE_TASK_QUEUE": self.task_queue,
            "PERDURE_VM_TASK_QUEUE": self.unique("test-vm"),
        }
        self.processes: list[Process] = []
        self._logs = logs
        self._clients: list[Client] = []

    @property
    def settings(self) -> Settings:
        """The `Settings` that point at the test's servers and task queues, read from the environment."""
        from perdure.settings import Settings

        return Settings()

    def unique(self, name: str) -> str:
        """Return `name` with this test's suffix.

        Tests share a database, so use it for run ids and tenants.
        """
        return f"{name}-{self._suffix}"

    async def connect(self, **options: Any) -> Client:
        """Return a client that is closed when the test ends. It takes the options of `perdure.connect`."""
        from perdure.client import connect

        client = await connect(settings=self.settings, **options)
        self._clients.append(client)
        return client

    @asynccontextmanager
    async def serve(
        self, app: App | Pipeline | Resident | str | Path, *more: Pipeline | Resident
    ) -> AsyncIterator[None]:
        """Run a worker in this process for the length of an `async with` block.

        Give it pipelines and residents, or one `App`, or the path or module name of an app.
        """
        from perdure.definitions import App, load_app
        from perdure.workers.agent import agent_worker

        if isinstance(app, str | Path):
            app = load_app(str(app))
        elif not isinstance(app, App):
            app = App([app, *more])
        async with agent_worker(app, self.settings):
            yield

    async def worker(self, app: str | Path, *options: str, env: Mapping[str, str] | None = None) -> Process:
        """Start `perdure worker APP` as a process that the test can kill. Returns once it is ready."""
        return await self.spawn("worker", str(app), *options, env=env)

    async def vmhost(self, *options: str, env: Mapping[str, str] | None = None) -> Process:
        """Start `perdure vmhost`, which agents with a sandbox need. Returns once it is ready."""
        return await self.spawn("vmhost", *options, env=env)

    async def spawn(
        self, *arguments: str, env: Mapping[str, str] | None = None, ready_text: str | None = "Ready"
    ) -> Process:
        """Start a `perdure` command that keeps running. It is killed when the test ends.

        Returns once the command has printed `ready_text`.
        """
        process = Process(
            f"perdure {arguments[0]}",
            [*PERDURE, *arguments],
            log=self._logs / f"{arguments[0]}-{len(self.processes)}.log",
            env=self._environment(env),
            ready_text=ready_text,
        )
        self.processes.append(process)
        await process.start()
        return process

    async def cli(
        self, *arguments: str | Path, env: Mapping[str, str] | None = None, timeout: float = 120
    ) -> Finished:
        """Run a `perdure` command to its end, and return its exit code and output."""
        return await run_command([*PERDURE, *arguments], self._environment(env), timeout)

    async def temporal(
        self, *arguments: str | Path, env: Mapping[str, str] | None = None, timeout: float = 120
    ) -> Finished:
        """Run a command of Temporal's CLI against the test's server, and return its exit code and output."""
        return await run_command([self.stack.temporal.program, *arguments], self._environment(env), timeout)

    async def skip(self, run: RunHandle, duration: timedelta) -> None:
        """Move one run's clock on, and return once the run waits again or has ended.

        Its `Wait` steps, reminders, escalations and expiries come due in order. A worker must be serving it.
        """
        from perdure.testing import skipping

        if not isinstance(duration, timedelta) or duration < timedelta():
            raise InvalidInput("Give the time to skip as a timedelta that is not negative.")
        await skipping.skip(self.stack, run, duration)

    async def close(self) -> None:
        """Stop what the test started, and restore any shared server that it killed or froze."""
        for process in self.processes:
            process.kill()
        for service in (self.stack.temporal, self.stack.postgres):
            service.thaw()
            if not service.running:
                await service.start()
        for client in self._clients:
            await client.close()

    def _environment(self, extra: Mapping[str, str] | None) -> dict[str, str]:
        return {**os.environ, **self.env, "PYTHONUNBUFFERED": "1", **(extra or {})}


async def run_command(command: Sequence[str | Path], env: Mapping[str, str], timeout: float) -> Finished:
    """Run a command in a thread, with no standard input, so that the test's event loop keeps going."""
    done = await asyncio.to_thread(
        subprocess.run, command, env=env, timeout=timeout, stdin=subprocess.DEVNULL, capture_output=True
    )
    return Finished(
        done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    )
