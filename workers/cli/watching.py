"""Following a run's model replies as they are written."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.workers.cli.arguments import DEFAULT_TENANT, RunId, Tenant
from perdure.workers.cli.running import with_client
from perdure.workers.cli.terminal import printable

if TYPE_CHECKING:
    from perdure.client import Client

commands = typer.Typer()


@commands.command()
def watch(
    run_id: RunId,
    thinking: Annotated[bool, typer.Option("--thinking", help="Show the models' thinking too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each piece as a line of JSON.")] = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Print a run's model replies as they are written, until the run ends."""

    async def work(client: Client) -> None:
        heading = None
        async for delta in client.run(run_id).stream():
            if as_json:
                print(json.dumps(dict(delta)), flush=True)
            elif delta.kind == "discarded":
                print(f"\n[{printable(delta.step)}: that reply was not whole, and is dropped]", flush=True)
                heading = None
            elif delta.kind == "text" or (delta.kind == "thinking" and thinking):
                if heading != (heading := (delta.attempt, delta.kind)):
                    note = ", thinking" * (delta.kind == "thinking")
                    print(f"\n--- {printable(delta.step)}, turn {delta.turn}{note} ---")
                print(printable(delta.text), end="", flush=True)
            elif delta.kind == "done" and heading:
                print(flush=True)
                heading = None

    with_client(work, tenant)
