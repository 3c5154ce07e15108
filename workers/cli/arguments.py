"""Options that many commands share, and the reading of JSON from an argument or a file."""

import json
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from perdure.errors import InvalidInput
from perdure.workers.strict_json import parse_json

MAX_JSON_BYTES = 16 * 2**20


class Level(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


class Format(StrEnum):
    text = "text"
    json = "json"


LogFormat = Annotated[
    Format,
    typer.Option(envvar="PERDURE_LOG_FORMAT", case_sensitive=False, help="json: one object on each line."),
]
LogLevel = Annotated[
    Level, typer.Option(envvar="PERDURE_LOG_LEVEL", case_sensitive=False, help="How much to log.")
]
RunId = Annotated[str, typer.Argument(metavar="ID", help="The run's id.")]
RequestId = Annotated[str, typer.Argument(metavar="REQUEST", help="The request's id, from `perdure inbox`.")]
AppName = Annotated[
    str, typer.Argument(metavar="APP", help="A Python file or module that defines pipelines.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Tenant = Annotated[str, typer.Option(help="The tenant to act for.")]
TaskQueue = Annotated[
    str | None, typer.Option(help="The app's task queue.  [default: PERDURE_TASK_QUEUE, or perdure]")
]
By = Annotated[str | None, typer.Option(help="Who is acting, for the ledger.  [default: your login name]")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for the end. Exit 0 if the run completed, else 1.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask.")]
Limit = Annotated[int, typer.Option(min=1, help="At most this many.")]
Search = Annotated[str | None, typer.Option(metavar="WORDS", help="Only those with words that begin so.")]
Reason = Annotated[str, typer.Option(help="Why, for the ledger and the agent.")]

DEFAULT_TENANT = "default"
PAGE = 500
MAX_NUMBER = 2**31 - 1


def read_json(argument: str, option: str) -> Any:
    """Parse the value given for `option`: JSON, or `@FILE`, or `@-` for standard input."""
    if argument.startswith("@"):
        source = "Standard input" if argument == "@-" else argument[1:]
        content = _read(argument[1:])
    else:
        source, content = option, os.fsencode(argument)
    if len(content) > MAX_JSON_BYTES:
        raise InvalidInput(f"{source} is larger than {MAX_JSON_BYTES // 2**20} MiB.")
    try:
        return parse_json(content, source)
    except InvalidInput as error:
        if os.path.isfile(argument):
            raise InvalidInput(f"{error} To read a file, write @{argument}.") from error
        if isinstance(cause := error.__cause__, json.JSONDecodeError):
            near = cause.doc[max(cause.pos - 15, 0) : cause.pos + 15]
            hint = f"Look near {near!r}." if cause.doc.strip() else "It is empty."
            raise InvalidInput(f"{error} {hint}") from error
        raise


def read_pairs(given: list[str] | None, option: str, what: str) -> dict[str, Any]:
    """Parse the values of an option that takes NAME=JSON. `what` is its word for NAME."""
    values = {}
    for pair in given or ():
        name, equals, value = pair.partition("=")
        if not equals or name in values:
            raise InvalidInput(f"{option} takes {what.upper()}=JSON, once for each {what}.")
        values[name] = read_json(value, f"{option} {name}")
    return values


def split_names(given: list[str] | None) -> list[str]:
    """Return the values of an option that may be repeated, and may hold names with commas between."""
    return [each.strip() for value in given or () for each in value.split(",")]


def _read(name: str) -> bytes:
    if name == "-":
        return sys.stdin.buffer.read(MAX_JSON_BYTES + 1)
    try:
        # The shell leaves a tilde alone when it follows the @.
        with Path(os.path.expanduser(name)).open("rb") as file:
            return file.read(MAX_JSON_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Can't read {name}: {error.strerror}.") from error
