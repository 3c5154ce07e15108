"""Loads the results of a run's `read` calls, and makes those calls again to see what has changed."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.large_values import off_loop
from perdure.activities.tenants import limits
from perdure.activities.usercode import calling, hooks
from perdure.activities.usercode.calling import Result
from perdure.definitions import Action
from perdure.logs import logger
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, NewEntry
from perdure.values import Misfit, Stored

R = TypeVar("R", bound=kinds.ReadAgain)

_AT_ONCE = 8


@dataclass(frozen=True)
class ReadResult:
    """A read's result, and the intent that holds its arguments."""

    entry: Entry[kinds.Report]
    intent: Entry[kinds.Intent]

    @property
    def tool(self) -> str:
        return self.intent.facts.tool

    def describe(self) -> dict[str, Any]:
        """The read as a request's payload lists it."""
        shown = {"seq": self.entry.seq, "at": self.entry.at.isoformat(), "hash": self.entry.hash}
        return shown | {"step": self.intent.step, "tool": self.tool, "arguments": self.intent.value.shown()}


@dataclass(frozen=True)
class Recheck:
    """A read that was made again: what it gave before, what it gives now, and whether that is a change."""

    seen: ReadResult
    result: Result
    changed: bool

    def change(self) -> dict[str, Any]:
        """The difference as a request's list of changes shows it."""
        what = {"kind": "observation", "name": self.seen.tool, "arguments": self.seen.intent.value.shown()}
        return what | {"was": self.seen.entry.payload, "now": self.result.value}

    def facts(self, kind: type[R]) -> R:
        seen = self.seen
        return kind(tool=seen.tool, intent=seen.intent.seq, outcome=self.result.outcome, changed=self.changed)

    def new_entry(self, ctx: ActivityContext, position: str, was: int = 0) -> NewEntry:
        """The entry that records the new result. `was` is the entry of the result that it replaces."""
        facts = replace(self.facts(kinds.Observation), was=was)
        return ctx.new_entry(facts, self.result.stored, topic="read", position=position)


async def with_intents(ctx: ActivityContext, entries: Collection[Entry]) -> list[ReadResult]:
    """Pair the result entries of reads with their intents."""
    if not entries:
        return []
    results = [entry.expect(kinds.Report) for entry in entries]
    intents = {each.seq: each for each in await ctx.ledger.numbered({each.facts.intent for each in results})}
    return [ReadResult(each, intents[each.facts.intent].expect(kinds.Intent)) for each in results]


def latest(seen: list[ReadResult]) -> list[ReadResult]:
    """The last result for each tool and arguments, oldest first."""
    newest = {(each.tool, each.intent.hash): each for each in seen}
    return sorted(newest.values(), key=lambda each: each.entry.seq)


async def recheck(ctx: ActivityContext, seen: list[ReadResult]) -> list[Recheck]:
    """Make each read again, several at a time, and compare the results."""
    room = asyncio.Semaphore(_AT_ONCE)

    async def one(each: ReadResult) -> Recheck:
        async with room:
            return await _recheck(ctx, each)

    return list(await asyncio.gather(*map(one, seen)))


async def _recheck(ctx: ActivityContext, seen: ReadResult) -> Recheck:
    """Make one read again. If it fails, it confirms nothing, and so counts as changed."""
    if refusal := await limits.tool_refusal(ctx.at(seen.intent.step or ""), seen.tool):
        logger.info("The tenant's policy forbids %s, so its read counts as changed.", seen.tool)
        return Recheck(seen, Result("refused", refusal), True)
    action, values = await calling.recorded(ctx, seen.intent)
    key = ctx.key(f"{ctx.position}@{seen.entry.seq}")
    for attempt in range(1, action.retries + 2):
        await asyncio.sleep(calling.backoff(attempt - 1) if attempt > 1 else 0)
        result = await hooks.run(
            ctx, action.function, values(), action.timeout, key=key, returns=action.result, attempt=attempt
        )
        if result.outcome != "error" or result is hooks.GAVE_UP:
            break
        logger.info("Reading %s again failed, on try %d of %d.", seen.tool, attempt, action.retries + 1)
    return Recheck(seen, result, await _differs(ctx, action, seen, result))


async def differs(ctx: ActivityContext, seen: ReadResult, result: Result) -> bool:
    """Whether `result` differs from an earlier read's, in the part that the tool's `counts` selects."""
    action, _ = await calling.recorded(ctx, seen.intent)
    return await _differs(ctx, action, seen, result)


async def _differs(ctx: ActivityContext, action: Action, seen: ReadResult, result: Result) -> bool:
    if result.outcome != "ok" or seen.entry.facts.outcome != "ok":
        return result.outcome != "refused" or result.value != seen.entry.payload
    if await off_loop(lambda: seen.entry.value.same(result.stored), result.value):
        return False
    was = await _counted(ctx, action, seen, seen.entry.value)
    now = was and await _counted(ctx, action, seen, result.stored)
    return not (was and now and was.same(now))


async def _counted(ctx: ActivityContext, action: Action, seen: ReadResult, value: Stored) -> Stored | None:
    """The part of a result that the tool's `counts` hook selects. With None, all of the result counts."""
    if action.counts is None:
        return None
    try:
        typed = await off_loop(lambda: calling.typed_result(action, value), value.data)
    except Misfit:
        logger.info("A result of %s no longer fits its type, so all of it is compared.", seen.tool)
        return None
    key = ctx.key(f"{ctx.position}@{seen.entry.seq}")
    part = await hooks.run(ctx, action.counts, {"result": typed}, action.timeout, key=key)
    return part.stored if part.outcome == "ok" and not part.stored.problem else None
