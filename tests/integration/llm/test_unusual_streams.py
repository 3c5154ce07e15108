"""Streams in forms that the scripted model and the recordings don't have."""

import json

import pytest

from perdure import Agent, Model, Pipeline, tool
from perdure.testing import reply
from perdure.testing.apis.bedrock import frame
from tests.waiting import entries


@tool(effect="pure")
def echo(word: str) -> str:
    """Echo."""
    return word


def events(*data):
    named = (f"event: {each['type']}\n" if "type" in each else "" for each in data)
    body = "".join(f"{name}data: {json.dumps(each)}\n\n" for name, each in zip(named, data, strict=True))
    return reply.Raw(200, body.encode(), {"content-type": "text/event-stream"})


def chunks(*deltas, ending=({"choices": [{"delta": {}, "finish_reason": "stop"}]},)):
    return events(*({"choices": [{"delta": each}]} for each in deltas), *ending)


def call(word, **fields):
    return {"tool_calls": [{"function": {"name": "echo", "arguments": json.dumps({"word": word})}, **fields}]}


def thought(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


@pytest.fixture
def answered(harness, client, model):
    """Runs an agent whose requests get these answers in order, and gives the run."""

    async def run_agent(api, *answers):
        remaining = iter(answers)
        model.script = lambda request: next(remaining)
        agent = Agent("agent", model=Model(api=api, stream=True), tools=[echo])
        async with harness.serve(Pipeline("p", steps=[agent])):
            run = await client.start("p")
            await run.result(60)
        return run

    return run_agent


@pytest.mark.parametrize(
    "deltas",
    [
        [call("a", index=0, id="1"), call("b", index=0, id="2")],
        [call("a"), call("b")],
        [
            {"tool_calls": [{"index": n, "id": f"{n}", "function": {"name": "echo", "arguments": piece}}]}
            for n, piece in [(0, '{"word":'), (1, '{"word":'), (0, '"a"}'), (1, '"b"}')]
        ],
        [
            {"tool_calls": [{"index": n, "function": {"name": "echo", "arguments": {"word": w}}}]}
            for n, w in enumerate("ab")
        ],
    ],
    ids=["one index for all", "no index or id", "interleaved", "arguments as objects"],
)
async def test_two_calls_stay_two(answered, model, deltas):
    await answered("chat", chunks(*deltas), "Done.")
    assert model.requests[1].results == ["a", "b"]


async def test_thinking_in_a_list_of_blocks_goes_back_joined(answered, model):
    deltas = [
        {"content": ""},
        {"content": [thought("Let me ")]},
        {"content": [thought("see.")]},
        {"content": "One "},
        {"content": "moment."},
    ]
    run = await answered("chat", chunks(*deltas, call("a", index=0)), "Done.")
    first = (await run.context("agent", 0)).reply
    assert (first["thinking"], first["content"]) == ("Let me see.", "One moment.")
    assert [block["type"] for block in model.requests[1].messages[2]["content"]] == ["thinking", "text"]


async def test_a_stream_with_no_reason_is_whole_only_if_it_ends_with_its_usage(answered):
    usage = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    run = await answered(
        "chat", chunks({"content": "Cut"}, ending=()), chunks({"content": "Whole."}, ending=[usage])
    )
    assert await run.result() == "Whole."


OVERLOADED = {"type": "overloaded_error", "message": "Overloaded"}
FAILED = {"object": "response", "status": "failed", "error": {"code": "rate_limit_exceeded"}, "output": []}
THROTTLED = frame("messageStart", {"role": "assistant"}) + frame(
    "throttlingException", {"message": "Wait."}, "exception"
)


@pytest.mark.parametrize(
    ("api", "broken", "cause"),
    [
        (
            "chat",
            chunks({"content": "Half"}, ending=[{"error": {"code": 502, "message": "Upstream"}}]),
            "transient",
        ),
        ("chat", chunks(ending=[{"choices": [{"delta": {}, "error": {"code": 429}}]}]), "rate_limit"),
        ("responses", events({"type": "error", "code": "server_error", "message": "Oops"}), "transient"),
        ("responses", events({"type": "response.failed", "response": FAILED}), "rate_limit"),
        ("anthropic", events({"type": "ping"}, {"type": "error", "error": OVERLOADED}), "transient"),
        (
            "gemini",
            events(
                {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [{"retryDelay": "0.1s"}]}}
            ),
            "rate_limit",
        ),
        ("gemini", events({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}), "transient"),
        ("bedrock", reply.Raw(200, THROTTLED), "rate_limit"),
        ("bedrock", reply.Raw(200, b"<html>This is a proxy's page, and no stream.</html>"), "transient"),
        ("gemini", reply.Raw(200, b"<html>This is a proxy's page, and no stream.</html>"), "transient"),
    ],
)
async def test_an_error_in_the_middle_of_a_stream_is_asked_again(answered, api, broken, cause):
    run = await answered(api, broken, "Whole.")
    assert ([each.facts["cause"] for each in await entries(run, "error")], await run.result()) == (
        [cause],
        "Whole.",
    )
