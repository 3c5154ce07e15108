"""The checks that have failed in a run, and that a person has waived."""

from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from perdure.store.database import Database
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import Entry, of_kind

# The `why` of a check that failed without an error.
RETURNED_FALSE = "The check returned false."
_FAILED = "topic = 'verdict' AND facts->>'passed' = 'false'"


@dataclass(frozen=True)
class Waiver:
    """The request that said why a check failed, and the decision to go on regardless."""

    request: Entry[kinds.Request]
    decision: Entry[kinds.Decision]
    # The entry from which it counts, and the one at which the check was run again, if it was.
    used: int
    replaced: int | None

    def holds_at(self, seq: int) -> bool:
        return self.used < seq and (self.replaced is None or seq < self.replaced)


async def possible_in(database: Database, tenant: str, runs: Collection[UUID]) -> set[UUID]:
    """Return those of the runs in which a check has failed. The others can have no waiver."""
    query = f"""SELECT uid FROM unnest($1::uuid[]) uid
        WHERE EXISTS (SELECT FROM ledger WHERE run = uid AND {_FAILED} OFFSET 0)"""
    async with database.session(tenant) as connection:
        return {row["uid"] for row in await connection.fetch(query, list(runs))}


async def of_run(ledger: Ledger) -> list[Waiver]:
    """Return the waivers that have not been rolled back, oldest first."""
    failed = await ledger.select(_FAILED, bodies=False, tail="")
    found = []
    for stream in await ledger.streams(*{entry.position for entry in failed}) if failed else ():
        for used in stream.all(kinds.Used):
            about = [
                each for each in stream.all(kinds.AboutRequest) if each.facts.request == used.facts.request
            ]
            again = next((each.seq for each in stream.all(kinds.Verdict, after=used.seq)), None)
            found.append(
                Waiver(about[0].expect(kinds.Request), of_kind(about, kinds.Decision)[0], used.seq, again)
            )
    return sorted(found, key=lambda waiver: waiver.used)
