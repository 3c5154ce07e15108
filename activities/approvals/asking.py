"""Opens a request to a person, and reads what has become of one from the entries at its position."""

from dataclasses import dataclass, replace
from typing import Any

from perdure.activities.approvals import own_effects, timers
from perdure.activities.core import faults
from perdure.activities.core.context import ActivityContext
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.messages.requests import RequestKindName
from perdure.protocol.debts import Footing
from perdure.store.ledger import footing, kinds, requests, search
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.values import Stored


@dataclass(frozen=True)
class RequestState:
    """A request and its status. `last` is the entry that gave it that status."""

    request: Entry[kinds.Request]
    status: kinds.RequestStatus
    last: Entry
    seconds_left: float | None = None

    @property
    def id(self) -> str:
        return self.request.facts.request

    @property
    def said(self) -> dict[str, Any]:
        """Who closed the request, and why."""
        return self.last.payload or {}

    @property
    def happened(self) -> Stored:
        """The result that a person gave in resolving it."""
        return self.last.value_in("happened")

    def wait(self) -> outcomes.Wait:
        """The outcome that has the run sleep until the request is closed."""
        return outcomes.Wait(on=self.id, request=self.request.facts.kind, seconds=self.seconds_left)

    def refusal(self) -> str:
        """What an agent is told of a request that was rejected or has expired."""
        if self.status == "expired":
            return "Nobody decided before the request expired."
        reason = f" Reason: {self.said['reason']}" if self.said.get("reason") else ""
        return f"Rejected by {self.said.get('by')}.{reason}"

    def rejection(self, what: str) -> outcomes.Rejected:
        """The outcome that ends the run, because this request was rejected or has expired."""
        how = "expired" if self.status == "expired" else "was rejected"
        return outcomes.Rejected(message=f"The request for {what} {how}.", entry=self.last.seq)


async def latest(ctx: ActivityContext, stream: Stream, after: int = 0) -> RequestState | None:
    """The latest request in a stream. Its expiry, escalation or reminder is recorded here if one is due."""
    request = stream.last(kinds.Request, after=after)
    if request is None:
        return None
    since = [each for each in stream.all(kinds.AboutRequest) if each.facts.request == request.facts.request]
    last = since[-1]
    status = last.facts.status_after
    # A rollback voids requests, but may also undo the entry that says so. So the epochs are compared.
    if status in ("open", "approved") and request.epoch != ctx.epoch and stream.position[0] != "!":
        status = "void"
    if status != "open" or not timers.upcoming(request, since, request.at):
        return RequestState(request, status, last)
    upcoming = timers.upcoming(request, since, await ctx.ledger.now())
    # The deadline is listed first, so a request that has expired gets no reminder or escalation.
    for left, facts in upcoming:
        if left <= 0:
            await ctx.commit([request.follow(facts)], stream)
            logger.info("The request %s is marked as %s.", facts.request, facts.KIND)
            return await latest(ctx, stream, after)
    return RequestState(request, status, last, min(left for left, _ in upcoming) + 0.01)


async def open_request(
    ctx: ActivityContext, stream: Stream, request: NewEntry
) -> outcomes.Park | outcomes.Wait:
    """Commit a request, and return the wait for it.

    If a VM is awake, return `Park` instead, so that the request covers files which can no longer change.
    """
    if ctx.input.vm_awake:
        return outcomes.Park()
    await own_effects.before_wait(ctx)
    async with ctx.ledger.locked() as ledger:
        entry = (await ctx.commit([request], stream, ledger))[0].expect(kinds.Request)
        await search.index_request(ledger, entry.facts.request, entry.payload.get("arguments"))
    logger.info("The request %s (%s) is open.", entry.facts.request, entry.facts.kind)
    faults.reach("after_request", ctx.input, entry.facts.tool or ctx.name)
    seconds = min((left for left, _ in timers.upcoming(entry, [entry], entry.at)), default=None)
    return RequestState(entry, "open", entry, seconds).wait()


async def ask(
    ctx: ActivityContext, stream: Stream, kind: RequestKindName, shown: dict[str, Any], tool: str = ""
) -> RequestState | outcomes.Park | outcomes.Wait:
    """Ask a question whose answer stays valid whatever changes meanwhile.

    Returns the request's state once it is closed, and until then the outcome that makes the run wait.
    """
    state = await latest(ctx, stream)
    if state is None or state.status == "void":
        facts = kinds.Request(request=kinds.new_request_id(), kind=kind, tool=tool)
        topic = "conflict" if kind == "conflict" else None
        return await open_request(
            ctx, stream, ctx.new_entry(facts, shown, position=stream.position, topic=topic)
        )
    return state.wait() if state.status == "open" else state


async def clock_conflict(ctx: ActivityContext, what: str) -> outcomes.Outcome:
    """Ask a person whether to go on, because the workflow and the ledger disagree about the past."""
    position = f"!clock:{ctx.position}:{ctx.input.clock}"
    ctx.input = ctx.input.replace(clock=0)
    why = (
        f"The workflow and the ledger disagree about {ctx.path}: {what}. The database may have been "
        "restored from a backup, or a second workflow may be driving this run. Calls that the ledger lacks "
        "could be made again. Approve to go on from the ledger, or reject to end the run."
    )
    state = await ask(ctx, await ctx.ledger.stream(position), "conflict", {"why": why})
    # The workflow must come back with the same clock, or it would be asked about a second conflict.
    ctx.clock = 0
    return outcomes.Restart() if isinstance(state, RequestState) else state


async def wait_for_conflicts(ctx: ActivityContext) -> outcomes.Wait | None:
    """The wait for an open conflict, if there is one. No new effect may start until it is decided."""
    for request in await requests.of_run(ctx.ledger, "open"):
        if request.kind == "conflict":
            return outcomes.Wait(on=request.id, request=request.kind)
    return None


async def wait_for_undos(ctx: ActivityContext) -> outcomes.Blocked | None:
    """Block the run while an effect that it relies on is to be undone, and fail it if one was undone."""
    obstacle = await footing.obstacle(ctx.ledger)
    if obstacle is None:
        return None
    if obstacle.footing is Footing.UNDONE:
        await ctx.fail("The run rests on an effect that was undone.", f"{obstacle.text} Roll it back.")
    # The relative's id is left out: this text goes to Temporal.
    return outcomes.Blocked(message=replace(obstacle, relative=None).text)
