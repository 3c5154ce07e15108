"""Records that a position is blocked, so that `perdure show` can say why."""

from perdure.activities.core.context import ActivityContext
from perdure.messages import outcomes
from perdure.messages.inputs import NoteInput
from perdure.store.ledger import Ledger, effects, kinds, runs
from perdure.store.ledger.entries import of_kind


async def note(ctx: ActivityContext) -> outcomes.Done:
    """Record why the position is blocked or, with no reason, that it no longer is."""
    reason = ctx.input_as(NoteInput).reason
    facts = kinds.Blocked() if reason else kinds.Continued()
    await ctx.commit([ctx.new_entry(facts, reason or ..., position=f"!blocked:{ctx.position}")])
    return outcomes.Done()


async def clear(ledger: Ledger) -> None:
    """Clear the run's recorded blocks, but for those of undos. The new pass records any that remain."""
    blocks = [e for e in of_kind(await runs.waits(ledger), kinds.Blocked) if effects.UNDO not in e.position]
    if blocks:
        await ledger.append([entry.follow(kinds.Continued()) for entry in blocks])
