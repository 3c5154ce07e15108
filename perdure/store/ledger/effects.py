"""Reads a run's effects, and what became of each. Rolling back the ledger reverses none of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from perdure.protocol.calls import State, Status
from perdure.protocol.debts import Debt, Duty, Footing, duty, footing
from perdure.store import payloads
from perdure.store.ledger import Ledger, kinds, requests
from perdure.store.ledger.entries import Entry, NewEntry, of_kind
from perdure.store.ledger.history import CallHistory, DebtHistory, event_topic
from perdure.values import Stored

UNDO = "!undo:"
# The limit of `ArgumentHashes`, which comes to about 1 MiB for each agent.
MOST_HASHES = 10_000
# An erased run has no key and no payloads, but its entries still say what it did.
NO_KEY = bytes(32)
# Matches the intents `e` of effects that have no recorded success. Only those can be in doubt.
NOT_SUCCEEDED = """topic = 'effect' AND NOT EXISTS (
    SELECT FROM ledger c WHERE c.run = $1 AND c.position = e.position AND c.kind = 'completion'
        AND c.facts->>'intent' = e.seq::text AND c.facts->>'outcome' = 'ok' OFFSET 0)"""
_ANCESTORS = """SELECT e.seq, r.uid, r.id, r.key FROM ledger e, runs r
    WHERE e.run = $1 AND e.position = '!run' AND e.kind = 'fork' AND r.uid = (e.facts->>'parent')::uuid
    ORDER BY e.seq + 0"""


def later_position(intent: Entry) -> str:
    """Return the position for further entries about a call.

    Once the call is rolled back, its own position belongs to a new call, so it gets another.
    """
    return f"!{intent.seq}" if intent.undone else intent.position


def undo_position(intent_seq: int) -> str:
    return f"{UNDO}{intent_seq}"


def debt_position(intent_seq: int) -> str:
    """Return the position of an effect's debt.

    It is not the undo's own position, where a new entry would supersede an attempt that is under way.
    """
    return f"!debt:{intent_seq}"


def undone_by(intent: Entry) -> int | None:
    """If this is the intent of an undo, return the number of the intent of the effect that it undoes."""
    return int(intent.position.removeprefix(UNDO)) if intent.position.startswith(UNDO) else None


@dataclass(frozen=True)
class Effect:
    """A call that could change the outside world, with the state of its debt and its undo."""

    call: CallHistory
    debt: DebtHistory
    # The call of its undo hook, once that has begun.
    undo_call: CallHistory | None = None
    # Why it can't be undone, if that was found.
    not_undone: Entry | None = None
    # In a fork, the id of the run that made an inherited effect.
    inherited_from: str | None = None

    @property
    def intent(self) -> Entry[kinds.Intent]:
        return self.call.intent

    @property
    def status(self) -> Status:
        return self.call.state.status

    @property
    def value(self) -> Stored:
        return self.call.value

    @property
    def tool(self) -> str:
        return self.intent.facts.tool

    @property
    def key(self) -> str | None:
        """The idempotency key. A guest's HTTP request has none."""
        return self.intent.facts.key or None

    @property
    def result(self) -> Any:
        return self.value.data

    @property
    def undo_state(self) -> State:
        return self.undo_call.state if self.undo_call else State.NEW

    @property
    def stands(self) -> bool:
        """Whether the effect happened or may have, and is not known to be undone."""
        return self.status != "not_happened" and self.undo_state.status != "happened"

    @property
    def will_stand(self) -> bool:
        """Whether it stands, or its run may attempt it again at any moment without checking its relatives."""
        return self.stands or self.call.state is State.RETRY_ALLOWED

    @property
    def duty(self) -> Duty:
        """What must be done next about the effect's debt."""
        return duty(self.debt.state, self.call.state, self.undo_state)

    @property
    def footing(self) -> Footing:
        """Whether a run may go on from this effect, given its debt and its undo."""
        return footing(self.debt.state, self.undo_state)

    @property
    def undo(self) -> str | None:
        """The status of its undo, as `perdure.client.Effect` reports it."""
        debt, undo = self.debt.state, self.undo_state
        if undo.status != "not_happened":
            return "done" if undo.status == "happened" else "in_doubt"
        if debt in (Debt.WRITTEN_OFF, Debt.IMPOSSIBLE):
            return debt.value
        if debt is Debt.OPEN:
            return "failed" if self.duty is Duty.ASK else "owed"
        # Release 0.1.0 recorded no debts.
        if debt is Debt.NONE and (self.undo_call or self.not_undone):
            return "failed" if self.undo_call else "impossible"
        return None

    @property
    def undo_note(self) -> str:
        """Why its undo failed or is impossible, or ""."""
        note = None
        if self.undo == "impossible":
            note = self.not_undone
        elif self.undo_call and self.undo in ("failed", "written_off"):
            note = self.undo_call.last(kinds.Error, kinds.Completion, kinds.Late)
        return str(note.payload or "") if note else ""

    def describe(self) -> dict[str, Any]:
        """Return the fields of a `perdure.client.Effect`."""
        return {
            "seq": self.intent.seq,
            "at": self.intent.at.isoformat(),
            "step": self.intent.step,
            "tool": self.tool,
            "key": self.key,
            "arguments": self.intent.value.shown(),
            "status": self.status,
            "result": self.result,
            "rolled_back": self.intent.undone,
            "undo": self.undo,
            "undo_note": self.undo_note,
        }


async def intents(ledger: Ledger, *, after: int = 0, bodies: bool = True) -> list[Entry[kinds.Intent]]:
    """Return the live intents of the calls that could change the world."""
    return of_kind(await ledger.about("effect", after=after, bodies=bodies), kinds.Intent)


async def of_run(ledger: Ledger) -> list[Effect]:
    """Return every effect of the run, rolled back or not, oldest first. Calls of undo hooks are left out."""
    return await with_status(ledger, await ledger.about("effect", undone=True))


async def of_intent(ledger: Ledger, seq: int) -> Effect:
    """Return the effect whose intent is the entry `seq`."""
    return (await with_status(ledger, await ledger.numbered([seq])))[0]


async def of_call(ledger: Ledger, intent: Entry) -> tuple[Effect, CallHistory]:
    """Return the effect that a call is, or undoes, and that call's own history."""
    undone = undone_by(intent)
    effect = await of_intent(ledger, undone or intent.seq)
    return effect, (effect.undo_call if undone and effect.undo_call else effect.call)


async def with_key(ledger: Ledger, key: str) -> Entry[kinds.Intent] | None:
    """Return the intent of the call that has this idempotency key, rolled back or not."""
    if not (key.isascii() and key.isprintable()):
        return None
    found = await ledger.select("kind = 'intent' AND facts->>'key' = $2", key, bodies=False, undone=True)
    return found[-1].expect(kinds.Intent) if found else None


async def rolled_back(ledger: Ledger) -> list[Effect]:
    """Return the effects that still stand, although the run has gone back to before them."""
    where = "topic = 'effect' AND seq <@ (SELECT undone FROM runs WHERE uid = $1)"
    found = await with_status(ledger, await ledger.select(where, undone=True))
    return [effect for effect in found if (effect.will_stand if effect.inherited_from else effect.stands)]


async def recent(ledger: Ledger, paths: Collection[str], most: int) -> tuple[list[Effect], int]:
    """Return these steps' latest `most` live effects, and a count that exceeds `most` if there are more."""
    found = await ledger.of_steps("effect", paths, most + 1)
    return await with_status(ledger, found[-most:]), len(found)


class ArgumentHashes:
    """The hashes of the arguments of a step's effects, so that a call which is new needs no look-up.

    Past `MOST_HASHES` it keeps none, and every call is looked up.
    """

    def __init__(self) -> None:
        self._hashes: set[bytes] | None = set()
        self._upto = 0

    async def extend(self, ledger: Ledger, path: str, upto: int) -> None:
        """Add the step's effects up to the entry `upto`, reading only those that are new."""
        query = """SELECT payload FROM ledger
            WHERE run = $1 AND topic = 'effect' AND seq > $2 AND seq <= $3 AND step = $4
            ORDER BY topic, seq LIMIT $5"""
        if self._hashes is None or upto <= self._upto:
            return
        async with ledger.session() as connection:
            rows = await connection.fetch(query, ledger.run, self._upto, upto, path, MOST_HASHES + 1)
        self._upto = max(self._upto, upto)
        if self._hashes is not None and len(self._hashes) + len(rows) <= MOST_HASHES:
            self._hashes.update(row["payload"] for row in rows)
        else:
            self._hashes = None

    def may_have(self, ledger: Ledger, arguments: Stored) -> bool:
        """Return False only if none of the effects added so far had these arguments."""
        return self._hashes is None or payloads.pack(arguments, ledger.key).hash in self._hashes


async def last_alike(ledger: Ledger, path: str, tool: str, arguments: Stored) -> Effect | None:
    """Return a step's latest live effect with this tool and exactly these arguments."""
    where = "topic = 'effect' AND payload = $2 AND step = $3 AND facts->>'tool' = $4"
    digest = payloads.pack(arguments, ledger.key).hash
    found = await ledger.select(where, digest, path, tool, tail="ORDER BY seq + 0 DESC LIMIT 1")
    return next(iter(await with_status(ledger, found)), None)


@dataclass(frozen=True)
class _Ancestor:
    """The run from which a fork has its entries before `fork_seq`, unless an older ancestor has them too."""

    fork_seq: int
    uid: UUID
    id: str
    key: bytes | None


async def with_status(ledger: Ledger, begun: Iterable[Entry], *, bodies: bool = True) -> list[Effect]:
    """Return an `Effect` for each of these intents, leaving out those of undos.

    For an effect that a fork has inherited, what happened after the fork is read from the run that made it.
    """
    intents = [entry.expect(kinds.Intent) for entry in begun if not undone_by(entry)]
    if not intents:
        return []
    async with ledger.session() as connection:
        ancestors = [_Ancestor(*row) for row in await connection.fetch(_ANCESTORS, ledger.run)]
    makers: dict[_Ancestor | None, list[Entry[kinds.Intent]]] = defaultdict(list)
    for intent in intents:
        makers[next((each for each in ancestors if intent.seq < each.fork_seq), None)].append(intent)
    found: dict[int, Effect] = {}
    for maker, made in makers.items():
        entries = await _entries_about(ledger, made, bodies)
        if maker:
            since = await _entries_about(
                replace(ledger, run=maker.uid, key=maker.key or NO_KEY), made, bodies
            )
            entries = [entry for entry in entries if entry.seq < maker.fork_seq]
            entries += [entry for entry in since if entry.seq >= maker.fork_seq]
        filed: dict[str | None, list[Entry]] = defaultdict(list)
        for entry in entries:
            filed[entry.topic if entry.kind == "event" else entry.position].append(entry)
        found |= {intent.seq: _effect(intent, filed, maker.id if maker else None) for intent in made}
    return [found[intent.seq] for intent in intents]


async def _entries_about(ledger: Ledger, intents: Sequence[Entry], bodies: bool) -> list[Entry]:
    positions = [
        position
        for each in intents
        for position in (each.position, f"!{each.seq}", undo_position(each.seq), debt_position(each.seq))
    ]
    entries = await ledger.at(positions, undone=True, bodies=bodies)
    keys = {each.facts.key for each in of_kind(entries, kinds.Intent)}
    return entries + await ledger.about(*(event_topic(key) for key in keys if key), bodies=bodies)


def _effect(
    intent: Entry[kinds.Intent], filed: dict[str | None, list[Entry]], inherited_from: str | None
) -> Effect:
    """Assemble an effect from `filed`, which has entries by position and callbacks by topic."""

    def history(call: Entry[kinds.Intent]) -> CallHistory:
        places = (call.position, f"!{call.seq}", event_topic(call.facts.key))
        return CallHistory.of(call, [entry for place in places for entry in filed[place]])

    call, undoing = history(intent), {entry.kind: entry for entry in filed[undo_position(intent.seq)]}
    return Effect(
        call,
        DebtHistory.of(filed[debt_position(intent.seq)], call),
        history(undoing["intent"].expect(kinds.Intent)) if "intent" in undoing else None,
        undoing.get("not_undone"),
        inherited_from,
    )


def doubt(intent: Entry[kinds.Intent], why: str) -> NewEntry:
    """Make the request that asks a person whether a call happened."""
    facts = kinds.Request(
        request=kinds.new_request_id(), kind="in_doubt", tool=intent.facts.tool, intent=intent.seq
    )
    shown = {"arguments": intent.value.shown(), "key": intent.facts.key or None, "why": why}
    return replace(intent.follow(facts, shown), position=later_position(intent))


async def unasked_doubts(ledger: Ledger) -> list[NewEntry]:
    """Make a request for each of the run's own effects that is in doubt and has no open request yet."""
    begun = await ledger.select(NOT_SUCCEEDED, undone=True, tail="ORDER BY topic, seq")
    unsettled = [effect for effect in await with_status(ledger, begun) if effect.status == "in_doubt"]
    if not unsettled:
        return []
    asked = {request.entry.facts.intent for request in await requests.of_run(ledger, "open")}
    why = "The run stopped while this call was under way."
    return [doubt(e.intent, why) for e in unsettled if not e.inherited_from and e.intent.seq not in asked]
