"""Tells what the run's own effects changed from what changed while it waited.

The reads behind an approval are made again after an effect, but only once the run is seen to wait. What they
give then is the baseline for the check that follows the wait. A run that never waits makes no such read.
"""

import asyncio
import time
from dataclasses import replace

from perdure.activities.approvals import observations, used_approvals
from perdure.activities.approvals.observations import Recheck
from perdure.activities.approvals.used_approvals import UsedApproval
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import StepError
from perdure.logs import logger
from perdure.store.database import WriteConflict
from perdure.store.ledger import kinds, waits
from perdure.store.ledger.entries import Entry, of_kind

TOPIC = "own_change"
# A baseline that is read later than this after the effect, as on a frozen worker, could blame the effect for
# anyone's change.
_BASELINE_DEADLINE_SECONDS = 10
# How long to wait for another branch's effect, and then for its baseline, before deciding that it did not
# cause a change.
_EFFECT_SECONDS, _BASELINE_SECONDS = 30, 1.5
MOST_RECHECKS = 5
_MOST_AT_ONCE = 500


async def before_wait(ctx: ActivityContext) -> None:
    """Record a baseline for each covering approval, if the run has made an effect since the last one.

    Call this before a wait is recorded, so that whoever sees the wait also sees the baseline.
    """
    # A VM worker has no app code to read with.
    if ctx.undoing or ctx.plan.pipeline not in ctx.runtime.app.pipelines:
        return
    if not (approvals := await used_approvals.covering(ctx)):
        return
    known = await used_approvals.waits_since(ctx, approvals)
    for each in approvals:
        # After a wait with no check since, a change may be anyone's.
        if not each.waited(known) and await waits.acted_after(ctx.ledger, each.last_reading.seq):
            try:
                await _record_baseline(each)
            except WriteConflict:
                logger.debug("Another step wrote to the approval first, so no baseline is recorded here.")


async def after_effect(ctx: ActivityContext, completion: Entry) -> None:
    """Record baselines at once if another step is waiting, or has just woken, under the same approvals."""
    if not (approvals := await used_approvals.covering(ctx)):
        return
    known = await used_approvals.waits_since(ctx, approvals)
    for each in approvals:
        while known.waiting or each.waited(known):
            if (await ctx.ledger.now() - completion.at).total_seconds() > _BASELINE_DEADLINE_SECONDS:
                logger.warning("Too long has passed since the effect, so no baseline is recorded for it.")
                return
            try:
                await _record_baseline(each)
                break
            except WriteConflict:
                logger.debug("Another step wrote to the approval first, so it is read again.")
                each = await used_approvals.of_step(ctx, each.stream.position)


async def _record_baseline(approval: UsedApproval) -> None:
    """Make the approval's reads again, and record their results as its baseline."""
    ctx, stream = approval.ctx, approval.stream
    if approval.lapse or not (expected := await approval.expected(await approval.request())):
        return
    try:
        rechecks = await observations.recheck(ctx, expected)
    except StepError:
        # This worker's code can't make the read. The check after the wait will say so.
        logger.info("The reads behind the approval of %s can't be made again on this worker.", ctx.path)
        return
    changed = [each for each in rechecks if each.changed and each.result.outcome == "ok"]
    results = [
        replace(each.new_entry(ctx, stream.position, was=each.seen.entry.seq), topic=TOPIC)
        for each in changed
    ]
    async with ctx.ledger.locked() as ledger:
        entries = await ctx.commit(results, stream, ledger) if results else []
        replaced = {entry.facts.was: entry.seq for entry in of_kind(entries, kinds.Observation)}
        seen = [replaced.get(each.entry.seq, each.entry.seq) for each in expected]
        await ctx.commit([ctx.new_entry(kinds.Baseline(seen=seen))], stream, ledger)


async def unexplained(ctx: ActivityContext, changed: list[Recheck]) -> list[Recheck]:
    """The changes that remain after those which the run's own effects made under other approvals."""
    if not changed:
        return []
    first = min(each.seen.entry.seq for each in changed)
    entries = of_kind(await ctx.ledger.about(TOPIC, after=first), kinds.Observation)
    own = await observations.with_intents(ctx, entries)
    earlier = {entry.seq: entry for entry in await ctx.ledger.numbered([each.facts.was for each in entries])}
    before = {entry.seq: earlier[entry.facts.was] for entry in entries}
    left = []
    for recheck in changed:
        expected = recheck.seen
        for change in own:
            same_read = (change.tool, change.intent.hash) == (expected.tool, expected.intent.hash)
            if same_read and before[change.entry.seq].value.same(expected.entry.value):
                expected = replace(expected, entry=change.entry)
        if expected is recheck.seen or await observations.differs(ctx, expected, recheck.result):
            left.append(replace(recheck, seen=expected))
    return left


async def wait_for_other_effects(ctx: ActivityContext) -> bool:
    """Wait until other effects have ended and had time to record a baseline. False if there were none."""
    deadline, waited = time.monotonic() + _EFFECT_SECONDS, False
    while time.monotonic() < deadline and await _effect_under_way(ctx):
        waited = True
        await asyncio.sleep(0.1)
    return waited


async def _effect_under_way(ctx: ActivityContext) -> bool:
    """Whether another effect is under way, or ended so recently that its baseline may be yet to come."""
    intents = await ctx.ledger.latest("effect", _MOST_AT_ONCE, bodies=False)
    positions = {intent.position for intent in intents} - {ctx.position}
    entries = await ctx.ledger.at(positions, bodies=False)
    last = {entry.position: entry for entry in entries if entry.kind != "progress"}
    now = await ctx.ledger.now()
    return any(
        (now - entry.at).total_seconds()
        < (_EFFECT_SECONDS if entry.kind in ("intent", "retry") else _BASELINE_SECONDS)
        for entry in last.values()
        if entry.kind in ("intent", "retry", "completion", "write")
    )
