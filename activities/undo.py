"""A run's own part in its undos: it opens the debts of a failure, and waits while `paying` works on them."""

from perdure.activities import asking, waking
from perdure.activities.site import Site
from perdure.messages.calls import Outcome
from perdure.protocol.debts import Duty
from perdure.store import debts, requests
from perdure.store.effects import Effect
from perdure.store.entries import RUN


async def undoable(site: Site) -> Outcome:
    """`ref.text` is `rollback` if the run is to go on, or else the status that it is ending with."""
    ref = site.ref
    async with site.ledger.locked() as ledger:
        await debts.adopt(ledger)
        if ref.text not in ("rollback", "cancelled") and not debts.winding_down(await ledger.stream(RUN)):
            await debts.wind_down(ledger, ref.text or "failed", ref.index, ref.why, ref.epoch)
    owed = await debts.open_effects(site.ledger, bodies=False)
    # A failed undo, or an effect in doubt, holds nothing up: its debt and its request outlast the run.
    due = [effect for effect in owed if effect.duty not in (Duty.AWAIT_EFFECT, Duty.ASK)]
    # Not for every open debt: each round of paying wakes the run, and the two would wake each other for ever.
    if due or (owed and await debts.any_unseen(site.ledger)):
        await waking.debts(site.runtime, site.ledger)
    if due:
        return await _waiting_for(site, due[-1])
    await _ask_about_failures(site, owed)
    if ref.text == "rollback":
        await asking.hold_for_undos(site)
    return Outcome()


async def _waiting_for(site: Site, effect: Effect) -> Outcome:
    for request in (
        await requests.open_about(site.ledger, effect.undo_call.intent) if effect.undo_call else ()
    ):
        return Outcome(state="wait", on=request.id, request=request.kind)
    return Outcome(
        state="wait", message=f"It waits for the undo of {effect.tool} (entry {effect.intent.seq})."
    )


async def _ask_about_failures(site: Site, owed: list[Effect]) -> None:
    """So that whoever sees the run end, or go on, sees these requests too."""
    for effect in owed:
        if effect.duty is Duty.ASK:
            async with site.ledger.locked() as ledger:
                await debts.review(ledger, effect.intent.seq)


async def undo(site: Site) -> Outcome:
    """For a workflow that release 0.1.0 had told to make this undo itself. It then asks `undoable` again."""
    return Outcome()
