"""The times in an open request's life: its reminders, its escalation and its deadline."""

from datetime import datetime

from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry


def upcoming(
    request: Entry[kinds.Request], since: list[Entry[kinds.AboutRequest]], now: datetime
) -> list[tuple[float, kinds.AboutRequest]]:
    """Return what is still to be recorded of a request, each with the seconds until it is due.

    `since` are the entries about it so far. Reminders that were missed while no worker was up become one.
    """
    policy, id = request.facts, request.facts.request
    age = policy.age + (now - request.at).total_seconds()
    found: list[tuple[float, kinds.AboutRequest]] = []
    if policy.expires is not None:
        found.append((policy.expires - age, kinds.Expired(request=id)))
    if policy.escalate_after is not None and not any(each.kind == "escalated" for each in since):
        found.append((policy.escalate_after - age, kinds.Escalated(request=id)))
    if policy.remind is not None:
        told = max(each.at for each in since if each.kind in ("request", "reminded"))
        found.append((policy.remind - (now - told).total_seconds(), kinds.Reminded(request=id)))
    return found
