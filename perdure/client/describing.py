"""A request as people see it: what was recorded, and what the run's relatives have done since."""

from perdure.client.records import Effect, Request, RunDetails
from perdure.store import Database, effects, relatives, requests, runs
from perdure.store.ledger import Ledger


async def request(database: Database, tenant: str, stored: requests.Request) -> Request:
    shown = Request.of(stored)
    if shown.repeats and "uid" in shown.repeats:
        shown.repeats = await relatives.looked_up(database, tenant, shown.repeats)
    return shown


async def effects_of(ledger: Ledger) -> list[Effect]:
    return [Effect(**effect.describe()) for effect in await effects.of_run(ledger)]


async def add_effects(details: RunDetails, run: runs.Run, ledger: Ledger) -> None:
    if run.epoch or run.status in ("cancelled", "failed", "rejected"):
        left = [e for e in await effects.of_run(ledger) if e.stands and e.intent.seq > run.inherited]
        shown = [e for e in left if e.intent.undone or e.undo or run.status == "cancelled"]
        details.not_undone = [Effect(**effect.describe()) for effect in shown]
