"""Chat Completions."""

import time

from perdure.testing.apis.dialect import Answer, Json, chat_call, sse, words


def as_chat(body: Json) -> Json:
    return body


def whole(answer: Answer) -> Json:
    reply = answer.reply
    message: Json = {"role": "assistant", "content": reply.content}
    if reply.finish_reason == "refusal":
        message |= {"content": None, "refusal": reply.content}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if answer.calls:
        message["tool_calls"] = [chat_call(call.id, call.name, call.arguments) for call in answer.calls]
    finish = answer.finish(
        reply.finish_reason or ("tool_calls" if answer.calls else "stop"), {"refusal": "stop"}
    )
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": answer.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": answer.prompt_tokens,
            "completion_tokens": answer.completion_tokens,
            "total_tokens": answer.prompt_tokens + answer.completion_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": reply.thinking_tokens},
        },
    }


def streamed(answer: Answer) -> tuple[list[bytes], list[bytes]]:
    body = whole(answer)
    [choice], usage = body.pop("choices"), body.pop("usage")
    body["object"] = "chat.completion.chunk"

    def chunk(delta: Json, finish: str | None = None) -> bytes:
        return sse(body | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    message = choice["message"]
    deltas: list[Json] = [
        {name: word}
        for name in ("reasoning_content", "content", "refusal")
        for word in words(message.get(name))
    ]
    for index, call in enumerate(answer.calls):
        deltas.append({"tool_calls": [{"index": index, **chat_call(call.id, call.name, "")}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": w}}]} for w in words(call.arguments)
        ]
    counts = [sse(body | {"choices": [], "usage": usage})] * bool(answer.body.get("stream_options"))
    ending = [chunk({}, choice["finish_reason"]), *counts, b"data: [DONE]\n\n"]
    return [chunk(delta) for delta in ({"role": "assistant"}, *deltas)], ending
