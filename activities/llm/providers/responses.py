"""OpenAI's Responses API. Nothing is stored at OpenAI: reasoning comes and goes back encrypted."""

from contextlib import aclosing

from perdure.activities.llm.providers import failures, posting
from perdure.activities.llm.providers.interface import (
    UNFINISHED,
    Finish,
    Json,
    Reply,
    Request,
    ToolCall,
    calls_of,
    count,
    moved,
    native_of,
)
from perdure.context import parts
from perdure.context.parts import Part
from perdure.messages.models import TextKind, TokenCounts

_RENAMED = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}
_INCOMPLETE: dict[str, Finish] = {"max_output_tokens": "length", "content_filter": "content_filter"}
_DELTAS: dict[str, TextKind] = {
    "response.output_text.delta": "text",
    "response.reasoning_summary_text.delta": "thinking",
    "response.reasoning_text.delta": "thinking",
}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


async def complete(request: Request) -> Reply:
    endpoint, body = posting.openai_endpoint(request, "/responses"), _body(request)
    if not request.on_text:
        return _reply(await endpoint.whole(parts.wire(body)))
    items = []
    response: Json = {"status": UNFINISHED}
    async with aclosing(endpoint.events(parts.wire(body | {"stream": True}))) as events:
        async for event in events:
            kind = event.get("type")
            if kind in _DELTAS:
                request.tell(_DELTAS[kind], event["delta"])
            elif kind == "response.output_item.done":
                items.append(event["item"])
            elif kind in _LAST_EVENTS or "output" in event:
                response = event.get("response", event)
            elif kind == "error":
                raise failures.from_body(event)
    return _reply(response | {"output": response.get("output") or items})


def _body(request: Request) -> Json:
    params = request.params()
    body = {
        "model": request.model,
        "instructions": request.system,
        "input": [item for part in request.messages[1:] for item in _items(request, part)],
        "store": False,
        **moved(params, _RENAMED),
        **params,
    }
    # Models from before reasoning refuse to be asked for it.
    if "reasoning_fields" not in request.avoids and not request.model.startswith(("gpt-3", "gpt-4")):
        body["include"] = list(dict.fromkeys([*params.get("include", ()), "reasoning.encrypted_content"]))
    # Strict mode, which is the default here, takes only schemas in which every field is required.
    if request.tools:
        body["tools"] = [{"type": "function", **tool, "strict": False} for tool in request.tools]
    if schema := request.answer_schema:
        wanted = {"type": "json_schema", "name": "answer", "schema": schema, "strict": False}
        body["text"] = {"format": wanted} | params.get("text", {})
    return body


def _items(request: Request, part: Part) -> list[Json]:
    message = part.message
    if message["role"] == "tool":
        return [
            {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
        ]
    if message["role"] == "assistant":
        calls = [
            {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}
            for id, name, arguments in calls_of(part)
        ]
        if native := native_of(part):
            return [item | calls.pop(0) if item["type"] == "function_call" else item for item in native]
        said = {"type": "message", "role": "assistant", "content": message["content"]}
        return [said] * bool(message["content"]) + calls
    if "files" not in message:
        return [message]
    content: list[Json] = [{"type": "input_text", "text": message["content"]}]
    for file in request.attachments(part):
        if file.is_image:
            content.append({"type": "input_image", "image_url": file.url, "detail": "auto"})
        else:
            content.append({"type": "input_file", "filename": file.name, "file_data": file.url})
    return [{"role": "user", "content": content}]


def _reply(response: Json) -> Reply:
    usage = response.get("usage")
    counts = TokenCounts(
        count(usage, "input_tokens"),
        count(usage, "output_tokens"),
        cached=count(usage, "input_tokens_details", "cached_tokens"),
        cache_written=count(usage, "input_tokens_details", "cache_write_tokens"),
        thinking=count(usage, "output_tokens_details", "reasoning_tokens"),
    )
    if response.get("error"):
        raise failures.from_body(response["error"], counts)
    items: list[Json] = response["output"]
    reason = (response.get("incomplete_details") or {}).get("reason") or response.get("status") or "completed"
    finish = "whole" if reason in ("completed", "complete") else _INCOMPLETE.get(reason, "broken")
    messages = [item for item in items if item["type"] == "message"]
    # What a model says on its way to the answer is marked as commentary.
    answers = [each for each in messages if each.get("phase") == "final_answer"] or messages
    content = [each for message in answers for each in message["content"]]
    if any(each["type"] == "refusal" for each in content):
        finish = "refusal"
    reasoning = [item for item in items if item["type"] == "reasoning"]
    thoughts = [
        each["text"] for item in reasoning for each in item.get("summary") or item.get("content") or ()
    ]
    return Reply(
        finish,
        reason,
        "".join(each.get("text") or each.get("refusal") or "" for each in content) if content else None,
        "\n\n".join(thoughts),
        [
            ToolCall(each.get("call_id"), each.get("name"), each.get("arguments"))
            for each in items
            if each["type"] == "function_call"
        ],
        counts,
        _to_send_back(items, reasoning),
    )


def _to_send_back(items: list[Json], reasoning: list[Json]) -> list[Json] | None:
    """The reply's items, if they hold more than its text and calls."""
    if any(not (item.get("encrypted_content") or item.get("content")) for item in reasoning):
        # Such reasoning, and whatever names it, could be found only in a stored response.
        return None
    plain = all(item["type"] in ("message", "function_call") and not item.get("phase") for item in items)
    return None if plain else items
