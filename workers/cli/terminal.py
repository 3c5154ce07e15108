"""Prints to the terminal. Control characters in text from users, models and tools are escaped."""

import functools
import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Table
from rich.text import Text

# Control characters but tab and newline; those that reorder or hide text; and halves of surrogate pairs.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)

_STATUS_STYLES = {
    "running": "cyan",
    "waiting": "yellow",
    "completed": "green",
    "rejected": "red",
    "failed": "red",
    "cancelled": "magenta",
}


def printable(text: str) -> str:
    """Return `text` with each character that could steer a terminal spelled out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_text(value: Any, *, indent: int | None = None) -> str:
    """Format a value for people: text as it is, a time in the local zone, anything else as JSON."""
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    if not isinstance(value, str):
        value = json.dumps(value, default=to_jsonable_python, ensure_ascii=False, indent=indent)
    return printable(value)


def one_line(value: Any, width: int | None = None) -> str:
    line = " ".join(as_text(value).split())
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def status(name: str) -> Text:
    return Text(printable(name), _STATUS_STYLES.get(name, ""))


@functools.cache
def console() -> Console:
    # Into a pipe, nothing is wrapped: a reader such as grep wants each row on one line.
    width = None if sys.stdout.isatty() else 100_000
    return Console(markup=False, emoji=False, highlight=False, width=width)


def say(*parts: str | tuple[str, str]) -> None:
    """Print a line made of texts and (text, style) pairs."""
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    console().print(Text.assemble(*((printable(text), style) for text, style in pairs)), soft_wrap=True)


def note(message: str) -> None:
    """Print a remark to standard error, where it does not mix with the command's output."""
    print(one_line(message), file=sys.stderr)


def print_error(message: str) -> None:
    note(f"Error: {message}")


def print_json(value: Any) -> None:
    print(json.dumps(value, default=to_jsonable_python, indent=2), flush=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], *, empty: str) -> None:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for column in columns:
        table.add_column(column.upper(), overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(one_line(cell)) for cell in row))
    if table.row_count:
        _print_trimmed(table)
    else:
        say(empty)


def print_fields(fields: Mapping[str, Any]) -> None:
    """Print labels and their values in full, side by side. Those with no value are left out."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in fields.items():
        if value is not None:
            table.add_row(
                Text(one_line(label)), value if isinstance(value, Text) else Text(as_text(value, indent=2))
            )
    _print_trimmed(table)


def _print_trimmed(table: Table) -> None:
    screen = console()
    with screen.capture() as captured:
        screen.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)
