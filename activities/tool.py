"""A tool call."""

import json
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from perdure.activities import builtins, clearance, extensions, limits
from perdure.activities.asked_call import AskedCall
from perdure.activities.attempts import Invocation
from perdure.activities.site import Site, blocked
from perdure.context import conversation, parts
from perdure.definitions import Agent, Tool
from perdure.definitions.actions import by_name
from perdure.errors import ToolError
from perdure.messages.calls import Outcome
from perdure.messages.positions import position_of
from perdure.store import effects, payloads
from perdure.store.entries import Entry


async def tool(site: Site) -> Outcome:
    asked = await AskedCall.read(site)
    if done := asked.stream.last("completion"):
        site.clock = done.seq
        return Outcome(state="handoff" if done.facts.get("handoff") else "done")
    agent = await extensions.agent_at(site)
    if asked.name in agent.tools:
        return await _users_tool(asked, agent.tools[asked.name])
    if builtin := builtins.of(site, agent).get(asked.name):
        if not asked.stream.entries and (refusal := await limits.tool_refusal(site, asked.name)):
            return await asked.complete(refusal, outcome="blocked")
        try:
            return await builtin.run(asked, await asked.arguments(builtin.arguments))
        except ToolError as error:
            return await asked.complete(f"Error: {error}", outcome="refused")
    sent = await conversation.load(site.ledger, site.path, site.ref.turn or 0)
    offered = [each["function"]["name"] for each in sent.setup.get("tools", ())]
    if asked.name in offered:
        raise blocked(f"The agent {site.name!r} no longer has the tool {asked.name!r}.")
    known = ", ".join(offered) or "none"
    text = f"Not run. There is no tool named {parts.clip(asked.name, 100)!r}. You have: {known}."
    return await asked.complete(text, outcome="unknown")


async def _users_tool(asked: AskedCall, code: Tool) -> Outcome:
    site, stream = asked.site, asked.stream
    intent, request = stream.last("intent"), stream.last("request")
    if intent:
        loaded = _as_recorded(code, intent.payload, json.loads(asked.recorded["arguments"]))
    else:
        loaded = await asked.arguments(code.arguments)
        if request:
            loaded = _as_recorded(code, request.payload["arguments"], json.loads(asked.recorded["arguments"]))
    call = clearance.invocation(site, stream, code, code.arguments.dump(loaded), by_name(loaded))
    for watch in extensions.hooks(site, site.code(Agent), "watch"):
        await watch(asked, call)
    if intent:
        await call.recover()
        return Outcome()
    if code.changes_world and not stream.entries and (reminder := await _forgotten(asked, call)):
        return await asked.complete(reminder, outcome="reminded")
    result = await clearance.begin(call, code, compressed=bool(asked.frame.facts.get("compressed")))
    if isinstance(result, Entry):
        return Outcome()
    entries = list(result.entries)
    if result.outcome == "void":
        entries.append(replace(site.draft("dropped", {"tool": code.name}, call.arguments), topic="void"))
    return await asked.complete(result.value, entries, outcome=result.outcome)


def _as_recorded(code: Tool, recorded: Any, given: Any) -> Any:
    """Arguments that match the record, if any reading gives them. A default may differ on each reading."""
    readings = []
    for data in (given, recorded):
        try:
            readings.append(code.arguments.load(data))
        except ValidationError:
            continue
        if payloads.same(code.arguments.dump(readings[-1]), recorded):
            return readings[-1]
    if not readings:
        raise blocked(f"The recorded arguments of {code.name!r} no longer fit its parameters.")
    return readings[0]


async def _may_repeat(site: Site, frame: Entry, arguments: Any) -> bool:
    """False if no effect before the frame's rebuild had these arguments. Only the prompt's maker can tell."""
    key, caches = site.cache_key, site.runtime.argument_hashes
    sent = site.runtime.conversations.get(key)
    if sent is None or sent.frame.seq != frame.seq:
        return True
    known = caches.get(key) or caches.put(key, effects.ArgumentHashes())
    await known.extend(site.ledger, site.path, sent.rebuild.seq)
    return known.has(site.ledger, arguments)


async def _forgotten(asked: AskedCall, call: Invocation) -> str | None:
    """An agent that repeats an effect which has left its context is told first, once. It may then insist."""
    site, base = asked.site, asked.frame.facts["base"]
    if not base or not await _may_repeat(site, asked.frame, call.arguments):
        return None
    if not (earlier := await effects.last_alike(site.ledger, site.path, call.tool, call.arguments)):
        return None
    limits = (await site.ledger.stream(position_of(site.path, base))).all("rebuild")[-1]
    visible_from = limits.facts["visible_from"] or limits.seq
    if earlier.intent.seq > visible_from or earlier.status != "happened":
        return None
    reminders = await site.ledger.of_steps("reminder", [site.path], 20)
    previous_turn = (site.ref.turn or 0) - 1
    for each in reminders:
        if each.facts["of"] == earlier.intent.seq and (
            each.seq > visible_from or each.facts["turn"] == previous_turn
        ):
            return None
    facts = {"of": earlier.intent.seq, "turn": site.ref.turn}
    await site.commit([site.draft("reminder", facts, topic="reminder")], asked.stream)
    return (
        f"Not run: you already made this very call (entry {earlier.intent.seq}), and it gave: "
        f"{parts.clip(parts.text_of(earlier.result), 300)}\n"
        "If you mean to do it a second time, call it again."
    )
