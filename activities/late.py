"""The result of an attempt that was superseded, or given up on, while its call was under way."""

import asyncio
from dataclasses import replace
from functools import partial

from perdure.activities import waking
from perdure.activities.calling import Result
from perdure.activities.site import Site
from perdure.store import effects, outages, outside
from perdure.store.entries import Entry


async def record_when_done(site: Site, attempt: Entry, work: "asyncio.Task[Result]") -> None:
    result = await work
    await outages.outlast(partial(record, site, attempt, result), f"A late result in the run {site.run.id!r}")


async def record(site: Site, attempt: Entry, result: Result) -> None:
    """`attempt` is its `intent` or `retry` entry. An error says nothing of what happened, and is left out."""
    if result.outcome not in ("ok", "refused"):
        return
    async with site.ledger.locked() as ledger:
        [intent] = await ledger.numbered([attempt.facts.get("intent", attempt.seq)])
        effect, call = await effects.of_call(ledger, intent)
        if any(
            e.facts.get("attempt") == attempt.seq and e.facts["outcome"] == result.outcome
            for e in call.entries
        ):
            # An earlier commit went through, though its answer was lost.
            return
        # A call that changes nothing is of use only to a step that still waits for it. Without this result,
        # a step that outlasts its takeover each time would pass from worker to worker for ever.
        awaited = result.outcome == "ok" and call.state.status == "in_doubt" and not call.last("completion")
        if intent.topic != "effect" and (intent.undone or not awaited):
            return
        facts = {"intent": intent.seq, "attempt": attempt.seq, "outcome": result.outcome}
        draft = replace(intent.follow("late", facts, result.stored), position=effects.aftermath(intent))
        recorded = await outside.record(ledger, effect, call, draft)
    # If this worker dies first, a sweep finds both.
    if recorded.wakes_run:
        site.runtime.keep_running(
            "wake a run", partial(waking.run, site.runtime, site.ref.tenant, site.run.id)
        )
    if recorded.moves_debts:
        site.runtime.keep_running("wake a run's debts", partial(waking.debts, site.runtime, site.ledger))
