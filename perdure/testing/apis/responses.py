"""OpenAI's Responses API."""

from itertools import pairwise

from perdure.testing.apis.dialect import Answer, ChatMessages, Json, Refused, chat_tool, signature, sse, words


def as_chat(body: Json) -> Json:
    chat = ChatMessages(body.get("instructions", ""))
    items: list[Json] = (
        [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    )
    for item, following in pairwise([*items, Json()]):
        if item.get("role") == "assistant" and "type" not in item:
            raise Refused("An assistant's item must have a type, as some servers require.")
        match item.get("type", "message"):
            case "reasoning":
                if item.get("encrypted_content") != signature(item["summary"]):
                    raise Refused(
                        f"The encrypted content of the reasoning item {item['id']} can't be verified."
                    )
                if "id" not in following:
                    raise Refused(f"The reasoning item {item['id']} came without the item that followed it.")
            case "function_call":
                chat.call(item["call_id"], item["name"], item["arguments"])
            case "function_call_output":
                chat.result(item["call_id"], item["output"])
            case _:
                content = item["content"]
                for block in [{"text": content}] if isinstance(content, str) else content:
                    if "text" in block:
                        chat.text(item["role"], block["text"])
                    else:
                        chat.file(block.get("image_url") or block["file_data"])
    tools = [
        chat_tool(each["name"], each.get("description", ""), each["parameters"])
        for each in body.get("tools", ())
    ]
    return chat.request(body, tools, body.get("max_output_tokens"))


def whole(answer: Answer) -> Json:
    reply = answer.reply
    output: list[Json] = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        wanted = "reasoning.encrypted_content" in answer.body.get("include", ())
        output.append(
            {
                "type": "reasoning",
                "id": "rs_1",
                "summary": summary,
                "encrypted_content": signature(summary) if wanted else None,
            }
        )
    if reply.content:
        block: Json = {"type": "output_text", "text": reply.content, "annotations": []}
        if reply.finish_reason == "refusal":
            block = {"type": "refusal", "refusal": reply.content}
        output.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [block]}
        )
    output += [
        {
            "type": "function_call",
            "id": f"fc_{call.id}",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        }
        for call in answer.calls
    ]
    reason = answer.finish("", {"length": "max_output_tokens", "refusal": ""})
    return {
        "id": "resp_scripted",
        "object": "response",
        "model": answer.body["model"],
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": output,
        "usage": {
            "input_tokens": answer.prompt_tokens,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens},
            "output_tokens": answer.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": reply.thinking_tokens},
            "total_tokens": answer.prompt_tokens + answer.completion_tokens,
        },
    }


def streamed(answer: Answer) -> tuple[list[bytes], list[bytes]]:
    response = whole(answer)
    events: list[Json] = [
        {"type": "response.created", "response": response | {"status": "in_progress", "output": []}}
    ]
    for index, item in enumerate(response["output"]):
        name, text = {
            "reasoning": ("reasoning_summary_text", answer.reply.thinking),
            "message": ("output_text", answer.reply.content),
            "function_call": ("function_call_arguments", item.get("arguments")),
        }[item["type"]]
        place = {"item_id": item["id"], "output_index": index}
        events += [{"type": f"response.{name}.delta", **place, "delta": word} for word in words(text)]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    ending = {"type": f"response.{response['status']}", "response": response}
    return [sse(event, named=True) for event in events], [sse(ending, named=True)]
