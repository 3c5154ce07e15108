"""`perdure contracts`: prints what each step of a pipeline reads and writes."""

from typing import Annotated, Any

import typer

from perdure.errors import InvalidInput, NotFound
from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, TaskQueue
from perdure.workers.cli.running import with_client
from perdure.workers.cli.terminal import print_json, say

commands = typer.Typer()


@commands.command()
def contracts(
    pipeline: Annotated[str | None, typer.Argument(help="Its name. Needless if there is only one.")] = None,
    app: Annotated[
        str | None, typer.Option(help="Read a Python file or module, not what the workers serve.")
    ] = None,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid diagram.")] = False,
    as_json: AsJson = False,
    task_queue: TaskQueue = None,
) -> None:
    """Print a pipeline's contracts as JSON Schema, or as a diagram."""
    from perdure.client import contracts as forms
    from perdure.definitions import load_app

    if app:
        known = {name: each.describe() for name, each in load_app(app).pipelines.items()}
    else:
        known = with_client(lambda client: client.pipelines(), DEFAULT_TENANT, task_queue)
    described = _choose(known, pipeline)
    if not mermaid:
        print_json(forms.json_schema(described))
    elif as_json:
        print_json({"mermaid": forms.mermaid(described)})
    else:
        say(forms.mermaid(described))


def _choose(known: dict[str, dict[str, Any]], name: str | None) -> dict[str, Any]:
    if not known:
        raise NotFound("No worker has served a pipeline on this task queue. Start one, or pass --app.")
    if name is None and len(known) > 1:
        raise InvalidInput(f"Name one of the pipelines: {', '.join(known)}.")
    if name is not None and name not in known:
        hint = f" To read an app, write --app {name}." if name.endswith(".py") else ""
        raise NotFound(f"There is no pipeline {name!r}. There are: {', '.join(known)}.{hint}")
    return known[name or next(iter(known))]
