"""Compares a folder at two checkpoints. One clone is restored from each in turn."""

import asyncio
import difflib
import re
from typing import Literal

from perdure.client.looking import trees
from perdure.client.looking.records import FileChange
from perdure.client.looking.session import Session
from perdure.client.looking.trees import Record
from perdure.errors import NotFound

LARGEST_TEXT, ALL_TEXT = 256 * 1024, 16 * 2**20
_PATHS_AT_ONCE = 200


async def compare(session: Session, root: str, start: int, end: int) -> list[FileChange]:
    await session.start(end)
    after = await _listing(session, root)
    await session.start(start)
    before = await _listing(session, root)
    if not before and not after:
        raise NotFound(f"The VM has no {root} at either checkpoint.")
    changed = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
    readable = _within_limits(changed, before, after)
    old = await _contents(session, root, [before[path] for path in readable if _is_file(before.get(path))])
    if wanted := [after[path] for path in readable if _is_file(after.get(path))]:
        await session.start(end)
    new = await _contents(session, root, wanted)

    def describe() -> list[FileChange]:
        return [
            _change(
                trees.shown(path) or root, before.get(path), after.get(path), old.get(path), new.get(path)
            )
            for path in changed
        ]

    return await asyncio.to_thread(describe)


async def _listing(session: Session, root: str) -> dict[str, Record]:
    found = {}
    async for record, _ in trees.read(session, root, content=False):
        if record.kind == "data":
            raise trees.malformed()
        found[record.path] = record
    return found


def _is_file(record: Record | None) -> bool:
    return record is not None and record.kind == "file"


def _within_limits(changed: list[str], before: dict[str, Record], after: dict[str, Record]) -> list[str]:
    chosen, room = [], ALL_TEXT
    for path in changed:
        sizes = [side[path].size for side in (before, after) if path in side]
        if max(sizes) <= LARGEST_TEXT and sum(sizes) <= room:
            chosen.append(path)
            room -= sum(sizes)
    return chosen


async def _contents(session: Session, root: str, files: list[Record]) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    for first in range(0, len(files), _PATHS_AT_ONCE):
        sizes = {each.path: each.size for each in files[first : first + _PATHS_AT_ONCE]}
        path = None
        async for record, data in trees.read(session, root, content=True, only=list(sizes)):
            if record.kind == "file" and record.path in sizes and record.path not in found:
                path = record.path
                found[path] = b""
            elif record.kind == "data" and path is not None and len(found[path] + data) <= sizes[path]:
                found[path] += data
            else:
                raise trees.malformed()
    return found


def _change(
    path: str, was: Record | None, now: Record | None, old: bytes | None, new: bytes | None
) -> FileChange:
    change: Literal["added", "changed", "removed"] = (
        "changed" if was and now else "added" if now else "removed"
    )
    notes, diff = [], ""
    if not (_is_file(was or now) and _is_file(now or was)):
        notes.append(", then ".join(dict.fromkeys(_described(each) for each in (was, now) if each)))
    if was and now and was.kind == now.kind and was.mode != now.mode:
        notes.append(f"mode {was.mode:o}, then {now.mode:o}")
    if (_is_file(was) or _is_file(now)) and not (was and now and was.text == now.text):
        if (_is_file(was) and old is None) or (_is_file(now) and new is None):
            notes.append("too large to compare")
        elif (a := _lines(old or b"")) is None or (b := _lines(new or b"")) is None:
            notes.append("binary")
        else:
            name = path.replace("\n", "\\n")
            names = f"a/{name}" if was else "/dev/null", f"b/{name}" if now else "/dev/null"
            diff = "".join(
                line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
                for line in difflib.unified_diff(a, b, *names)
            )
    return FileChange(path=path, change=change, diff=diff, note="; ".join(notes))


def _described(record: Record) -> str:
    words = {"link": f"a link to {trees.shown(record.text)}", "special": "a special file"}
    return "unreadable" if record.kind == "unreadable" else words.get(record.kind, f"a {record.kind}")


def _lines(content: bytes) -> list[str] | None:
    """Return a text's lines with their ends, or None if it is no text."""
    try:
        return None if b"\0" in content else re.findall(r"[^\n]*\n|[^\n]+", content.decode())
    except UnicodeDecodeError:
        return None
