"""Reads the records in which a guest describes its files. `vmhost/guest/trees.py` writes them."""

import json
import os
from collections.abc import AsyncIterator, Sequence
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from perdure.client.looking.session import GuestError, Session
from perdure.errors import InvalidInput

MOST_ENTRIES = 200_000
_ALL_NAME_BYTES = 64 * 2**20
_LONGEST_LINE = 64 * 1024
_LATIN_1 = r"^[\x01-\xff]*$"


class Record(BaseModel):
    kind: Literal["folder", "file", "link", "special", "unreadable", "data"]
    # Bytes as Latin-1, relative to the root. It is empty for the root itself.
    path: str = Field(max_length=4096, pattern=_LATIN_1)
    mode: int = Field(default=0, ge=0, le=0o7777)
    size: int = Field(default=0, ge=0)
    # A file's hash, a link's target, or why it is unreadable.
    text: str = Field(default="", max_length=4096, pattern=_LATIN_1)


def shown(path: str) -> str:
    """Return a record's path as text."""
    return path.encode("latin-1").decode(errors="backslashreplace")


def check_path(path: str) -> None:
    if not 0 < len(path) <= 4096 or "\0" in path:
        raise InvalidInput("A path in the guest has 1 to 4096 characters, and no NUL.")


def malformed() -> GuestError:
    return GuestError("The guest sent a malformed list of files.")


async def read(
    session: Session, root: str, *, content: bool, only: Sequence[str] | None = None
) -> AsyncIterator[tuple[Record, bytes]]:
    """Yield each record under `root` with its data. Every path is relative, and has no `.` or `..` in it."""
    wanted = {"root": os.fsencode(root).decode("latin-1"), "content": content, "only": only}
    stream = await session.stream("tree", json.dumps(wanted).encode())
    entries = name_bytes = 0
    # The guest never splits a record between two pieces.
    while piece := await stream.read():
        at = 0
        while at < len(piece):
            end = piece.find(b"\n", at, at + _LONGEST_LINE)
            try:
                record = Record.model_validate_json(piece[at:end] if end > 0 else b"")
            except ValidationError:
                raise malformed() from None
            at = end + 1 + (record.size if record.kind == "data" else 0)
            if at > len(piece) or (record.path and {"", ".", ".."} & set(record.path.split("/"))):
                raise malformed()
            if record.kind == "data" and not record.size:
                raise malformed()
            entries += record.kind != "data"
            name_bytes += len(record.path) + len(record.text)
            if entries > MOST_ENTRIES or name_bytes > _ALL_NAME_BYTES:
                raise InvalidInput(
                    f"{root} holds more than {MOST_ENTRIES:,} files, or {_ALL_NAME_BYTES // 2**20} MiB of "
                    "names. Choose a folder inside it."
                )
            yield record, piece[end + 1 : at]
