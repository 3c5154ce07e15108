"""Only a whole reply is an answer, and a server's refusals are understood by their kind."""

import json
import time
from itertools import pairwise
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from perdure import Agent, InvalidInput, Model, Pipeline, RunFailed, tool
from perdure.testing import reply
from perdure.testing.reply import Raw, ToolCall
from tests.waiting import entries

CALL = {"id": "c1", "type": "function", "function": {"name": "pay", "arguments": "{}"}}


class Total(BaseModel):
    cents: int


def raw(message, finish="stop", **more):
    choice = {"message": {"role": "assistant", "content": None} | message, "finish_reason": finish}
    return Raw(200, json.dumps({"choices": [choice], **more}).encode())


def in_order(*answers):
    """A script that answers each request with the next of these, whatever its turn."""
    remaining = iter(answers)
    return lambda request: next(remaining)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(effect="once")
    def pay(cents: int = 999) -> str:
        """Pay."""
        paid.append(cents)
        return "paid"

    return pay


@pytest.fixture
def outcome(harness, client):
    """Runs one agent to its end, and gives the run and its result or its error."""

    async def run_agent(**options):
        async with harness.serve(Pipeline("p", steps=[Agent("agent", **options)])):
            run = await client.start("p")
            try:
                return run, await run.result(100)
            except RunFailed as error:
                return run, error

    return run_agent


@pytest.mark.parametrize(
    "finish", ["error", "insufficient_system_resource", "abort", "a reason from next year"]
)
async def test_a_reply_that_broke_off_is_asked_for_again(model, outcome, pay, paid, finish):
    model.script = in_order(raw({"content": "Half of", "tool_calls": [CALL]}, finish), "Whole.")
    run, result = await outcome(tools=[pay])
    assert (result, paid) == ("Whole.", [])
    assert finish in (await entries(run, "error"))[0].payload


async def test_a_reply_that_always_breaks_off_fails_the_run_and_says_why(model, outcome):
    model.script = lambda request: raw({"content": "Half of"}, "insufficient_system_resource")
    _, error = await outcome(model=Model(retries=1))
    assert "insufficient_system_resource" in str(error) and len(model.requests) == 2


async def test_a_refusal_is_no_answer(model, outcome):
    model.script = lambda request: raw({"refusal": "I can't help with that."})
    _, error = await outcome()
    assert isinstance(error, RunFailed) and "refused: I can't help with that." in str(error)


@pytest.mark.parametrize("arguments", ["", '{"cents": 5}'])
@pytest.mark.parametrize("finish", ["length", "content_filter"])
async def test_no_call_of_a_reply_that_was_cut_off_runs(model, outcome, pay, paid, arguments, finish):
    model.script = [reply.calls(ToolCall("pay", arguments), finish_reason=finish), "Sorry."]
    await outcome(tools=[pay])
    assert paid == []
    assert model.requests[1].results[0].startswith("Not run. Your reply was not whole")


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "gAAA", "index": 0}]},
        {"reasoning": "I should pay."},
        {"reasoning_content": ""},
    ],
)
async def test_reasoning_goes_back_as_it_came(model, outcome, pay, fields):
    model.script = [raw({"tool_calls": [CALL], **fields}, "tool_calls"), "Done."]
    await outcome(tools=[pay])
    assert fields.items() <= model.requests[1].messages[2].items()


@pytest.mark.parametrize(
    "content",
    [
        "<think>\nHmm, {maybe} 4.\n</think>\n\nFive.",
        "Hmm, {maybe} 4.\n</think>\nFive.",
        [
            {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm, {maybe} 4."}]},
            {"type": "text", "text": "Five."},
        ],
    ],
)
async def test_thinking_in_the_content_is_kept_apart(model, outcome, content):
    model.script = [raw({"content": content})]
    run, result = await outcome()
    assert (result, (await run.context("agent")).reply["thinking"]) == ("Five.", "Hmm, {maybe} 4.")


async def test_an_answer_may_speak_of_the_tag_and_thinking_alone_is_none(model, outcome):
    answer = "Models write <think>this</think> first."
    model.script = in_order("<think>I never finish", answer)
    assert (await outcome())[1] == answer


async def test_a_call_that_the_server_could_not_parse_is_asked_for_again(model, outcome, pay, paid):
    failed = reply.error(400, "Failed to call a function. Please adjust your prompt.", code="tool_use_failed")
    model.script = in_order(failed, reply.call("pay", cents=5), "Done.")
    assert ((await outcome(tools=[pay]))[1], paid) == ("Done.", [5])


OVERFLOWS = {
    "gemini": reply.error(
        400, "The input token count (9001) exceeds the maximum number of tokens allowed (8192)."
    ),
    "bedrock": Raw(400, b'{"message": "Input is too long for requested model."}'),
    "xai": Raw(
        400,
        b'{"code": "Invalid argument", "error": "This model\'s maximum prompt length is 8192."}',
    ),
    "plain text, 500": Raw(500, b"the request exceeds the available context size"),
    "status 200": Raw(
        200, b'{"error": {"code": 400, "message": "Please reduce the length of the messages."}}'
    ),
    "in the choice": Raw(
        200, b'{"choices": [{"error": {"message": "Context window exceeded"}, "finish_reason": "error"}]}'
    ),
    "finish reason": raw({"content": "Half of"}, "model_length"),
    "its own code": reply.error(400, "Nope.", code="oversized_job"),
    "no known word": reply.error(400, "Die Anfrage passt nicht ins Fenster."),
}


@pytest.mark.parametrize("refusal", OVERFLOWS.values(), ids=OVERFLOWS)
async def test_an_overflow_in_any_words_rebuilds_the_context(model, outcome, refusal):
    @tool(effect="pure")
    def page(number: int) -> str:
        """Read a page."""
        return f"Page {number}. " + "Words and more words. " * 300

    model.script = lambda request: (
        refusal
        if request.tokens > 5000
        else "Read."
        if request.turn == 5
        else reply.call("page", number=request.turn)
    )
    run, result = await outcome(tools=[page])
    assert result == "Read."
    assert "overflow" in [entry.facts["reason"] for entry in await entries(run, "rebuild")]


async def test_a_first_prompt_that_is_refused_in_unknown_words_is_tried_smaller(harness, client, model):
    model.script = lambda request: OVERFLOWS["no known word"] if request.tokens > 4000 else "Read."
    async with harness.serve(Pipeline("p", steps=[Agent("agent")])):
        run = await client.start("p", "Words and more words. " * 1000)
        assert await run.result(60) == "Read."
    assert (await run.context("agent")).compressed


@pytest.mark.parametrize(
    ("refusal", "requests"),
    [
        (reply.error(400, "Invalid value for 'temperature'.", code="invalid_value"), 1),
        (reply.error(429, "You exceeded your current quota.", code="insufficient_quota"), 1),
        (reply.error(500, "context deadline exceeded"), 2),
    ],
)
async def test_other_errors_are_not_taken_for_overflows(model, outcome, refusal, requests):
    model.script = lambda request: refusal
    run, error = await outcome(model=Model(retries=1))
    assert isinstance(error, RunFailed) and len(model.requests) == requests
    assert len(await entries(run, "rebuild")) == 1


async def test_a_rate_limit_is_waited_out_with_jitter(model, outcome):
    """One retry would be used up by the second 429. It lasts a minute instead."""
    times = []

    def script(request):
        times.append(time.monotonic())
        return "At last." if len(times) == 4 else reply.error(429, headers={"Retry-After": "1"})

    model.script = script
    assert (await outcome(model=Model(retries=1)))[1] == "At last."
    assert min(later - earlier for earlier, later in pairwise(times)) >= 1


async def test_a_server_without_json_schema_is_asked_without_it(model, outcome):
    model.script = lambda request: (
        reply.error(400, "This type is unavailable now.")
        if "response_format" in request.body
        else reply.json({"cents": 5})
    )
    assert (await outcome(writes=Total))[1] == {"cents": 5}
    assert '"cents"' in model.requests[-1].messages[0]["content"]


async def test_a_server_that_refuses_a_user_after_a_tool_gets_another_form(harness, client, model):
    @tool(effect="pure")
    async def add_rule(run: str) -> str:
        """Have a person add a constraint meanwhile."""
        await client.run(run).constrain("Be brief.")
        return "added"

    def script(request):
        if ("tool", "user") in pairwise(message["role"] for message in request.messages):
            return reply.error(400, "Unexpected role 'user' after role 'tool'", code="3230")
        return "Brief." if request.turn else reply.call("add_rule", run=request.run)

    model.script = script
    async with harness.serve(Pipeline("p", steps=[Agent("agent", tools=[add_rule])])):
        run = await client.start("p")
        assert await run.result(60) == "Brief."
    assert "Be brief." in model.requests[-1].messages[-1]["content"]
    assert (await run.context("agent")).request["messages"] == model.requests[-1].messages


async def test_a_server_without_the_system_role_gets_the_instructions_from_the_user(model, outcome):
    refusal = reply.error(
        400, "'messages[0].role' does not support 'system' with this model.", code="unsupported_value"
    )
    model.script = lambda request: refusal if request.messages[0]["role"] == "system" else "Hello."
    assert (await outcome(instructions="Greet."))[1] == "Hello."
    assert model.requests[-1].messages[0]["content"].startswith("Greet.")


async def test_reasoning_that_a_server_will_not_take_back_is_left_out(model, outcome, pay, paid):
    def script(request):
        if any("reasoning" in message for message in request.messages):
            return reply.error(400, "'messages.2': property 'reasoning' is unsupported")
        return (
            "Done." if request.turn == 2 else raw({"tool_calls": [CALL], "reasoning": "Hmm."}, "tool_calls")
        )

    model.script = script
    run, result = await outcome(tools=[pay])
    assert (result, len(await entries(run, "error"))) == ("Done.", 1)


async def test_too_many_tools_get_a_clear_error(model, outcome):
    tools = [tool(effect="pure", name=f"tool_{number}")(lambda: None) for number in range(129)]
    model.script = lambda request: reply.error(
        400, "Invalid 'tools': array too long.", code="array_above_max_length"
    )
    _, error = await outcome(tools=tools)
    assert "The agent has 129 tools, and most servers take 128." in str(error)


@pytest.mark.parametrize("path", ["", "/chat/completions"])
async def test_an_azure_address_keeps_its_query(model, outcome, monkeypatch, path):
    seen, respond = [], model._respond

    async def noting(http):
        seen.append((http.url.path, http.url.query, http.headers.get("api-key")))
        return await respond(http)

    monkeypatch.setattr(model, "_respond", noting)
    model.script = ["Hello."]
    assert (await outcome(model=Model(base_url=f"{model.url}{path}?api-version=2025-04-01")))[1] == "Hello."
    assert seen == [("/v1/chat/completions", "api-version=2025-04-01", "scripted")]


@pytest.mark.parametrize(
    "usage",
    [
        {
            "completion_tokens": 10,
            "total_tokens": 410,
            "completion_tokens_details": {"reasoning_tokens": 300},
        },
        {"completion_tokens": 10, "total_tokens": 410},
        {"completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 300}},
        {
            "completion_tokens": 310,
            "total_tokens": 410,
            "completion_tokens_details": {"reasoning_tokens": 300},
        },
    ],
)
async def test_thinking_tokens_are_counted_once(model, outcome, usage):
    model.script = [raw({"content": "Hello."}, usage={"prompt_tokens": 100} | usage)]
    run, _ = await outcome()
    assert (await run.show()).tokens == 410


async def test_a_pattern_with_a_unicode_class_works_in_inputs_and_tools(harness, client, model):
    name = Annotated[str, Field(pattern=r"^\p{L}+$")]

    class Person(BaseModel):
        first: name

    @tool(effect="pure")
    def greet(first: name) -> str:
        """Greet."""
        return f"Hello, {first}."

    def script(request):
        if "pattern" in request.body["tools"][0]["function"]["parameters"]["properties"]["first"]:
            return reply.error(
                400,
                "Invalid schema for function 'greet': it is not a 'regex'.",
                code="invalid_function_parameters",
            )
        calls = reply.calls(ToolCall("greet", {"first": "Zoë"}), ToolCall("greet", {"first": "R2"}))
        return " ".join(request.results) if request.turn else calls

    model.script = script
    async with harness.serve(Pipeline("p", input=Person, steps=[Agent("agent", tools=[greet])])):
        result = await (await client.start("p", {"first": "Zoë"})).result(60)
        with pytest.raises(InvalidInput):
            await client.start("p", {"first": 5})
    assert result.startswith("Hello, Zoë. Not run. The arguments do not fit")
