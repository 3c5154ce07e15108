"""Anthropic's Messages API."""

import json
from contextlib import aclosing

import anthropic

from perdure.activities.llm.providers import posting
from perdure.activities.llm.providers.interface import (
    EMPTY,
    UNFINISHED,
    Finish,
    Json,
    Reply,
    Request,
    ToolCall,
    alternating,
    calls_of,
    count,
    moved,
    native_of,
    parse,
)
from perdure.context import parts
from perdure.context.parts import Part
from perdure.cookies import no_cookies
from perdure.messages.models import TokenCounts

_FINISHES: dict[str, Finish] = {
    "end_turn": "whole",
    "stop_sequence": "whole",
    "tool_use": "whole",
    "max_tokens": "length",
    "refusal": "refusal",
    "model_context_window_exceeded": "overflow",
}
# The API needs a limit on the reply. This is the most that is given unless `params` sets one.
_MOST_TOKENS = 16_000
_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


async def complete(request: Request) -> Reply:
    headers = {"X-Api-Key": request.key or "none"} | request.headers
    endpoint = posting.Endpoint(anthropic, _client(request), "/v1/messages", headers, request.timeout)
    if not request.on_text:
        return _reply(await endpoint.whole(parts.wire(_body(request))))
    message: Json = {"content": [], "stop_reason": UNFINISHED, "usage": {}}
    async with aclosing(endpoint.events(parts.wire(_body(request) | {"stream": True}))) as events:
        async for event in events:
            _add_event(request, message, event)
    return _reply(message)


def _client(request: Request) -> anthropic.AsyncAnthropic:
    def make() -> anthropic.AsyncAnthropic:
        address = request.base_url and request.base_url.rstrip("/").removesuffix("/v1")
        http = anthropic.DefaultAsyncHttpxClient(cookies=no_cookies())
        client = anthropic.AsyncAnthropic(base_url=address, api_key="none", max_retries=0, http_client=http)
        request.clients.closing.push_async_callback(client.close)
        return client

    return request.clients.get(("anthropic", request.base_url), make)


def _body(request: Request) -> Json:
    """The schema of the answer is only in the system prompt: this API's own form takes few schemas whole."""
    params = request.params()
    system: list[Json] = [{"type": "text", "text": request.system}]
    messages = alternating([_blocks(request, part) for part in request.messages[1:]])
    if "cache_marks" not in request.avoids and "cache_control" not in params:
        # The first mark serves every run of this agent, and the second its next turn.
        for blocks in (system, messages[-1]["content"]):
            blocks[-1] = blocks[-1] | _CACHE_MARK
    thinking = (params.get("thinking") or {}).get("budget_tokens", 0)
    body = {"model": request.model, "max_tokens": thinking + min(request.window // 8, _MOST_TOKENS)}
    body |= moved(params, {"max_completion_tokens": "max_tokens"}) | params
    if request.tools:
        body["tools"] = [
            {
                "name": each["name"],
                "description": each.get("description", ""),
                "input_schema": each["parameters"],
            }
            for each in request.tools
        ]
    return body | {"system": system, "messages": messages}


def _blocks(request: Request, part: Part) -> tuple[str, list[Json]]:
    message, text = part.message, part.message["content"] or ""
    if message["role"] == "tool":
        return "user", [
            {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text or EMPTY}
        ]
    blocks: list[Json] = [{"type": "text", "text": text}] * bool(text.strip())
    if message["role"] == "assistant":
        calls = [
            {"type": "tool_use", "id": id, "name": name, "input": json.loads(arguments)}
            for id, name, arguments in calls_of(part)
        ]
        if native := native_of(part):
            return "assistant", [
                each | calls.pop(0) if each["type"] == "tool_use" else each for each in native
            ]
        return "assistant", blocks + calls
    for file in request.attachments(part):
        source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
        blocks.append({"type": "image" if file.is_image else "document", "source": source})
    return "user", blocks


def _add_event(request: Request, message: Json, event: Json) -> None:
    match event["type"]:
        case "message":
            message |= event
        case "message_start":
            message["usage"] = event["message"].get("usage") or {}
        case "content_block_start":
            message["content"].append(event["content_block"])
        case "content_block_delta":
            _add_delta(request, message["content"][event["index"]], event["delta"])
        case "message_delta":
            message["stop_reason"] = event["delta"].get("stop_reason") or message["stop_reason"]
            message["usage"] |= {k: v for k, v in (event.get("usage") or {}).items() if v is not None}


def _add_delta(request: Request, block: Json, delta: Json) -> None:
    for name in ("text", "thinking", "signature", "partial_json", "content"):
        if isinstance(delta.get(name), str):
            block[name] = (block.get(name) or "") + delta[name]
    if "citation" in delta:
        block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
    request.tell("text", delta.get("text"))
    request.tell("thinking", delta.get("thinking"))


def _reply(message: Json) -> Reply:
    usage, reason = message.get("usage"), message.get("stop_reason") or "end_turn"
    finish = _FINISHES.get(reason, "broken")
    cached, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    counts = TokenCounts(
        count(usage, "input_tokens") + cached + written,
        count(usage, "output_tokens"),
        cached,
        written,
        count(usage, "output_tokens_details", "thinking_tokens"),
    )
    blocks: list[Json] = message["content"]
    calls = []
    for block in blocks:
        streamed = block.pop("partial_json", None)
        if block["type"] == "tool_use":
            calls.append(ToolCall(block.get("id"), block.get("name"), streamed or block.get("input")))
        elif streamed and finish == "whole":
            block["input"] = parse(streamed)
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    plain = all(block["type"] in ("text", "tool_use") for block in blocks)
    return Reply(
        finish,
        reason,
        "".join(texts) if texts else None,
        "\n\n".join(block["thinking"] for block in blocks if block.get("thinking")),
        calls,
        counts,
        None if plain else [block for block in blocks if block["type"] != "text" or block["text"]],
    )
