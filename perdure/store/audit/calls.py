"""Audits effects and their undos, by replaying their entries through the state machines."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from perdure.protocol.debts import Debt, Duty
from perdure.store.audit.faults import Fault
from perdure.store.ledger import Ledger, debts, effects, kinds, requests, runs
from perdure.store.ledger.effects import Effect
from perdure.store.ledger.entries import RUN, Entry, Stream, of_kind
from perdure.store.ledger.history import CallHistory


@dataclass(frozen=True)
class _Context:
    """What the effects of one page are judged against."""

    run: runs.Run
    run_entries: Stream
    # The cancellations, rollbacks and failures that asked for undo.
    asks: list[Entry[kinds.MayAskUndo]]
    # The intents that an open request is about, and those that the table of debts lists.
    asked_about: set[int]
    listed: set[int]


async def faults(ledger: Ledger, page: list[Entry]) -> list[Fault]:
    """Return the faults of the effects whose intents are in this page."""
    intents = [entry for entry in of_kind(page, kinds.Intent) if entry.topic == "effect"]
    if not intents:
        return []
    made = await effects.with_status(ledger, intents, bodies=False)
    context = await _context(ledger, made)
    found = await _repeat_faults(ledger, intents)
    for effect in made:
        for call in filter(None, (effect.call, effect.undo_call)):
            found += _call_faults(call, context)
            found += await _unreported_conflicts(ledger, call)
        found += _debt_faults(effect, context)
    return found


async def _context(ledger: Ledger, made: list[Effect]) -> _Context:
    run_entries = Stream(RUN, await ledger.at([RUN], bodies=False))
    asks = [each for each in run_entries.all(kinds.MayAskUndo) if each.facts.undo]
    unsettled = [effect for effect in made if effect.debt.state is Debt.OPEN or effect.status == "in_doubt"]
    calls = [call for each in made for call in (each.call, each.undo_call) if call]
    asked_about = {
        call.intent.seq
        for call in calls
        if call.state.status != "happened"
        and call.last(kinds.Request)
        and await requests.open_about(ledger, call.intent)
    }
    newest = max((effect.intent.seq for effect in unsettled), default=0)
    listed = await debts.open_seqs(ledger, newest + 1, limit=len(made)) if unsettled else []
    return _Context(await runs.current(ledger), run_entries, asks, asked_about, set(listed))


def _call_faults(call: CallHistory, context: _Context) -> Iterator[Fault]:
    name = f"{call.intent.facts.tool} (entry {call.intent.seq})"
    for entry, refusal in call.refused:
        yield Fault(entry.seq, "effect", f"The call of {name} may have no {entry.kind} here: {refusal.why}.")
    completions = [each for each in of_kind(call.entries, kinds.Completion) if each.facts.outcome == "ok"]
    for entry in completions[1:]:
        yield Fault(entry.seq, "effect", f"The call of {name} is completed a second time.")
    # An undo goes on after its run has ended, and an erasure takes the requests away.
    abandoned = context.run.ended and context.run.key and not effects.undone_by(call.intent)
    if abandoned and call.state.status == "in_doubt" and call.intent.seq not in context.asked_about:
        yield Fault(
            call.intent.seq, "effect", f"The call of {name} is in doubt, and nobody is asked about it."
        )


async def _unreported_conflicts(ledger: Ledger, call: CallHistory) -> list[Fault]:
    if not call.contradictions:
        return []
    # Release 0.1.0 filed a conflict under the attempt that it was about.
    attempts = [call.intent, *(entry for entry in call.entries if entry.kind == "retry")]
    raised = await ledger.at([f"!conflict:{each.seq}" for each in attempts], bodies=False)
    return [
        Fault(
            entry.seq, "conflict", f"{contradiction.why} No conflict was raised for entry {call.intent.seq}."
        )
        for entry, contradiction in call.contradictions
        if not any(each.kind == "request" and each.seq > entry.seq for each in raised)
    ]


def _debt_faults(effect: Effect, context: _Context) -> Iterator[Fault]:
    name, debt = f"{effect.tool} (entry {effect.intent.seq})", effect.debt
    for entry, refusal in debt.refused:
        yield Fault(entry.seq, "debt", f"The undo of {name} may have no {entry.kind} here: {refusal.why}.")
    if debt.last is None:
        yield from _unrecorded_debt(effect, context, name)
    elif effect.duty is Duty.OWE:
        yield Fault(
            debt.last.seq, "debt", f"The undo of {name} is settled as {debt.state}, but is still due."
        )
    elif debt.state is Debt.OPEN and context.run.key:
        if effect.intent.seq not in context.listed:
            yield Fault(debt.last.seq, "debt", f"The undo of {name} is owed, but no worker will find it.")
        undo = effect.undo_call
        # A worker asks just after it has recorded the failure.
        asked = undo and effect.duty is Duty.ASK and undo.entries[-1].kind in ("request", "decision")
        if undo and asked and undo.intent.seq not in context.asked_about:
            yield Fault(
                undo.entries[-1].seq, "debt", f"The undo of {name} failed, and nobody is asked about it."
            )


def _unrecorded_debt(effect: Effect, context: _Context, name: str) -> Iterator[Fault]:
    """Yield the faults of an effect that has no entry for a debt.

    Release 0.1.0 recorded no debts. An undo that it began, or found impossible, counts as settled.
    """
    asks = [ask for ask in context.asks if debts.covers(ask, effect) and ask.seq > effect.call.attempt.seq]
    if effect.undo_call and all(ask.facts.debts for ask in asks):
        yield Fault(
            effect.undo_call.intent.seq, "debt", f"The call of {name} was undone, but no undo was owed."
        )
    pending = [] if context.run.ended else debts.older_asks(context.run_entries)
    if asks and effect.stands and effect.undo is None and not any(ask in pending for ask in asks):
        yield Fault(
            asks[0].seq, "debt", f"The undo of {name} was asked for, and is neither settled nor owed."
        )


async def _repeat_faults(ledger: Ledger, intents: list[Entry[kinds.Intent]]) -> list[Fault]:
    """Find second intents at a position.

    One needs a rollback, and also consent if the first effect stands.
    """
    later = [intent for intent in intents if intent.epoch or effects.undone_by(intent)]
    positions: dict[str, list[Entry[kinds.Intent]]] = defaultdict(list)
    for entry in (
        await ledger.at({each.position for each in later}, undone=True, bodies=False) if later else ()
    ):
        if entry.kind == "intent" and entry.topic == "effect":
            positions[entry.position].append(entry.expect(kinds.Intent))
    found = []
    for intent in later:
        earlier = [each for each in positions[intent.position] if each.seq < intent.seq]
        if live := next((each for each in earlier if not each.undone), None):
            found.append(Fault(intent.seq, "effect", f"The call has an intent already, at entry {live.seq}."))
        elif not intent.facts.repeats:
            same = [each for each in earlier if each.facts.tool == intent.facts.tool]
            for effect in await effects.with_status(ledger, same, bodies=False):
                if await _stood_at(ledger, effect, intent):
                    message = (
                        f"{effect.tool} repeats entry {effect.intent.seq}, which stood, with no consent."
                    )
                    found.append(Fault(intent.seq, "consent", message))
    return found


async def _stood_at(ledger: Ledger, effect: Effect, intent: Entry) -> bool:
    """Whether an effect stood when a later intent was committed, with no other call to repeat it."""

    def then(call: CallHistory) -> str:
        return CallHistory.of(
            call.intent, [each for each in call.entries if each.seq < intent.seq]
        ).state.status

    undo = effect.undo_call
    # Another run's entries are numbered apart from this one's, so only the outcome can be compared.
    if effect.inherited_from and (not effect.stands or effect.call.contradictions):
        return False
    if then(effect.call) == "not_happened" or (
        undo and undo.intent.seq < intent.seq and then(undo) == "happened"
    ):
        return False
    where = "topic = 'effect' AND seq > $2 AND seq < $3 AND facts->'repeats' = to_jsonb($2::bigint)"
    return not await ledger.select(
        where, effect.intent.seq, intent.seq, bodies=False, undone=True, tail="LIMIT 1"
    )
