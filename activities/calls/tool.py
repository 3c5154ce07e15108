"""A tool call."""

import contextlib
from dataclasses import replace

from perdure.activities.calls import clearance, recovery
from perdure.activities.calls.attempts import Invocation
from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core import extensions
from perdure.activities.core.context import ActivityContext, blocked
from perdure.activities.tenants import limits
from perdure.activities.toolsets import builtins
from perdure.activities.usercode import calling
from perdure.context import conversation, parts
from perdure.definitions import Agent, Tool
from perdure.errors import ToolError
from perdure.messages.calls import Outcome
from perdure.messages.positions import position_of
from perdure.store.ledger import effects
from perdure.store.ledger.entries import Entry
from perdure.values import Misfit, Stored


async def tool(ctx: ActivityContext) -> Outcome:
    asked = await RequestedCall.read(ctx)
    if done := asked.stream.last("completion"):
        ctx.clock = done.seq
        return Outcome(state="handoff" if done.facts.get("handoff") else "done")
    agent = await extensions.agent_at(ctx)
    if asked.name in agent.tools:
        return await _users_tool(asked, agent.tools[asked.name])
    if builtin := builtins.of(ctx, agent).get(asked.name):
        if not asked.stream.entries and (refusal := await limits.tool_refusal(ctx, asked.name)):
            return await asked.complete(refusal, outcome="blocked")
        try:
            return await builtin.run(asked, await asked.arguments(builtin.arguments))
        except ToolError as error:
            return await asked.complete(f"Error: {error}", outcome="refused")
    sent = await conversation.load(ctx.ledger, ctx.path, ctx.ref.turn or 0)
    offered = [each["function"]["name"] for each in sent.setup.get("tools", ())]
    if asked.name in offered:
        raise blocked(f"The agent {ctx.name!r} no longer has the tool {asked.name!r}.")
    known = ", ".join(offered) or "none"
    text = f"Not run. There is no tool named {parts.clip(asked.name, 100)!r}. You have: {known}."
    return await asked.complete(text, outcome="unknown")


async def _users_tool(asked: RequestedCall, code: Tool) -> Outcome:
    ctx, stream = asked.ctx, asked.stream
    intent = stream.last("intent")
    call = clearance.invocation(ctx, stream, code, await _arguments(asked, code))
    for watch in extensions.hooks(ctx, ctx.code(Agent), "watch"):
        await watch(asked, call)
    if intent:
        await recovery.recover(call)
        return Outcome()
    if code.changes_world and not stream.entries and (reminder := await _forgotten(asked, call)):
        return await asked.complete(reminder, outcome="reminded")
    result = await clearance.begin(call, code, compressed=bool(asked.frame.facts.get("compressed")))
    if isinstance(result, Entry):
        return Outcome()
    entries = list(result.entries)
    if result.outcome == "void":
        entries.append(replace(ctx.new_entry("dropped", {"tool": code.name}, call.arguments), topic="void"))
    return await asked.complete(result.value, entries, outcome=result.outcome)


async def _arguments(asked: RequestedCall, code: Tool) -> Stored:
    """The model's text is validated once. Then the record counts, since a default may differ each time."""
    intent, request = asked.stream.last("intent"), asked.stream.last("request")
    contract = code.arguments
    recorded = intent.value if intent else request and request.value_in("arguments")
    if not recorded:
        return await asked.stored(contract, await asked.arguments(contract))
    if recorded.type == contract.declared.digest:
        return recorded if intent else contract.store(contract.restore(recorded))
    if not recorded.exact:
        # Release 0.1.0 kept only JSON, which lacks secrets and excluded fields. The model's text has them.
        with contextlib.suppress(Misfit, ValueError):
            again = contract.store(contract.parse(asked.recorded["arguments"]))
            if again.same(calling.without_bound(code, recorded)):
                return again if again.same(recorded) or not intent else recorded
    try:
        return contract.refresh(recorded)
    except Misfit:
        if intent:
            raise blocked(f"The recorded arguments of {code.name!r} no longer fit its parameters.") from None
    return await asked.stored(contract, await asked.arguments(contract))


async def _may_repeat(ctx: ActivityContext, frame: Entry, arguments: Stored) -> bool:
    """False if no effect before the frame's rebuild had these arguments. Only the prompt's maker can tell."""
    key, caches = ctx.cache_key, ctx.runtime.argument_hashes
    sent = ctx.runtime.conversations.get(key)
    if sent is None or sent.frame.seq != frame.seq:
        return True
    known = caches.get(key) or caches.put(key, effects.ArgumentHashes())
    await known.extend(ctx.ledger, ctx.path, sent.rebuild.seq)
    return known.has(ctx.ledger, arguments)


async def _forgotten(asked: RequestedCall, call: Invocation) -> str | None:
    """An agent that repeats an effect which has left its context is told first, once. It may then insist."""
    ctx, base = asked.ctx, asked.frame.facts["base"]
    if not base or not await _may_repeat(ctx, asked.frame, call.arguments):
        return None
    if not (earlier := await effects.last_alike(ctx.ledger, ctx.path, call.tool, call.arguments)):
        return None
    limits = (await ctx.ledger.stream(position_of(ctx.path, base))).all("rebuild")[-1]
    visible_from = limits.facts["visible_from"] or limits.seq
    if earlier.intent.seq > visible_from or earlier.status != "happened":
        return None
    reminders = await ctx.ledger.of_steps("reminder", [ctx.path], 20)
    previous_turn = (ctx.ref.turn or 0) - 1
    for each in reminders:
        if each.facts["of"] == earlier.intent.seq and (
            each.seq > visible_from or each.facts["turn"] == previous_turn
        ):
            return None
    facts = {"of": earlier.intent.seq, "turn": ctx.ref.turn}
    await ctx.commit([ctx.new_entry("reminder", facts, topic="reminder")], asked.stream)
    return (
        f"Not run: you already made this very call (entry {earlier.intent.seq}), and it gave: "
        f"{parts.clip(parts.text_of(earlier.result), 300)}\n"
        "If you mean to do it a second time, call it again."
    )
