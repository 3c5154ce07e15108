"""An approval that has been given, and what has been recorded about it since.

After its `used` entry, its position may get these:

confirmed   it was checked again after a wait, and held
baseline    its reads were made again after the run's own effect, whose changes void nothing
lapsed      something that it covered has changed. A new request follows, and a new `used` if that is approved
"""

from dataclasses import dataclass
from typing import Any

from perdure.activities import observations
from perdure.activities.approvals import coverage
from perdure.activities.observations import Seen
from perdure.activities.site import Site
from perdure.store import waits
from perdure.store.entries import Entry, Stream
from perdure.store.waits import Waits


@dataclass(frozen=True)
class Given:
    # The step that asked.
    site: Site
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
            return (await self.site.ledger.numbered([number]))[0]
        asked = (await self.site.ledger.stream(self.checked.position)).all("request")
        return next(each for each in asked if each.facts["request"] == self.checked.facts["request"])

    async def expected(self, request: Entry) -> list[Seen]:
        """What each read gave when it was approved, or after the run's own effects since."""
        numbers = self.last_look.facts.get("seen") or [
            each["seq"] for each in request.payload["observations"]
        ]
        return await observations.with_intents(self.site, await self.site.ledger.numbered(numbers))

    def carried(self) -> dict[str, Any]:
        """Each entry carries the baseline on, so that only the end of the stream is ever read."""
        return {"seen": self.last_look.facts["seen"]} if "seen" in self.last_look.facts else {}

    def waited(self, known: Waits) -> bool:
        """A worker that started after the last check may be the first in days."""
        return known.ended_after(self.checked_upto) or self.site.runtime.started_at > self.checked.at


async def of_step(site: Site, path: str) -> Given:
    stream = await site.ledger.stream_from_last(path, "used", "confirmed")
    return Given(site.at(path), stream, stream.entries[0])


async def covering(site: Site) -> list[Given]:
    return [await of_step(site, path) for path in await coverage.covering(site)]


async def of_call(site: Site, call: Stream) -> Given | None:
    """The call's own approval, if it had one. What follows it is kept apart from the call's attempts."""
    if not (used := call.last("used")):
        return None
    stream = await site.ledger.stream(f"{call.position}:approval")
    return Given(site, stream, stream.last("used", "confirmed", after=used.seq) or used)


async def waits_since(site: Site, approvals: list[Given]) -> Waits:
    key, cache = (site.ref.run, site.ref.epoch), site.runtime.waits
    start = min(each.checked_upto for each in approvals)
    return cache.put(key, await waits.since(site.ledger, start, cache.get(key)))
