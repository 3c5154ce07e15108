"""Records a person's decision together with what follows from it for the call, the debt and the run."""

from dataclasses import dataclass

from perdure.errors import Conflict
from perdure.messages.requests import request_kind
from perdure.messages.signals import Decision
from perdure.protocol.debts import Debt
from perdure.store.ledger import Ledger, debts, effects, kinds, requests, runs, voting
from perdure.store.ledger.entries import RUN, of_kind
from perdure.store.ledger.requests import Request
from perdure.values import Stored

_CONFLICT_REJECTED = "A conflict was rejected."


@dataclass(frozen=True)
class Decided:
    """The request that was decided, and which workflows must be told."""

    request: Request
    # False while the request, or the one that an edit has replaced it with, needs more votes.
    closed: bool = True
    edited: bool = False
    # The decision ends the run, so its workflow must reload it from the ledger.
    ends_run: bool = False
    # The request was about an effect whose undo has been asked for.
    moves_debts: bool = False


async def record(
    ledger: Ledger, decision: Decision, signal: str, happened: Stored, edited: voting.Edited | None = None
) -> Decided:
    """Record an answer as `voting.record` does, and update the debt or end the run if it calls for that.

    Handling the same `signal` again changes nothing, and gives the same result.
    """
    async with ledger.locked() as ledger:
        request = await requests.again(ledger, decision.id)
        earlier = await voting.recorded(ledger, request, signal)
        answers = earlier or await voting.record(ledger, request, decision, signal, happened, edited)
        fresh = not earlier
        if not of_kind(answers, kinds.Decision):
            return Decided(request, closed=False, edited=bool(of_kind(answers, kinds.Edit)))
        if request_kind(request.kind).about_call:
            writes_off = fresh and (request.kind, decision.decision) == ("undo_failed", "reject")
            return Decided(request, moves_debts=await _follow_call(ledger, request, writes_off))
        ends = (request.kind, decision.decision) == ("conflict", "reject")
        return Decided(request, ends_run=ends and (not fresh or await _end(ledger, decision)))


async def _follow_call(ledger: Ledger, request: Request, writes_off: bool) -> bool:
    """Update the debt of the effect that the request is about. Return whether that effect has had a debt."""
    [intent] = await ledger.numbered([request.entry.facts.intent], bodies=False)
    effect, call = await effects.of_call(ledger, intent)
    for entry, refusal in call.refused:
        if isinstance(entry.facts, kinds.Decision) and entry.facts.request == request.id:
            raise Conflict(f"The request {request.id} can't be decided: {refusal.why}.")
    if writes_off:
        await ledger.append([debts.settled(effect, Debt.WRITTEN_OFF)])
    if effect.debt.last:
        await debts.review(ledger, effect.intent.seq)
    return effect.debt.last is not None


async def _end(ledger: Ledger, decision: Decision) -> bool:
    """End the run after a conflict was rejected. Return False if it has ended, or is ending, already."""
    run, run_entries = await runs.current(ledger), await ledger.stream(RUN)
    if run.ended or run.cancelling or debts.winding_down(run_entries):
        return False
    if run_entries.all(kinds.Started)[-1].payload["plan"].get("undo_on_failure"):
        await debts.wind_down(ledger, "rejected", run.head, _CONFLICT_REJECTED, None)
    else:
        outcome = {"message": _CONFLICT_REJECTED, "detail": f"By {decision.by}. {decision.reason}".strip()}
        await runs.end(ledger, "rejected", outcome, None)
    return True
