"""Records what the outside world says of a call: a late result, a callback, or a guest's HTTP answer.

Such a fact is appended whatever the run's status, together with all that follows from it.
"""

from dataclasses import dataclass, replace

from perdure.protocol.calls import Contradiction, State
from perdure.protocol.debts import Duty
from perdure.store.ledger import Ledger, debts, effects, kinds, requests
from perdure.store.ledger.entries import Entry, NewEntry, void
from perdure.store.ledger.history import CallHistory
from perdure.values import Stored

_ADVICE = "Put things right outside, then approve to go on, or reject to end the run."


@dataclass(frozen=True)
class Recorded:
    """Says which workflows must be woken after a fact has been recorded."""

    # The run may be waiting for what the fact has settled.
    wakes_run: bool = False
    # A debt has been opened, settled, or made payable.
    moves_debts: bool = False


async def record(ledger: Ledger, effect: effects.Effect, call: CallHistory, fact: NewEntry) -> Recorded:
    """Append a fact about a call, open a conflict if it contradicts the ledger, and void what it answers.

    The effect's debt is updated too. `ledger` must be locked, and `effect` and `call` must have been read
    under that lock, by `effects.of_call`.
    """
    following = call.judge(fact)
    state = following.state if isinstance(following, Contradiction) else following
    entries = [fact]
    if isinstance(following, Contradiction) and call.intent.topic == "effect":
        entries.append(conflict(call, fact, following))
    answered = [
        request
        for request in await requests.open_about(ledger, call.intent)
        if state is State.HAPPENED or (state is State.REFUSED and request.kind == "in_doubt")
    ]
    entries += [void(each.entry, "the call's own result came in") for each in answered]
    await ledger.append(entries)
    if effect.debt.last is None:
        return Recorded(wakes_run=bool(answered))
    reviewed = await debts.review(ledger, effect.intent.seq)
    return Recorded(bool(answered), reviewed.duty is Duty.UNDO or reviewed.duty is not effect.duty)


def conflict(call: CallHistory, fact: NewEntry, contradiction: Contradiction) -> NewEntry:
    """Make the request that tells a person of a fact which contradicts the ledger."""
    intent = call.intent
    said = next((e for e in reversed(call.entries) if e.kind == "decision" or _by_hook(e)), None)
    who = "A person" if said and said.kind == "decision" else "The reconcile hook"
    why = contradiction.why.replace("It was said", f"{who} said") if said else contradiction.why
    result = fact.payload.data if isinstance(fact.payload, Stored) else fact.payload
    shown = {"arguments": intent.value.shown(), "result": result, "why": f"{why} {_ADVICE}"}
    facts = kinds.Request(
        request=kinds.new_request_id(), kind="conflict", tool=intent.facts.tool, about=intent.seq
    )
    return replace(intent.follow(facts, shown), position=f"!conflict:{intent.seq}", topic="conflict")


def _by_hook(entry: Entry) -> bool:
    return isinstance(entry.facts, kinds.Report | kinds.Retry) and entry.facts.by == "reconcile"
