"""Google's Gemini API. A reply's first call is signed, and is refused if it comes back without that."""

import base64

from perdure.testing.apis.dialect import Answer, ChatMessages, Json, Refused, chat_tool, signature, sse, words

_UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()


def as_chat(body: Json) -> Json:
    chat = ChatMessages("".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", ())))
    # Results need not have ids. They come in the order of their calls.
    unanswered: list[tuple[str, str]] = []
    for index, content in enumerate(body["contents"]):
        for number, part in enumerate(content["parts"]):
            if call := part.get("functionCall"):
                if not unanswered and part.get("thoughtSignature") not in (_UNSIGNED, _signature(call)):
                    raise Refused(f"The function call {call['name']} is missing a valid thought_signature.")
                unanswered.append((call.get("id") or f"call_{index}_{number}", call["name"]))
                chat.call(*unanswered[-1], call["args"])
            elif result := part.get("functionResponse"):
                if not unanswered or unanswered[0][1] != result["name"]:
                    raise Refused(f"The response of {result['name']} follows no call of it.")
                chat.result(unanswered.pop(0)[0], "".join(map(str, result["response"].values())))
            elif data := part.get("inlineData"):
                chat.file(f"data:{data['mimeType']};base64,{data['data']}")
            elif not part.get("thought"):
                chat.text("assistant" if content["role"] == "model" else "user", part["text"])
    declared = [each for tool in body.get("tools", ()) for each in tool["functionDeclarations"]]
    tools = [
        chat_tool(each["name"], each.get("description", ""), each["parametersJsonSchema"])
        for each in declared
    ]
    return chat.request(body, tools, body.get("generationConfig", {}).get("maxOutputTokens"))


def _signature(call: Json) -> str:
    return signature(call["name"], call["args"])


def _parts(answer: Answer, thoughts: list[str], texts: list[str]) -> list[Json]:
    calls: list[Json] = [{"functionCall": {"name": call.name, "args": call.parsed}} for call in answer.calls]
    if calls:
        calls[0]["thoughtSignature"] = _signature(calls[0]["functionCall"])
    return [
        *({"text": each, "thought": True} for each in thoughts if each),
        *({"text": each} for each in texts if each),
        *calls,
    ]


def _chunk(parts: list[Json]) -> Json:
    return {"candidates": [{"index": 0, "content": {"role": "model", "parts": parts}}]}


def _last_chunk(answer: Answer, parts: list[Json]) -> Json:
    chunk, reply = _chunk(parts), answer.reply
    names = {"length": "MAX_TOKENS", "content_filter": "SAFETY", "refusal": "SAFETY", "error": "OTHER"}
    chunk["candidates"][0]["finishReason"] = answer.finish("STOP", names)
    usage = {
        "promptTokenCount": answer.prompt_tokens,
        "cachedContentTokenCount": reply.cached_tokens,
        "candidatesTokenCount": answer.completion_tokens - reply.thinking_tokens,
        "thoughtsTokenCount": reply.thinking_tokens,
    }
    return chunk | {"usageMetadata": usage}


def whole(answer: Answer) -> Json:
    return _last_chunk(answer, _parts(answer, [answer.reply.thinking or ""], [answer.reply.content or ""]))


def streamed(answer: Answer) -> tuple[list[bytes], list[bytes]]:
    parts = _parts(answer, words(answer.reply.thinking), words(answer.reply.content))
    return [sse(_chunk([part])) for part in parts], [sse(_last_chunk(answer, [{"text": ""}]))]
