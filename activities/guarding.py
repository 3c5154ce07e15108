"""What must still hold before an effect or an approval: conflicts, undos, checks and approvals."""

from perdure.activities import asking, checks
from perdure.activities.approvals import holding
from perdure.activities.site import Answer, Site
from perdure.store.entries import Stream


async def guard(site: Site, own: Stream) -> None:
    """Returns if the step may go on. Otherwise the run waits for a person, or ends."""
    try:
        await hold_for_repairs(site)
        await checks.uphold_earlier(site)
        await holding.hold(site)
    except Answer as answer:
        # Whatever approval the step was waiting for, or had, was for other circumstances.
        why = "a check, a conflict or an earlier approval holds the run"
        if answer.outcome.state == "wait" and (void := own.withdrawal(why, site.ref.epoch)):
            await site.commit(void, own)
        raise


async def hold_for_repairs(site: Site) -> None:
    """Returns if no conflict is open, and nothing that the run rests on is undone or to be undone."""
    if await site.tail.about(site.ledger, "conflict"):
        await asking.hold_for_conflicts(site)
    if site.may_have_debts:
        await asking.hold_for_undos(site)
