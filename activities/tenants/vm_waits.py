"""Records why a VM call waits, when no signal will announce the end of the wait.

Temporal retries such a call, which adds nothing to the workflow's history.
"""

from perdure.activities.core.context import ActivityContext
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Stream


async def reason(ctx: ActivityContext) -> str | None:
    """The recorded reason for the call's wait, or None if it is not waiting."""
    return _reason(await _stream(ctx))


async def say(ctx: ActivityContext, why: str | None) -> None:
    """Record why the call waits, unless that is recorded already. None records that it no longer does."""
    stream = await _stream(ctx)
    if _reason(stream) != why:
        facts = kinds.Blocked() if why else kinds.Continued()
        await ctx.commit([ctx.new_entry(facts, payload=why or ..., position=stream.position)], stream)


async def _stream(ctx: ActivityContext) -> Stream:
    return await ctx.ledger.stream(f"!quota:{ctx.position}")


def _reason(stream: Stream) -> str | None:
    return stream.entries[-1].payload if stream.entries else None
