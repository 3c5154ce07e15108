"""Records that a position is blocked, so that `perdure show` can say why."""

from perdure.activities.core.context import ActivityContext
from perdure.messages import outcomes
from perdure.messages.inputs import NoteInput
from perdure.store.ledger import Ledger, effects, kinds, runs
from perdure.store.ledger.entries import of_kind


async def note(ctx: ActivityContext) -> outcomes.Done:
    reason = ctx.input_as(NoteInput).reason
    facts = kinds.Blocked() if reason else kinds.Continued()
    await ctx.commit([ctx.new_entry(facts, reason or ..., position=f"!blocked:{ctx.position}")])
    return outcomes.Done()


async def clear(ledger: Ledger) -> None:
    """A new execution of the workflow finds out for itself what is still blocked."""
    blocks = [e for e in of_kind(await runs.waits(ledger), kinds.Blocked) if effects.UNDO not in e.position]
    if blocks:
        await ledger.append([entry.follow(kinds.Continued()) for entry in blocks])
