"""Reads and writes files in the guest, a piece at a time, so that a file may be larger than its memory."""

import fcntl
import mmap
import os
import stat
import struct

from perdure.vmhost.guest.commands import WORKSPACE

BLOCK = 4096
_FIEMAP = 0xC020660B
# The kernel's `struct fiemap`, and of each extent that follows it, the offset on the disk and the length.
_MAP, _EXTENT = struct.Struct("=QQIIII"), struct.Struct("=8xQQ32x")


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


def allocate(path: str, size: int) -> list[tuple[int, int]]:
    """Make a file of whole blocks, none of them cached, and return their offsets and lengths on the disk."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    file = _open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_DIRECT)
    try:
        # Blocks that were only reserved would read as zeros, whatever the disk holds.
        with mmap.mmap(-1, 2**20, mmap.MAP_PRIVATE) as zeros, memoryview(zeros) as view:
            left = size
            while left:
                left -= os.write(file, view[:left])
        most = size // BLOCK
        found = bytearray(_MAP.pack(0, size, 0, 0, most, 0) + bytes(most * _EXTENT.size))
        fcntl.ioctl(file, _FIEMAP, found)
        return list(_EXTENT.iter_unpack(found[_MAP.size :]))[: _MAP.unpack_from(found)[3]]
    finally:
        os.close(file)


def _open(path: str, flags: int) -> int:
    # Without O_NONBLOCK, opening a named pipe would hang the agent.
    file = os.open(os.path.join(WORKSPACE, path), flags | os.O_NONBLOCK | os.O_NOCTTY, 0o644)
    mode = os.fstat(file).st_mode
    if not stat.S_ISREG(mode):
        os.close(file)
        raise ValueError("Is a directory" if stat.S_ISDIR(mode) else "Not a regular file")
    return file
