"""An approval that has been given, and what has been recorded about it since.

After its `used` entry, its position may get these:

confirmed   it was checked again after a wait, and held
baseline    its reads were made again after the run's own effect, whose changes void nothing
lapsed      something that it covered has changed. A new request follows, and a new `used` if that is approved
"""

from dataclasses import dataclass
from typing import Any

from perdure.activities.approvals import coverage, observations
from perdure.activities.approvals.observations import ReadResult
from perdure.activities.core.context import ActivityContext
from perdure.store.ledger import waits
from perdure.store.ledger.entries import Entry, Stream
from perdure.store.ledger.waits import Waits


@dataclass(frozen=True)
class Given:
    # The step that asked.
    ctx: ActivityContext
    stream: Stream
    # Its latest `used` or `confirmed` entry.
    checked: Entry

    @property
    def checked_upto(self) -> int:
        """A wait that ended after this entry may have outdated it."""
        return int(self.checked.facts.get("upto", self.checked.seq))

    @property
    def lapse(self) -> Entry | None:
        return self.stream.last("lapsed", after=self.checked.seq)

    @property
    def last_look(self) -> Entry:
        return self.stream.last("baseline", after=self.checked.seq) or self.checked

    async def request(self) -> Entry:
        if number := self.checked.facts.get("shown"):
            return (await self.ctx.ledger.numbered([number]))[0]
        asked = (await self.ctx.ledger.stream(self.checked.position)).all("request")
        return next(each for each in asked if each.facts["request"] == self.checked.facts["request"])

    async def expected(self, request: Entry) -> list[ReadResult]:
        """What each read gave when it was approved, or after the run's own effects since."""
        numbers = self.last_look.facts.get("seen") or [
            each["seq"] for each in request.payload["observations"]
        ]
        return await observations.with_intents(self.ctx, await self.ctx.ledger.numbered(numbers))

    def carried(self) -> dict[str, Any]:
        """Each entry carries the baseline on, so that only the end of the stream is ever read."""
        return {"seen": self.last_look.facts["seen"]} if "seen" in self.last_look.facts else {}

    def waited(self, known: Waits) -> bool:
        """A worker that started after the last check may be the first in days."""
        return known.ended_after(self.checked_upto) or self.ctx.runtime.started_at > self.checked.at


async def of_step(ctx: ActivityContext, path: str) -> Given:
    stream = await ctx.ledger.stream_from_last(path, "used", "confirmed")
    return Given(ctx.at(path), stream, stream.entries[0])


async def covering(ctx: ActivityContext) -> list[Given]:
    return [await of_step(ctx, path) for path in await coverage.covering(ctx)]


async def of_call(ctx: ActivityContext, call: Stream) -> Given | None:
    """The call's own approval, if it had one. What follows it is kept apart from the call's attempts."""
    if not (used := call.last("used")):
        return None
    stream = await ctx.ledger.stream(f"{call.position}:approval")
    return Given(ctx, stream, stream.last("used", "confirmed", after=used.seq) or used)


async def waits_since(ctx: ActivityContext, approvals: list[Given]) -> Waits:
    key, cache = (ctx.ref.run, ctx.ref.epoch), ctx.runtime.waits
    start = min(each.checked_upto for each in approvals)
    return cache.put(key, await waits.since(ctx.ledger, start, cache.get(key)))
