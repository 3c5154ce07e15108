"""The effects that a run rests on, and whether any of them has been undone, by it or by a relative.

A run rests on each live effect in its ledger, inherited ones included. It also rests on each that it has
kept: one that was rolled back, or a relative's, which a step or an agent took as made.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from uuid import UUID

from perdure.errors import Conflict
from perdure.protocol.debts import Duty, Footing
from perdure.store.ledger import Ledger, effects, kinds
from perdure.store.ledger.effects import Effect
from perdure.store.ledger.entries import Entry, of_kind

# The topic of `Kept` entries.
KEPT = "kept"
# Every effect in the run's family whose undo is owed or has begun. A rehearsal can ship nothing.
_UNDOING = """
    WITH family AS (
        SELECT uid, id, key, inherited FROM runs WHERE uid = $1
        UNION SELECT o.uid, o.id, o.key, o.inherited FROM runs own, runs o
        WHERE own.uid = $1 AND o.family = own.family)
    SELECT uid, id, key, effect, (SELECT facts->>'key' FROM ledger WHERE run = uid AND seq = effect) AS call
    FROM family, LATERAL (
        SELECT effect FROM debts WHERE run = uid
        UNION SELECT substr(position, 7)::bigint FROM ledger
        WHERE run = uid AND position > '!undo:' AND position < '!undo;' AND kind = 'intent') AS undoing
    WHERE effect > inherited AND ($2 OR NOT (SELECT rehearsal FROM runs WHERE uid = $1))"""


@dataclass(frozen=True)
class Obstacle:
    """An effect that the run rests on, and that is undone or whose undo is owed."""

    effect: Effect
    footing: Footing
    # The id of the relative that made it, if the run did not.
    relative: str | None

    @property
    def text(self) -> str:
        call = f"The call of {self.effect.tool} (entry {self.effect.intent.seq})"
        by = f" by the run {self.relative!r}" if self.relative else ""
        if self.footing is Footing.UNDONE:
            return f"{call} was undone{by}, so the run can't go on from after it."
        return f"{call} is to be undone{by}. The run can go on from it only if that undo is written off."


def keeping(kept: Iterable[Effect]) -> list[kinds.Kept]:
    """Return the facts, if any, that a position records before its result to take these effects as made."""
    keys = [effect.key for effect in kept if effect.key]
    return [kinds.Kept(keys=keys)] if keys else []


async def keys_rested_on(ledger: Ledger, intents: Iterable[Entry], gone: Collection[int] = ()) -> set[str]:
    """Return the keys of the live calls among `intents`, and of all effects that the run has kept.

    The entries in `gone` are about to be cut, and count as rolled back.
    """
    marks = [
        entry
        for entry in of_kind(await ledger.about(KEPT, bodies=False), kinds.Kept)
        if entry.seq not in gone
    ]
    keys = {key for mark in marks for key in mark.facts.keys}
    cut = []
    for intent in of_kind(intents, kinds.Intent):
        if not intent.facts.key:
            continue
        if intent.undone or intent.seq in gone:
            cut.append(intent)
        else:
            keys.add(intent.facts.key)
    # Release 0.1.0 wrote no `kept` entry, only a completion with that outcome at the same step.
    marked = {mark.position for mark in marks}
    positions = {intent.position for intent in cut} - marked
    for entry in of_kind(await ledger.at(positions, bodies=False), kinds.Completion) if positions else ():
        if entry.facts.outcome == "kept" and entry.seq not in gone:
            undos = await ledger.at([effects.undo_position(each.seq) for each in cut], bodies=False)
            before = {each.position for each in undos if each.kind == "intent" and each.seq < entry.seq}
            keys |= {
                intent.facts.key
                for intent in cut
                if intent.position == entry.position and effects.undo_position(intent.seq) not in before
            }
    return keys


async def obstacle(ledger: Ledger, *, lock: bool = False) -> Obstacle | None:
    """Return an effect that keeps the run from going on, if there is one, preferring one that is undone.

    With `lock`, no relative can open a debt until the transaction ends.
    """
    if lock:
        async with ledger.session() as connection:
            await connection.execute("SELECT lock_family($1)", ledger.run)
    found = await _obstacles(ledger, (), rehearsals_too=False)
    return next((each for each in found if each.footing is Footing.UNDONE), found[0] if found else None)


async def require_firm(ledger: Ledger, advice: str, gone: Collection[int] = ()) -> None:
    """Refuse a retry, a rollback or a fork that would go on from an effect which is undone or about to be.

    An undo that has failed may yet be written off, so it causes no refusal: the run waits for it instead.
    """
    for each in await _obstacles(ledger, gone, rehearsals_too=True):
        if each.footing is Footing.UNDONE or each.effect.duty is not Duty.ASK:
            raise Conflict(f"{each.text} {advice}")


async def _obstacles(ledger: Ledger, gone: Collection[int], rehearsals_too: bool) -> list[Obstacle]:
    async with ledger.session() as connection:
        rows = await connection.fetch(_UNDOING, ledger.run, rehearsals_too)
    if not rows:
        return []
    same_numbers = await ledger.numbered({row["effect"] for row in rows}, bodies=False)
    keys = await keys_rested_on(ledger, same_numbers, gone)
    makers: dict[tuple[UUID, str, bytes | None], list[int]] = defaultdict(list)
    for row in rows:
        if row["call"] in keys:
            makers[row["uid"], row["id"], row["key"]].append(row["effect"])
    found = []
    for (uid, run_id, key), seqs in makers.items():
        theirs = replace(ledger, run=uid, key=key or effects.NO_KEY)
        for effect in await effects.with_status(
            theirs, await theirs.numbered(seqs, bodies=False), bodies=False
        ):
            footing = effect.footing
            # An erased run will settle nothing more.
            if key is None and footing is Footing.OWED:
                footing = Footing.FIRM if effect.undo_state.status == "not_happened" else Footing.UNDONE
            if footing is not Footing.FIRM:
                found.append(Obstacle(effect, footing, None if uid == ledger.run else run_id))
    return found


async def left_behind(ledger: Ledger) -> list[Effect]:
    """Return the rolled-back effects that the run has neither kept nor repeated since."""
    made = await effects.of_run(ledger)
    keys = await keys_rested_on(ledger, [effect.intent for effect in made])
    repeated = {effect.intent.facts.repeats for effect in made if not effect.intent.undone}
    return [e for e in made if e.intent.undone and e.key not in keys and e.intent.seq not in repeated]
