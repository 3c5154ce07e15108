"""Skips an item of an Each, or a task of a Team, that has failed."""

from perdure.activities.core.context import ActivityContext
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.messages.inputs import LeaveInput
from perdure.messages.positions import split_path
from perdure.messages.requests import request_kind
from perdure.store.ledger import effects, kinds, requests, runs
from perdure.store.ledger.entries import Entry, Stream, void


async def skip(ctx: ActivityContext, stream: Stream) -> outcomes.Outcome:
    """Mark an item as failed. The run goes on, so what the item's other branches waited for is withdrawn."""
    failed = ctx.input_as(LeaveInput)
    why = [failed.failure or ""]
    for entry in await ctx.ledger.numbered([failed.failure_entry]) if failed.failure_entry else ():
        if entry.kind == "failure" and entry.agent and await _budget_is_spent(ctx):
            # That is the run's failure, not the item's: skipping would drop every item that is left.
            return outcomes.Failed(message=why[0], entry=entry.seq)
        if entry.kind in ("decision", "expired") and not _is_inside(ctx, entry):
            # A check or an approval from before the item was asked about again, and it binds all the items.
            return outcomes.Rejected(message=why[0], entry=entry.seq)
        if entry.kind == "decision":
            why.append(f"By {entry.payload['by']}. {entry.payload['reason']}".strip())
        elif entry.payload:
            why.append(str(entry.payload))

    async with ctx.ledger.locked() as ledger:
        entries = [
            void(request.entry, f"{ctx.path} failed")
            for request in await requests.of_run(ledger, "open", "approved")
            if _is_inside(ctx, request.entry) and not request_kind(request.kind).lasting
        ]
        # The undo of an earlier pass's effect goes on, whatever becomes of the item.
        waits = [entry for entry in await runs.waits(ledger) if effects.UNDO not in entry.position]
        entries += [entry.follow(kinds.Continued()) for entry in waits if _is_inside(ctx, entry)]
        done = ctx.new_entry(kinds.Done(failed=True), " ".join(why), topic="done", position=ctx.path)
        await ctx.commit([*entries, done], stream, ledger)
    logger.warning("The item failed, and is skipped.")
    return outcomes.Done()


def _is_inside(item: ActivityContext, entry: Entry) -> bool:
    name, scope = split_path(entry.step or "")
    node = item.plan.steps.get(name)
    return bool(node and item.name in node.within and scope.startswith(item.scope))


async def _budget_is_spent(ctx: ActivityContext) -> bool:
    run, pipeline = await runs.current(ctx.ledger), ctx.pipeline
    budgets = ((run.turns, pipeline.max_turns), (run.tokens, pipeline.max_tokens))
    return any(budget and spent >= budget for spent, budget in budgets)
