"""Versioned partitions. A version is a `write` entry; its facts are its lineage."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from perdure.store.ledger import Ledger
from perdure.store.ledger.entries import Entry

_LIVE = "NOT v.seq <@ (SELECT undone FROM runs WHERE uid = $1)"


async def current(ledger: Ledger, names: Collection[str], *, bodies: bool = True) -> dict[str, Entry]:
    """The live version of each of these partitions that has one."""
    seqs = f"""ARRAY(SELECT (
        SELECT seq FROM partition_versions v WHERE v.run = $1 AND v.name = one AND {_LIVE}
        ORDER BY version DESC LIMIT 1) FROM unnest((SELECT $2::text[])) AS one)"""
    return _by_name(await ledger.look_up("seq", seqs, list(names), bodies=bodies, undone=True))


async def history(ledger: Ledger, name: str | None = None, *, bodies: bool = True) -> list[Entry]:
    """Every version, rolled back or not, of one partition or of all."""
    where = """seq = ANY(ARRAY(
        SELECT seq FROM partition_versions WHERE run = $1 AND ($2::text IS NULL OR name = $2)))"""
    return await ledger.select(where, name, bodies=bodies, undone=True)


async def as_of(ledger: Ledger, seq: int) -> dict[str, Entry]:
    """Every partition as it stood just after an entry. Later rollbacks don't bear on it."""
    where = """seq = ANY(ARRAY(
        SELECT max(v.seq) FROM partition_versions v
        WHERE v.run = $1 AND v.seq <= $2 AND NOT v.seq <@ ANY(ARRAY(
            SELECT (facts->>'undone')::int8multirange FROM ledger
            WHERE run = $1 AND position = '!run' AND kind IN ('rollback', 'fork') AND seq <= $2))
        GROUP BY v.name))"""
    return _by_name(await ledger.select(where, seq, undone=True))


async def written_from(ledger: Ledger, seq: int) -> list[Entry]:
    """The live writes from an entry on, without their values."""
    return await ledger.select("seq >= $2 AND kind = 'write'", seq, bodies=False)


async def ancestry(
    ledger: Ledger, writes: Iterable[Entry], known: Mapping[int, Entry] | None = None
) -> list[Entry]:
    """These writes, and all that they were made from, without their values. The `known` are not read."""
    known = known or {}
    found = {write.seq: write for write in writes}
    frontier = list(found.values())
    while wanted := {seq for write in frontier for seq in write.facts["reads"].values() if seq not in found}:
        frontier = [known[seq] for seq in wanted if seq in known]
        if unknown := [seq for seq in wanted if seq not in known]:
            frontier += await ledger.numbered(unknown, bodies=False)
        found |= {write.seq: write for write in frontier}
    return sorted(found.values(), key=lambda write: write.seq)


async def next_versions(ledger: Ledger, names: Collection[str]) -> dict[str, dict[str, Any]]:
    """For each partition, the facts that put a new write on top of the live version."""
    async with ledger.session() as connection:
        rows = await connection.fetch(
            f"SELECT name, max(version), max(version) FILTER (WHERE {_LIVE}) FROM partition_versions v"
            " WHERE run = $1 AND name = ANY($2) GROUP BY name",
            *(ledger.run, list(names)),
        )
    known = {name: {"version": highest + 1, "prior": live} for name, highest, live in rows}
    return {name: {"partition": name, "version": 1, "prior": None} | known.get(name, {}) for name in names}


def lineage(ledger: Ledger, sources: Collection[Entry]) -> dict[str, Any]:
    """The facts that tie a write to the versions it was made from."""
    facts: dict[str, Any] = {
        "reads": {source.facts["partition"]: source.seq for source in sources},
        "input_hash": ledger.digest(sorted(source.hash or "" for source in sources)),
    }
    if any(source.facts.get("compressed") for source in sources):
        facts["compressed"] = True
    return facts


def _by_name(writes: list[Entry]) -> dict[str, Entry]:
    return {write.facts["partition"]: write for write in writes}
