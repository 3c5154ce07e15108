"""Makes and records a hosted loop's model calls. The framework's own model sends each."""

import asyncio
import contextvars
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NoReturn

from perdure.activities.calls import attempts, constraints
from perdure.activities.core import faults
from perdure.activities.core.carrying import Carrier
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import Handled, taken_over, try_again
from perdure.activities.hosted.loop import Loop, ModelFailure
from perdure.activities.llm import intents, prompting, requesting, spending
from perdure.activities.llm.choices import Choice
from perdure.activities.llm.model import record_reply
from perdure.activities.llm.streaming import DraftWriter
from perdure.activities.run_or_replay import run_or_replay
from perdure.activities.tenants import limits
from perdure.activities.usercode import calling
from perdure.context import parts, registry
from perdure.context.hosted import Sent, sent_at
from perdure.definitions import Model
from perdure.frameworks import interface
from perdure.frameworks.interface import ModelCall, ToolCall
from perdure.messages import outcomes
from perdure.messages.activities import Activity
from perdure.messages.models import TokenCounts
from perdure.messages.outcomes import Outcome
from perdure.messages.positions import position_of
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, NewEntry, Stream, of_kind

# The key of a reply's payload that has the framework's own form of it.
OWN = "hosted"
_TRANSIENT_STATUSES = (408, 409, 429)
_LONGEST_DETAIL = 4000


@dataclass
class Conversation:
    """Where one lane stands."""

    lane: str
    carrier: Carrier
    # How many replies it has had, and the turn of the last.
    number: int = 0
    turn: int | None = None
    # That turn's prompt and its size in bytes, if this pass has sent it.
    sent: tuple[int, Sent, int] | None = None
    # A framework may give up on an attempt and ask again, while that attempt goes on.
    attempting: asyncio.Lock = field(default_factory=asyncio.Lock)
    call_ids: set[str] = field(default_factory=set)
    edits: list[tuple[ToolCall, Entry]] = field(default_factory=list)


async def attempt(
    loop: Loop, talk: Conversation, call: ModelCall, variables: contextvars.Context
) -> Outcome | Exception:
    """Make one attempt at the lane's next model call. Returns the model's error, if it raised one."""
    loop.hosted.check_provider_tools(call.provider_tools)
    with ExitStack() as held, ExitStack() as numbering:
        await talk.attempting.acquire()
        held.callback(talk.attempting.release)
        if (turn := loop.record.turn_of(talk.lane, talk.number)) is None:
            await loop.numbering.acquire()
            numbering.callback(loop.numbering.release)
            turn = loop.record.next_turn
        at = loop.ctx.input.at_step(loop.ctx.path).replace(
            turn=turn, clock=loop.ctx.clock or loop.ctx.input.clock
        )
        loop.failures.pop(at.position, None)
        handler = partial(_call, loop, talk, call, variables, numbering.close)
        outcome = await run_or_replay(loop.ctx.runtime, Activity.MODEL, handler, at, talk.carrier)
    loop.ctx.clock = max(loop.ctx.clock, outcome.clock)
    return failure.error if (failure := loop.failures.get(at.position)) else outcome


async def _call(
    loop: Loop,
    talk: Conversation,
    call: ModelCall,
    variables: contextvars.Context,
    numbered: Callable[[], None],
    ctx: ActivityContext,
) -> Handled:
    [stream] = await ctx.tail.streams(ctx.ledger, ctx.position)
    frame, turn = stream.last(kinds.HostedFrame), ctx.turn or 0
    if frame and (frame.facts.lane, frame.facts.number) != (talk.lane, talk.number):
        raise taken_over()
    if stream.last(kinds.ModelReply):
        loop.record.add(stream)
        return outcomes.Done()
    params = {"max_tokens": call.max_tokens}
    model = Model(call.model, base_url=call.base_url, params=params, price=loop.hosted.price_of(call.model))
    choice = Choice(model, call.model, call.api)
    notes, upto = await _notes(ctx, talk)
    frame = await _begin(ctx, loop, talk, call, choice, stream, notes, upto)
    loop.record.add(stream)
    numbered()
    draft = DraftWriter(ctx, stream.token) if loop.hosted.stream and not talk.lane else None
    added = interface.Additions(
        notes,
        requesting.headers_of(ctx),
        draft.add if draft else None,
        lambda given: requesting.unique_id(given, f"{ctx.key()}.{len(talk.call_ids)}", talk.call_ids),
    )
    try:
        loop.enter(variables)
        try:
            reply = await call.send(added)
        except Exception as error:
            cause = "transient" if _is_transient(error) else "fatal"
            failed = spending.billed(choice, TokenCounts()).extend(kinds.ModelError, cause=cause)
            await ctx.commit([ctx.new_entry(failed, _detail(error))], stream)
            loop.failures[ctx.position] = ModelFailure(turn, error)
            return outcomes.Done()
        faults.reach("after_model_reply", ctx.input, ctx.name)
        calls = [{"id": id, "name": name, "arguments": arguments} for id, name, arguments in reply.calls]
        payload = {"content": reply.text, "calls": calls, OWN: reply.own}
        payload |= {"thinking": reply.thinking} if reply.thinking else {}
        written = len(reply.text or "") + len(reply.thinking) + sum(len(each[2]) for each in reply.calls)
        facts = spending.of_reply(choice, reply.counts, frame.facts.footprint, written)
        await record_reply(ctx, stream, ctx.new_entry(facts, payload), may_hold=not draft)
    finally:
        if draft:
            draft.close()
    positions = [position_of(ctx.path, turn, index) for index in range(len(calls))]
    ctx.tail.replied(stream, positions, position_of(ctx.path, turn + 1))
    if await constraints.missed(ctx, stream):
        why = "A person added a constraint while this reply was written, so the model is asked again."
        await ctx.commit([ctx.new_entry(kinds.Invalid(count=1), why)], stream)
        loop.record.add(stream)
    return outcomes.Done()


async def _notes(ctx: ActivityContext, talk: Conversation) -> tuple[str, int]:
    """What Perdure adds to the agent's instructions, and the last notice that this takes into account."""
    rules = await ctx.tail.about(ctx.ledger, registry.TOPIC)
    notices = await ctx.tail.about(ctx.ledger, "notice")
    active = registry.active(registry.fold(ctx.run.constraints, rules), ctx.name, ctx.path)
    lines = ["Keep to these constraints:", *(rule.line() for rule in active)] if active else []
    lines += [each.payload for each in of_kind(notices, kinds.Rewound) if each.facts.sandbox == ctx.sandbox]
    lines += [prompting.edit_note(call.name, call.id, edit) for call, edit in talk.edits]
    return "\n".join(lines), max((each.seq for each in (*rules, *notices)), default=0)


async def _begin(
    ctx: ActivityContext,
    loop: Loop,
    talk: Conversation,
    call: ModelCall,
    choice: Choice,
    stream: Stream,
    notes: str,
    upto: int,
) -> Entry[kinds.HostedFrame]:
    """Apply the limits, and commit the intent or retry that records the prompt."""
    last = stream.last(kinds.HostedFrame)
    if last is None:
        await intents.check_budgets(ctx, loop.hosted)
    elif not stream.last(kinds.ModelError, after=last.seq):
        await intents.take_over(ctx, stream, last, choice, last.facts.footprint)
    await limits.before_model_call(ctx, None)
    prompt = call.prompt()
    instructions = f"{prompt.instructions}\n\n{notes}".strip()
    sent = Sent(prompt.messages, {"model": call.model, "instructions": instructions, "tools": prompt.tools})
    if not talk.sent or talk.sent[0] != talk.turn:
        before = sent_at(talk.turn, loop.record.stream)
        talk.sent = talk.turn or 0, before, _size(before.messages, before.setup)
    _, before, size = talk.sent
    keeps = sent.shared_with(before)
    same_setup = sent.setup == before.setup and not stream.last(kinds.Setup)
    grown = same_setup and keeps == len(before.messages)
    size = size + _size(sent.messages[keeps:]) if grown else _size(sent.messages, sent.setup)
    footprint = int(size / prompting.BYTES_A_TOKEN)
    most = TokenCounts(footprint, prompting.reply_tokens(choice.model, choice.model.window))
    await spending.before_call(ctx, choice, most)
    facts = kinds.HostedFrame(
        turn=ctx.turn or 0,
        base=0,
        upto=upto,
        footprint=footprint,
        scheduled=attempts.scheduled_at(),
        lane=talk.lane,
        number=talk.number,
        size=call.size,
        follows=talk.turn,
        keeps=keeps,
    )
    entries = [] if loop.record.has_begun else [_start(ctx, choice)]
    entries += [] if same_setup else [ctx.new_entry(kinds.Setup(), sent.setup)]
    entries.append(
        ctx.new_entry(facts.extend(kinds.HostedRetry if last else kinds.HostedIntent), sent.messages[keeps:])
    )
    frame = (await ctx.commit(entries, stream))[-1].expect(kinds.HostedFrame)
    talk.sent = facts.turn, sent, size
    return frame


def _size(*data: object) -> int:
    return len(parts.wire(data))


def _start(ctx: ActivityContext, choice: Choice) -> NewEntry:
    """The entry by which a run is known to have begun this agent. The framework sees to its context."""
    facts = kinds.Rebuild(
        reason="start", ceiling=0, room=0, rate=0, window=0, declared=0, left_out=0, visible_from=None
    )
    return ctx.new_entry(replace(facts, api=choice.api), topic="agent")


def _is_transient(error: Exception) -> bool:
    for each in interface.causes(error):
        if isinstance(status := getattr(each, "status_code", None), int):
            return status >= 500 or status in _TRANSIENT_STATUSES
    return interface.lost_contact(error)


def _detail(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:_LONGEST_DETAIL]


async def give_up(loop: Loop, failure: ModelFailure) -> NoReturn:
    """After a model's error that the framework did not mend, have the activity tried again, or fail."""
    errors = loop.record.stream(failure.turn).all(kinds.ModelError, after=loop.ctx.retried_at)
    summary = f"The model call of {loop.ctx.path} failed with {type(failure.error).__name__}."
    if errors[-1].facts.cause == "transient" and len(errors) <= Model.retries:
        raise try_again(f"{summary} See ledger entry {errors[-1].seq}.", calling.backoff(len(errors)))
    await loop.ctx.fail(summary, _detail(failure.error))
