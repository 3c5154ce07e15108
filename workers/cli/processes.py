"""The production processes: `worker`, `vmhost` and `migrate`."""

from typing import Annotated
from urllib.parse import unquote, urlsplit

import typer

from perdure.errors import SetupError
from perdure.workers.cli.arguments import AppName, Level, LogLevel, TaskQueue
from perdure.workers.cli.running import load_settings, until_signalled
from perdure.workers.cli.terminal import say

commands = typer.Typer()


@commands.command()
def worker(app: AppName, task_queue: TaskQueue = None, log_level: LogLevel = Level.info) -> None:
    """Serve an app's pipelines. SIGTERM drains it."""
    import asyncio

    from perdure.definitions import load_app

    settings = load_settings(task_queue)
    loaded = load_app(app)

    async def serve() -> None:
        from perdure.workers.agent import agent_worker

        async with agent_worker(loaded, settings):
            say(f"Ready: serving {', '.join(loaded.pipelines)} on the task queue {settings.task_queue}.")
            await asyncio.Event().wait()

    until_signalled(serve(), log_level)


@commands.command()
def vmhost(log_level: LogLevel = Level.info) -> None:
    """Run agents' VMs on this machine. SIGTERM drains it."""
    import asyncio

    from perdure.workers.vm import vm_worker

    settings = load_settings()

    async def serve() -> None:
        async with vm_worker(settings):
            say(f"Ready: running VMs for the task queue {settings.vm_task_queue}.")
            await asyncio.Event().wait()

    until_signalled(serve(), log_level)


@commands.command()
def migrate(
    url: Annotated[
        str | None, typer.Option(envvar="PERDURE_MIGRATE_URL", help="The database's URL, as its owner.")
    ] = None,
) -> None:
    """Bring the database to this release's schema.

    Also grants what workers need to the role named in PERDURE_DATABASE_URL.
    """
    import asyncio

    from perdure import store

    if not url:
        raise SetupError("Give the URL of the database's owner, by --url or PERDURE_MIGRATE_URL.")
    worker_role = _user(load_settings().require_database_url(), "PERDURE_DATABASE_URL")
    if _user(url, "The owner's URL") == worker_role:
        raise SetupError(
            f"Both URLs connect as {worker_role!r}. Workers need a role of their own that owns no table: "
            "create one, and name it in PERDURE_DATABASE_URL."
        )
    applied = asyncio.run(store.migrate(url, grant_to=worker_role))
    say(f"Applied migrations: {', '.join(map(str, applied))}." if applied else "The schema is up to date.")
    say(f"The role {worker_role} can serve as a worker.")


def _user(url: str, label: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.username and parts.port != 0:
            return unquote(parts.username)
    except ValueError:
        pass
    raise SetupError(f"{label} must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE.")
