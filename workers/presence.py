"""Tells the database that this process is up, for readiness checks and for the rotation of the master key."""

import asyncio
import contextlib
import socket
import uuid
from collections.abc import AsyncIterator, Collection

from temporalio.client import Client

from perdure.activities.core.background import keep_running
from perdure.client.temporal import reaching
from perdure.errors import PerdureError, SetupError
from perdure.logs import logger
from perdure.settings import Settings
from perdure.store import Database, keys, processes

_LEAVING_SECONDS = 2


@contextlib.asynccontextmanager
async def present(
    kind: processes.Kind,
    settings: Settings,
    database: Database,
    temporal: Client | None = None,
    serving: Collection[str] = (),
) -> AsyncIterator[None]:
    """Count this process as up during the block, for as long as it also reaches `temporal`.

    `serving` is read at each beat: the tenants for which a worker has lately worked.
    """
    queue = settings.vm_task_queue if kind == "vmhost" else settings.task_queue
    process = processes.Process(uuid.uuid4(), kind, queue, socket.gethostname(), _key_ids(settings))
    await processes.announce(database, process)

    async def beat() -> None:
        while True:
            await asyncio.sleep(processes.BEAT_SECONDS)
            try:
                if temporal:
                    async with reaching(temporal, processes.BEAT_SECONDS):
                        await temporal.service_client.check_health()
                await processes.beat(database, process, serving)
            except PerdureError as error:
                logger.debug("This process can't say that it is up. %s", error)

    beating = asyncio.create_task(keep_running("say that this process is up", beat))
    try:
        yield
    finally:
        beating.cancel()
        with contextlib.suppress(PerdureError, TimeoutError):
            async with asyncio.timeout(_LEAVING_SECONDS):
                await asyncio.wait([beating])
                await processes.leave(database, process)


def _key_ids(settings: Settings) -> list[str]:
    """A worker needs no master key until a run does, and then the run says what is wrong with it."""
    try:
        return keys.master_key(settings.master_key).ids
    except SetupError:
        return []
