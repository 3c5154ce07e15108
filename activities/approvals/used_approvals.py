"""An approval that has been given, and what has been recorded about it since.

After its `used` entry, its position may get these:

confirmed   it was checked again after a wait, and held
baseline    its reads were made again after the run's own effect, whose changes void nothing
lapsed      something that it covered has changed. A new request follows, and a new `used` if that is approved
"""

from dataclasses import dataclass

from perdure.activities.approvals import coverage, observations
from perdure.activities.approvals.observations import ReadResult
from perdure.activities.core.context import ActivityContext
from perdure.store.ledger import kinds, waits
from perdure.store.ledger.entries import Entry, Stream
from perdure.store.ledger.waits import Waits


@dataclass(frozen=True)
class UsedApproval:
    """An approval that has been used, with the entries at its position since it was last checked."""

    # The step that asked.
    ctx: ActivityContext
    stream: Stream
    # Its latest `used` or `confirmed` entry.
    checked: Entry

    @property
    def checked_upto(self) -> int:
        """The last entry that the latest check covered. A wait that ended after it calls for another."""
        return (
            self.checked.facts.upto if isinstance(self.checked.facts, kinds.Confirmed) else self.checked.seq
        )

    @property
    def lapse(self) -> Entry | None:
        """The `lapsed` entry since the latest check, if there is one."""
        return self.stream.last(kinds.Lapsed, after=self.checked.seq)

    @property
    def last_reading(self) -> Entry:
        """The latest entry at which its reads were made: a baseline, or else the latest check."""
        return self.stream.last(kinds.Baseline, after=self.checked.seq) or self.checked

    @property
    def baseline(self) -> list[int] | None:
        """The entry numbers of the reads' results after the run's own effects, if there is a baseline.

        Each `confirmed` entry repeats them, so that only the end of the stream is ever read.
        """
        facts = self.last_reading.facts
        return facts.seen if isinstance(facts, kinds.Baseline | kinds.Confirmed) else None

    async def request(self) -> Entry[kinds.Request]:
        """The request that the person approved."""
        if isinstance(self.checked.facts, kinds.Confirmed):
            return (await self.ctx.ledger.numbered([self.checked.facts.shown]))[0].expect(kinds.Request)
        used = self.checked.expect(kinds.Used)
        requests = (await self.ctx.ledger.stream(used.position)).all(kinds.Request)
        return next(each for each in requests if each.facts.request == used.facts.request)

    async def expected(self, request: Entry) -> list[ReadResult]:
        """What each read gave when it was approved, or after the run's own effects since."""
        numbers = self.baseline or [each["seq"] for each in request.payload["observations"]]
        return await observations.with_intents(self.ctx, await self.ctx.ledger.numbered(numbers))

    def waited(self, known: Waits) -> bool:
        """Whether the run has waited since the last check. It may have, if this worker started after it."""
        return known.ended_after(self.checked_upto) or self.ctx.runtime.started_at > self.checked.at


async def of_step(ctx: ActivityContext, path: str) -> UsedApproval:
    """The approval that the `Approval` step at `path` has used."""
    stream = await ctx.ledger.stream_from_last(path, kinds.Used, kinds.Confirmed)
    return UsedApproval(ctx.at(path), stream, stream.entries[0])


async def covering(ctx: ActivityContext) -> list[UsedApproval]:
    """The approvals of the `Approval` steps that cover this step, oldest first."""
    return [await of_step(ctx, path) for path in await coverage.covering(ctx)]


async def of_call(ctx: ActivityContext, call: Stream) -> UsedApproval | None:
    """The call's own approval, if it had one. Its rechecks have a position apart from the attempts."""
    if not (used := call.last(kinds.Used)):
        return None
    stream = await ctx.ledger.stream(f"{call.position}:approval")
    return UsedApproval(ctx, stream, stream.last(kinds.Used, kinds.Confirmed, after=used.seq) or used)


async def waits_since(ctx: ActivityContext, approvals: list[UsedApproval]) -> Waits:
    """The run's waits since the oldest check of these approvals."""
    key, cache = (ctx.run_uid, ctx.epoch), ctx.runtime.waits
    start = min(each.checked_upto for each in approvals)
    known = cache[key] = await waits.since(ctx.ledger, start, cache.get(key))
    return known
