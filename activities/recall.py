"""Lets an agent read what was left out of its context, by page or by search."""

import re
from typing import Annotated

from pydantic import Field

from perdure.activities.asked_call import AskedCall
from perdure.activities.builtin_tool import builtin
from perdure.context import parts
from perdure.errors import ToolError
from perdure.messages.calls import Outcome
from perdure.messages.positions import position_of
from perdure.store.entries import Entry

_MOST_HITS = 5
_SMALLEST_PAGE, _LARGEST_PAGE = 200, 30_000
Offset = Annotated[int, Field(ge=0)]
Search = Annotated[str, Field(max_length=200)]


@builtin
async def recall(call: AskedCall, entry: int = 0, offset: Offset = 0, search: Search = "") -> Outcome:
    """Read a ledger entry from a character offset, or search your inputs, calls and results for a text."""
    site = call.site
    inputs = [write.seq for write in (await site.reads(bodies=False)).values()]
    if not entry and not search:
        raise ToolError("Give an entry to read, a text to search for, or both.")
    if not entry:
        return await read(call, await site.ledger.search(search, site.path, inputs, _MOST_HITS), 0, search)
    found = await site.ledger.numbered([entry]) if 0 < entry < 2**62 else []
    if not found or not (entry in inputs or (found[0].step == site.path and found[0].kind in _READABLE)):
        raise ToolError(f"Entry {entry} is not one of your inputs, calls or results.")
    return await read(call, found, offset, search)


_READABLE = ("intent", "completion", "observation")


async def read(call: AskedCall, entries: list[Entry], offset: int, search: str) -> Outcome:
    """Complete the call with a page of one entry, or with the places in these that hold a text."""
    base = await call.site.ledger.stream(position_of(call.site.path, call.frame.facts["base"]))
    # Small enough that the page itself is never cut.
    room = min(max(base.all("rebuild")[-1].facts["room"] // 2 - 300, _SMALLEST_PAGE), _LARGEST_PAGE)
    if search:
        return await call.complete(_hits(entries, offset, search, room))
    text = parts.text_of(entries[0].payload)
    end = offset + max(parts.fitting(text[offset:], room), 1)
    more = (
        f"\n[Characters {offset} to {end} of {len(text)}. Go on with offset={end}.]"
        if end < len(text)
        else ""
    )
    return await call.complete(text[offset:end] + more)


def _hits(entries: list[Entry], offset: int, search: str, room: int) -> str:
    pattern = re.compile(re.escape(search), re.IGNORECASE)
    places = []
    for entry in entries:
        text = parts.text_of(entry.payload)
        matches = zip(
            range(_MOST_HITS if len(entries) == 1 else 1), pattern.finditer(text, offset), strict=False
        )
        places += [(entry, text, max(match.start() - 60, 0)) for _, match in matches]
    lines = [
        f"Entry {entry.seq} ({entry.facts.get('tool') or entry.step}, {entry.kind}), from offset {start}: "
        + parts.clip(text[start:], max(min(room // len(places) - 80, 600), 100))
        for entry, text, start in places
    ]
    return "\n".join(lines) or "Nothing holds that text."
