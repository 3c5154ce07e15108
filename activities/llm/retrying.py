"""Records a failed model call, and chooses between a wait, a changed request, another model and the end."""

import random
from dataclasses import replace

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import try_again
from perdure.activities.llm import choices, forms, spending
from perdure.activities.llm.choices import Choice
from perdure.activities.llm.providers.failures import ProviderError
from perdure.activities.usercode import calling
from perdure.context.conversation import Conversation
from perdure.definitions import Agent
from perdure.logs import logger
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, Stream

# Where no other model is left, rate limits use up one retry for each minute that they last.
_RATE_LIMIT_SECONDS = 60
_LONGEST_RATE_LIMIT_PAUSE = 10.0
# A model that asks for a longer wait than this is passed over, if there is another.
_LONGEST_WAIT_WITH_FALLBACK = 60.0
# How often a smaller prompt is tried for a refusal that gives no cause.
_MOST_GUESSES = 4
_USUAL_MOST_TOOLS = 128


async def after_error(
    ctx: ActivityContext,
    agent: Agent,
    choice: Choice,
    stream: Stream,
    sent: Conversation,
    error: ProviderError,
) -> None:
    """Record the error. Returns if the next attempt is due at once; otherwise raises, to wait or to fail."""
    earlier = [
        e for e in stream.all(kinds.ModelError, after=ctx.retried_at) if e.facts.choice == choice.index
    ]
    others = choices.untried(ctx, agent, choice, stream)
    facts = spending.billed(choice, error.counts).extend(
        kinds.ModelError,
        spent_prompt_tokens=error.counts.prompt,
        spent_completion_tokens=error.counts.completion,
        cause=error.cause,
        choice=choice.index,
    )
    summary, pause = error.summary, None
    if _has_too_many_tools(sent, error):
        summary += (
            f" The agent has {len(sent.setup['tools'])} tools, and most servers take {_USUAL_MOST_TOOLS}."
        )
    else:
        facts = _with_remedy(facts, choice, sent, error, earlier)
    if error.cause in ("transient", "rate_limit"):
        pause = _pause(choice, stream, error, earlier, bool(others))
    if facts.avoid == "files" and others:
        # A model that can see the files is better than this one without them.
        facts = replace(facts, avoid=None)
    mended = facts.overflow or facts.avoid
    if pause is None and not mended and others:
        facts = replace(facts, fallback=others[0])
    [entry] = await ctx.commit([ctx.new_entry(facts, f"{summary} {error.detail}".strip())], stream)
    if pause is not None:
        raise try_again(f"{summary} See ledger entry {entry.seq}.", pause)
    if facts.overflow:
        logger.info("The prompt was too long for the model, or may have been. It is rebuilt smaller.")
    elif facts.avoid:
        logger.info("The model server refused the request, which is sent again without %s.", facts.avoid)
    elif others:
        logger.warning("%s The agent falls back on model %d of its list.", summary, others[0] + 1)
    else:
        await ctx.fail(f"{ctx.path}: {summary}", error.detail or None)


def _has_too_many_tools(sent: Conversation, error: ProviderError) -> bool:
    many = len(sent.setup.get("tools", ())) > _USUAL_MOST_TOOLS
    return (
        many
        and error.cause in ("bad_request", "overflow")
        and ("tool" in error.said or "function" in error.said)
    )


def _with_remedy(
    facts: kinds.ModelError,
    choice: Choice,
    sent: Conversation,
    error: ProviderError,
    earlier: list[Entry[kinds.ModelError]],
) -> kinds.ModelError:
    """Add what the next attempt should change, if anything could help."""
    if error.cause == "overflow":
        return replace(facts, overflow=True)
    if error.cause != "bad_request":
        return facts
    if form := forms.to_avoid(choice, sent, error):
        return replace(facts, avoid=form)
    if error.has_code:
        return facts
    # The cause is unknown, and a refused request costs nothing. What loses least is tried first.
    if form := forms.first_used(choice, sent, "json_schema", "user_after_tool"):
        return replace(facts, avoid=form)
    guesses = sum(each.facts.overflow and each.facts.cause == "bad_request" for each in earlier)
    if guesses < _MOST_GUESSES and forms.may_have_overflowed(sent):
        return replace(facts, overflow=True)
    return replace(facts, avoid=forms.first_used(choice, sent, "files"))


def _pause(
    choice: Choice,
    stream: Stream,
    error: ProviderError,
    earlier: list[Entry[kinds.ModelError]],
    has_fallback: bool,
) -> float | None:
    """The seconds until the model is tried again, or None if it is out of retries."""
    # Entries of release 0.1.0 have no cause.
    failures = sum(each.facts.cause in ("transient", "") and not each.facts.overflow for each in earlier)
    limited = [each for each in earlier if each.facts.cause == "rate_limit"]
    used = len(limited)
    if limited and not has_fallback:
        used = min(int((stream.entries[-1].at - limited[0].at).total_seconds() / _RATE_LIMIT_SECONDS), used)
    if failures + used >= choice.model.retries:
        return None
    if error.retry_after and has_fallback and error.retry_after > _LONGEST_WAIT_WITH_FALLBACK:
        return None
    if error.cause == "rate_limit":
        pause = max(error.retry_after or 0, min(calling.backoff(len(limited) + 1), _LONGEST_RATE_LIMIT_PAUSE))
    else:
        pause = error.retry_after or calling.backoff(failures + 1)
    # Without jitter, all the runs that one outage has stopped would come back at the same moment.
    return round(pause + random.uniform(0, min(pause / 4, 30)), 2)
