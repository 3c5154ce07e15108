"""A run's relatives: the run that it was forked from, its own forks, and theirs."""

from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from perdure.store import payloads
from perdure.store.database import Database
from perdure.store.ledger import Ledger, effects, kinds, runs
from perdure.store.ledger.effects import Effect
from perdure.store.ledger.entries import of_kind
from perdure.values import Stored

_REAL_RELATIVES = """SELECT other.uid, other.id, other.key, other.inherited FROM runs own, runs other
    WHERE own.uid = $1 AND other.family = own.family AND other.uid <> own.uid AND NOT other.rehearsal
    ORDER BY other.number"""


@dataclass(frozen=True)
class RelativesCall:
    """An effect that a relative has made, and that a call of this run would repeat."""

    run: UUID
    run_id: str
    effect: Effect

    @property
    def key(self) -> str:
        return self.effect.intent.facts.key

    def reference(self) -> dict[str, Any]:
        """Describe the call without its arguments and result, which must be erasable with the relative."""
        named = {"run": self.run_id, "uid": str(self.run)}
        return self.effect.describe() | named | {"arguments": None, "result": None}


async def lock(ledger: Ledger) -> None:
    """Keep every relative from beginning an effect until the transaction ends. `ledger` must be locked."""
    async with ledger.session() as connection:
        await connection.execute("SELECT lock_family($1)", ledger.run)


async def real(ledger: Ledger) -> dict[str, Ledger]:
    """Return the ledgers of the relatives that make real effects and are not erased, by their runs' ids."""
    async with ledger.session() as connection:
        rows = await connection.fetch(_REAL_RELATIVES, ledger.run)
    return {run_id: replace(ledger, run=uid, key=key) for uid, run_id, key, _ in rows if key}


async def calls_like(ledger: Ledger, tool: str, step: str, arguments: Stored) -> list[RelativesCall]:
    """Return, from each relative, a standing call of `tool` at the same step or with the same arguments."""
    async with ledger.session() as connection:
        rows = await connection.fetch(_REAL_RELATIVES, ledger.run)
    found = []
    for uid, run_id, key, inherited in rows:
        theirs = replace(ledger, run=uid, key=key or effects.NO_KEY)
        where = "topic = 'effect' AND seq > $2 AND facts->>'tool' = $3 AND (step = $4 OR payload = $5)"
        digest = payloads.pack(arguments, theirs.key).hash
        intents = await theirs.select(where, inherited, tool, step, digest, undone=True)
        standing = await _unmatched(
            ledger, [e for e in await effects.with_status(theirs, intents) if e.will_stand]
        )
        alike = [effect for effect in standing if effect.intent.value.same(arguments)]
        found += [RelativesCall(uid, run_id, effect) for effect in (alike or standing)[:1]]
    return found


async def _unmatched(ledger: Ledger, theirs: list[Effect]) -> list[Effect]:
    """Leave out the effects that this run has inherited, has repeated with consent, or made first."""
    keys = [key for effect in theirs for key in _keys(effect)]
    if not keys:
        return []
    where = "topic = 'effect' AND (facts->>'key' = ANY($2) OR facts->'relatives' ?| $2)"
    own = of_kind(await ledger.select(where, keys, bodies=False, undone=True), kinds.Intent)
    live = [entry for entry in own if not entry.undone]
    known = {entry.facts.key for entry in own} | {key for e in live for key in e.facts.relatives or ()}
    made = {entry.facts.key for entry in live}
    return [e for e in theirs if e.intent.facts.key not in known and made.isdisjoint(_keys(e))]


def _keys(effect: Effect) -> list[str]:
    return [effect.intent.facts.key, *(effect.intent.facts.relatives or ())]


async def looked_up(database: Database, tenant: str, reference: dict[str, Any]) -> dict[str, Any]:
    """Complete a `RelativesCall.reference` with the call's arguments, result and present status."""
    run = await runs.by_uid(database, tenant, UUID(reference["uid"]))
    theirs = Ledger(database, tenant, run.uid, run.key or effects.NO_KEY)
    return reference | (await effects.of_intent(theirs, reference["seq"])).describe()
