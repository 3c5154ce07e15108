"""Perdure on one machine: `demo`, `dev` and `env`."""

import importlib
import os
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from perdure.errors import InvalidInput, Unavailable
from perdure.workers.cli.arguments import AsJson, Format, Level, LogFormat, LogLevel, TaskQueue
from perdure.workers.cli.running import load_settings, until_signalled
from perdure.workers.cli.terminal import print_fields, print_json, say

commands = typer.Typer()


class Example(StrEnum):
    procurement = "procurement"
    coding = "coding"


@commands.command()
def demo(
    name: Annotated[Example, typer.Argument(help="Which example.")] = Example.procurement,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Approve without asking.")] = False,
) -> None:
    """Run an example from end to end."""
    _forget_dead_stack()
    # By name, because the example is an app like any other: Perdure itself does not depend on it.
    example = importlib.import_module(f"perdure.examples.{name}.demo")
    code = until_signalled(example.main(yes), "error")
    raise typer.Exit(130 if code is None else code)


@commands.command()
def dev(
    app: Annotated[str | None, typer.Argument(metavar="APP", help="A Python file or module.")] = None,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave APP to `perdure worker`.")] = False,
    task_queue: TaskQueue = None,
    log_level: LogLevel = Level.warning,
    log_format: LogFormat = Format.text,
) -> None:
    """Run Temporal, PostgreSQL, the API and the workers here.

    Everything listens on loopback only. Runs are kept in PERDURE_HOME, where other commands find the stack.
    """
    import asyncio

    from perdure.definitions import load_app
    from perdure.workers.cli import building
    from perdure.workers.devstack.deployment import deployment

    if app is None and not no_worker:
        raise InvalidInput("Name the app to serve, as in `perdure dev app.py`, or give --no-worker.")
    _forget_dead_stack()
    settings = load_settings(task_queue)
    loaded = load_app(app) if app else None
    shell = dict(os.environ)
    # For the processes that the stack starts.
    os.environ["PERDURE_LOG_FORMAT"] = log_format

    async def serve() -> None:
        async with deployment(None if no_worker else loaded, settings) as running:
            stack, api = running.stack, os.environ["PERDURE_API_URL"]
            print_fields(
                {
                    # What follows the # fills in the sign-in form, and never reaches the server.
                    "Console": f"{api}/sign-in#{os.environ['PERDURE_API_TOKEN']}",
                    "HTTP API": api,
                    "Pipelines": ", ".join(loaded.pipelines) if loaded and not no_worker else None,
                    "Task queue": settings.task_queue,
                    "Temporal": stack.temporal.address,
                    "Temporal UI": stack.temporal.ui_url,
                    "Temporal CLI": str(stack.temporal.program),
                    "Data and logs": str(stack.folder),
                }
            )
            for name in ("TEMPORAL_ADDRESS", "PERDURE_DATABASE_URL"):
                if shell.get(name) not in (None, "", stack.env[name]):
                    say((f"Your shell sets {name}, so other commands there won't use this stack.", "yellow"))
            say(("Ready.", "bold green"), " Start a run with `perdure start`. Ctrl-C stops; runs are kept.")
            builds = [building.prepare_images_of(loaded, settings)] if loaded else []
            await asyncio.gather(running.supervise(say), *builds)

    until_signalled(serve(), log_level, log_format)


@commands.command()
def env(as_json: AsJson = False) -> None:
    """Print the variables that reach the dev stack.

    For Temporal's CLI and other tools: eval "$(perdure env)". Fails unless the stack is ready.
    """
    import asyncio

    from perdure.store import Database
    from perdure.workers.devstack.stack import published
    from perdure.workers.devstack.temporal import check_health

    home = load_settings().home
    variables = published(home)
    if variables is None:
        raise Unavailable(f"No dev stack is ready in {home}. Start one with `perdure dev APP`.")

    async def probe() -> None:
        await check_health(variables["TEMPORAL_ADDRESS"])
        database = await Database.connect(variables["PERDURE_DATABASE_URL"])
        await database.close()

    asyncio.run(probe())
    if as_json:
        print_json(variables)
        return
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")


def _forget_dead_stack() -> None:
    from perdure.settings import Settings
    from perdure.workers.devstack.stack import forget_dead_stack

    # Not through `Settings.load`, which would read the stale `stack.json` that this removes.
    usual = Settings.model_fields["home"].get_default(call_default_factory=True)
    forget_dead_stack(Path(os.environ.get("PERDURE_HOME") or usual))
