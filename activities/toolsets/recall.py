"""Lets an agent read what was left out of its context, by page or by search."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated

from pydantic import Field

from perdure.activities.calls.builtin_tool import BuiltinTool, builtin
from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.extensions import Extension
from perdure.activities.core.stops import Handled
from perdure.activities.llm.briefing import steps_behind
from perdure.context import parts
from perdure.errors import ToolError
from perdure.store.ledger import briefs, kinds
from perdure.store.ledger.entries import Entry

_MOST_HITS = 5
_SMALLEST_PAGE, _LARGEST_PAGE = 200, 30_000
_LAST_ENTRY = 2**62
_Hit = tuple[Entry, re.Match[str]]
Offset = Annotated[int, Field(ge=0)]
Search = Annotated[str, Field(max_length=200)]


@builtin
async def recall(call: RequestedCall, entry: int = 0, offset: Offset = 0, search: Search = "") -> Handled:
    """Read a ledger entry from a character offset, or search your inputs, calls and results for a text."""
    ctx = call.ctx
    if not entry and not search:
        raise ToolError("Give an entry to read, a text to search for, or both.")
    inputs = list((await ctx.reads(bodies=not entry)).values())
    steps = await steps_behind(ctx, inputs)
    if not entry:
        return await _search(call, search, offset, inputs, steps)
    for found in await ctx.ledger.numbered([entry]) if 0 < entry < _LAST_ENTRY else ():
        own = (
            found.step == ctx.path
            and found.kind in ("intent", "completion")
            and not isinstance(found.facts, kinds.Frame)
        )
        if (
            own
            or entry in [write.seq for write in inputs]
            or (found.topic == "effect" and found.step in steps)
        ):
            return await read(call, found, offset, search)
    raise ToolError(f"Entry {entry} is not one of your inputs, calls or results.")


_RECALL = replace(recall, needs_compression=True)


class RecallTool(Extension):
    def tools(self, ctx: ActivityContext) -> list[BuiltinTool]:
        return [_RECALL]


async def read(call: RequestedCall, entry: Entry, offset: int, search: str) -> Handled:
    """Complete the call with a page of one entry, or with the places in it that hold a text."""
    text, room = await _text(call.ctx, entry), await _page_size(call)
    if offset > len(text):
        raise ToolError(f"Entry {entry.seq} has only {len(text)} characters.")
    if search:
        matches = list(islice(_pattern(search).finditer(text, offset), _MOST_HITS + 1))
        return await _list(call, [(entry, match) for match in matches], room, lambda _, next_: next_.start())
    end = offset + max(parts.fitting(text[offset : offset + room], room), 1)
    more = f"\n[Characters {offset} to {end} of {len(text)}. Go on with offset={end}.]"
    return await call.complete(text[offset:end] + (more if end < len(text) else ""))


async def search_among(call: RequestedCall, entries: Iterable[Entry], skip: int, search: str) -> Handled:
    """Complete the call with the first place in each entry that holds a text, after `skip` such entries."""
    return await _list_after(call, await _first_hits(call.ctx, entries, search), skip)


async def _page_size(call: RequestedCall) -> int:
    """The size of a page, small enough that the page is not itself cut from the context."""
    return int(min(max((await call.context_limits()).room // 3 - 150, _SMALLEST_PAGE), _LARGEST_PAGE))


def _pattern(search: str) -> re.Pattern[str]:
    return re.compile(re.escape(search), re.IGNORECASE)


async def _text(ctx: ActivityContext, entry: Entry) -> str:
    """An entry as the agent reads it. An input or a result reads as it did in the context."""
    if isinstance(entry.facts, kinds.Write):
        return parts.text_of(ctx.value(entry.expect(kinds.Write)).data)
    if isinstance(entry.facts, kinds.ModelReply):
        return str(entry.payload["content"] or "")
    text = parts.text_of(entry.payload)
    if entry.kind == "intent":
        for later in await ctx.ledger.at([entry.position], undone=True):
            if isinstance(later.facts, kinds.Completion) and later.facts.intent == entry.seq:
                return f"{text} -> {parts.text_of(later.payload)}"
    return text


async def _search(
    call: RequestedCall, search: str, skip: int, inputs: Sequence[Entry], steps: set[str]
) -> Handled:
    """Complete the call with the first match in each entry: the inputs first, then the rest, newest first."""
    ctx, before = call.ctx, _LAST_ENTRY
    hits = await _first_hits(ctx, inputs, search)
    while len(hits) <= skip + _MOST_HITS:
        batch = await briefs.search(ctx.ledger, search, ctx.path, steps, before, 2 * _MOST_HITS)
        if not batch:
            break
        hits += await _first_hits(ctx, batch, search)
        before = batch[-1].seq
    return await _list_after(call, hits, skip)


async def _first_hits(ctx: ActivityContext, entries: Iterable[Entry], search: str) -> list[_Hit]:
    """The first match in each of the entries that has one."""
    pattern = _pattern(search)
    return [(entry, match) for entry in entries if (match := pattern.search(await _text(ctx, entry)))]


async def _list_after(call: RequestedCall, hits: list[_Hit], skip: int) -> Handled:
    """List the hits after the first `skip`. The offset at which to go on counts hits, not characters."""
    return await _list(call, hits[skip:], await _page_size(call), lambda shown, _: skip + shown)


async def _list(
    call: RequestedCall,
    hits: list[_Hit],
    room: int,
    next_offset: Callable[[int, re.Match[str]], int],
) -> Handled:
    """Complete the call with an excerpt for each hit that fits, and the offset at which to go on."""
    shown = hits[: min(_MOST_HITS, max(room // _SMALLEST_PAGE, 1))]
    lines = []
    for entry, match in shown:
        width = min(room // len(shown) - 60, 600)
        start = max(match.start() - width // 5, 0)
        what = entry.subject or "your reply"
        excerpt = parts.clip(match.string[start : start + width + 1], width)
        lines.append(f"Entry {entry.seq} ({what}), from offset {start}: {excerpt}")
    if len(hits) > len(shown):
        offset = next_offset(len(shown), hits[len(shown)][1])
        lines.append(f"[There are more. Search again with offset={offset}.]")
    return await call.complete("\n".join(lines) or "Nothing holds that text.")
