"""Tells an agent when it is about to repeat an effect that has left its context."""

from perdure.activities.calls.attempts import Invocation
from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core.context import ActivityContext
from perdure.context import parts
from perdure.messages.positions import position_of
from perdure.store.ledger import effects, kinds
from perdure.store.ledger.entries import Entry, of_kind
from perdure.values import Stored


async def _may_repeat(ctx: ActivityContext, frame: Entry[kinds.Frame], arguments: Stored) -> bool:
    """Whether an effect from before the last rebuild may have had these arguments.

    The answer comes from a cache of argument hashes. That needs the rebuild's entry, which only the worker
    that built this prompt has, so any other worker answers True.
    """
    key, caches = ctx.cache_key, ctx.runtime.argument_hashes
    sent = ctx.runtime.conversations.get(key)
    if sent is None or sent.frame.seq != frame.seq:
        return True
    known = caches.setdefault(key, effects.ArgumentHashes())
    await known.extend(ctx.ledger, ctx.path, sent.rebuild.seq)
    return known.may_have(ctx.ledger, arguments)


async def due(requested: RequestedCall, call: Invocation) -> str | None:
    """The reminder to give the agent in place of making the call, if one is due.

    An agent is reminded once. If it then makes the call again, the call runs.
    """
    ctx, base = requested.ctx, requested.frame.facts.base
    if not base or not await _may_repeat(ctx, requested.frame, call.arguments):
        return None
    if not (earlier := await effects.last_alike(ctx.ledger, ctx.path, call.tool, call.arguments)):
        return None
    rebuild = (await ctx.ledger.stream(position_of(ctx.path, base))).all(kinds.Rebuild)[-1]
    visible_from = rebuild.facts.visible_from or rebuild.seq
    if earlier.intent.seq > visible_from or earlier.status != "happened":
        return None
    reminders = of_kind(await ctx.ledger.of_steps("reminder", [ctx.path], 20), kinds.Reminder)
    previous_turn = (ctx.turn or 0) - 1
    for each in reminders:
        if each.facts.of == earlier.intent.seq and (
            each.seq > visible_from or each.facts.turn == previous_turn
        ):
            return None
    facts = kinds.Reminder(of=earlier.intent.seq, turn=ctx.turn or 0)
    await ctx.commit([ctx.new_entry(facts, topic="reminder")], requested.stream)
    return (
        f"Not run: you already made this very call (entry {earlier.intent.seq}), and it gave: "
        f"{parts.clip(parts.text_of(earlier.result), 300)}\n"
        "If you mean to do it a second time, call it again."
    )
