"""Reads a file that is to be uploaded, and names it."""

import os
import re
import stat
from pathlib import Path

from perdure.definitions.files import MAX_FILE_BYTES, check_size
from perdure.errors import InvalidInput

_LONGEST_NAME = 255
_UNFIT = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


def read(path: Path) -> bytes:
    """Return a file's bytes. One that is too large is refused unread, or for a pipe as soon as that shows."""
    try:
        with path.open("rb") as file:
            if stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
                check_size(str(path), status.st_size)
            return file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InvalidInput(f"Can't read {path}: {getattr(error, 'strerror', None) or error}.") from None


def checked_name(name: str) -> str:
    """Return the name without any folders, since a sandbox's VM gets the file under it."""
    base = name.replace("\\", "/").rpartition("/")[2]
    if base in ("", ".", "..") or len(base.encode(errors="replace")) > _LONGEST_NAME or _UNFIT.search(base):
        raise InvalidInput(f"A file's name is 1 to {_LONGEST_NAME} bytes of UTF-8 text, not {name!a:.100}.")
    return base
