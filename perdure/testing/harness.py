"""One test's share of a stack: its own task queues, workers, client and command line."""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perdure.testing.model import ScriptedModel
from perdure.workers.devstack import Process, Stack
from perdure.workers.devstack.process import PERDURE

if TYPE_CHECKING:
    from perdure.client import Client
    from perdure.definitions import App, Pipeline, Resident
    from perdure.settings import Settings


@dataclass(frozen=True)
class Finished:
    """A command that has ended."""

    code: int
    stdout: str
    stderr: str

    def json(self) -> Any:
        """Its output, parsed. The command must have succeeded."""
        assert self.code == 0, f"The command exited with {self.code}: {self.stderr}"
        return json.loads(self.stdout)


class Harness:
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
        """Settings from this process's environment, to which the `harness` fixture has added `env`."""
        from perdure.settings import Settings

        return Settings()

    def unique(self, name: str) -> str:
        """`name` with this test's suffix. Tests share a database, so use it for run ids and tenants."""
        return f"{name}-{self._suffix}"

    async def connect(self, **options: Any) -> Client:
        """A client, closed when the test ends. Takes the options of `perdure.connect`."""
        from perdure.client import connect

        client = await connect(settings=self.settings, **options)
        self._clients.append(client)
        return client

    @asynccontextmanager
    async def serve(
        self, app: App | Pipeline | Resident | str | Path, *more: Pipeline | Resident
    ) -> AsyncIterator[None]:
        """Run an agent worker in this process, for pipelines, an `App`, or an app's file or module."""
        from perdure.definitions import App, load_app
        from perdure.workers.agent import agent_worker

        if isinstance(app, str | Path):
            app = load_app(str(app))
        elif not isinstance(app, App):
            app = App([app, *more])
        async with agent_worker(app, self.settings):
            yield

    async def worker(self, app: str | Path, *options: str, env: Mapping[str, str] | None = None) -> Process:
        """Start `perdure worker APP`, and return once it is ready."""
        return await self.spawn("worker", str(app), *options, env=env)

    async def vmhost(self, *options: str, env: Mapping[str, str] | None = None) -> Process:
        """Start `perdure vmhost`, and return once it is ready."""
        return await self.spawn("vmhost", *options, env=env)

    async def spawn(
        self, *arguments: str, env: Mapping[str, str] | None = None, ready_text: str | None = "Ready"
    ) -> Process:
        """Start a `perdure` command that keeps running. It is killed when the test ends."""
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
        """Run a `perdure` command to its end."""
        return await run_command([*PERDURE, *arguments], self._environment(env), timeout)

    async def temporal(
        self, *arguments: str | Path, env: Mapping[str, str] | None = None, timeout: float = 120
    ) -> Finished:
        """Run a `temporal` command to its end."""
        return await run_command([self.stack.temporal.program, *arguments], self._environment(env), timeout)

    async def close(self) -> None:
        """End what the test started, and bring back any shared service that it killed or froze."""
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
    done = await asyncio.to_thread(
        subprocess.run, command, env=env, timeout=timeout, stdin=subprocess.DEVNULL, capture_output=True
    )
    return Finished(
        done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    )
