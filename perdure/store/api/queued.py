"""Answers from the console that Temporal took while no worker recorded them, and what became of each."""

from dataclasses import dataclass

from perdure.store.ledger import Ledger, kinds, voting
from perdure.store.ledger.entries import NewEntry, of_kind
from perdure.store.ledger.requests import Request


@dataclass(frozen=True)
class Unrecorded:
    """An answer that is not in the ledger. It is still on its way, unless there is a `refusal`."""

    by: str
    verdict: str
    reason: str
    refusal: str | None
    seq: int


def _position(request: Request) -> str:
    return f"!queued:{request.id}"


async def note(ledger: Ledger, request: Request, signal: str, by: str, verdict: str, reason: str) -> None:
    said = {"by": by, "verdict": verdict, "reason": reason}
    await ledger.append([NewEntry(kinds.Queued(request=request.id, signal=signal), _position(request), said)])


async def unrecorded(ledger: Ledger, request: Request) -> list[Unrecorded]:
    """Return the request's queued answers that no worker has recorded, oldest first."""
    found = []
    for signal, entry in {
        e.facts.signal: e for e in of_kind(await ledger.at([_position(request)]), kinds.Queued)
    }.items():
        if not await voting.recorded(ledger, request, signal):
            refusal = next((each.payload["reason"] for each in await ledger.at([f"!refused:{signal}"])), None)
            found.append(Unrecorded(**entry.payload, refusal=refusal, seq=entry.seq))
    return found
