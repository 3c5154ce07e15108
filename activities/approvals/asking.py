"""Opens requests, and follows one from the entries at its position."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from perdure.activities.approvals import own_effects
from perdure.activities.core import faults
from perdure.activities.core.context import ActivityContext, Answer
from perdure.messages.calls import Outcome
from perdure.protocol.debts import Footing
from perdure.store.ledger import footing, requests
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.values import Stored


@dataclass(frozen=True)
class RequestState:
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


async def look(ctx: ActivityContext, stream: Stream, after: int = 0) -> RequestState | None:
    """The latest request in a stream. One whose deadline has passed is closed here."""
    request = stream.last("request", after=after)
    if request is None:
        return None
    last = [entry for entry in stream if entry.facts.get("request") == request.facts["request"]][-1]
    state = {"request": "open", "decision": last.facts.get("status")}.get(last.kind) or last.kind
    # A rollback withdraws requests, but may undo the very entry that says so.
    if state in ("open", "approved") and request.epoch != ctx.ref.epoch and stream.position[0] != "!":
        state = "void"
    if state != "open" or "expires" not in request.facts:
        return RequestState(request, state, last)
    left = request.facts["expires"] - (await ctx.ledger.now() - request.at).total_seconds()
    if left > 0:
        return RequestState(request, state, last, left + 0.01)
    [last] = await ctx.commit([request.follow("expired", {"request": request.facts["request"]})], stream)
    return RequestState(request, "expired", last)


def park_first(ctx: ActivityContext) -> None:
    """A request opens only once the VMs are parked, so that it covers files which can no longer change."""
    if ctx.ref.awake:
        raise Answer(Outcome(state="park"))


async def open_request(
    ctx: ActivityContext, stream: Stream, request: NewEntry, before: Sequence[NewEntry] = ()
) -> NoReturn:
    park_first(ctx)
    await own_effects.before_wait(ctx)
    *_, entry = await ctx.commit([*before, request], stream)
    faults.reach("after_request", ctx.ref, entry.facts.get("tool", ctx.name))
    raise RequestState(entry, "open", entry, entry.facts.get("expires")).waiting()


async def ask(
    ctx: ActivityContext, stream: Stream, kind: str, shown: dict[str, Any], **facts: Any
) -> RequestState:
    """A request that binds nothing. Returns once it is closed, other than by being withdrawn."""
    asked = await look(ctx, stream)
    if asked is None or asked.state == "void":
        topic = "conflict" if kind == "conflict" else None
        request = ctx.new_entry(
            "request", requests.new_facts(kind, **facts), shown, position=stream.position, topic=topic
        )
        await open_request(ctx, stream, request)
    if asked.state == "open":
        raise asked.waiting()
    return asked


async def clock_conflict(ctx: ActivityContext, what: str) -> Outcome:
    """The workflow and the ledger disagree about the past, so a person must say whether to go on."""
    position = f"!clock:{ctx.position}:{ctx.ref.clock}"
    ctx.ref = ctx.ref.replace(clock=0)
    why = (
        f"The workflow and the ledger disagree about {ctx.path}: {what}. The database may have been "
        "restored from a backup, or a second workflow may be driving this run. Calls that the ledger lacks "
        "could be made again. Approve to go on from the ledger, or reject to end the run."
    )
    try:
        await ask(ctx, await ctx.ledger.stream(position), "conflict", {"why": why})
    finally:
        # The workflow must come back with the same clock, or it would be asked about a second conflict.
        ctx.clock = 0
    return Outcome(state="restart")


async def hold_for_conflicts(ctx: ActivityContext) -> None:
    """No new effect starts while a conflict is open."""
    for request in await requests.of_run(ctx.ledger, "open"):
        if request.kind == "conflict":
            raise RequestState(request.entry, "open", request.entry).waiting()


async def hold_for_undos(ctx: ActivityContext) -> None:
    """The run fails if it rests on an effect that was undone, and waits while such an undo is owed."""
    if obstacle := await footing.obstacle(ctx.ledger):
        if obstacle.footing is Footing.UNDONE:
            await ctx.fail("The run rests on an effect that was undone.", f"{obstacle.text} Roll it back.")
        # The relative's id is left out: this text goes to Temporal.
        raise Answer(Outcome(state="blocked", message=replace(obstacle, relative=None).text))
