"""A request as people see it: what was recorded, and what the run's relatives have done since."""

from perdure.client.records import Request
from perdure.store import Database, relatives, requests


async def request(database: Database, tenant: str, stored: requests.Request) -> Request:
    shown = Request.of(stored)
    if shown.repeats and "uid" in shown.repeats:
        shown.repeats = await relatives.looked_up(database, tenant, shown.repeats)
    return shown
