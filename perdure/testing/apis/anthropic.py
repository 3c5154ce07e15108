"""Anthropic's Messages API. Thinking is signed together with the prompt before it."""

from typing import Any

from perdure.testing.apis.dialect import Answer, ChatMessages, Json, Refused, chat_tool, signature, sse, words


def as_chat(body: Json) -> Json:
    if "max_tokens" not in body:
        raise Refused("max_tokens: Field required")
    chat = ChatMessages("".join(block["text"] for block in _blocks(body.get("system", []))))
    for index, message in enumerate(body["messages"]):
        for block in _blocks(message["content"]):
            match block["type"]:
                case "thinking":
                    if block["signature"] != _signature(body, index, block["thinking"]):
                        raise Refused(f"messages.{index}: Invalid `signature` in `thinking` block.")
                case "tool_use":
                    chat.call(block["id"], block["name"], block["input"])
                case "tool_result":
                    chat.result(
                        block["tool_use_id"], "".join(each["text"] for each in _blocks(block["content"]))
                    )
                case "image" | "document":
                    chat.file(f"data:{block['source']['media_type']};base64,{block['source']['data']}")
                case _:
                    chat.text(message["role"], block["text"])
    tools = [
        chat_tool(each["name"], each.get("description", ""), each["input_schema"])
        for each in body.get("tools", ())
    ]
    return chat.request(body, tools, body["max_tokens"])


def _blocks(content: Any) -> list[Json]:
    """Return content as blocks, without the marks for the cache, which may move."""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]


def _signature(body: Json, messages_before: int, thinking: str) -> str:
    before = [_blocks(message["content"]) for message in body["messages"][:messages_before]]
    return signature(body["model"], _blocks(body.get("system", [])), body.get("tools"), before, thinking)


def whole(answer: Answer) -> Json:
    message = _message(answer)
    message["content"] += [
        {"type": "tool_use", "id": c.id, "name": c.name, "input": c.parsed} for c in answer.calls
    ]
    return message


def _message(answer: Answer) -> Json:
    """The message without its calls."""
    reply, body = answer.reply, answer.body
    content: list[Json] = []
    if reply.thinking:
        signed = _signature(body, len(body["messages"]), reply.thinking)
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": signed})
    if reply.content:
        content.append({"type": "text", "text": reply.content})
    names = {"length": "max_tokens", "content_filter": "refusal"}
    return {
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": content,
        "stop_reason": answer.finish("tool_use" if answer.calls else "end_turn", names),
        "usage": {
            "input_tokens": answer.prompt_tokens - reply.cached_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "output_tokens": answer.completion_tokens,
            "output_tokens_details": {"thinking_tokens": reply.thinking_tokens},
        },
    }


def streamed(answer: Answer) -> tuple[list[bytes], list[bytes]]:
    message = _message(answer)
    blocks: list[tuple[Json, list[Json]]] = []
    for block in message["content"]:
        kind = block["type"]
        deltas = [{"type": f"{kind}_delta", kind: word} for word in words(block[kind])]
        deltas += [{"type": "signature_delta", "signature": block["signature"]}] if kind == "thinking" else []
        blocks.append(({"type": kind, kind: ""}, deltas))
    for call in answer.calls:
        deltas = [{"type": "input_json_delta", "partial_json": word} for word in words(call.arguments)]
        blocks.append(({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas))
    opening: Json = message | {
        "content": [],
        "stop_reason": None,
        "usage": message["usage"] | {"output_tokens": 1},
    }
    events: list[Json] = [{"type": "message_start", "message": opening}]
    for index, (start, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    last = {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"]},
        "usage": message["usage"],
    }
    return [sse(each, named=True) for each in events], [
        sse(each, named=True) for each in (last, {"type": "message_stop"})
    ]
