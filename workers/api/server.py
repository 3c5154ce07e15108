"""Serves the API and the console, and sends webhooks, for as long as a block lasts."""

import asyncio
import contextlib
import os
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

import uvicorn

from perdure.activities.core.background import keep_running
from perdure.client import Client
from perdure.client.link import Link
from perdure.errors import SetupError
from perdure.logs import logger
from perdure.messages.positions import DEFAULT_TENANT
from perdure.settings import Settings
from perdure.store import Database, keys
from perdure.store.schema import check_role, check_schema
from perdure.workers.api.app import create_app
from perdure.workers.api.oidc import Provider
from perdure.workers.api.outbox import Sender
from perdure.workers.api.service import Service
from perdure.workers.api.settings import ServerSettings
from perdure.workers.presence import present

_REFRESH_SECONDS = 5


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the command, which stops the server by leaving the block."""
        yield


def _listen(host: str, port: int, listener_fd: int | None) -> socket.socket:
    if listener_fd is not None:
        return socket.socket(fileno=listener_fd)
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise SetupError(f"Can't listen on {host}:{port}: {cause}. Give another --host or --port.") from None


async def _prepare_for_outages(service: Service) -> None:
    """Keep a copy of what the server needs in order to take a callback while PostgreSQL is down."""
    while True:
        began = time.monotonic()
        await service.known_tokens.refresh(service.database)
        await service.client.pipelines()
        # With very many tenants, this takes at most a twentieth of one connection's time.
        await asyncio.sleep(max(_REFRESH_SECONDS, min(20 * (time.monotonic() - began), 60)))


@contextlib.asynccontextmanager
async def api_server(
    settings: Settings, host: str = "127.0.0.1", port: int = 0, listener_fd: int | None = None
) -> AsyncIterator[str]:
    """Yields the URL that it listens at. On leaving, requests under way get `drain_seconds` to finish."""
    limits = ServerSettings.load()
    if settings.api_url and not settings.api_url.startswith(("http://", "https://")):
        raise SetupError(
            "PERDURE_API_URL must be the address at which people reach this server: https://HOST."
        )
    async with contextlib.AsyncExitStack() as started:
        database = await Database.of(settings)
        started.push_async_callback(database.close)
        await check_schema(database)
        await check_role(database)
        await started.enter_async_context(present("api", settings, database))

        listener = started.enter_context(_listen(host, port, listener_fd))
        # asyncio sets this only on its own sockets. Without it, a body can wait 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listening_at = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        link, url = Link(settings, database, verifies=True), (settings.api_url or listening_at).rstrip("/")
        oidc = Provider(limits, f"{url}/sign-in/callback") if limits.oidc_issuer else None
        client = Client(link, DEFAULT_TENANT, settings.task_queue)
        service = Service(settings, limits, database, link, client, url, oidc)

        def in_background(name: str, work: Callable[[], Awaitable[object]]) -> None:
            task = asyncio.create_task(keep_running(name, work))
            started.push_async_callback(asyncio.wait, [task])
            started.callback(task.cancel)

        in_background("copy tokens", lambda: _prepare_for_outages(service))
        if settings.master_key:
            master = keys.master_key(settings.master_key)
            in_background("send notifications", lambda: Sender(service, master).run())
        else:
            logger.warning(
                "PERDURE_MASTER_KEY is not set, so this server sends no webhooks or notifications."
            )

        config = uvicorn.Config(
            create_app(service),
            log_config=None,
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=int(settings.drain_seconds),
        )
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield listening_at
        finally:
            service.closing.set()
            server.should_exit = True
            await serving
