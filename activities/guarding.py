"""What must still hold before an effect or an approval: conflicts, checks and approvals."""

from perdure.activities import asking, checks
from perdure.activities.approvals import holding
from perdure.activities.site import Answer, Site
from perdure.store.entries import Stream


async def guard(site: Site, own: Stream) -> None:
    """Returns if the step may go on. Otherwise the run waits for a person, or ends."""
    try:
        if await site.tail.about(site.ledger, "conflict"):
            await asking.hold_for_conflicts(site)
        await checks.uphold_earlier(site)
        await holding.hold(site)
    except Answer as answer:
        # Whatever approval the step was waiting for, or had, was for other circumstances.
        why = "a check, a conflict or an earlier approval holds the run"
        if answer.outcome.state == "wait" and (void := own.withdrawal(why, site.ref.epoch)):
            await site.commit(void, own)
        raise
