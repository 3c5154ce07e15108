"""Chat Completions: OpenAI's older API, which most other servers speak too."""

import re
from contextlib import aclosing
from typing import Any

from perdure.activities.llm.providers import failures, posting
from perdure.activities.llm.providers.chat_stream import StreamedCompletion
from perdure.activities.llm.providers.interface import Finish, Json, Reply, Request, ToolCall, count
from perdure.context import parts
from perdure.context.parts import Part
from perdure.messages.models import TokenCounts

# A reason that is not here is taken to mean that the reply broke off.
_FINISHES: dict[Finish, str] = {
    "whole": "stop stopped stop_sequence end end_turn eos eos_token complete completed finish finished "
    "normal tool_calls tool_call tool_use function_call",
    "length": "length max_tokens max_output_tokens",
    "content_filter": "content_filter content_filtered safety sensitive recitation guardrail_intervened",
    "refusal": "refusal",
    "overflow": "model_length model_context_window_exceeded context_length_exceeded",
}
_FINISH_OF: dict[str, Finish] = {word: kind for kind, words in _FINISHES.items() for word in words.split()}
# Some servers refuse the next request unless these come back, even when they are empty.
_SENT_BACK = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")
# Some chat templates write the opening tag themselves, so that the reply has only the closing one.
_THINK = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)|((?:(?!<think>).)*?)\n</think>\n\s*", re.DOTALL)


async def complete(request: Request) -> Reply:
    endpoint, setup = posting.openai_endpoint(request, "/chat/completions"), request.setup
    messages = [_with_files(request, part) if part.weight else part.wire for part in request.messages]
    if not request.on_text:
        return _reply(await endpoint.whole(parts.request_body(messages, setup)))
    usage = {} if "stream_options" in request.avoids else {"stream_options": {"include_usage": True}}
    streamed = StreamedCompletion(request)
    async with aclosing(
        endpoint.events(parts.request_body(messages, usage | setup | {"stream": True}))
    ) as chunks:
        async for chunk in chunks:
            streamed.add(chunk)
    return _reply(streamed.completion())


def _with_files(request: Request, part: Part) -> bytes:
    if "files" not in part.message:
        return part.wire
    content: list[Json] = [{"type": "text", "text": part.message["content"]}]
    for file in request.attachments(part):
        if file.is_image:
            content.append({"type": "image_url", "image_url": {"url": file.url}})
        else:
            content.append({"type": "file", "file": {"filename": file.name, "file_data": file.url}})
    return parts.wire({"role": "user", "content": content})


def _reply(body: Json) -> Reply:
    choice, counts = body["choices"][0], _counts(body.get("usage"))
    if choice.get("error"):
        raise failures.from_body(choice["error"], counts)
    message, reason = choice["message"], str(choice.get("finish_reason") or "stop")
    finish = _FINISH_OF.get(reason.lower(), "broken")
    text, thinking = _split(message.get("content"))
    calls = [_call(call) for call in message.get("tool_calls") or ()]
    if message.get("refusal"):
        finish, text = "refusal", str(message["refusal"])
    elif finish == "whole" and thinking and not (text or calls):
        finish, reason = "broken", "the reply has thinking, and no answer"
    apart = next((each for name in _SENT_BACK[:2] if isinstance(each := message.get(name), str) and each), "")
    return Reply(
        finish,
        reason,
        text,
        apart or thinking,
        calls,
        counts,
        native=message["content"] if thinking else None,
        extra={name: message[name] for name in _SENT_BACK if message.get(name) is not None},
    )


def _split(content: Any) -> tuple[str | None, str]:
    """Return a message's answer, and the thinking that is written into its content."""
    if isinstance(content, list):
        thoughts = [each["thinking"] for each in content if each.get("type") == "thinking"]
        thinking = "".join(each if isinstance(each, str) else _split(each)[0] or "" for each in thoughts)
        return "".join(each.get("text", "") for each in content), thinking
    if isinstance(content, str) and "think>" in content and (found := _THINK.match(content)):
        return content[found.end() :], (found[1] or found[2] or "").strip()
    if not isinstance(content, str | None):
        raise TypeError("The content is not text.")
    return content, ""


def _call(call: Json) -> ToolCall:
    function = call.get("function") or {}
    extra = {"extra_content": call["extra_content"]} if call.get("extra_content") else None
    return ToolCall(call.get("id"), function.get("name"), function.get("arguments"), extra)


def _counts(usage: Any) -> TokenCounts:
    prompt, completion = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
    thinking = count(usage, "completion_tokens_details", "reasoning_tokens") or count(
        usage, "reasoning_tokens"
    )
    # Some servers leave thinking out of `completion_tokens`. Then the total, or the thinking itself, is more.
    apart = max(count(usage, "total_tokens") - prompt - completion, 0) if prompt else 0
    apart = apart or (thinking if thinking > completion else 0)
    cached = count(usage, "prompt_tokens_details", "cached_tokens")
    return TokenCounts(
        prompt,
        completion + apart,
        cached=cached or count(usage, "prompt_cache_hit_tokens") or count(usage, "cached_tokens"),
        cache_written=count(usage, "prompt_tokens_details", "cache_write_tokens"),
        thinking=thinking or apart,
    )
