"""`perdure init`: writes a first app."""

import os
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from perdure.errors import Conflict, InvalidInput
from perdure.workers.cli.terminal import print_fields, say

commands = typer.Typer()


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Made if it is missing.")] = Path("."),
) -> None:
    """Write a small app and its tests. Overwrites nothing."""
    starter = files("perdure.workers.cli") / "starter"
    contents = {each.name.removesuffix(".tmpl"): each.read_bytes() for each in starter.iterdir()}
    names = sorted(contents)
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise Conflict(f"{folder} already has {', '.join(taken)}. Nothing was written: name another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            (folder / name).write_bytes(contents[name])
    except OSError as error:
        raise InvalidInput(f"Can't write to {folder}: {error.strerror}.") from error
    say(f"Wrote {', '.join(names)}.")
    print_fields(
        {
            "Go there": None if folder == Path(".") else f"cd {shlex.quote(str(folder))}",
            "Serve it": "perdure dev app.py",
            "Start a run": """perdure start refund --input '{"order": "A-1", "message": "Broken."}'""",
            "Decide": "perdure inbox",
            "Test it": "pytest    (needs pytest and pytest-asyncio)",
        }
    )
