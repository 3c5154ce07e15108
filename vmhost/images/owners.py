"""Carries an unpacked image's owners and modes into its file system, with no need for root.

Without root, umoci gives every file to the user, and notes the owner that it should have in an extended
attribute. fakeroot can show those owners to mkfs.
"""

import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from perdure.errors import SetupError

_ATTRIBUTE = "user.rootlesscontainers"
# In that attribute, this id means "as the file has it", which in the image is root.
_UNCHANGED = 2**32 - 1


def write_for_fakeroot(tree: Path, saved: Path) -> None:
    """Write the owners and modes in `tree` as `fakeroot -i` reads them, and make all of it readable."""
    lines = {}
    for path, status in opened(tree):
        # A second link to a file would find the mode that the first has changed.
        if status.st_ino not in lines:
            uid, gid = (0, 0) if stat.S_ISLNK(status.st_mode) else _owner(path)
            lines[status.st_ino] = (
                f"dev={status.st_dev:x},ino={status.st_ino},mode={status.st_mode:o},uid={uid},gid={gid},"
                f"nlink={status.st_nlink},rdev=0\n"
            )
    saved.write_text("".join(lines.values()))


def opened(tree: Path, files: bool = True) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each path in a tree with the status that it had, once the user may read or delete it."""
    pending = [str(tree)]
    while pending:
        path = pending.pop()
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            os.chmod(path, 0o700)
            pending += [f"{path}/{name}" for name in os.listdir(path)]
        elif files and stat.S_ISREG(status.st_mode):
            os.chmod(path, 0o600)
        yield path, status


def _owner(path: str) -> tuple[int, int]:
    try:
        message = os.getxattr(path, _ATTRIBUTE, follow_symlinks=False)
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            raise SetupError(
                "The cache's file system has no extended attributes, so an image's owners would be lost. "
                "Set PERDURE_CACHE to a folder on another."
            ) from None
        if error.errno == errno.ENODATA:
            return 0, 0
        raise
    # A protocol buffer of two varints: field 1 is the user, and field 2 the group.
    numbers, shift = [0], 0
    for byte in message:
        numbers[-1] |= (byte & 0x7F) << shift
        shift = shift + 7 if byte & 0x80 else 0
        if not shift:
            numbers.append(0)
    fields = {tag >> 3: value % _UNCHANGED for tag, value in zip(numbers[::2], numbers[1::2], strict=False)}
    return fields.get(1, 0), fields.get(2, 0)
