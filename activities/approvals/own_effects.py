"""Tells what the run's own effects changed from what changed while it waited.

The reads behind an approval are made again after an effect, but only once the run is seen to wait. What they
give then is the baseline for the check that follows the wait. A run that never waits makes no such read.
"""

import asyncio
import contextlib
import time
from dataclasses import replace

from perdure.activities import observations
from perdure.activities.approvals import given
from perdure.activities.approvals.given import Given
from perdure.activities.observations import Recheck
from perdure.activities.site import Answer, Site
from perdure.store import waits
from perdure.store.database import Moved
from perdure.store.entries import Entry

TOPIC = "own_change"
# A look that starts later than this, as on a frozen worker, could take any change for the effect's.
_PROMPT_SECONDS = 10
# How long another branch's effect, and then its look, are waited for before a change is not put down to it.
_EFFECT_SECONDS, _LOOK_SECONDS = 30, 1.5
MOST_LOOKS = 5
_MOST_AT_ONCE = 500


async def before_wait(site: Site) -> None:
    """Called before a wait is recorded, so that whoever sees the wait sees it after the look."""
    # A VM worker has no app code to read with.
    if site.undoing or site.plan.pipeline not in site.runtime.app.pipelines:
        return
    if not (approvals := await given.covering(site)):
        return
    known = await given.waits_since(site, approvals)
    for each in approvals:
        # After a wait with no check since, a change may be anyone's.
        if not each.waited(known) and await waits.acted_after(site.ledger, each.last_look.seq):
            with contextlib.suppress(Moved):
                await _look(each)


async def after_effect(site: Site, completion: Entry) -> None:
    """For another step that is waiting, or has just woken, and will check the same approvals."""
    if not (approvals := await given.covering(site)):
        return
    known = await given.waits_since(site, approvals)
    for each in approvals:
        while known.waiting or each.waited(known):
            if (await site.ledger.now() - completion.at).total_seconds() > _PROMPT_SECONDS:
                return
            try:
                await _look(each)
                break
            except Moved:
                each = await given.of_step(site, each.stream.position)


async def _look(approval: Given) -> None:
    site, stream = approval.site, approval.stream
    if approval.lapse or not (expected := await approval.expected(await approval.request())):
        return
    try:
        rechecks = await observations.recheck(site, expected)
    except Answer:
        # This worker's code can't make the read. The check after the wait will say so.
        return
    changed = [each for each in rechecks if each.changed and each.result.outcome == "ok"]
    drafts = [
        replace(
            each.draft(site, stream.position), facts=each.facts() | {"was": each.seen.entry.seq}, topic=TOPIC
        )
        for each in changed
    ]
    async with site.ledger.locked() as ledger:
        entries = await site.commit(drafts, stream, ledger) if drafts else []
        replaced = {entry.facts["was"]: entry.seq for entry in entries}
        seen = [replaced.get(each.entry.seq, each.entry.seq) for each in expected]
        await site.commit([site.draft("baseline", {"seen": seen})], stream, ledger)


async def unexplained(site: Site, changed: list[Recheck]) -> list[Recheck]:
    """Without the changes that the run's effects under other approvals were seen to make."""
    if not changed:
        return []
    entries = await site.ledger.about(TOPIC, after=min(each.seen.entry.seq for each in changed))
    own = await observations.with_intents(site, entries)
    before = {
        entry.seq: entry for entry in await site.ledger.numbered([each.facts["was"] for each in entries])
    }
    left = []
    for recheck in changed:
        expected = recheck.seen
        for change in own:
            same_read = (change.tool, change.intent.hash) == (expected.tool, expected.intent.hash)
            if same_read and before[change.entry.facts["was"]].value.same(expected.entry.value):
                expected = replace(expected, entry=change.entry)
        if expected is recheck.seen or await observations.differs(site, expected, recheck.result):
            left.append(replace(recheck, seen=expected))
    return left


async def settled(site: Site) -> bool:
    """Wait until no other effect is under way or still to be looked at. False if there was none."""
    deadline, waited = time.monotonic() + _EFFECT_SECONDS, False
    while time.monotonic() < deadline and await _busy(site):
        waited = True
        await asyncio.sleep(0.1)
    return waited


async def _busy(site: Site) -> bool:
    intents = await site.ledger.latest("effect", _MOST_AT_ONCE, bodies=False)
    positions = {intent.position for intent in intents} - {site.position}
    entries = await site.ledger.at(positions, bodies=False)
    last = {entry.position: entry for entry in entries if entry.kind != "progress"}
    now = await site.ledger.now()
    return any(
        (now - entry.at).total_seconds()
        < (_EFFECT_SECONDS if entry.kind in ("intent", "retry") else _LOOK_SECONDS)
        for entry in last.values()
        if entry.kind in ("intent", "retry", "completion", "write")
    )
