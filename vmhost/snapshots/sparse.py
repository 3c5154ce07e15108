"""Walks and copies sparse files, at a cost that depends on their data and not on their size."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path

CHUNK_BYTES = 65536
ZEROS = bytes(CHUNK_BYTES)


def chunks(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield the index and bytes of each chunk that is not all zeros."""
    with path.open("rb", buffering=0) as file:
        following = 0
        for start, end in _extents(file.fileno()):
            last = (end - 1) // CHUNK_BYTES
            for index in range(max(following, start // CHUNK_BYTES), last + 1):
                data = os.pread(file.fileno(), CHUNK_BYTES, index * CHUNK_BYTES)
                if not ZEROS.startswith(data):
                    yield index, data
            following = last + 1


def copy(source: Path, target: Path) -> None:
    """Where the file system can share blocks (XFS, Btrfs), nothing is copied."""
    with source.open("rb", buffering=0) as old, target.open("xb", buffering=0) as new:
        new.truncate(os.fstat(old.fileno()).st_size)
        for start, end in _extents(old.fileno()):
            while start < end:
                start += _copy_range(old.fileno(), new.fileno(), start, end - start)


def allocated_bytes(folder: Path) -> int:
    return sum(path.stat().st_blocks * 512 for path in folder.glob("*") if path.is_file())


def _copy_range(old: int, new: int, offset: int, length: int) -> int:
    try:
        return os.copy_file_range(old, new, length, offset, offset)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    os.lseek(new, offset, os.SEEK_SET)
    return os.sendfile(new, old, offset, length)


def _extents(file: int) -> Iterator[tuple[int, int]]:
    end = 0
    while True:
        try:
            start = os.lseek(file, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        end = os.lseek(file, start, os.SEEK_HOLE)
        yield start, end
