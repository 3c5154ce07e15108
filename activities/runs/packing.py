"""Packs a sandbox's `files` as one tar archive. Every call blocks."""

import os
import stat
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from perdure.activities.runs import repositories
from perdure.errors import InvalidInput

MAX_BYTES = 2**30
MAX_ENTRIES = 200_000
# A guest's disk has blocks of this size, and this many inodes for each MiB.
_BLOCK, _INODES_PER_MIB = 4096, 64
# The share of the disk that files may take. The rest is for its own tables, and for unpacking.
_USABLE = 0.85
_READ_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    status: os.stat_result

    @property
    def size(self) -> int:
        return self.status.st_size if stat.S_ISREG(self.status.st_mode) else 0


# By the path under /workspace.
Listing = dict[PurePosixPath, Source]


def listing(files: Mapping[str, str], disk_mib: int) -> Listing:
    """Find all that is to be copied. Raises `InvalidInput` as soon as that is past a limit."""
    found: Listing = {}
    size = blocks = 0
    # A target inside another comes after it, and replaces the file that is there.
    for target in sorted(map(PurePosixPath, files)):
        if any(not stat.S_ISDIR(found[each].status.st_mode) for each in target.parents if each in found):
            raise InvalidInput(f"Nothing can go to {str(target)!r}, which is under a file or a link.")
        found = {name: each for name, each in found.items() if not name.is_relative_to(target)}
        for name, source in _walk(Path(files[str(target)]), target):
            found[name] = source
            size, blocks = size + source.size, blocks + max(1, -(-source.size // _BLOCK))
            if size > MAX_BYTES or len(found) > MAX_ENTRIES:
                raise InvalidInput(f"They are past the limit of {MAX_BYTES} bytes in {MAX_ENTRIES} entries.")
            if max(blocks * _BLOCK / 2**20, len(found) / _INODES_PER_MIB) > _USABLE * disk_mib:
                raise InvalidInput(f"They don't fit on a disk of {disk_mib} MiB. Raise disk_mib.")
    return found


def pieces(found: Listing, length: int) -> Iterator[bytes]:
    """Yield the archive in pieces of `length` bytes. Root owns everything in it."""
    waiting = bytearray()
    for name, source in found.items():
        for part in _member(name, source):
            waiting += part
            while len(waiting) >= length:
                yield bytes(waiting[:length])
                del waiting[:length]
    yield bytes(waiting) + bytes(2 * tarfile.BLOCKSIZE)


def _walk(given: Path, target: PurePosixPath) -> Iterator[tuple[PurePosixPath, Source]]:
    """Yield each file, folder and link. Only a link that is `given` itself is followed."""
    given = given.expanduser().absolute()
    root = Path(os.path.realpath(given))
    if not root.is_dir() and not root.is_file():
        raise InvalidInput(f"There is no file or folder {given} on the worker's machine.")
    if not target.parts and not root.is_dir():
        raise InvalidInput(f"{given} is a file, so it needs a name under /workspace, and not '.'.")
    pending, ignored = [(target, root)], set()
    while pending:
        name, path = pending.pop()
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):
            ignored |= repositories.ignored(path, root)
            children = (path / child for child in sorted(os.listdir(path), reverse=True))
            pending += [(name / child.name, child) for child in children if child not in ignored]
        if stat.S_IFMT(status.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
            yield name, Source(path, status)


def _member(name: PurePosixPath, source: Source) -> Iterator[bytes]:
    path, mode = source.path, source.status.st_mode
    info = tarfile.TarInfo(f"./{name}")
    info.mode, info.mtime, info.size = stat.S_IMODE(mode), max(0, int(source.status.st_mtime)), source.size
    if stat.S_ISDIR(mode):
        info.type = tarfile.DIRTYPE
        yield info.tobuf(tarfile.GNU_FORMAT)
    elif stat.S_ISLNK(mode):
        info.type, info.linkname = tarfile.SYMTYPE, os.readlink(path)
        yield info.tobuf(tarfile.GNU_FORMAT)
    elif repositories.may_hold_credentials(path):
        content = repositories.without_credentials(path)
        info.size = len(content)
        yield info.tobuf(tarfile.GNU_FORMAT) + content
    else:
        yield info.tobuf(tarfile.GNU_FORMAT)
        yield from _content(source)
    yield bytes(-info.size % tarfile.BLOCKSIZE)


def _content(source: Source) -> Iterator[bytes]:
    with open(os.open(source.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        left = source.size
        while left and (part := file.read(min(left, _READ_BYTES))):
            left -= len(part)
            yield part
        now = os.fstat(file.fileno())
    if left or (now.st_size, now.st_mtime_ns) != (source.size, source.status.st_mtime_ns):
        raise InvalidInput(f"{source.path} changed while it was being read.")
