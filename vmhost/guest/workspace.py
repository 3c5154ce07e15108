"""The content hash of a folder: names, kinds, permissions, link targets and bytes, but no times."""

import errno
import hashlib
import os
import stat
import time

from perdure.vmhost.guest import changes

_BLOCK = 256 * 1024
_ZEROS = bytes(_BLOCK)
# File times move in ticks, so a file this young could change again and keep its time.
_TICK_NS = 20_000_000

_Stamp = tuple[int, int, int, int]


class WorkspaceHash:
    """Reads only the files that changed since the last time. Call it while no other process runs."""

    def __init__(self, root: str) -> None:
        self._root = os.fsencode(root)
        self._known: dict[_Stamp, bytes] = {}
        self._last: tuple[str, changes.Listing] = "", {}
        # What differs between the last two computations.
        self.changes = b""

    def compute(self) -> str:
        started = time.time_ns()
        known: dict[_Stamp, bytes] = {}
        tree = hashlib.sha256()
        listing: changes.Listing = {}
        pending = [b"."]
        while pending:
            name = pending.pop()
            path = self._root + b"/" + name
            content = b""
            try:
                status = os.lstat(path)
            except OSError as error:
                # A path too long to open. It must not stop checkpoints, nor pass for unchanged.
                tree.update(b"%d %d" % (error.errno or 0, started))
                continue
            if stat.S_ISDIR(status.st_mode):
                pending += [name + b"/" + child for child in sorted(os.listdir(path))]
            elif stat.S_ISLNK(status.st_mode):
                content = os.readlink(path)
            elif stat.S_ISREG(status.st_mode):
                stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                content = self._known.get(stamp) or hash_file(path, status.st_size)
                if started - status.st_ctime_ns > _TICK_NS:
                    known[stamp] = content
            tree.update(b"%b\0%o\0%d\0%b" % (name, status.st_mode, len(content), content))
            if not stat.S_ISDIR(status.st_mode):
                listing[name] = status.st_mode, content
        self.changes = changes.report(self._root, *self._last, listing)
        self._known, self._last = known, (tree.hexdigest(), listing)
        return tree.hexdigest()


def hash_file(path: bytes, size: int) -> bytes:
    """Holes and zeros hash alike, and holes cost nothing."""
    digest = hashlib.sha256(b"%d\0" % size)
    file = os.open(path, os.O_RDONLY)
    try:
        # Only a write to a clean page moves the times of a mapped file.
        os.fdatasync(file)
        offset = 0
        while offset < size:
            offset = os.lseek(file, offset, os.SEEK_DATA) // _BLOCK * _BLOCK
            block = os.pread(file, _BLOCK, offset)
            if not _ZEROS.startswith(block):
                digest.update(b"%d\0" % offset)
                digest.update(block)
            offset += _BLOCK
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
    finally:
        # Left in the page cache, the file would be in the snapshot twice.
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(file)
    return digest.digest()
