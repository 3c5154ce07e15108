"""Begins an attempt at a model call: chooses the model, builds its prompt, and commits the intent."""

from perdure.activities.calls import attempts
from perdure.activities.core.context import ActivityContext
from perdure.activities.llm import choices, prompting, spending
from perdure.activities.llm.choices import Choice
from perdure.activities.llm.prompting import SinceLastTurn
from perdure.activities.tenants import limits
from perdure.context import conversation
from perdure.context.conversation import Conversation
from perdure.definitions import Agent
from perdure.errors import NotFound
from perdure.logs import logger
from perdure.messages.models import TokenCounts
from perdure.store.database import LedgerBehind
from perdure.store.ledger import kinds, runs
from perdure.store.ledger.entries import Entry, Stream


async def commit(
    ctx: ActivityContext, agent: Agent, stream: Stream, recent: SinceLastTurn
) -> tuple[Choice, Conversation]:
    """Build the prompt, and commit the intent or retry that records it. Returns what to send, and to whom."""
    attempt = stream.last(kinds.Attempt)
    error = stream.last(kinds.ModelError, after=attempt.seq) if attempt else None
    previous = await load_prompt(ctx, ctx.turn or 0) if attempt else recent.previous
    if attempt is None:
        await check_budgets(ctx, agent)
    elif error is None:
        assert previous
        lost = choices.at(ctx, agent, previous.rebuild.facts.choice)
        await take_over(ctx, stream, attempt, lost, previous.frame.facts.footprint)
    failed = error.facts if error and error.seq > ctx.retried_at else None
    choice = choices.following(ctx, agent, previous, failed)
    while True:
        await limits.before_model_call(ctx, choice.key_variable)
        try:
            if attempt and previous:
                overflowed = bool(failed and failed.overflow)
                prompt = await prompting.retry_prompt(ctx, agent, choice, previous, overflowed)
            else:
                prompt = await prompting.next_prompt(ctx, agent, choice, recent)
            break
        except prompting.WindowTooSmall as problem:
            choice, failed = await _pass_over(ctx, agent, choice, stream, str(problem)), None
    frame = prompt.frame if prompt else previous and previous.frame.facts
    assert frame
    most = TokenCounts(frame.footprint, prompting.reply_tokens(choice.model, choice.model.window))
    await spending.before_call(ctx, choice, most)
    scheduled = attempts.scheduled_at()
    if prompt:
        kind = kinds.RebuiltRetry if attempt else kinds.ModelIntent
        opening = ctx.new_entry(prompt.frame.extend(kind, scheduled=scheduled), prompt.payload)
    else:
        opening = ctx.new_entry(kinds.ModelRetry(scheduled=scheduled))
    entries = await ctx.commit([*(prompt.entries if prompt else ()), opening], stream)
    sent = prompting.committed(prompt, entries, previous) if prompt else previous
    assert sent
    ctx.runtime.conversations[ctx.cache_key] = sent
    return choice, sent


async def _pass_over(ctx: ActivityContext, agent: Agent, choice: Choice, stream: Stream, why: str) -> Choice:
    """Fall back from a model whose window is too small, or fail the step if no other is left."""
    if not (others := choices.untried(ctx, agent, choice, stream)):
        await ctx.fail(why)
    facts = spending.billed(choice, TokenCounts()).extend(
        kinds.ModelError, cause="window", choice=choice.index, fallback=others[0]
    )
    await ctx.commit([ctx.new_entry(facts, why)], stream)
    logger.warning("The prompt does not fit the model's window, so the agent falls back on another.")
    return choices.at(ctx, agent, others[0])


async def take_over(
    ctx: ActivityContext, stream: Stream, attempt: Entry[kinds.Attempt], choice: Choice, footprint: int
) -> None:
    """Deal with an attempt that left neither a reply nor an error. Its prompt has probably been billed."""
    attempts.yield_to_newer(attempt)
    logger.warning("This worker takes over the model call, whose last attempt left no reply.")
    errors = [
        e
        for e in stream.all(kinds.ModelError, after=ctx.retried_at)
        if e.facts.cause not in ("lost", "window")
    ]
    if len(stream.all(kinds.Attempt, after=ctx.retried_at)) - len(errors) > 2 * attempts.MAX_CRASHES:
        await ctx.fail(f"The model call of {ctx.path} was begun too many times.")
    billed = spending.billed(choice, TokenCounts(), TokenCounts(footprint))
    if billed.cost is not None and attempt.seq > max(ctx.run.inherited, ctx.retried_at):
        lost = billed.extend(kinds.ModelError, cause="lost", choice=choice.index)
        await ctx.commit(
            [ctx.new_entry(lost, "The attempt's worker stopped before the reply was recorded.")], stream
        )


async def check_budgets(ctx: ActivityContext, agent: Agent) -> None:
    advice = "Raise it, deploy, and retry the run."
    if (ctx.turn or 0) >= agent.max_turns:
        await ctx.fail(f"{ctx.path} gave no answer within its max_turns of {agent.max_turns}. {advice}")
    pipeline = ctx.pipeline
    if pipeline.max_turns or pipeline.max_tokens:
        run = await runs.current(ctx.ledger)
        for name, spent, budget in (
            ("turns", run.turns, pipeline.max_turns),
            ("tokens", run.tokens, pipeline.max_tokens),
        ):
            if budget and spent >= budget:
                await ctx.fail(f"The run has spent {spent} {name}, and its max_{name} is {budget}. {advice}")


async def load_prompt(ctx: ActivityContext, turn: int) -> Conversation:
    try:
        return await conversation.load(ctx.ledger, ctx.path, turn)
    except NotFound:
        raise LedgerBehind(f"the ledger has no turn {turn}") from None
