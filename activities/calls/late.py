"""Records the result of an attempt that was superseded, or given up on, while its call was under way."""

import asyncio
from dataclasses import replace
from functools import partial

from perdure.activities.core import waking
from perdure.activities.core.context import ActivityContext
from perdure.activities.usercode.calling import Result
from perdure.logs import logger
from perdure.store import outages
from perdure.store.ledger import effects, kinds, outside
from perdure.store.ledger.entries import Entry, of_kind


async def record_when_done(ctx: ActivityContext, attempt: Entry, work: "asyncio.Task[Result]") -> None:
    """Wait for a function that was given up on, and record its result."""
    result = await work
    await outages.outlast(partial(record, ctx, attempt, result), f"A late result in the run {ctx.run.id!r}")


async def record(ctx: ActivityContext, attempt: Entry, result: Result) -> None:
    """Record a late result. `attempt` is the `intent` or `retry` entry that began the attempt.

    An error is not recorded, since it says nothing about whether the call happened.
    """
    if result.outcome not in ("ok", "refused"):
        return
    async with ctx.ledger.locked() as ledger:
        first = attempt.facts.intent if isinstance(attempt.facts, kinds.Retry) else attempt.seq
        intent = (await ledger.numbered([first]))[0].expect(kinds.Intent)
        effect, call = await effects.of_call(ledger, intent)
        if any(
            e.facts.attempt == attempt.seq and e.facts.outcome == result.outcome
            for e in of_kind(call.entries, kinds.Report)
        ):
            # An earlier commit went through, though its answer was lost.
            return
        # The result of a call that changes nothing is kept only if its step still waits for it. Otherwise a
        # step that is slower than the takeover would pass from worker to worker for ever.
        awaited = (
            result.outcome == "ok" and call.state.status == "in_doubt" and not call.last(kinds.Completion)
        )
        if intent.topic != "effect" and (intent.undone or not awaited):
            return
        facts = kinds.Late(intent=intent.seq, attempt=attempt.seq, outcome=result.outcome)
        late_entry = replace(intent.follow(facts, result.stored), position=effects.later_position(intent))
        recorded = await outside.record(ledger, effect, call, late_entry)
    logger.warning("A late result of %s (entry %d) is recorded.", intent.facts.tool, intent.seq)
    # If this worker dies before these signals are sent, the janitor sends them.
    if recorded.wakes_run:
        ctx.runtime.keep_running("wake a run", partial(waking.run, ctx.runtime, ctx.tenant, ctx.run.id))
    if recorded.moves_debts:
        ctx.runtime.keep_running("wake a run's debts", partial(waking.debts, ctx.runtime, ctx.ledger))
