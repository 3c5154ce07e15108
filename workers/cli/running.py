"""Runs a command's coroutine: once with a client, or as a service until a signal arrives."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from perdure.errors import InvalidInput, Unavailable
from perdure.workers.cli.arguments import PAGE, Format

if TYPE_CHECKING:
    from perdure.client import Client
    from perdure.settings import Settings
    from perdure.store import Database

T = TypeVar("T")


def load_settings(task_queue: str | None = None) -> Settings:
    from perdure.settings import Settings

    if task_queue:
        if not task_queue.isprintable():
            raise InvalidInput(f"The task queue {task_queue!a} must be printable text.")
        os.environ["PERDURE_TASK_QUEUE"] = task_queue
    return Settings.load()


def silence_temporal_core() -> None:
    """Stop the SDK's Rust core from logging to standard output, where it would corrupt --json.

    Its errors are raised anyway.
    """
    from temporalio.runtime import Runtime, TelemetryConfig

    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)), error_if_already_set=False)


def with_client(
    work: Callable[[Client], Awaitable[T]],
    tenant: str,
    task_queue: str | None = None,
    *,
    in_outage: bool = False,
) -> T:
    """Run `work` with a client. With `in_outage`, it gets one even if PostgreSQL is down."""
    import asyncio

    from perdure.client import Client, connect
    from perdure.client.link import Link
    from perdure.store import Database

    silence_temporal_core()

    async def connected() -> T:
        settings = load_settings(task_queue)
        try:
            client = await connect(settings=settings, tenant=tenant)
        except Unavailable:
            if not in_outage:
                raise
            database = await Database.of(settings, lazily=True)
            client = Client(Link(settings, database), tenant, settings.task_queue)
        async with client:
            return await work(client)

    return asyncio.run(connected())


def with_database(work: Callable[[Settings, Database], Awaitable[T]]) -> T:
    """Run `work` for a command that concerns all tenants."""
    import asyncio

    from perdure.store import Database
    from perdure.store.schema import check_schema

    silence_temporal_core()

    async def connected() -> T:
        settings = load_settings()
        database = await Database.of(settings)
        try:
            await check_schema(database)
            return await work(settings, database)
        finally:
            await database.close()

    return asyncio.run(connected())


async def every_page(page: Callable[..., Awaitable[list[T]]], cursor: str) -> list[T]:
    """Return all pages of a client's listing method. `cursor` names the field that its `after` takes."""
    found = await page(limit=PAGE)
    while found and (more := await page(after=getattr(found[-1], cursor), limit=PAGE)):
        found += more
    return found


def until_signalled(
    service: Coroutine[Any, Any, T], log_level: str = "warning", log_format: Format = Format.text
) -> T | None:
    """Run `service`. The first SIGTERM, SIGINT or SIGHUP cancels it, so that it drains; a second ends it."""
    import asyncio

    from perdure.logs import logger
    from perdure.workers.cli.log_output import log_to_stderr

    log_to_stderr(log_level, log_format)

    async def supervised() -> T | None:
        task = asyncio.ensure_future(service)

        def stop(number: int) -> None:
            if task.cancelling():
                os._exit(128 + number)
            task.cancel()
            if log_format is Format.json:
                logger.info("Stopping on %s.", signal.Signals(number).name)
            else:
                print("Stopping. Press Ctrl-C again to stop at once.", file=sys.stderr)

        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            # Under nohup, a hangup is meant to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
        await asyncio.wait([task])
        return None if task.cancelled() else task.result()

    return asyncio.run(supervised())
