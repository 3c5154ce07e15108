"""Describes files and folders as a stream of records, for a copy or a diff.

A record is a line of JSON. One whose kind is `data` is followed by `size` bytes of the file before it.
Paths are bytes, written as Latin-1, and a folder comes before what it holds.
"""

import json
import os
import stat
from collections.abc import Iterator

from perdure.vmhost.guest.commands import WORKSPACE
from perdure.vmhost.guest.workspace import hash_file

# Their files are made up by the kernel, and some never end. They are read only if one is asked for by name.
_KERNEL_FOLDERS = (b"/proc", b"/sys", b"/dev")
_DATA_BYTES = 64 * 1024


def records(root: str, content: bool, only: list[str] | None = None) -> Iterator[bytes]:
    """Describe `root` and all under it, or `only` those paths. Files have their content or hash."""
    top = os.path.normpath(os.path.join(WORKSPACE.encode(), root.encode("latin-1")))
    pending = [b""] if only is None else [name.encode("latin-1") for name in reversed(only)]
    while pending:
        name = pending.pop()
        path = os.path.join(top, name) if name else top
        try:
            status = os.stat(path, follow_symlinks=not name)
            mode = stat.S_IMODE(status.st_mode)
            if stat.S_ISDIR(status.st_mode):
                children = [] if only or (name and path in _KERNEL_FOLDERS) else os.listdir(path)
                pending += [os.path.join(name, child) for child in sorted(children, reverse=True)]
                yield _record("folder", name, mode=mode)
            elif stat.S_ISLNK(status.st_mode):
                yield _record("link", name, text=os.readlink(path).decode("latin-1"))
            elif not stat.S_ISREG(status.st_mode):
                yield _record("special", name, mode=mode)
            elif content:
                yield from _file(path, name, mode, status.st_size)
            else:
                digest = hash_file(path, status.st_size).hex()
                yield _record("file", name, mode=mode, size=status.st_size, text=digest)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            yield _record("unreadable", name, text=error.strerror)


def _file(path: bytes, name: bytes, mode: int, size: int) -> Iterator[bytes]:
    file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield _record("file", name, mode=mode, size=size)
        while data := os.read(file, _DATA_BYTES):
            yield _record("data", b"", size=len(data)) + data
    finally:
        os.close(file)


def _record(kind: str, name: bytes, **more: object) -> bytes:
    return json.dumps({"kind": kind, "path": name.decode("latin-1"), **more}).encode() + b"\n"
