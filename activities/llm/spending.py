"""Prices each model call, and holds a call back once its run or its tenant has reached its cap.

A call may begin while what is spent, with what the calls under way may yet cost, is below the cap. So a cap
is passed by about one call, however many branches run side by side.
"""

import asyncio
from decimal import Decimal

from cachetools import LRUCache

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import StepBlocked
from perdure.activities.llm.choices import Choice
from perdure.activities.llm.prompting import BYTES_A_TOKEN
from perdure.activities.tenants import grants
from perdure.definitions import Hosted, prices
from perdure.definitions.options import seconds
from perdure.definitions.prices import in_dollars
from perdure.messages.models import TokenCounts
from perdure.store.ledger import costs, kinds

# A call that waits only for other calls looks again this often, and after so many looks gives up its slot.
_LOOK_SECONDS, _MOST_LOOKS = 0.1, 30
_BLOCKED_SECONDS = 5.0
# Models whose price was not found. A search that finds nothing is the slowest kind.
_unpriced: LRUCache[tuple[str, str, str | None], bool] = LRUCache(1024)


def cost_of(choice: Choice, counts: TokenCounts) -> Decimal | None:
    """Return what a call with these tokens costs, or None if the model's price is not known."""
    if choice.model.price:
        return choice.model.price.of(counts)
    model = (choice.name or "", choice.api, choice.base_url)
    if model in _unpriced or (cost := prices.published(*model, counts)) is None:
        _unpriced[model] = True
        return None
    return cost


def billed(choice: Choice, counts: TokenCounts, estimate: TokenCounts | None = None) -> kinds.Billed:
    """Return the facts of what a call used. `estimate` is priced if the server has counted nothing."""
    guessed = estimate if not (counts.prompt or counts.completion) else None
    used = guessed or counts
    cost = cost_of(choice, used) if used.prompt or used.completion else None
    return kinds.Billed(
        model=choice.name or "",
        api=choice.api,
        cached_tokens=counts.cached,
        cache_written_tokens=counts.cache_written,
        thinking_tokens=counts.thinking,
        cost=None if cost is None else f"{cost:f}",
        estimated=bool(guessed) and cost is not None,
    )


def of_reply(choice: Choice, counts: TokenCounts, footprint: int, written: int) -> kinds.ModelReply:
    """Return the facts of a reply of `written` characters, to a prompt of about `footprint` tokens."""
    return billed(choice, counts, TokenCounts(footprint, int(written / BYTES_A_TOKEN))).extend(
        kinds.ModelReply, tokens=counts.prompt + counts.completion or footprint, prompt_tokens=counts.prompt
    )


async def before_call(ctx: ActivityContext, choice: Choice, most: TokenCounts) -> None:
    """Set money aside for an attempt that may use up to `most`, or block the run."""
    cap, daily_cap = ctx.pipeline.max_cost, (await grants.of(ctx.runtime, ctx.tenant)).limits.cost_per_day
    if cap is None and daily_cap is None:
        return
    if (worst := cost_of(choice, most)) is None:
        whose = (
            "The pipeline has a max_cost"
            if cap is not None
            else f"The tenant {ctx.tenant!r} has a cost_per_day"
        )
        where = "Hosted" if isinstance(ctx.pipeline.code.get(ctx.name), Hosted) else "Model"
        await ctx.fail(
            f"{whose}, but the price of the model {choice.name!r} is not known. "
            f"Give it {where}(price=Price(...)), deploy, and retry the run."
        )
    timeout = seconds(choice.model.timeout, "timeout")
    for _ in range(_MOST_LOOKS):
        match await costs.hold(ctx.ledger, ctx.epoch, ctx.position, worst, timeout, cap):
            case None:
                return
            case costs.RunIsSpent(spent=spent, cap=reached):
                raise StepBlocked(
                    f"The run has spent {in_dollars(spent)}, and its max_cost is {in_dollars(reached)}. "
                    "To let it go on, raise that with `perdure cost ID --max-cost DOLLARS`."
                )
            case costs.TenantIsSpent(cap=reached, seconds_left=left):
                raise StepBlocked(
                    f"The tenant {ctx.tenant!r} has spent its {in_dollars(reached)} for today. "
                    "The run goes on at 00:00 UTC, or when the limit is raised.",
                    left,
                )
        await asyncio.sleep(_LOOK_SECONDS)
    raise StepBlocked(
        "Calls that are under way may use up the cap on cost. This one waits.", _BLOCKED_SECONDS
    )
