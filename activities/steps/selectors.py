"""Runs the function that steers a step: an Each's `over`, a Choose's `by` or a Repeat's `until`."""

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.large_values import off_loop
from perdure.activities.usercode import hooks
from perdure.definitions.actions import DEFAULT_TIMEOUT
from perdure.definitions.functions import Function
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry
from perdure.values import Stored


async def select(ctx: ActivityContext, function: Function, reads: dict[str, Entry[kinds.Write]]) -> Stored:
    """Call a selector with the partitions it names, and return its value. If it raises, fail the step."""
    arguments = ctx.arguments(function, reads)
    values = await off_loop(lambda: ctx.typed_arguments(arguments), arguments.data)
    result = await hooks.run(ctx, function, values, DEFAULT_TIMEOUT)
    if result.outcome != "ok" or result.stored.problem:
        await ctx.fail(f"The function that steers {ctx.path} failed.", result.stored.problem or result.value)
    return result.stored
