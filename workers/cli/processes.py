"""The production processes: `worker`, `vmhost`, `serve` and `migrate`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import unquote, urlsplit

import typer

from perdure.errors import PerdureError, SetupError
from perdure.workers.cli.arguments import AppName, Format, Level, LogFormat, LogLevel, TaskQueue
from perdure.workers.cli.running import load_settings, silence_temporal_core, until_signalled
from perdure.workers.cli.terminal import note, say

if TYPE_CHECKING:
    from perdure.settings import Settings

commands = typer.Typer()

ReadyFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="For health checks: touched every 5 seconds while the process serves."),
]
Isolate = Annotated[
    bool,
    typer.Option(
        "--isolate",
        envvar="PERDURE_ISOLATE",
        help="Run each call of the app's code in a process apart, so that its crash harms no other call.",
    ),
]
_TOUCH_SECONDS = 5
# `migrate` often runs where Temporal can't be reached, and a deploy waits for it.
_TEMPORAL_SECONDS = 5


@commands.command()
def worker(
    app: AppName,
    task_queue: TaskQueue = None,
    ready_file: ReadyFile = None,
    isolate: Isolate = False,
    log_level: LogLevel = Level.info,
    log_format: LogFormat = Format.text,
) -> None:
    """Serve an app's pipelines. SIGTERM drains it."""
    import asyncio

    from perdure.activities.usercode.isolation.pool import ProcessPool
    from perdure.definitions import load_app
    from perdure.workers.agent import agent_worker
    from perdure.workers.cli.log_output import log_to_stderr

    settings = load_settings(task_queue)
    loaded = load_app(app)
    processes = ProcessPool(loaded, lambda: log_to_stderr(log_level, log_format)) if isolate else None

    async def work() -> None:
        async with agent_worker(loaded, settings, processes):
            doing = f"serving {', '.join(loaded.pipelines)} on the task queue {settings.task_queue}"
            await asyncio.gather(
                _stay_ready(doing, ready_file), *([processes.until_broken()] if processes else ())
            )

    until_signalled(work(), log_level, log_format)


@commands.command()
def vmhost(
    ready_file: ReadyFile = None, log_level: LogLevel = Level.info, log_format: LogFormat = Format.text
) -> None:
    """Run agents' VMs on this machine. SIGTERM drains it."""
    from perdure.workers.vm import vm_worker

    settings = load_settings()

    async def work() -> None:
        async with vm_worker(settings):
            await _stay_ready(f"running VMs for the task queue {settings.vm_task_queue}", ready_file)

    until_signalled(work(), log_level, log_format)


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8700,
    listener_fd: Annotated[int | None, typer.Option(hidden=True, help="The dev stack's socket.")] = None,
    task_queue: TaskQueue = None,
    log_level: LogLevel = Level.info,
    log_format: LogFormat = Format.text,
) -> None:
    """Serve the HTTP API and the console, and send webhooks. SIGTERM drains it."""
    import asyncio

    from perdure.workers.api.server import api_server

    settings = load_settings(task_queue)

    async def listen() -> None:
        async with api_server(settings, host, port, listener_fd) as url:
            say(f"Ready: the API and the console are at {url}")
            await asyncio.Event().wait()

    until_signalled(listen(), log_level, log_format)


async def _stay_ready(doing: str, ready_file: Path | None) -> None:
    """Print the "Ready" line, and touch `ready_file` until cancelled.

    The event loop does the touching, so a health check of the file's age notices a blocked loop.
    """
    import asyncio

    from perdure.logs import logger

    if ready_file is None:
        say(f"Ready: {doing}.")
        await asyncio.Event().wait()
        return
    try:
        ready_file.touch()
    except OSError as error:
        raise SetupError(f"Can't write {ready_file}: {error.strerror}.") from error
    say(f"Ready: {doing}.")
    try:
        while True:
            await asyncio.sleep(_TOUCH_SECONDS)
            try:
                ready_file.touch()
            except OSError as error:
                # The health check will fail, but that is no reason to drop the calls under way.
                logger.warning("Can't touch %s: %s.", ready_file, error.strerror)
    finally:
        with suppress(OSError):
            ready_file.unlink()


@commands.command()
def migrate(
    url: Annotated[
        str | None, typer.Option(envvar="PERDURE_MIGRATE_URL", help="The database's URL, as its owner.")
    ] = None,
) -> None:
    """Bring the database to this release's schema.

    Also grants what workers need to the role named in PERDURE_DATABASE_URL, and registers Perdure's search
    attributes with Temporal. If Temporal is away or refuses, it says what to do, and still exits 0.
    """
    import asyncio

    from perdure import store

    if not url:
        raise SetupError("Give the URL of the database's owner, by --url or PERDURE_MIGRATE_URL.")
    settings = load_settings()
    worker_role = _user(settings.require_database_url(), "PERDURE_DATABASE_URL")
    if _user(url, "The owner's URL") == worker_role:
        raise SetupError(
            f"Both URLs connect as {worker_role!r}. Workers need a role of their own that owns no table: "
            "create one, and name it in PERDURE_DATABASE_URL."
        )
    applied = asyncio.run(store.migrate(url, grant_to=worker_role))
    say(f"Applied migrations: {', '.join(map(str, applied))}." if applied else "The schema is up to date.")
    say(f"The role {worker_role} can serve as a worker.")
    asyncio.run(_register_search_attributes(settings))


async def _register_search_attributes(settings: "Settings") -> None:
    import asyncio

    from perdure.client.temporal import connect_temporal
    from perdure.workers import search_attributes

    silence_temporal_core()
    try:
        async with asyncio.timeout(_TEMPORAL_SECONDS):
            temporal = await connect_temporal(settings)
            usable = await search_attributes.are_usable(temporal)
            added = [] if usable else await search_attributes.add_missing(temporal)
    except (PerdureError, TimeoutError) as error:
        note(f"Search attributes were not registered: {str(error) or 'Temporal did not answer in time.'}")
        note(search_attributes.HOW_TO_ADD)
        return
    place = f"Temporal's namespace {temporal.namespace} at {temporal.service_client.config.target_host}"
    say(f"Added {', '.join(added)} to {place}." if added else f"{place} has Perdure's search attributes.")


def _user(url: str, label: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.username and parts.port != 0:
            return unquote(parts.username)
    except ValueError:
        pass
    raise SetupError(f"{label} must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE.")
