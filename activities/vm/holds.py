"""A VM call that waits for something that no signal announces, and says why.

Temporal asks again, which adds nothing to a history.
"""

from perdure.activities.site import Site
from perdure.store.entries import Stream


async def reason(site: Site) -> str | None:
    return _reason(await _stream(site))


async def say(site: Site, why: str | None) -> None:
    """With None, the call waits no longer."""
    stream = await _stream(site)
    if _reason(stream) != why:
        kind = "blocked" if why else "continued"
        await site.commit([site.draft(kind, payload=why or ..., position=stream.position)], stream)


async def _stream(site: Site) -> Stream:
    return await site.ledger.stream(f"!quota:{site.position}")


def _reason(stream: Stream) -> str | None:
    return stream.entries[-1].payload if stream.entries else None
