"""Versioned partitions. A version is a `write` entry; its facts are its lineage."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from perdure.definitions.injected import Provenance
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import Entry, of_kind

Write = Entry[kinds.Write]

_LIVE = "NOT v.seq <@ (SELECT undone FROM runs WHERE uid = $1)"


async def current(ledger: Ledger, names: Collection[str], *, bodies: bool = True) -> dict[str, Write]:
    """Return the live version of each of these partitions that has one."""
    seqs = f"""ARRAY(SELECT (
        SELECT seq FROM partition_versions v WHERE v.run = $1 AND v.name = one AND {_LIVE}
        ORDER BY version DESC LIMIT 1) FROM unnest((SELECT $2::text[])) AS one)"""
    return _by_name(await ledger.look_up("seq", seqs, list(names), bodies=bodies, undone=True))


async def history(ledger: Ledger, name: str | None = None, *, bodies: bool = True) -> list[Write]:
    """Return every version, rolled back or not, of one partition or of all."""
    where = """seq = ANY(ARRAY(
        SELECT seq FROM partition_versions WHERE run = $1 AND ($2::text IS NULL OR name = $2)))"""
    return of_kind(await ledger.select(where, name, bodies=bodies, undone=True), kinds.Write)


async def as_of(ledger: Ledger, seq: int) -> dict[str, Write]:
    """Return every partition as it was just after an entry, whatever has been rolled back since."""
    where = """seq = ANY(ARRAY(
        SELECT max(v.seq) FROM partition_versions v
        WHERE v.run = $1 AND v.seq <= $2 AND NOT v.seq <@ ANY(ARRAY(
            SELECT (facts->>'undone')::int8multirange FROM ledger
            WHERE run = $1 AND position = '!run' AND kind IN ('rollback', 'fork') AND seq <= $2))
        GROUP BY v.name))"""
    return _by_name(await ledger.select(where, seq, undone=True))


async def written_from(ledger: Ledger, seq: int) -> list[Write]:
    """Return the live writes from an entry on, without their values."""
    return of_kind(await ledger.select("seq >= $2 AND kind = 'write'", seq, bodies=False), kinds.Write)


async def ancestry(
    ledger: Ledger, writes: Iterable[Write], known: Mapping[int, Write] | None = None
) -> list[Write]:
    """Return these writes and all that they were made from, oldest first.

    Ancestors are taken from `known` where possible. The others are read without their values.
    """
    known = known or {}
    found = {write.seq: write for write in writes}
    frontier = list(found.values())
    while wanted := {seq for write in frontier for seq in write.facts.reads.values() if seq not in found}:
        frontier = [known[seq] for seq in wanted if seq in known]
        if unknown := [seq for seq in wanted if seq not in known]:
            frontier += of_kind(await ledger.numbered(unknown, bodies=False), kinds.Write)
        found |= {write.seq: write for write in frontier}
    return sorted(found.values(), key=lambda write: write.seq)


@dataclass(frozen=True)
class NextVersion:
    """The number of a partition's next version, and that of the live version which it would replace."""

    partition: str
    version: int = 1
    prior: int | None = None


async def next_versions(ledger: Ledger, names: Collection[str]) -> dict[str, NextVersion]:
    async with ledger.session() as connection:
        rows = await connection.fetch(
            f"SELECT name, max(version), max(version) FILTER (WHERE {_LIVE}) FROM partition_versions v"
            " WHERE run = $1 AND name = ANY($2) GROUP BY name",
            *(ledger.run, list(names)),
        )
    known = {name: NextVersion(name, highest + 1, live) for name, highest, live in rows}
    return {name: known.get(name) or NextVersion(name) for name in names}


def provenance(write: Write) -> Provenance:
    """Return a write as a check's `Evidence` shows it."""
    facts = write.facts
    return Provenance(
        facts.partition,
        facts.version,
        write.step or "",
        write.at,
        write.seq,
        facts.policy,
        dict(facts.workspaces),
        facts.compressed,
    )


def _by_name(writes: list[Entry]) -> dict[str, Write]:
    return {write.facts.partition: write for write in of_kind(writes, kinds.Write)}
