"""A `Wait` step: waits for an outside event, whose value it writes, or for time to pass."""

from perdure.activities.approvals import own_effects
from perdure.activities.calls.events import await_event, taken_topic
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.large_values import off_loop
from perdure.activities.core.stops import code_does_not_fit
from perdure.definitions import Wait
from perdure.messages import outcomes
from perdure.messages.outcomes import Outcome
from perdure.messages.positions import frames
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry
from perdure.values import Misfit, Stored


async def run(ctx: ActivityContext) -> Outcome:
    stream = await ctx.ledger.stream(ctx.position)
    if stream.last(kinds.Write, kinds.Done):
        return outcomes.Done()
    name = None
    if ctx.node.gives:
        name = ctx.name + "".join(frame for frame in frames(ctx.scope) if frame[0] == "[")
    began: Entry | None = stream.last(kinds.Timer)
    if began is None:
        await own_effects.before_wait(ctx)
        [began] = await ctx.commit([ctx.new_entry(kinds.Timer())], stream)
    what = f"the event {name!r}" if name else f"{ctx.node.seconds:g} seconds to pass"
    event = await await_event(ctx, stream, name, began, ctx.node.seconds, what)
    if isinstance(event, outcomes.Wait):
        return event
    if name is None:
        entries = [ctx.new_entry(kinds.Continued()), ctx.new_entry(kinds.Done(), topic="done")]
    elif event is None:
        entries = [ctx.new_entry(kinds.Continued()), await ctx.write(None, [])]
    else:
        value = await off_loop(lambda: _value(ctx, event), event.payload)
        entries = [
            ctx.new_entry(kinds.Continued(event=event.seq), topic=taken_topic(name)),
            await ctx.write(value, []),
        ]
    await ctx.commit(entries, stream)
    return outcomes.Done()


def _value(ctx: ActivityContext, event: Entry) -> Stored:
    """The event's value, as the step's partition stores it.

    It is validated again here, because the worker that recorded it may have lacked the code.
    """
    contract = ctx.code(Wait).event or ctx.contract(ctx.name)
    try:
        admitted = contract.admit(event.value)
        return ctx.contract(ctx.name).store(contract.restore(admitted), admitted.lost)
    except Misfit as error:
        raise code_does_not_fit(f"The event for {ctx.path} does not fit its new type ({error}).") from None
