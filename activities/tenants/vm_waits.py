"""A VM call that waits for something that no signal announces, and says why.

Temporal asks again, which adds nothing to a history.
"""

from perdure.activities.core.context import ActivityContext
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Stream


async def reason(ctx: ActivityContext) -> str | None:
    return _reason(await _stream(ctx))


async def say(ctx: ActivityContext, why: str | None) -> None:
    """With None, the call waits no longer."""
    stream = await _stream(ctx)
    if _reason(stream) != why:
        facts = kinds.Blocked() if why else kinds.Continued()
        await ctx.commit([ctx.new_entry(facts, payload=why or ..., position=stream.position)], stream)


async def _stream(ctx: ActivityContext) -> Stream:
    return await ctx.ledger.stream(f"!quota:{ctx.position}")


def _reason(stream: Stream) -> str | None:
    return stream.entries[-1].payload if stream.entries else None
