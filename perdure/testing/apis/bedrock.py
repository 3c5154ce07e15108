"""Amazon Bedrock's Converse API. Thinking is signed together with the prompt before it."""

import json
import struct
import zlib

from perdure.testing.apis.dialect import Answer, ChatMessages, Json, Refused, chat_tool, signature, words


def as_chat(body: Json) -> Json:
    chat = ChatMessages("".join(block.get("text", "") for block in body.get("system", ())))
    for index, message in enumerate(body["messages"]):
        if message["role"] != ("user", "assistant")[index % 2]:
            raise Refused(
                "A conversation must start with the user, and alternate between user and assistant."
            )
        for block in _blocks(message["content"]):
            if thought := block.get("reasoningContent", {}).get("reasoningText"):
                if thought["signature"] != _signature(body, index, thought["text"]):
                    raise Refused(f"messages.{index}: Invalid `signature` in `thinking` block.")
            elif call := block.get("toolUse"):
                if "toolConfig" not in body:
                    raise Refused("toolConfig must be defined when toolUse blocks are used.")
                chat.call(call["toolUseId"], call["name"], call["input"])
            elif result := block.get("toolResult"):
                chat.result(result["toolUseId"], "".join(each["text"] for each in result["content"]))
            elif file := block.get("image") or block.get("document"):
                kind = "image" if "image" in block else "application"
                chat.file(f"data:{kind}/{file['format']};base64,{file['source']['bytes']}")
            else:
                chat.text(message["role"], block["text"])
    specs = [each["toolSpec"] for each in body.get("toolConfig", {}).get("tools", ())]
    tools = [
        chat_tool(each["name"], each.get("description", ""), each["inputSchema"]["json"]) for each in specs
    ]
    return chat.request(body, tools, body.get("inferenceConfig", {}).get("maxTokens"))


def _blocks(content: list[Json]) -> list[Json]:
    return [block for block in content if "cachePoint" not in block]


def _signature(body: Json, messages_before: int, thinking: str) -> str:
    before = [_blocks(message["content"]) for message in body["messages"][:messages_before]]
    return signature(body["model"], _blocks(body.get("system", [])), body.get("toolConfig"), before, thinking)


def _ending(answer: Answer) -> tuple[Json, Json]:
    names = {"length": "max_tokens", "content_filter": "content_filtered", "refusal": "guardrail_intervened"}
    cached = answer.reply.cached_tokens
    usage = {
        "inputTokens": answer.prompt_tokens - cached,
        "cacheReadInputTokens": cached,
        "outputTokens": answer.completion_tokens,
        "totalTokens": answer.prompt_tokens + answer.completion_tokens,
    }
    stop = answer.finish("tool_use" if answer.calls else "end_turn", names)
    return {"stopReason": stop}, {"usage": usage, "metrics": {"latencyMs": 1}}


def _signed(answer: Answer) -> str:
    return _signature(answer.body, len(answer.body["messages"]), answer.reply.thinking or "")


def whole(answer: Answer) -> Json:
    reply = answer.reply
    content: list[Json] = []
    if reply.thinking:
        content.append(
            {"reasoningContent": {"reasoningText": {"text": reply.thinking, "signature": _signed(answer)}}}
        )
    if reply.content:
        content.append({"text": reply.content})
    content += [{"toolUse": {"toolUseId": c.id, "name": c.name, "input": c.parsed}} for c in answer.calls]
    stop, metadata = _ending(answer)
    return {"output": {"message": {"role": "assistant", "content": content}}} | stop | metadata


def streamed(answer: Answer) -> tuple[list[bytes], list[bytes]]:
    reply = answer.reply
    blocks: list[tuple[Json | None, list[Json]]] = []
    if reply.thinking:
        thoughts = [*({"text": word} for word in words(reply.thinking)), {"signature": _signed(answer)}]
        blocks.append((None, [{"reasoningContent": each} for each in thoughts]))
    if reply.content:
        blocks.append((None, [{"text": word} for word in words(reply.content)]))
    for call in answer.calls:
        deltas = [{"toolUse": {"input": word}} for word in words(call.arguments)]
        blocks.append(({"toolUse": {"toolUseId": call.id, "name": call.name}}, deltas))
    events = [frame("messageStart", {"role": "assistant"})]
    for index, (start, changes) in enumerate(blocks):
        place = {"contentBlockIndex": index}
        events += [frame("contentBlockStart", {**place, "start": start})] if start else []
        events += [frame("contentBlockDelta", {**place, "delta": each}) for each in changes]
        events.append(frame("contentBlockStop", place))
    stop, metadata = _ending(answer)
    return events, [frame("messageStop", stop), frame("metadata", metadata)]


def frame(event: str, data: Json, kind: str = "event") -> bytes:
    """Encode a message of AWS's event stream: two lengths, headers and a body, with a CRC after each half."""
    named = {":message-type": kind, f":{kind}-type": event, ":content-type": "application/json"}
    # 7 is the type of a header whose value is text.
    headers = b"".join(
        bytes([len(k)]) + k.encode() + struct.pack("!BH", 7, len(v)) + v.encode() for k, v in named.items()
    )
    body = json.dumps(data).encode()
    lengths = struct.pack("!II", 16 + len(headers) + len(body), len(headers))
    message = lengths + struct.pack("!I", zlib.crc32(lengths)) + headers + body
    return message + struct.pack("!I", zlib.crc32(message))
