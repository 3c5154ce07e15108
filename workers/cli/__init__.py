"""The `perdure` command.

Each module here adds a group of commands to its own `commands`. They import what is heavy inside the
command that needs it, so that all the others start fast.
"""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from perdure.errors import PerdureError, RunFailed
from perdure.workers.cli import (
    agents,
    audit,
    contracts,
    costs,
    decide,
    dev,
    doctor,
    erasure,
    init,
    inspect,
    keys,
    mcp,
    memory,
    processes,
    residents,
    restoring,
    runs,
    tenants,
    tokens,
    vms,
    watching,
    webhooks,
)
from perdure.workers.cli.terminal import print_error

RUN_DID_NOT_COMPLETE = 1
BAD_CALL = 2

app = typer.Typer(
    help="Durable multi-agent pipelines on Temporal. New here? Try `perdure demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    dev,
    init,
    runs,
    inspect,
    vms,
    watching,
    costs,
    audit,
    decide,
    agents,
    contracts,
    memory,
    residents,
    erasure,
    tenants,
    processes,
    keys,
    restoring,
    tokens,
    webhooks,
    mcp,
    doctor,
):
    app.add_typer(module.commands)


@app.callback()
def read_settings(
    env_file: Annotated[
        Path | None,
        typer.Option(
            envvar="PERDURE_ENV_FILE", metavar="FILE", help="Read NAME=VALUE lines. The environment wins."
        ),
    ] = None,
) -> None:
    if env_file:
        from perdure.workers.cli.env_file import load_env_file

        load_env_file(env_file)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that lacks a character shows it spelled out.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="perdure")
    except PerdureError as error:
        print_error(str(error))
        sys.exit(RUN_DID_NOT_COMPLETE if isinstance(error, RunFailed) else BAD_CALL)
