"""Reads and writes files in the guest, a piece at a time, so that a file may be larger than its memory."""

import os
import stat

from perdure.vmhost.guest.commands import WORKSPACE


def read(path: str, offset: int, length: int) -> bytes:
    file = _open(path, os.O_RDONLY)
    try:
        pieces = []
        # Files under /proc give less than was asked for before their end.
        while length and (piece := os.pread(file, length, offset)):
            pieces.append(piece)
            offset += len(piece)
            length -= len(piece)
        return b"".join(pieces)
    finally:
        os.close(file)


def write(path: str, offset: int, data: bytes) -> None:
    if offset == 0:
        os.makedirs(os.path.dirname(os.path.join(WORKSPACE, path)), exist_ok=True)
    with open(_open(path, os.O_WRONLY | os.O_CREAT | (0 if offset else os.O_TRUNC)), "wb") as file:
        file.seek(offset)
        file.write(data)


def _open(path: str, flags: int) -> int:
    # Without O_NONBLOCK, opening a named pipe would hang the agent.
    file = os.open(os.path.join(WORKSPACE, path), flags | os.O_NONBLOCK | os.O_NOCTTY, 0o644)
    mode = os.fstat(file).st_mode
    if not stat.S_ISREG(mode):
        os.close(file)
        raise ValueError("Is a directory" if stat.S_ISDIR(mode) else "Not a regular file")
    return file
