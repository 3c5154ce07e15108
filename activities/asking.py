"""Opens requests, and follows one from the entries at its position."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from perdure.activities import faults
from perdure.activities.approvals import own_effects
from perdure.activities.site import Answer, Site
from perdure.messages.calls import Outcome
from perdure.protocol.debts import Footing
from perdure.store import footing, requests
from perdure.store.entries import Draft, Entry, Stream
from perdure.values import Stored


@dataclass(frozen=True)
class Asked:
    """`state` is open, approved, rejected, resolved, used, expired or void; `last` made it so."""

    request: Entry
    state: str
    last: Entry
    seconds_left: float | None = None

    @property
    def id(self) -> str:
        return str(self.request.facts["request"])

    @property
    def said(self) -> dict[str, Any]:
        return self.last.payload or {}

    @property
    def happened(self) -> Stored:
        return self.last.value_in("happened")

    def waiting(self) -> Answer:
        kind = self.request.facts["kind"]
        return Answer(Outcome(state="wait", on=self.id, request=kind, seconds=self.seconds_left))

    def refusal(self) -> str:
        if self.state == "expired":
            return "Nobody decided before the request expired."
        reason = f" Reason: {self.said['reason']}" if self.said.get("reason") else ""
        return f"Rejected by {self.said.get('by')}.{reason}"

    def ends_run(self, what: str) -> Answer:
        how = "expired" if self.state == "expired" else "was rejected"
        return Answer(
            Outcome(state="rejected", message=f"The request for {what} {how}.", entry=self.last.seq)
        )


async def look(site: Site, stream: Stream, after: int = 0) -> Asked | None:
    """The latest request in a stream. One whose deadline has passed is closed here."""
    request = stream.last("request", after=after)
    if request is None:
        return None
    last = [entry for entry in stream if entry.facts.get("request") == request.facts["request"]][-1]
    state = {"request": "open", "decision": last.facts.get("status")}.get(last.kind) or last.kind
    # A rollback withdraws requests, but may undo the very entry that says so.
    if state in ("open", "approved") and request.epoch != site.ref.epoch and stream.position[0] != "!":
        state = "void"
    if state != "open" or "expires" not in request.facts:
        return Asked(request, state, last)
    left = request.facts["expires"] - (await site.ledger.now() - request.at).total_seconds()
    if left > 0:
        return Asked(request, state, last, left + 0.01)
    [last] = await site.commit([request.follow("expired", {"request": request.facts["request"]})], stream)
    return Asked(request, "expired", last)


def park_first(site: Site) -> None:
    """A request opens only once the VMs are parked, so that it covers files which can no longer change."""
    if site.ref.awake:
        raise Answer(Outcome(state="park"))


async def open_request(site: Site, stream: Stream, request: Draft, before: Sequence[Draft] = ()) -> NoReturn:
    park_first(site)
    await own_effects.before_wait(site)
    *_, entry = await site.commit([*before, request], stream)
    faults.reach("after_request", site.ref, entry.facts.get("tool", site.name))
    raise Asked(entry, "open", entry, entry.facts.get("expires")).waiting()


async def ask(site: Site, stream: Stream, kind: str, shown: dict[str, Any], **facts: Any) -> Asked:
    """A request that binds nothing. Returns once it is closed, other than by being withdrawn."""
    asked = await look(site, stream)
    if asked is None or asked.state == "void":
        topic = "conflict" if kind == "conflict" else None
        request = site.draft(
            "request", requests.new_facts(kind, **facts), shown, position=stream.position, topic=topic
        )
        await open_request(site, stream, request)
    if asked.state == "open":
        raise asked.waiting()
    return asked


async def clock_conflict(site: Site, what: str) -> Outcome:
    """The workflow and the ledger disagree about the past, so a person must say whether to go on."""
    position = f"!clock:{site.position}:{site.ref.clock}"
    site.ref = site.ref.but(clock=0)
    why = (
        f"The workflow and the ledger disagree about {site.path}: {what}. The database may have been "
        "restored from a backup, or a second workflow may be driving this run. Calls that the ledger lacks "
        "could be made again. Approve to go on from the ledger, or reject to end the run."
    )
    try:
        await ask(site, await site.ledger.stream(position), "conflict", {"why": why})
    finally:
        # The workflow must come back with the same clock, or it would be asked about a second conflict.
        site.clock = 0
    return Outcome(state="restart")


async def hold_for_conflicts(site: Site) -> None:
    """No new effect starts while a conflict is open."""
    for request in await requests.of_run(site.ledger, "open"):
        if request.kind == "conflict":
            raise Asked(request.entry, "open", request.entry).waiting()


async def hold_for_undos(site: Site) -> None:
    """The run fails if it rests on an effect that was undone, and waits while such an undo is owed."""
    if obstacle := await footing.obstacle(site.ledger):
        if obstacle.footing is Footing.UNDONE:
            await site.fail("The run rests on an effect that was undone.", f"{obstacle.text} Roll it back.")
        # The relative's id is left out: this text goes to Temporal.
        raise Answer(Outcome(state="blocked", message=replace(obstacle, relative=None).text))
