"""Fits a prompt's messages to the model that gets them.

A reply may carry things that only its own model takes back, such as signed thinking. Some of those hold only
while the prompt before them is unchanged. And a server may have refused some form of message.
"""

from collections.abc import Iterator
from typing import Any

from blake3 import blake3

from perdure.context import parts
from perdure.context.parts import Part
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry

# Claude signs its thinking together with the prompt before it, so a rebuild makes that thinking invalid.
_BOUND_APIS = ("anthropic", "bedrock")
_SIGNED_FIELDS = ("reasoning_details", "thinking_blocks")
_NOT_SHOWN = " This model can't be shown such files, so say so if you need their content."


def adapted(prompt: list[Part], rebuild: Entry[kinds.Rebuild], has_tools: bool) -> list[Part]:
    """Return the messages to send. A reply keeps `native` in its record only if that is to be sent."""
    facts = rebuild.facts
    if not facts.model:
        # Release 0.1.0 began this context.
        return prompt
    # Some APIs refuse a history of tool calls in a request that offers no tools.
    as_text = "earlier_turns" in facts.avoids or (facts.api != "chat" and not has_tools)
    found = list(_with_replies_fitted(prompt, rebuild, as_text))
    if "files" in facts.avoids:
        found = [_without_files(part) for part in found]
    if "system_role" in facts.avoids:
        found[:2] = [parts.literal("user", "\n\n".join(part.message["content"] for part in found[:2]))]
    return list(_bridged(found)) if "user_after_tool" in facts.avoids else found


def _with_replies_fitted(prompt: list[Part], rebuild: Entry[kinds.Rebuild], as_text: bool) -> Iterator[Part]:
    facts = rebuild.facts
    model, plain = (facts.api, facts.model), "reasoning_fields" in facts.avoids
    # For the results of the latest reply: their calls' new ids, or whether they too become text.
    new_ids: dict[str, str] = {}
    retold = False
    for part in prompt:
        if (recorded := part.recorded) is None:
            if part.seq and retold:
                part = parts.literal("user", f"It returned: {part.message['content']}")
            elif part.seq and new_ids:
                part = _changed(part, tool_call_id=new_ids[part.message["tool_call_id"]])
            yield part
            continue
        earlier = part.ref < rebuild.seq
        retold, new_ids = earlier and as_text, {}
        if retold:
            yield _retold(recorded)
        elif part.author != model and (part.author or facts.api != "chat" or facts.choice):
            new_ids = {call["id"]: portable_id(f"{part.ref}:{call['id']}") for call in recorded["calls"]}
            yield parts.reply(part.ref, _neutral(recorded, new_ids))
        elif "native" not in recorded and "extra" not in recorded:
            yield part
        else:
            yield _own(part, recorded, facts, earlier, plain)


def _own(part: Part, recorded: dict[str, Any], facts: kinds.Rebuild, earlier: bool, plain: bool) -> Part:
    """Return a reply that goes back to the model that wrote it."""
    signed = facts.api in _BOUND_APIS or any(name in recorded.get("extra", ()) for name in _SIGNED_FIELDS)
    if plain or (earlier and signed):
        return parts.reply(part.ref, {"content": recorded["content"], "calls": recorded["calls"]})
    # In Chat Completions, `native` is the content as it came, with its thinking in it.
    return (
        _changed(part, content=recorded["native"]) if facts.api == "chat" and "native" in recorded else part
    )


def portable_id(seed: str) -> str:
    """Make an id for a tool call. Nine letters and digits suit the strictest servers."""
    return blake3(seed.encode(errors="replace")).hexdigest()[:9]


def _neutral(recorded: dict[str, Any], new_ids: dict[str, str]) -> dict[str, Any]:
    calls = [
        {name: value for name, value in call.items() if name != "extra"} | {"id": new_ids[call["id"]]}
        for call in recorded["calls"]
    ]
    return {"content": recorded["content"], "calls": calls}


def _retold(recorded: dict[str, Any]) -> Part:
    said = [f"Earlier you said: {recorded['content']}"] * bool(recorded["content"])
    said += [f"Earlier you called {call['name']}({call['arguments']})" for call in recorded["calls"]]
    return parts.literal("user", "\n".join(said) or "Earlier you gave an empty reply.")


def _changed(part: Part, **fields: Any) -> Part:
    message = part.message | fields
    return Part(part.ref, message, parts.wire(message), part.seq, part.length)


def _without_files(part: Part) -> Part:
    return parts.literal("user", part.message["content"] + _NOT_SHOWN) if "files" in part.message else part


def _bridged(prompt: list[Part]) -> Iterator[Part]:
    """Put a word from the assistant between a tool's result and a user's message."""
    before = None
    for part in prompt:
        if (before, part.message["role"]) == ("tool", "user"):
            yield parts.literal("assistant", "Noted.")
        yield part
        before = part.message["role"]
