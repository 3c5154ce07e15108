"""Decides what a turn sends: the last prompt with the new messages appended, or a rebuilt prompt."""

import math
from dataclasses import dataclass, replace
from typing import Any

from perdure.activities.calls import builtin_tool
from perdure.activities.core.context import ActivityContext
from perdure.activities.llm import attachments, briefing
from perdure.activities.llm.choices import Choice
from perdure.context import conversation, parts, rebuild, registry
from perdure.context.conversation import Conversation
from perdure.context.parts import Part
from perdure.definitions import Agent, Model
from perdure.definitions.sandboxes import SANDBOX_TOOLS
from perdure.store import payloads
from perdure.store.database import LedgerBehind
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, NewEntry, of_kind
from perdure.values.json_schemas import portable

NOTICES = ("notice", registry.TOPIC)
# No tokenizer is available. English takes about 4 bytes a token, and the rate is lowered if the server's
# `usage` shows denser text.
BYTES_A_TOKEN = 3.0
_LONGEST_REPLY = 4096
_REPLY_LIMITS = ("max_completion_tokens", "max_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens")
# A prompt that can't be shortened by this many tokens is as small as it can get.
_LEAST_GAIN = 50
_LONGEST_EDIT = 500
_REBUILD_FOR = {"rollback": "rollback", "fork": "fork", "write": "correction", "rebuild_request": "request"}


class WindowTooSmall(Exception):
    """What can't be cut from the prompt does not fit the model's window."""


@dataclass(frozen=True)
class Prompt:
    """A prompt that is yet to be committed, with the entries that go before it."""

    setup: dict[str, Any]
    parts: list[Part]
    frame: kinds.Frame
    payload: Any
    entries: list[NewEntry]


@dataclass(frozen=True)
class SinceLastTurn:
    """What the ledger has gained since the agent's last prompt."""

    previous: Conversation | None
    turn: list[Entry]
    notices: list[Entry]


def setup_for(ctx: ActivityContext, agent: Agent, choice: Choice, compressed: bool) -> dict[str, Any]:
    """The body of the model request, apart from its messages."""
    offered = [*agent.tools.values(), *(SANDBOX_TOOLS.values() if ctx.sandbox else ())]
    tools = [tool.schema for tool in offered] + [
        each.schema for each in builtin_tool.of(ctx, agent, compressed).values()
    ]
    setup: dict[str, Any] = {"model": choice.name}
    if tools:
        setup["tools"] = tools
    elif agent.writes.schema.get("type") == "object" and "json_schema" not in choice.avoids:
        # Only without tools: with them, many servers force every reply into the schema, and no tool is
        # called.
        setup["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": portable(agent.writes.schema)},
        }
    return {name: value for name, value in (setup | dict(choice.model.params)).items() if value is not None}


async def next_prompt(ctx: ActivityContext, agent: Agent, choice: Choice, recent: SinceLastTurn) -> Prompt:
    """The prompt for a new turn. It extends the previous one, unless there is a reason to rebuild."""
    previous = recent.previous
    upto = max([previous.frame.facts.upto if previous else 0, *(entry.seq for entry in recent.notices)])
    if previous is None:
        return await _rebuilt(ctx, agent, choice, "start", None, [], upto, BYTES_A_TOKEN)
    limits = previous.rebuild.facts
    reply = next(iter(of_kind(recent.turn, kinds.ModelReply)), None)
    if reply is None:
        raise LedgerBehind(f"the ledger has no reply for turn {previous.turn}")
    added = await _turn_parts(ctx, reply, recent.turn) + _notice_parts(ctx, recent.notices)
    sent, rate = _measured(previous, reply)
    fitted = parts.admitted(added, limits.room)
    footprint = sent + int(parts.total(fitted) / rate)
    compressed = previous.frame.facts.compressed or any(part.is_cut for part in fitted)
    made = [entry.facts for entry in recent.turn if isinstance(entry.facts, kinds.Completion | kinds.Write)]
    compressed = compressed or any(facts.compressed for facts in made)
    setup = setup_for(ctx, agent, choice, compressed)

    reason = _requested_rebuild(ctx, recent) or _change(ctx, agent, choice, previous)
    reason = reason or ("full" if footprint > limits.ceiling else None)
    # Providers put the tools before the messages, so a change of tools is a change to the prompt's start.
    reason = reason or (None if _same(setup, previous.setup) else "tools")
    if reason:
        turns = [*previous.turns(), added]
        return await _rebuilt(ctx, agent, choice, reason, previous, turns, upto, rate, compressed)
    entries = _compressions(ctx, {part.seq: part.ref[1] for part in fitted if part.is_cut})
    add, payload = conversation.pack(fitted)
    base = previous.frame.facts.base
    frame = kinds.Frame(
        turn=ctx.turn or 0, base=base, upto=upto, footprint=footprint, compressed=compressed, add=add
    )
    return Prompt(setup, previous.parts + fitted, frame, payload, entries)


async def retry_prompt(
    ctx: ActivityContext, agent: Agent, choice: Choice, sent: Conversation, overflowed: bool
) -> Prompt | None:
    """The prompt for another attempt at a turn: a rebuilt one, or None to send the very same one."""
    facts = sent.frame.facts
    compressed = facts.compressed
    reason = "overflow" if overflowed else _change(ctx, agent, choice, sent)
    if reason is None and _same(setup_for(ctx, agent, choice, compressed), sent.setup):
        return None
    rate = sent.rebuild.facts.rate
    return await _rebuilt(
        ctx, agent, choice, reason or "redeploy", sent, sent.turns(), facts.upto, rate, compressed
    )


def _same(setup: dict[str, Any], other: dict[str, Any]) -> bool:
    """Compare two setups as JSON, since one of them may have been read back from the ledger."""
    return parts.wire(setup) == parts.wire(other)


def _change(ctx: ActivityContext, agent: Agent, choice: Choice, sent: Conversation) -> str | None:
    """The reason for a rebuild, if the model, its settings or the form of its requests has changed."""
    context = sent.rebuild.facts
    if choice.index != context.choice:
        return "fallback"
    if _outdated(ctx, agent, choice, sent):
        return "redeploy"
    return None if list(choice.avoids) == context.avoids else "refused"


def _outdated(ctx: ActivityContext, agent: Agent, choice: Choice, sent: Conversation) -> bool:
    """Whether the system message, the model or its window has changed since this prompt."""
    if not choice.is_model_of(sent.rebuild.facts):
        return True
    same_text = sent.parts[0].message["content"] == briefing.system_text(agent, ctx.pipeline.description)
    return not same_text or sent.rebuild.facts.declared != choice.model.window


def _measured(previous: Conversation, reply: Entry[kinds.ModelReply]) -> tuple[int, float]:
    """The last prompt's tokens, and the bytes that a token of this conversation can be counted on to hold."""
    sent = parts.total(previous.parts) + len(parts.wire(previous.setup))
    counted = reply.facts.prompt_tokens
    # Some servers report no usage, or that of a prompt which they have silently truncated.
    if counted * 6 < sent:
        return previous.frame.facts.footprint, previous.rebuild.facts.rate
    return counted, max(min(sent / counted, BYTES_A_TOKEN), 1.0)


async def _turn_parts(
    ctx: ActivityContext, reply: Entry[kinds.ModelReply], entries: list[Entry]
) -> list[Part]:
    calls = reply.payload["calls"]
    results = {conversation.call_index(each): each for each in of_kind(entries, kinds.Completion)}
    if len(results) < len(calls):
        raise LedgerBehind(f"the ledger lacks results of the calls in entry {reply.seq}")
    found = [conversation.reply_part(reply)]
    found += [parts.result(results[n].seq, call["id"], results[n].payload) for n, call in enumerate(calls)]
    # The search of the bytes spares a walk through each large result.
    with_files = [results[n].payload for n, part in enumerate(found[1:]) if b"sha256" in part.wire]
    found += await attachments.showing(ctx, with_files)
    edits = [(calls[conversation.call_index(each)], each) for each in entries if each.kind == "edit"]
    found += [parts.literal("user", edit_note(call["name"], call["id"], edit)) for call, edit in edits]
    return found + [parts.literal("user", entry.payload) for entry in entries if entry.kind == "invalid"]


def edit_note(tool: str, call_id: str, edit: Entry) -> str:
    """The text that tells the model of an approver's edit, since its own reply has the old arguments."""
    changes = "; ".join(
        f"{each['field']} from {parts.clip(payloads.as_text(each['was']), _LONGEST_EDIT)} "
        f"to {parts.clip(payloads.as_text(each['now']), _LONGEST_EDIT)}"
        for each in edit.payload["edits"]
    )
    reason = f" Reason: {parts.clip(edit.payload['reason'], _LONGEST_EDIT)}" if edit.payload["reason"] else ""
    text = f"{edit.payload['by']} edited your call of {tool} ({call_id}), changing {changes}."
    return f"{text} Its result is for the edited call.{reason}"


def _notice_parts(ctx: ActivityContext, notices: list[Entry]) -> list[Part]:
    """A message about new or closed constraints and a rewound VM, if the agent must be told of any."""
    lines = []
    for entry in notices:
        if isinstance(entry.facts, kinds.Constraint) and entry.step != ctx.path:
            rule = registry.rule_from(entry.expect(kinds.Constraint))
            lines += [f"A new constraint is active: {rule.line()}"] * rule.applies(ctx.name, ctx.path)
        elif isinstance(entry.facts, kinds.ConstraintStatus) and entry.step != ctx.path:
            lines.append(f"The constraint {entry.facts.id} is now {entry.facts.status}.")
        elif isinstance(entry.facts, kinds.Rewound) and entry.facts.sandbox == ctx.sandbox:
            lines.append(entry.payload)
    return [parts.literal("user", "\n".join(lines))] if lines else []


def _requested_rebuild(ctx: ActivityContext, recent: SinceLastTurn) -> str | None:
    """The reason for a rebuild, if one of the new notices calls for it."""
    for entry in recent.notices:
        target = entry.facts.target if isinstance(entry.facts, kinds.RebuildRequest) else None
        if entry.kind in _REBUILD_FOR and target in (None, ctx.name, ctx.path):
            return _REBUILD_FOR[entry.kind]
    return None


async def _rebuilt(
    ctx: ActivityContext,
    agent: Agent,
    choice: Choice,
    reason: str,
    previous: Conversation | None,
    turns: list[list[Part]],
    upto: int,
    rate: float,
    compressed: bool = False,
) -> Prompt:
    """Build a prompt afresh from stored data. `rate` is the estimated number of bytes in a token."""
    window = choice.model.window
    # A window that was lowered after an overflow stays so until a deploy outdates the prompt, or the run is
    # retried.
    if previous and previous.rebuild.seq > ctx.retried_at and not _outdated(ctx, agent, choice, previous):
        window = previous.rebuild.facts.window
    fixed = len(parts.wire(setup_for(ctx, agent, choice, compressed=True))) + len('{"messages":[],')
    room = int(_limits(agent, choice.model, window)[0] * rate)
    brief = await briefing.gather(ctx, agent, previous, turns, room)
    needed = math.ceil((rebuild.needs(brief.material) + fixed) / rate)
    if previous and reason == "overflow":
        window = _after_overflow(
            choice.model,
            int((parts.total(previous.parts) + len(parts.wire(previous.setup))) / rate),
            needed,
            window,
        )
    soft, hard = _limits(agent, choice.model, window)
    share = 0.6 if "tools" in setup_for(ctx, agent, choice, compressed=False) else 0.75
    try:
        built = rebuild.build(brief.material, int(soft * rate) - fixed, int(hard * rate) - fixed, share)
    except rebuild.DoesNotFit:
        declared = window == choice.model.window
        limit = f"the {window}-token window" if declared else "what the model server accepts"
        what = (
            "mission, constraints, files and tools"
            if brief.material.attachments
            else "mission, constraints and tools"
        )
        raise WindowTooSmall(
            f"The {what} of {ctx.path} alone need about {needed} tokens, which with "
            f"room to reply does not fit {limit}. Shorten them, or use a model with a larger window."
        ) from None
    compressed = compressed or built.compressed or "files" in choice.avoids
    setup = setup_for(ctx, agent, choice, compressed)
    shown = [part.ref for part in built.parts if isinstance(part.ref, int)]
    facts = kinds.Rebuild(
        reason=reason,
        ceiling=int((built.ceiling + fixed) / rate),
        room=built.room,
        rate=round(rate, 3),
        window=window,
        declared=choice.model.window,
        left_out=built.turns_left_out,
        visible_from=min(shown, default=None),
        model=choice.name or "",
        api=choice.api,
        choice=choice.index,
        avoids=list(choice.avoids),
        **vars(brief.carried),
    )
    # The topic lets a new execution find the agents that have begun.
    topic = "agent" if reason == "start" else None
    entries = [*brief.entries, *_compressions(ctx, built.cuts)]
    entries += [ctx.new_entry(facts, topic=topic), ctx.new_entry(kinds.Setup(), payload=setup)]
    footprint = int((parts.total(built.parts) + len(parts.wire(setup))) / rate)
    add, payload = conversation.pack(built.parts)
    turn = ctx.turn or 0
    frame = kinds.Frame(turn=turn, base=turn, upto=upto, footprint=footprint, compressed=compressed, add=add)
    return Prompt(setup, built.parts, frame, payload, entries)


def _compressions(ctx: ActivityContext, cuts: dict[int, int]) -> list[NewEntry]:
    return [ctx.new_entry(kinds.Compression(entry=seq, kept=kept)) for seq, kept in cuts.items()]


def reply_tokens(model: Model, window: int) -> int:
    """The tokens to leave for a reply: the limit in the model's `params`, under any API's name for it."""
    params = {
        **model.params,
        **model.params.get("generationConfig", {}),
        **model.params.get("inferenceConfig", {}),
    }
    return next(filter(None, map(params.get, _REPLY_LIMITS)), min(window // 8, _LONGEST_REPLY))


def _limits(agent: Agent, model: Model, window: int) -> tuple[int, int]:
    """In tokens: the size at which a prompt is rebuilt, and the size that it can never pass."""
    hard = window - reply_tokens(model, window)
    return min(int(window * agent.context.share), agent.context.cap, hard), hard


def _after_overflow(model: Model, refused: int, needed: int, window: int) -> int:
    """The window to assume after the server has refused a prompt of `refused` tokens.

    The next prompt is then much smaller. If it can't be, the window is too small for any, and the step fails.
    """
    hard = max(refused * 7 // 10, (needed + refused) // 2)
    if refused - needed < _LEAST_GAIN:
        hard = min(needed, refused) - _LEAST_GAIN
    return min(hard + reply_tokens(model, max(hard, 0)), window - 1)


def committed(prompt: Prompt, entries: list[Entry], previous: Conversation | None) -> Conversation:
    """The conversation that a prompt became, given the entries that it was committed as."""
    limits = next(iter(of_kind(entries, kinds.Rebuild)), previous.rebuild if previous else None)
    assert limits
    return Conversation(
        replace(entries[-1], payload=None).expect(kinds.Frame), limits, prompt.setup, prompt.parts
    )
