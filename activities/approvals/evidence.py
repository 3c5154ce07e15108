"""Builds a check's `Evidence`. A worker reads each of a run's observations and writes only once."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from perdure.activities.approvals import observations, scopes
from perdure.activities.core.context import ActivityContext
from perdure.definitions import Evidence
from perdure.definitions.functions import in_thread
from perdure.definitions.injected import Observation
from perdure.store import payloads
from perdure.store.ledger import kinds, partitions
from perdure.store.ledger.entries import Entry

# A run that has observed more than this is read anew for each check, so that the cache stays small.
_MOST_BYTES = 16 * 2**20


@dataclass
class _Cache:
    """What has been read of one epoch of a run. Within an epoch, entries are only ever added."""

    writes: dict[int, Entry[kinds.Write]] = field(default_factory=dict)
    last_read: Entry | None = None
    # Arguments and values are kept as JSON text, so that no check can change what a later one sees.
    observations: list[Observation] = field(default_factory=list)
    size: int = 0
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)


def _cache_for(ctx: ActivityContext) -> _Cache:
    cache, key = ctx.runtime.evidence, (ctx.run_uid, ctx.epoch)
    known: _Cache = cache.setdefault(key, _Cache())
    return known


def _continues(last: Entry | None, newer: Sequence[Entry]) -> bool:
    """Whether `newer` begins with the cached entry `last`. After a restore from a backup, it may not."""
    return last is None or (bool(newer) and (newer[0].seq, newer[0].at) == (last.seq, last.at))


async def writes(ctx: ActivityContext) -> dict[int, Entry[kinds.Write]]:
    """The run's live writes by number, oldest first, without their values."""
    known = _cache_for(ctx)
    async with known.reading:
        last = next(reversed(known.writes.values()), None)
        newer = await partitions.written_from(ctx.ledger, last.seq if last else 0)
        if not _continues(last, newer):
            known.writes, newer = {}, await partitions.written_from(ctx.ledger, 0)
        known.writes |= {write.seq: write for write in newer}
        return known.writes


async def _observed(ctx: ActivityContext) -> list[Observation]:
    """The run's successful reads, as fresh copies. Only those that the cache lacks are fetched."""
    known = _cache_for(ctx)
    async with known.reading:
        last = known.last_read
        newer = await ctx.ledger.about("read", after=last.seq - 1 if last else 0)
        if not _continues(last, newer):
            known.observations, known.size, known.last_read = [], 0, None
            newer = await ctx.ledger.about("read")
        elif last:
            newer = newer[1:]
        for seen in await observations.with_intents(ctx, newer):
            entry = seen.entry
            if entry.facts.outcome == "ok":
                arguments, value = payloads.encode(seen.intent.payload), payloads.encode(entry.payload)
                known.observations.append(
                    Observation(seen.tool, arguments, value, entry.step or "", entry.at, entry.seq)
                )
                known.size += len(arguments) + len(value)
            known.last_read = replace(entry, payload=None, exact=None)
        kept, size = list(known.observations), known.size
        if size > _MOST_BYTES:
            known.observations, known.size, known.last_read = [], 0, None

    def copies() -> list[Observation]:
        decode = payloads.decode
        return [replace(each, arguments=decode(each.arguments), value=decode(each.value)) for each in kept]

    return await in_thread(copies) if size > payloads.LARGE_BYTES else copies()


async def gather(ctx: ActivityContext, written: dict[int, Entry[kinds.Write]]) -> Evidence:
    """Build the `Evidence` for a check. `written` is the result of `writes`."""
    provenance = [partitions.provenance(each) for each in written.values()]
    names = {name for each in provenance for name in each.workspaces}
    return Evidence(
        await _observed(ctx), provenance, ctx.pipeline.policy, await scopes.workspaces(ctx.ledger, names)
    )
