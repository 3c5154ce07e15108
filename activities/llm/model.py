"""A model call: one turn of an agent."""

from perdure.activities.approvals import guarding, holding
from perdure.activities.calls import builtin_tool, constraints
from perdure.activities.core import extensions, faults
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import Handled, StartOver, Stop
from perdure.activities.llm import answer, intents, prompting, requesting, retrying, spending
from perdure.activities.llm.choices import Choice
from perdure.activities.llm.prompting import SinceLastTurn
from perdure.activities.llm.providers.failures import ProviderError
from perdure.activities.llm.providers.interface import Reply
from perdure.activities.llm.streaming import DraftWriter
from perdure.context.conversation import Conversation, frame_of
from perdure.definitions import Agent
from perdure.definitions.sandboxes import SANDBOX_TOOLS
from perdure.messages import outcomes
from perdure.messages.outcomes import PendingCall
from perdure.messages.positions import position_of
from perdure.store.database import LedgerBehind, WriteConflict
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import RUN, Entry, NewEntry, Stream


async def model(ctx: ActivityContext) -> Handled:
    """Call the model, or replay its recorded reply. Return its tool calls, or else handle its answer."""
    agent = await extensions.agent_at(ctx)
    stream, recent = await _read(ctx)
    reply = stream.last(kinds.ModelReply)
    recorded = reply is not None
    if reply is None:
        if ctx.turn == 0 and await answer.needs_input_files(ctx):
            return outcomes.MoveFiles()
        reply = await _call_model(ctx, agent, stream, recent)
        if reply is None:
            return StartOver()
    else:
        await require_driver(ctx)
    ctx.clock = ctx.clock or reply.seq
    calls = [_pending(ctx, agent, call["name"]) for call in reply.payload["calls"]]
    commands = {index: call.name for index, call in enumerate(calls) if call.via == "vm"}
    if commands and (stop := await clear_commands(ctx, commands)):
        return stop
    if recorded and len(calls) > 1 and all(call.via != "vm" for call in calls):
        calls = await _marking_settled(ctx, calls)
    # An answer is not accepted if a person has added a constraint that the agent has not seen yet.
    if calls or (not stream.last(kinds.Write) and await constraints.missed(ctx, stream)):
        return outcomes.Calls(calls=calls)
    return await answer.conclude(ctx, agent, stream, reply)


async def require_driver(ctx: ActivityContext) -> None:
    """Stop a workflow that finds its turn answered already, if another workflow has taken the run over."""
    if (await ctx.ledger.stream(RUN)).last(kinds.Attached, after=ctx.input.driver):
        raise LedgerBehind(
            f"another workflow took the run over, and {ctx.path} has moved on without this one"
        )


async def clear_commands(ctx: ActivityContext, commands: dict[int, str]) -> Stop | None:
    """Make the checks that the VM worker has no code for. `commands` has the turn's VM calls, by index."""
    # What a guest sends through the proxy is an effect, so the approvals must hold.
    may_send = ctx.plan.sandboxes[ctx.node.sandbox or ""].spec.get("allow")
    if may_send and (stop := await guarding.check_repairs(ctx) or await holding.hold(ctx)):
        return stop
    for index, name in commands.items():
        await constraints.screen_command(ctx, index, SANDBOX_TOOLS[name])
    return None


async def _marking_settled(ctx: ActivityContext, calls: list[PendingCall]) -> list[PendingCall]:
    """Mark the calls that have a completion, so that the workflow skips them.

    A reply may have more calls than one workflow history can hold, so they can't all be replayed.
    """
    positions = [position_of(ctx.path, ctx.turn, index) for index in range(len(calls))]
    done = {e.position for e in await ctx.ledger.at(positions, bodies=False) if e.kind == "completion"}
    return [
        call.replace(settled=True) if position in done else call
        for call, position in zip(calls, positions, strict=True)
    ]


async def _read(ctx: ActivityContext) -> tuple[Stream, SinceLastTurn]:
    """This turn's own entries, and what the ledger has gained since the previous prompt."""
    turn = ctx.turn or 0
    previous: Conversation | None = ctx.runtime.conversations.get(ctx.cache_key)
    if turn == 0 or previous is None or previous.turn != turn - 1:
        previous = None
        if turn and (stream := await ctx.ledger.stream(ctx.position)).last(kinds.ModelIntent):
            return stream, SinceLastTurn(None, [], [])
        if turn:
            previous = await intents.load_prompt(ctx, turn - 1)
    before = position_of(ctx.path, turn - 1)
    entries = await ctx.tail.since_last_turn(
        ctx.ledger, ctx.position, before, prompting.NOTICES, previous.frame.facts.upto if previous else 0
    )
    last_turn = [e for e in entries if e.position == before or e.position.startswith(f"{before}.")]
    frame = frame_of(Stream(before, [entry for entry in last_turn if entry.position == before]))
    if previous and (frame is None or frame.seq != previous.frame.seq):
        # Another worker's attempt at that turn came after this one's.
        ctx.runtime.conversations.pop(ctx.cache_key, None)
        raise WriteConflict
    upto = previous.frame.facts.upto if previous else 0
    notices = [entry for entry in entries if entry.topic in prompting.NOTICES and entry.seq > upto]
    own = [entry for entry in entries if entry.position == ctx.position]
    return Stream(ctx.position, own), SinceLastTurn(previous, last_turn, notices)


async def _call_model(
    ctx: ActivityContext, agent: Agent, stream: Stream, recent: SinceLastTurn
) -> Entry[kinds.ModelReply] | None:
    """Call the model, and record its reply. None if another attempt is due at once."""
    choice, sent = await intents.commit(ctx, agent, stream, recent)
    draft = DraftWriter(ctx, stream.token) if choice.model.stream else None
    try:
        reply = await requesting.send(ctx, choice, sent, draft.add if draft else None)
        faults.reach("after_model_reply", ctx.input, ctx.name)
        recorded = requesting.recorded(reply, ctx.key(), sent.call_ids())
        facts = _reply_facts(choice, sent, reply)
        entry = await record_reply(ctx, stream, ctx.new_entry(facts, recorded), may_hold=not draft)
    except ProviderError as error:
        await retrying.after_error(ctx, agent, choice, stream, sent, error)
        return None
    finally:
        if draft:
            draft.close()
    turn = ctx.turn or 0
    calls = [position_of(ctx.path, turn, index) for index in range(len(reply.calls))]
    ctx.tail.replied(stream, calls, position_of(ctx.path, turn + 1))
    return entry.expect(kinds.ModelReply)


async def record_reply(ctx: ActivityContext, stream: Stream, reply: NewEntry, may_hold: bool) -> Entry:
    """Commit a model's reply. One that has a single call may ride with that call's intent."""

    async def commit() -> Entry:
        return (await ctx.commit([reply], stream))[0]

    held = ctx.hold(reply, stream, commit) if may_hold and len(reply.payload["calls"]) == 1 else None
    return held or await commit()


def _reply_facts(choice: Choice, sent: Conversation, reply: Reply) -> kinds.ModelReply:
    written = len(reply.text or "") + len(reply.thinking) + sum(len(str(c.arguments)) for c in reply.calls)
    return spending.of_reply(choice, reply.counts, sent.frame.facts.footprint, written)


def _pending(ctx: ActivityContext, agent: Agent, name: str) -> PendingCall:
    """Tell the workflow how to run a call of the tool `name`.

    A name that the model made up is the model's own text, so it is kept out of Temporal.
    """
    if ctx.sandbox and name in SANDBOX_TOOLS:
        return PendingCall(name=name, via="vm")
    if name in agent.tools:
        return PendingCall(name=name, via="ordinary" if agent.tools[name].effect == "once" else "any")
    if builtin := builtin_tool.of(ctx, agent).get(name):
        return PendingCall(name=name, via="alone" if builtin.alone else "any")
    return PendingCall(name="unknown tool")
