"""What a run has read from the world, and reading it again."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from perdure.activities import calling, limits
from perdure.activities.calling import Result
from perdure.activities.site import Site
from perdure.definitions import Action
from perdure.store.entries import Draft, Entry
from perdure.values import Misfit, Stored, capture

_AT_ONCE = 8


@dataclass(frozen=True)
class Seen:
    """A read's result, and the intent that holds its arguments."""

    entry: Entry
    intent: Entry

    @property
    def tool(self) -> str:
        return str(self.intent.facts["tool"])

    def describe(self) -> dict[str, Any]:
        shown = {"seq": self.entry.seq, "at": self.entry.at.isoformat(), "hash": self.entry.hash}
        return shown | {"step": self.intent.step, "tool": self.tool, "arguments": self.intent.value.shown()}


@dataclass(frozen=True)
class Recheck:
    seen: Seen
    result: Result
    changed: bool

    def change(self) -> dict[str, Any]:
        what = {"kind": "observation", "name": self.seen.tool, "arguments": self.seen.intent.value.shown()}
        return what | {"was": self.seen.entry.payload, "now": self.result.value}

    def facts(self) -> dict[str, Any]:
        facts = {"tool": self.seen.tool, "intent": self.seen.intent.seq, "outcome": self.result.outcome}
        return facts | ({"changed": True} if self.changed else {})

    def draft(self, site: Site, position: str) -> Draft:
        return site.draft("observation", self.facts(), self.result.stored, topic="read", position=position)


async def with_intents(site: Site, entries: Collection[Entry]) -> list[Seen]:
    if not entries:
        return []
    intents = {each.seq: each for each in await site.ledger.numbered({e.facts["intent"] for e in entries})}
    return [Seen(entry, intents[entry.facts["intent"]]) for entry in entries]


def latest(seen: list[Seen]) -> list[Seen]:
    """The last result for each tool and arguments, oldest first."""
    newest = {(each.tool, each.intent.hash): each for each in seen}
    return sorted(newest.values(), key=lambda each: each.entry.seq)


async def recheck(site: Site, seen: list[Seen]) -> list[Recheck]:
    room = asyncio.Semaphore(_AT_ONCE)

    async def one(each: Seen) -> Recheck:
        async with room:
            return await _recheck(site, each)

    return list(await asyncio.gather(*map(one, seen)))


async def _recheck(site: Site, seen: Seen) -> Recheck:
    """A read that fails can confirm nothing, so it counts as changed."""
    if refusal := await limits.tool_refusal(site.at(seen.intent.step or ""), seen.tool):
        return Recheck(seen, Result("refused", refusal), True)
    action, values = await calling.recorded(site, seen.intent)
    for attempt in range(1, action.retries + 2):
        await asyncio.sleep(calling.backoff(attempt - 1) if attempt > 1 else 0)
        call = await calling.make_call(
            site, action.function, site.key(f"{site.position}@{seen.entry.seq}"), attempt
        )
        result = await calling.perform(action.function, values(), call, action.timeout, returns=action.result)
        if result.outcome != "error":
            break
    return Recheck(seen, result, _differs(action, seen, result))


async def differs(site: Site, seen: Seen, result: Result) -> bool:
    action, _ = await calling.recorded(site, seen.intent)
    return _differs(action, seen, result)


def _differs(action: Action, seen: Seen, result: Result) -> bool:
    if result.outcome != "ok" or seen.entry.facts["outcome"] != "ok":
        return result.outcome != "refused" or result.value != seen.entry.payload
    return not _counted(action, seen.entry.value).same(_counted(action, result.stored))


def _counted(action: Action, value: Stored) -> Stored:
    """The part of a result that counts. If the tool can't say which, all of it does."""
    if action.counts is None:
        return value
    try:
        part = capture(action.counts(calling.typed_result(action, value)))
    except (Misfit, LookupError, AttributeError, TypeError):
        return value
    return value if part.problem else part
