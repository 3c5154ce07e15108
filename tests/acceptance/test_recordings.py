"""Replies that real providers gave, replayed to a real worker through the providers' SDKs.

Each recorded exchange is one run. Its first turn gets the recorded response. The agent then has another turn,
because the reply has calls or because its answer is always refused, and that request is kept.
"""

import asyncio
import json
import re
from pathlib import Path
from typing import Annotated, Any

import pytest
from pydantic import AfterValidator

from perdure import Agent, Model, Pipeline, RunFailed, tool
from perdure.testing import ScriptedModel, reply
from perdure.testing.reply import Raw
from tests.waiting import entries

DATA = Path(__file__).parents[3] / "shared/data/providers"
# What a provider signs or encrypts, and wants back as it came.
SEALED = ("signature", "encrypted_content", "thoughtSignature", "data")
REASONING = ("reasoning", "reasoning_content", "reasoning_details")
# The recordings whose response is no answer, and how each is understood.
NOT_ANSWERS = {
    ("groq/tool_regular_error", 0): "fatal",
    ("groq/tool_use_failed_error", 0): "transient",
    ("groq/tool_use_failed_error_streaming", 0): "transient",
    ("openai/invalid_response", 0): "transient",
    ("openai/text_response", 0): "transient",
    ("openai/openai_o1_mini_system_role[system]", 0): "bad_request",
    ("openai_responses/openai_responses_model_http_error", 0): "bad_request",
    ("openai_responses/openai_responses_thinking_with_modified_history", 1): "bad_request",
    ("anthropic/anthropic_explicit_effort_xhigh_unsupported_model_errors", 0): "bad_request",
    ("google/google_model_armor_response_template_real_block", 0): "content_filter",
    ("google/google_model_safety_settings", 0): "content_filter",
}


class Replaying(ScriptedModel):
    """Gives each run's first request its recorded response, and keeps and refuses the second."""

    def __init__(self):
        super().__init__()
        self.exchanges, self.second = {}, {}

    async def _respond(self, http):
        run, body = http.headers["x-perdure-run"], await http.json()
        if exchange := self.exchanges.pop(run, None):
            if "stream" in exchange:
                return Raw(
                    exchange["status"], exchange["stream"].encode(), {"content-type": "text/event-stream"}
                )
            return Raw(exchange["status"], json.dumps(exchange["response"]).encode())
        self.second[run] = body
        return reply.error(401)


def never(answer):
    raise ValueError("try again")


def events_of(exchange):
    if "stream" not in exchange:
        return [exchange["response"]]
    return [json.loads(data) for data in re.findall(r"(?m)^data: *(\{.*)$", exchange["stream"])]


def objects_in(value):
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects_in(each)


def expected(exchange):
    """The answer and the calls in a response, read without any of Perdure's code."""
    events, text, calls = events_of(exchange), "", []
    match exchange["api"]:
        case "chat":
            for said in (c.get("message") or c["delta"] for e in events for c in e["choices"]):
                content = said.get("content") or ""
                text += content if isinstance(content, str) else "".join(b.get("text", "") for b in content)
                for function in (call["function"] for call in said.get("tool_calls") or ()):
                    calls += [[function["name"], ""]] if function.get("name") else []
                    calls[-1][1] += function.get("arguments") or ""
            text = text.split("</think>")[-1]
        case "responses":
            output = events[-1].get("response", events[-1])["output"]
            text = "".join(b["text"] for item in output if item["type"] == "message" for b in item["content"])
            calls = [[item["name"], item["arguments"]] for item in output if item["type"] == "function_call"]
        case "anthropic":
            blocks = [
                b
                for e in events
                for b in e.get("content") or [e.get("content_block") or e.get("delta") or {}]
            ]
            text = "".join(b["text"] for b in blocks if b.get("type") in ("text", "text_delta"))
            calls = [[b["name"], json.dumps(b["input"])] for b in blocks if b.get("type") == "tool_use"]
        case "gemini":
            parts = [
                p
                for e in events
                for c in e.get("candidates", ())
                for p in c.get("content", {}).get("parts", ())
            ]
            text = "".join(p.get("text", "") for p in parts if not p.get("thought"))
            calls = [
                [p["functionCall"]["name"], json.dumps(p["functionCall"]["args"])]
                for p in parts
                if "functionCall" in p
            ]
    return text.strip(), [(name, json.loads(arguments or "{}")) for name, arguments in calls]


def sealed_in(value):
    return {
        each[key]
        for each in objects_in(value)
        for key in SEALED
        if each.get(key) and isinstance(each[key], str)
    }


def check_sent_back(exchange, later, ours):
    """`later` is the next request of the recorded conversation, if there is one."""
    events, api = events_of(exchange), exchange["api"]
    if api == "responses":
        events = events[-1:]
    assert sealed_in(events) <= sealed_in(ours)
    if api == "chat":
        [message] = [each for each in ours["messages"] if each["role"] == "assistant"]
        said = [c.get("message") or c["delta"] for e in events for c in e["choices"]]
        for name in REASONING[:2]:
            assert (message.get(name) or "") == "".join(each.get(name) or "" for each in said)
        if "response" in exchange:
            assert message.get("reasoning_details") == said[0].get("reasoning_details")
    if not later or later["api"] != api:
        return
    # Each block of this reply that the recorded client sent back is in our request too.
    marks = {
        each.get(key)
        for each in objects_in(events)
        for key in ("id", "tool_use_id", *SEALED)
        if isinstance(each.get(key), str)
    } - {""}
    for theirs in objects_in(
        {k: v for k, v in later["request"].items() if k in ("messages", "input", "contents")}
    ):
        if theirs.get("type") in (
            "reasoning",
            "thinking",
            "server_tool_use",
            "tool_use",
            "advisor_tool_result",
        ) and marks & {theirs.get(key) for key in ("id", "tool_use_id", "signature")}:
            assert any(theirs.items() <= each.items() for each in objects_in(ours)), theirs


@pytest.mark.parametrize("file", ["chat", "responses", "anthropic", "gemini"])
async def test_every_recorded_reply_is_understood_and_sent_back(harness, client, file):
    if not DATA.exists():
        pytest.skip("The providers' recordings are not in ../shared/data.")

    @tool(effect="pure")
    def unused() -> None:
        """With no tools at all, some APIs could not be sent a call."""

    conversations = [json.loads(line) for line in (DATA / f"{file}.jsonl").read_text().splitlines()]
    limit, faults = asyncio.Semaphore(8), []

    async def replay(server, number, conversation, index):
        exchange, *later = conversation["exchanges"][index:]
        run_id = harness.unique(f"{number}-{index}")
        server.exchanges[run_id] = exchange
        async with limit:
            run = await client.start(exchange["api"] + "_streamed" * ("stream" in exchange), id=run_id)
            with pytest.raises(RunFailed):
                await run.result(120)
        prompt = await run.context("agent", 0)
        if cause := NOT_ANSWERS.get((conversation["name"].removeprefix("test_"), index)):
            assert cause == (
                prompt.reply["finish"] if prompt.reply else (await entries(run, "error"))[0].facts["cause"]
            )
            return
        assert prompt.reply and "finish" not in prompt.reply, (await entries(run, "error"))[0].payload
        calls = [(call["name"], json.loads(call["arguments"])) for call in prompt.reply["calls"]]
        assert ((prompt.reply["content"] or "").strip(), calls) == expected(exchange)
        check_sent_back(exchange, next(iter(later), None), server.second[run_id])

    async def noting_faults(server, number, conversation, index):
        try:
            await replay(server, number, conversation, index)
        except AssertionError as error:
            faults.append(f"{conversation['name']}, exchange {index}: {str(error)[:600]}")

    with Replaying() as server:
        pipelines = [
            Pipeline(
                api + "_streamed" * stream,
                local_activities=True,
                steps=[
                    Agent(
                        "agent",
                        model=Model(
                            "m", api=api, stream=stream, base_url=server.url, retries=0, window=400_000
                        ),
                        tools=[unused],
                        writes=Annotated[Any, AfterValidator(never)],
                    )
                ],
            )
            for api in ("chat", "responses", "anthropic", "gemini")
            for stream in (False, True)
        ]
        async with harness.serve(*pipelines):
            replays = [
                noting_faults(server, n, each, i)
                for n, each in enumerate(conversations)
                for i in range(len(each["exchanges"]))
            ]
            await asyncio.gather(*replays)
    assert faults == []
    assert len(replays) >= len(conversations) >= 30
