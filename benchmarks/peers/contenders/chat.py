"""The agent loop on the OpenAI SDK, for the contenders that bring none of their own."""

import json
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any

from openai import AsyncOpenAI
from openai.types.chat import ChatCompletion

from benchmarks.peers.workload import INSTRUCTIONS, MODEL, TOOLS, Job, trim

Message = dict[str, Any]
Ask = Callable[[list[Message], str, bool], Awaitable[Message]]
Tools = Mapping[str, Callable[..., Awaitable[str]]]

_PARAMETERS = {"file_record": {"n": {"type": "integer"}}, "pay": {"order": {"type": "string"}}}


@cache
def _client() -> AsyncOpenAI:
    return AsyncOpenAI()


async def ask(history: list[Message], tool: str, tuned: bool) -> Message:
    parameters = {"type": "object", "properties": _PARAMETERS[tool], "required": list(_PARAMETERS[tool])}
    function = {"name": tool, "description": TOOLS[tool].__doc__, "parameters": parameters}
    body: dict[str, Any] = {
        "model": MODEL,
        "messages": [{"role": "system", "content": INSTRUCTIONS}, *history],
        "tools": [{"type": "function", "function": function}],
    }
    if tuned:
        completion = await _client().post("/chat/completions", body=body, cast_to=ChatCompletion)
    else:
        completion = await _client().chat.completions.create(**body)
    return completion.choices[0].message.model_dump(exclude_none=True)


async def use(call: Message, tools: Tools) -> Message:
    result = await tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


async def converse(job: Job, ask: Ask, tools: Tools, tuned: bool) -> str:
    history: list[Message] = [{"role": "user", "content": job.brief}]
    while "tool_calls" in (reply := await ask(history, job.tool, tuned)):
        history += [reply, *[await use(call, tools) for call in reply["tool_calls"]]]
        if job.trimmed:
            history = trim(history)
    return str(reply["content"])
