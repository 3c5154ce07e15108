import asyncio

import openai
import pytest

from perdure.testing import ScriptedModel, eventually, reply

HELLO = {"role": "user", "content": "Hello"}


def asked(*ids, arguments="{}"):
    function = {"name": "pay", "arguments": arguments}
    return {
        "role": "assistant",
        "tool_calls": [{"id": id, "type": "function", "function": function} for id in ids],
    }


def answered(id, content="ok"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def complete(model, *messages, **options):
    with openai.OpenAI(base_url=model.url, api_key="none", max_retries=0) as sdk:
        return sdk.chat.completions.create(model="scripted", messages=list(messages), **options)


def test_a_list_gives_the_same_answer_to_the_same_turn(model):
    model.script = [reply.call("pay", name="Zoë"), reply.json({"paid": True}).with_usage(7, 3)]
    for _ in range(2):
        (choice,) = complete(model, HELLO).choices
        assert choice.finish_reason == "tool_calls"
        assert choice.message.tool_calls[0].function.arguments == '{"name": "Zoë"}'
    last = complete(model, HELLO, asked("a"), answered("a"))
    assert (last.choices[0].message.content, last.usage.total_tokens) == ('{"paid": true}', 10)


def test_a_script_sees_the_agent_the_tools_and_the_last_results(model):
    async def script(request):
        await asyncio.sleep(0)
        return f"{request.run} {request.turn} {request.tools} {request.results}"

    model.script = {"café": script}
    history = [HELLO, asked("a"), answered("a"), asked("b", "c"), answered("b", "1"), answered("c", "2")]
    completion = complete(
        model,
        *history,
        tools=[{"type": "function", "function": {"name": "pay"}}],
        extra_headers={"X-Perdure-Agent": "caf%C3%A9", "X-Perdure-Run": "po-7"},
    )
    assert completion.choices[0].message.content == "po-7 2 ['pay'] ['1', '2']"
    assert [request.messages for request in model.requests] == [history]


def test_the_turn_header_outranks_the_history(model):
    model.script = ["first", lambda request: request.step]
    headers = {"X-Perdure-Turn": "1", "X-Perdure-Step": "draft%5B3%5D"}
    assert complete(model, HELLO, extra_headers=headers).choices[0].message.content == "draft[3]"


def test_ids_and_arguments_go_out_as_scripted(model):
    model.script = [reply.calls(reply.ToolCall("pay", '{"cents": 1', id=""), reply.ToolCall("pay", id=""))]
    calls = complete(model, HELLO).choices[0].message.tool_calls
    assert [(call.id, call.function.arguments) for call in calls] == [("", '{"cents": 1'), ("", "{}")]


def test_an_error_carries_its_headers(model):
    model.script = [reply.error(429, "Slow down.", headers={"Retry-After": "2"})]
    with pytest.raises(openai.RateLimitError, match="Slow down") as raised:
        complete(model, HELLO)
    assert raised.value.response.headers["retry-after"] == "2"


@pytest.mark.parametrize(
    ("history", "fault"),
    [
        ([asked("a")], "have no result"),
        ([asked("a"), HELLO, answered("a")], "have no result"),
        ([answered("a")], "answers no open tool call"),
        ([asked("a"), answered("a"), answered("a")], "answers no open tool call"),
        ([asked(""), answered("")], "empty or duplicate"),
        ([asked("a"), answered("a"), asked("a"), answered("a")], "empty or duplicate"),
        ([asked("a", arguments='{"cents":'), answered("a")], "not valid JSON"),
        ([{"content": "no role"}], "not in the Chat Completions format"),
        ([], "no answer for turn 0"),
    ],
)
def test_a_bad_history_or_script_is_refused(history, fault):
    with ScriptedModel() as model, pytest.raises(openai.BadRequestError, match=fault):
        complete(model, HELLO, *history)
    assert fault in model.faults[0]


def test_the_window_counts_the_prompt_and_the_room_for_the_reply(model):
    model.script, model.window = ["Fits."], 100
    assert complete(model, HELLO).choices[0].message.content == "Fits."
    for message, options in [({"role": "user", "content": "x" * 500}, {}), (HELLO, {"max_tokens": 99})]:
        with pytest.raises(openai.BadRequestError) as raised:
            complete(model, message, **options)
        assert raised.value.code == "context_length_exceeded"


async def test_eventually_returns_the_first_true_value_or_the_last_failure():
    values = iter([None, [], ["found"]])
    assert await eventually(lambda: next(values), interval=0) == ["found"]

    async def never():
        raise AssertionError("still waiting")

    with pytest.raises(AssertionError, match="still waiting"):
        await eventually(never, timeout=0.01)
