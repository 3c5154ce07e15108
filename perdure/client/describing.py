"""Builds the client's records of effects, adding what related runs have done since."""

from perdure.client.records import Effect, RunDetails
from perdure.store.ledger import Ledger, debts, effects, footing, relatives, runs


async def effects_of(ledger: Ledger) -> list[Effect]:
    """Return a run's effects, each with the run that made it and the relatives that rest on it."""
    run, found = await runs.current(ledger), await effects.of_run(ledger)
    resting = {
        run_id: await footing.keys_rested_on(theirs, await theirs.about("effect", bodies=False))
        for run_id, theirs in (await relatives.real(ledger)).items()
    }
    return [
        Effect(
            **each.describe(),
            run=each.inherited_from or run.id,
            shared_with=[id for id, keys in resting.items() if each.key in keys or id == each.inherited_from],
        )
        for each in found
    ]


async def add_effects(details: RunDetails, run: runs.Run, ledger: Ledger) -> None:
    """Fill in `details.debts` and `details.not_undone`."""
    details.debts = [Effect(**effect.describe()) for effect in await debts.open_effects(ledger)]
    if run.epoch or details.debts or run.status in ("cancelled", "failed", "rejected"):
        left = [e for e in await effects.of_run(ledger) if e.stands and not e.inherited_from]
        shown = [e for e in left if e.intent.undone or e.undo or run.status == "cancelled"]
        details.not_undone = [Effect(**effect.describe()) for effect in shown]
