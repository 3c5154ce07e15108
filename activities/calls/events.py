"""Waiting for a time or an outside event. Events are kept in the ledger, so an early one is not lost."""

from perdure.activities.approvals import own_effects
from perdure.activities.core.context import ActivityContext
from perdure.messages import outcomes
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, Stream, of_kind
from perdure.store.ledger.history import event_topic


def taken_topic(name: str) -> str:
    """The topic of the entries that say which of these events a Wait step has taken."""
    return f"taken:{name}"


async def _oldest(ctx: ActivityContext, name: str) -> Entry | None:
    """The oldest event of this name that no step has taken. Events are taken in order."""
    taken = await ctx.ledger.latest(taken_topic(name), bodies=False)
    after = taken[0].expect(kinds.Continued).facts.event if taken else 0
    events = of_kind(await ctx.ledger.about(event_topic(name), after=after, bodies=False), kinds.Event)
    return events[0] if events else None


async def await_event(
    ctx: ActivityContext, stream: Stream, name: str | None, began: Entry, seconds: float | None, what: str
) -> Entry | outcomes.Wait | None:
    """The oldest event of this name that no step has taken, a wait for one, or None once the time is up."""
    left = None if seconds is None else seconds - (await ctx.ledger.now() - began.at).total_seconds()
    event = await _oldest(ctx, name) if name else None
    if event and (seconds is None or (event.at - began.at).total_seconds() <= seconds):
        return (await ctx.ledger.numbered([event.seq]))[0]
    if left is not None and left <= 0:
        return None
    reason = f"It waits for {what}."
    # A retry or a rollback clears the displayed wait, so it is recorded again.
    if not stream.last(kinds.Waiting, after=max(began.seq - 1, ctx.retried_at)):
        await own_effects.before_wait(ctx)
        await ctx.commit([ctx.new_entry(kinds.Waiting(), payload=reason, position=stream.position)], stream)
    return outcomes.Wait(on=name, seconds=left and left + 0.01, message=reason)
