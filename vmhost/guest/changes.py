"""Reports which files of /workspace have changed since the last checkpoint, for the people who approve."""

import contextlib
import json
import os
import stat

# For each path under the root: its mode, and its content's hash or its link's target.
Listing = dict[bytes, tuple[int, bytes]]

_MOST_FILES = 200
_LONGEST_PATH = 500
_LARGEST_TEXT, _ALL_TEXT = 16 * 1024, 64 * 1024


def report(root: bytes, since: str, before: Listing, after: Listing) -> bytes:
    """Return JSON that lists the differences, with the text of small files.

    `since` is the hash of `before`.
    """
    changed = sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))
    files, room = [], _ALL_TEXT
    for name in changed[:_MOST_FILES]:
        change = "removed" if name not in after else "changed" if name in before else "added"
        file = {"path": name[2:].decode(errors="backslashreplace")[:_LONGEST_PATH], "change": change}
        if (
            name in after
            and (text := _text(root + b"/" + name, after[name], min(room, _LARGEST_TEXT))) is not None
        ):
            file["text"], room = text, room - len(text.encode())
        files.append(file)
    return json.dumps({"since": since, "files": files, "more": len(changed) - len(files)}).encode()


def _text(path: bytes, listed: tuple[int, bytes], most: int) -> str | None:
    mode, content = listed
    if stat.S_ISLNK(mode):
        return f"(A link to {content.decode(errors='backslashreplace')[:_LONGEST_PATH]})"
    with contextlib.suppress(OSError, UnicodeDecodeError):
        if stat.S_ISREG(mode) and os.lstat(path).st_size <= most:
            with open(path, "rb") as file:
                return file.read().decode()
    return None
