"""A whole deployment on one machine: the stack, the API, a VM worker and an app's worker."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from perdure.definitions import App
from perdure.logs import logger
from perdure.settings import Settings
from perdure.workers.api.access import dev_token
from perdure.workers.devstack.claims import LOOPBACK
from perdure.workers.devstack.process import PERDURE, Process
from perdure.workers.devstack.stack import Stack

READY = "Ready"


@dataclass
class Deployment:
    stack: Stack
    processes: list[Process]

    async def supervise(self, report: Callable[[str], None]) -> None:
        """Start again any process that ends, until cancelled. Raises if one can't be started."""
        while True:
            await asyncio.sleep(1)
            for process in self.processes:
                if not process.running:
                    report(f"{process.name} ended with code {process.returncode}. Starting it again.")
                    logger.info("Restarting %r, which ended with code %s.", process.name, process.returncode)
                    await process.start()


def point_at(variables: dict[str, str]) -> Settings:
    """Make this process and its children use a dev stack, whatever deployment the shell describes."""
    for name in list(os.environ):
        if name.startswith("TEMPORAL_"):
            del os.environ[name]
    os.environ.update(variables)
    return Settings.load()


@asynccontextmanager
async def deployment(app: App | None, settings: Settings) -> AsyncIterator[Deployment]:
    """Start everything, then write `stack.json`. With no `app`, the agent worker is left to the user."""
    async with AsyncExitStack() as started:
        stack = await started.enter_async_context(Stack(settings.home, settings.cache))
        variables = {
            "PERDURE_TASK_QUEUE": settings.task_queue,
            "PERDURE_VM_TASK_QUEUE": settings.vm_task_queue,
        }
        settings = point_at(stack.env | variables)

        # Held here, so that no other process can take the port while the API loads or is started again.
        listener = started.enter_context(stack.listener("api"))
        variables["PERDURE_API_URL"] = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        variables["PERDURE_API_TOKEN"] = await dev_token(settings)
        settings = point_at(stack.env | variables)

        listener_fd = listener.fileno()
        serve = [*PERDURE, "serve", "--host", LOOPBACK, "--listener-fd", str(listener_fd)]
        services = [
            Process("The API", serve, log=stack.logs / "api.log", ready_text=READY, pass_fds=[listener_fd]),
            Process("The VM worker", [*PERDURE, "vmhost"], log=stack.logs / "vmhost.log", ready_text=READY),
        ]
        starting = [asyncio.create_task(service.start()) for service in services]
        for service, task in zip(services, starting, strict=True):
            started.push_async_callback(service.stop, settings.drain_seconds + 10)
            started.callback(task.cancel)
        await asyncio.sleep(0)  # they load while this process loads its own worker

        if app:
            from perdure.workers.agent import agent_worker

            await started.enter_async_context(agent_worker(app, settings))
        await asyncio.gather(*starting)
        stack.publish(variables)
        yield Deployment(stack, [stack.temporal, stack.postgres, *services])
