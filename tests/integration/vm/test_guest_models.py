"""A program's own model calls: streamed through the proxy with no key in the guest, and counted."""

import json
import shlex

import pytest

from perdure import Command, Model, Pipeline, Price, RunFailed
from perdure.activities.vm.model_usage import Usage
from perdure.messages.models import TokenCounts
from perdure.testing import eventually, reply
from perdure.workers.vm import vm_worker
from tests.processes import vmms
from tests.sandboxing import LONG, hosting, kill_vmms
from tests.waiting import entries

# A call of `ANSWER` costs $1.
PRICE = Price(input="500", output="5000")
ANSWER = reply.text("Hello there.").with_usage(1000, 100)
HI = [{"role": "user", "content": "Hi"}]
CALLS = {
    "chat": ("$OPENAI_BASE_URL/chat/completions", {"messages": HI}),
    "responses": ("$OPENAI_BASE_URL/responses", {"input": HI}),
    "anthropic": ("$ANTHROPIC_BASE_URL/v1/messages", {"messages": HI, "max_tokens": 200}),
    "gemini": (
        "$GOOGLE_GEMINI_BASE_URL/v1beta/models/dear:generateContent",
        {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]},
    ),
}


def ask(api="chat", stream=False):
    url, body = CALLS[api]
    if api == "gemini":
        url = url.replace(":g", ":streamG") if stream else url
    else:
        body = body | {"model": "dear", "stream": stream}
    return f"curl -sSN --max-time 20 {url} -d {shlex.quote(json.dumps(body))}"


def calling(program, api="chat", name="ask", **options):
    return Command(name, program, model=Model("cheap", api=api, price=PRICE), **options)


async def test_each_api_is_reached_with_the_steps_model_and_key_and_is_counted(
    harness, client, model, monkeypatch
):
    model.script = lambda request: ANSWER
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, "sk-real-key")
    steps = [calling(f"{ask(api)}; {ask(api, stream=True)}; env", api, api) for api in CALLS]
    async with hosting(harness, Pipeline("p", steps=steps)):
        run = await client.start("p")
        await run.result(LONG)
    for api, written in (await run.state()).items():
        if api in CALLS:
            assert "Hello there." in written.value and "data:" in written.value
            assert "added-by-perdure" in written.value and "sk-real-key" not in written.value
    seen = [(each.api, each.stream, each.model, each.step) for each in model.requests]
    assert seen == [(api, stream, "cheap", api) for api in CALLS for stream in (False, True)]
    assert all("sk-real-key" in str(each.headers) for each in model.requests)
    assert (await run.cost()).total.cost == 8 and (await run.show()).tokens == 8800
    assert not await run.effects() and not (await run.audit()).faults


async def test_a_stream_arrives_as_it_comes_and_a_lost_call_is_made_again(harness, client, model, gate):
    model.script = lambda request: ANSWER.pausing(gate.passed)
    async with hosting(harness, Pipeline("p", steps=[calling(ask(stream=True))])):
        run = await client.start("p")
        async for delta in run.stream():
            if "Hello" in delta.text:
                break
        kill_vmms(harness)
        await eventually(lambda: len(model.requests) == 2, timeout=LONG)
        gate.set()
        assert "[DONE]" in await run.result(LONG)
    assert not await entries(run, "request") and not await entries(run, "doubt")
    assert (await run.cost()).total.calls == 2 and not (await run.audit()).faults


async def test_a_program_is_parked_at_the_cap_and_goes_on_when_it_is_given_more(harness, client, model):
    model.script = lambda request: ANSWER
    pipeline = Pipeline("p", max_cost="2", steps=[calling(f"for call in 1 2 3; do {ask()}; done")])
    async with harness.serve(pipeline):
        async with vm_worker(harness.settings):
            run = await client.start("p")

            async def at_the_cap():
                return "spent $2.00, and its max_cost is $2.00" in str((await run.show()).waiting_for)

            await eventually(at_the_cap, timeout=LONG)
            assert len(model.requests) == 2 and not vmms(harness.stack.home)
        async with vm_worker(harness.settings):
            await run.raise_max_cost("5")
            assert (await run.result(LONG)).count("Hello there.") == 3
    assert (await run.cost()).total.cost == len(model.requests) == 3 and not (await run.audit()).faults


async def test_the_key_serves_only_for_replies_and_within_the_runs_budgets(harness, client, model):
    model.script = lambda request: ANSWER
    others = "curl -s $OPENAI_BASE_URL/files; curl -s $OPENAI_BASE_URL/responses -d '[]'"
    steps = [
        calling(others, name="others"),
        Command(
            "none",
            "curl -s $http_proxy/.perdure/model/responses -d {}; env | grep -c OPENAI; true",
            model=False,
        ),
        calling(f"{ask()}; {ask()}"),
    ]
    async with hosting(harness, Pipeline("p", max_turns=1, steps=steps)):
        run = await client.start("p")
        with pytest.raises(RunFailed, match="its max_turns is 1"):
            await run.result(LONG)
    state = await run.state()
    assert "only requests for a reply" in state["others"].value and "a JSON object" in state["others"].value
    assert state["none"].value == "Perdure egress: this step may call no model\n0\n"
    assert len(model.requests) == 1 and not vmms(harness.stack.home)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_usage_is_read_however_the_reply_is_cut_up(size):
    usage, reported = Usage("chat"), {"usage": {"prompt_tokens": 30, "completion_tokens": 4}}
    stream = f": hello\r\n\r\ndata: 7\r\n\r\ndata: {json.dumps(reported)}\r\n\r\ndata: [DONE]".encode()
    for start in range(0, len(stream), size):
        usage.add(stream[start : start + size])
    assert usage.counts() == TokenCounts(30, 4)
