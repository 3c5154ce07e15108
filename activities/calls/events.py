"""Waiting for a time or an outside event. Events are kept in the ledger, so an early one is not lost."""

from perdure.activities.approvals import own_effects
from perdure.activities.core.context import ActivityContext, Answer, blocked
from perdure.activities.core.large_values import off_loop
from perdure.definitions import Wait
from perdure.messages.calls import Outcome
from perdure.messages.positions import frames
from perdure.store.ledger.entries import Entry, Stream
from perdure.store.ledger.history import event_topic
from perdure.values import Misfit, Stored


def _taken(name: str) -> str:
    return f"taken:{name}"


async def _oldest(ctx: ActivityContext, name: str) -> Entry | None:
    """Events are taken in order, so only those after the last one taken are read."""
    taken = await ctx.ledger.latest(_taken(name), bodies=False)
    after = taken[0].facts["event"] if taken else 0
    return next(
        (
            e
            for e in await ctx.ledger.about(event_topic(name), after=after, bodies=False)
            if e.kind == "event"
        ),
        None,
    )


async def await_event(
    ctx: ActivityContext, stream: Stream, name: str | None, began: Entry, seconds: float | None, what: str
) -> Entry | None:
    """The oldest event of this name that no step has taken, or None once the time is up."""
    left = None if seconds is None else seconds - (await ctx.ledger.now() - began.at).total_seconds()
    event = await _oldest(ctx, name) if name else None
    if event and (seconds is None or (event.at - began.at).total_seconds() <= seconds):
        return (await ctx.ledger.numbered([event.seq]))[0]
    if left is not None and left <= 0:
        return None
    reason = f"It waits for {what}."
    # After a retry or a rollback, the wait is put on show again.
    if not stream.last("waiting", after=max(began.seq - 1, ctx.ref.since)):
        await own_effects.before_wait(ctx)
        await ctx.commit([ctx.new_entry("waiting", payload=reason, position=stream.position)], stream)
    raise Answer(Outcome(state="wait", on=name, seconds=left and left + 0.01, message=reason))


async def wait(ctx: ActivityContext) -> Outcome:
    stream = await ctx.ledger.stream(ctx.position)
    if stream.last("write", "done"):
        return Outcome()
    name = None
    if ctx.node.gives:
        name = ctx.name + "".join(frame for frame in frames(ctx.scope) if frame[0] == "[")
    if not (began := stream.last("timer")):
        await own_effects.before_wait(ctx)
        [began] = await ctx.commit([ctx.new_entry("timer")], stream)
    what = f"the event {name!r}" if name else f"{ctx.node.seconds:g} seconds to pass"
    event = await await_event(ctx, stream, name, began, ctx.node.seconds, what)
    if name is None:
        new_entries = [ctx.new_entry("continued"), ctx.new_entry("done", topic="done")]
    elif event is None:
        new_entries = [ctx.new_entry("continued"), await ctx.write(None, [])]
    else:
        value = await off_loop(lambda: _value(ctx, event), event.payload)
        new_entries = [
            ctx.new_entry("continued", {"event": event.seq}, topic=_taken(name)),
            await ctx.write(value, []),
        ]
    await ctx.commit(new_entries, stream)
    return Outcome()


def _value(ctx: ActivityContext, event: Entry) -> Stored:
    """It was validated as it arrived, unless the worker that took it lacked the code."""
    contract = ctx.code(Wait).event or ctx.contract(ctx.name)
    try:
        admitted = contract.admit(event.value)
        return ctx.contract(ctx.name).store(contract.restore(admitted), admitted.lost)
    except Misfit as error:
        raise blocked(f"The event for {ctx.path} does not fit its new type ({error}).") from None
