"""Writes a guest's files to this machine. Whatever the guest sends, nothing lands outside the destination."""

import itertools
import os
import posixpath
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import BinaryIO

from perdure.client.looking import trees
from perdure.client.looking.records import VmCopy
from perdure.client.looking.trees import Record
from perdure.errors import InvalidInput, NotFound

MAX_BYTES = 2**30


def destination_of(path: str, given: Path) -> Path:
    """Return the new path that a copy of `path` gets: `given`, or if that is a folder, a name inside it."""
    name = posixpath.basename(posixpath.normpath(posixpath.join("/workspace", path))) or "root"
    destination = (given / name if given.is_dir() else given).absolute()
    _require_new(destination)
    if not destination.parent.is_dir():
        raise InvalidInput(f"There is no folder {destination.parent}.")
    return destination


async def write(
    records: AsyncIterator[tuple[Record, bytes]],
    path: str,
    destination: Path,
    max_bytes: int,
    checkpoint: int,
) -> VmCopy:
    """Build the copy beside `destination`, and move it there once it is whole."""
    result = VmCopy(checkpoint=checkpoint, destination=destination, files=0, bytes=0, skipped={})
    try:
        with tempfile.TemporaryDirectory(prefix=".perdure-", dir=destination.parent) as folder:
            root = Path(folder, "copy")
            await _fill(root, records, result, max_bytes)
            if "" in result.skipped:
                raise InvalidInput(f"{path} can't be copied: {result.skipped['']}.")
            if not root.exists():
                raise NotFound(f"The VM has no {path} at the checkpoint {checkpoint}.")
            _require_new(destination)
            root.rename(destination)
    except OSError as error:
        raise InvalidInput(f"Can't write {destination}: {error.strerror}.") from error
    return result


async def _fill(
    root: Path, records: AsyncIterator[tuple[Record, bytes]], result: VmCopy, max_bytes: int
) -> None:
    folders: set[str] = set()
    links: list[Record] = []
    file: BinaryIO | None = None
    try:
        async for record, data in records:
            # A file's record has its size, so one that is too large is refused before it is sent.
            if result.bytes + record.size > max_bytes:
                raise InvalidInput(f"The copy would be larger than the limit of {max_bytes:,} bytes.")
            if record.kind == "data":
                if file is None:
                    raise trees.malformed()
                result.bytes += file.write(data)
                continue
            if file:
                file.close()
                file = None
            # So a path leads only through real folders that were made here.
            if record.path and posixpath.dirname(record.path) not in folders:
                raise trees.malformed()
            local = root / _local(record.path)
            if record.kind == "folder":
                local.mkdir(record.mode & 0o777 | 0o700)
                folders.add(record.path)
            elif record.kind == "file":
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                file = os.fdopen(os.open(local, flags, record.mode & 0o777 | 0o600), "wb")
                result.files += 1
            elif record.kind == "link" and _stays_inside(record):
                links.append(record)
            else:
                reasons = {
                    "link": "it is a link that may lead outside",
                    "special": "it is not a regular file",
                }
                result.skipped[trees.shown(record.path)] = reasons.get(record.kind) or record.text
    finally:
        if file:
            file.close()
    for link in links:
        (root / _local(link.path)).symlink_to(_local(link.text))
        result.files += 1


def _stays_inside(link: Record) -> bool:
    """Whether a link climbs only at its start, and not past the root. A later `..` could follow a link."""
    parts = link.text.split("/")
    up = len(list(itertools.takewhile(lambda part: part == "..", parts)))
    return bool(link.path and parts[0]) and up <= link.path.count("/") and ".." not in parts[up:]


def _local(path: str) -> str:
    return os.fsdecode(path.encode("latin-1"))


def _require_new(destination: Path) -> None:
    if os.path.lexists(destination):
        raise InvalidInput(f"{destination} exists already, and nothing is overwritten.")
