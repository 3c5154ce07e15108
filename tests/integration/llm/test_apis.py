"""Every API, streamed and not, through its maker's SDK. The scripted model checks signatures as they do."""

import asyncio
import json
import sys
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import pytest
from pydantic import BaseModel

from perdure import Agent, Model, Pipeline, RunFailed, tool
from perdure.activities.llm import providers, requesting
from perdure.testing import eventually, reply
from perdure.testing.reply import ToolCall
from tests.repairs import audited
from tests.waiting import entries, open_request

APIS = ["chat", "responses", "anthropic", "gemini", "bedrock"]
each_api = pytest.mark.parametrize("api", APIS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


class Total(BaseModel):
    total_cents: int


@pytest.fixture
def paid():
    return []


@pytest.fixture
def tools(paid):
    @tool(effect="read")
    def look_up(invoice_id: str) -> str:
        """Look an invoice up."""
        return f"{invoice_id}: 5 € \ud83d" if invoice_id else ""

    @tool(effect="once", approval=True)
    def pay(cents: int) -> str:
        """Pay."""
        paid.append(cents)
        return "paid"

    return [look_up, pay]


def clerk(request):
    both = reply.calls(
        ToolCall("look_up", {"invoice_id": "a_1"}),
        ToolCall("look_up", {"invoice_id": ""}),
        content="Looking.",
    )
    turns = [both, reply.call("pay", cents=500), reply.json({"total_cents": 500})]
    return turns[request.turn].with_thinking(f"Thought number {request.turn}.")


def agent(tools, *models):
    return Pipeline(
        "p", steps=[Agent("clerk", instructions="Pay invoices.", model=models, tools=tools, writes=Total)]
    )


@each_api
@streamed_or_not
async def test_a_run_with_tools_and_thinking(harness, client, model, tools, paid, api, stream):
    model.script = lambda request: clerk(request).with_usage(900, 70, cached=800, thinking=50)
    pipeline = agent(
        tools,
        Model(
            "anthropic.m", api=api, stream=stream, headers={"x-team": "payables"}, params={"max_tokens": 777}
        ),
    )
    async with harness.serve(pipeline):
        run = await client.start("p", "March")
        request = await open_request(run)
    async with harness.serve(pipeline):
        await client.approve(request.id)
        assert await run.result(60) == {"total_cents": 500}
    assert (paid, model.faults, await entries(run, "error")) == ([500], [], [])
    assert [(each.api, each.stream, each.model, each.headers["x-team"]) for each in model.requests] == [
        (api, stream, "anthropic.m", "payables")
    ] * 3
    last = model.requests[-1]
    assert "Thought number 0." in json.dumps(last.body) and "Thought number 1." in json.dumps(last.body)
    assert "777" in json.dumps(last.body)
    assert json.loads(last.messages[2]["tool_calls"][0]["function"]["arguments"]) == {"invoice_id": "a_1"}
    assert model.requests[1].results[0] == "a_1: 5 € ?"
    # Only ever appended to, so that a provider's cache holds.
    assert all(
        later.messages[: len(earlier.messages)] == earlier.messages
        for earlier, later in pairwise(model.requests)
    )
    mark = {"anthropic": "cache_control", "bedrock": "cachePoint"}.get(api)
    assert not mark or json.dumps(last.body).count(mark) == 2

    prompt = await run.context("clerk")
    assert (prompt.api, prompt.reply["thinking"]) == (api, "Thought number 2.")
    assert [each["role"] for each in prompt.request["messages"]] == [each["role"] for each in last.messages]
    total = (await run.cost()).total
    assert (total.prompt_tokens, total.cached_tokens, total.completion_tokens) == (2700, 2400, 210)
    assert total.thinking_tokens == (0 if api == "bedrock" else 150)


@each_api
async def test_rebuild_rollback_and_fork_send_no_stale_thinking(harness, client, model, tools, paid, api):
    model.script = clerk
    async with harness.serve(agent(tools, Model("m", api=api))):
        run = await client.start("p")
        first = await open_request(run)
        cut = (await entries(run, "completion"))[2].seq
        fork = await run.fork(harness.unique("fork"), at=cut)
        await fork.result(60)
        await run.rollback(cut)
        second = await open_request(run, first)
        await run.rebuild()
        await client.approve(second.id)
        await run.result(60)
    assert (paid, model.faults, await entries(run, "error")) == ([500], [], [])
    assert (await run.context("clerk")).rebuilt == "request"
    assert model.requests[-1].results == ["paid"]
    assert ("Thought number 1." in json.dumps(model.requests[-1].body)) == (
        api not in ("anthropic", "bedrock")
    )
    await audited(client, run, fork)


@pytest.mark.parametrize(("before", "after"), [*pairwise([*APIS, "chat"]), ("anthropic", "chat")])
async def test_the_provider_changes_in_mid_run(harness, client, model, tools, paid, before, after):
    model.script = clerk
    async with harness.serve(agent(tools, Model("old", api=before))):
        run = await client.start("p")
        request = await open_request(run)
    async with harness.serve(agent(tools, Model("new", api=after))):
        await client.approve(request.id)
        await run.result(60)
    last = model.requests[-1]
    assert (paid, model.faults, last.api, last.results) == ([500], [], after, ["paid"])
    assert "Thought" not in json.dumps(last.body)


async def test_signed_reasoning_in_chat_is_dropped_at_a_rebuild(harness, client, model, tools):
    details = [{"type": "reasoning.text", "text": "Hmm.", "signature": "bound"}]
    call = {"id": "c", "function": {"name": "pay", "arguments": '{"cents": 5}'}}
    body = {"choices": [{"message": {"tool_calls": [call], "reasoning_details": details}}]}
    model.script = [reply.Raw(200, json.dumps(body).encode()), reply.json({"total_cents": 5})]
    async with harness.serve(agent(tools, Model())):
        run = await client.start("p")
        request = await open_request(run)
        await run.rebuild()
        await client.approve(request.id)
        await run.result(60)
    assert "bound" not in json.dumps(model.requests[-1].body)


async def test_turns_whose_thinking_is_refused_are_retold(harness, client, model, tools):
    refusal = reply.error(400, "Expected `thinking` or `redacted_thinking`, but found `tool_use`.")
    model.script = lambda request: refusal if request.turn == 1 and request.results else clerk(request)
    async with harness.serve(agent(tools, Model("m", api="anthropic"))):
        run = await client.start("p")
        await client.approve((await open_request(run)).id)
        await run.result(60)
    assert 'Earlier you called look_up({"invoice_id": "a_1"})' in model.requests[-1].text
    assert (model.requests[-1].results, model.faults) == (["paid"], [])


@each_api
@streamed_or_not
async def test_replies_that_are_not_whole_and_errors(harness, client, model, tools, paid, api, stream):
    pay = reply.call("pay", cents=1)
    answers = [
        reply.error(503, headers={"Retry-After": "0.1"}),
        reply.error(429, headers={"Retry-After": "0.1"}),
        pay.broken_off() if stream else reply.calls(*pay.tool_calls, finish_reason="error"),
        reply.calls(*pay.tool_calls, finish_reason="length").with_thinking("I will pay, and th"),
        reply.text('{"total_cents": 1}', finish_reason="content_filter"),
        reply.text('{"total_cents": 2}', finish_reason="refusal"),
        reply.error(401, "The key scripted is wrong."),
    ]
    model.script = lambda request: answers.pop(0)
    async with harness.serve(agent(tools, Model("m", api=api, stream=stream))):
        run = await client.start("p")
        with pytest.raises(
            RunFailed, match=r"answered 401\. Check the key in [A-Z_]+, .*The key \[key\] is wrong"
        ):
            await run.result(60)
    causes = [entry.facts["cause"] for entry in await entries(run, "error")]
    assert causes == ["transient", "rate_limit", "transient", "credentials"]
    assert (paid, model.faults, await entries(run, "request"), len(await entries(run, "invalid"))) == (
        [],
        [],
        [],
        2,
    )


@each_api
async def test_a_server_that_is_down_or_slow(harness, client, model, unused_tcp_port, api):
    model.script = [reply.text("Never.").pausing(asyncio.Event().wait)]
    down = Model("m", api=api, base_url=f"http://127.0.0.1:{unused_tcp_port}", retries=0)
    async with harness.serve(agent([], down, Model("m", api=api, stream=True, timeout=2, retries=0))):
        run = await client.start("p")
        with pytest.raises(RunFailed, match=r"no whole reply within 2 s|broke off"):
            await run.result(60)
    assert "can't be reached" in (await entries(run, "error"))[0].payload


@each_api
async def test_each_tenant_sends_its_own_key_and_the_default_api_is_a_setting(
    harness, client, model, monkeypatch, api
):
    monkeypatch.setenv("PERDURE_MODEL_API", api)
    monkeypatch.setenv("OUR_KEY", "the workers' key")
    theirs = client.for_tenant(harness.unique("acme"))
    await theirs.set_secret("OUR_KEY", "acme's own key")
    model.script = [reply.json({"total_cents": 1})]
    async with harness.serve(agent([], Model(api_key_env="OUR_KEY"))):
        for each in (theirs, client):
            await (await each.start("p")).result(60)
    header = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}.get(api, "authorization")
    assert [(each.api, each.headers[header].removeprefix("Bearer ")) for each in model.requests] == [
        (api, "acme's own key"),
        (api, "the workers' key"),
    ]


@each_api
async def test_a_cookie_that_one_tenant_was_given_is_not_sent_for_another(harness, client, model, api):
    async with harness.serve(agent([], Model(api=api))):
        model.script = [reply.error(401, "Sign in.", headers={"Set-Cookie": "session=acme; Path=/"})]
        with pytest.raises(RunFailed, match="Sign in"):
            await (await client.for_tenant(harness.unique("acme")).start("p")).result(60)
        model.script = [reply.json({"total_cents": 1})]
        await (await client.start("p")).result(60)
    assert [each.headers.get("cookie") for each in model.requests] == [None, None]


async def test_bedrock_without_a_key_signs_with_aws_credentials(harness, client, model, monkeypatch):
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    made_up = {
        "ACCESS_KEY_ID": "AKIDTEST",
        "SECRET_ACCESS_KEY": "made-up",
        "REGION": "eu-west-1",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in made_up.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    model.script = [reply.json({"total_cents": 1})]
    async with harness.serve(agent([], Model("m", api="bedrock"))):
        await (await client.start("p")).result(60)
    signed = model.requests[0].headers["authorization"]
    assert signed.startswith("AWS4-HMAC-SHA256 Credential=AKIDTEST/") and "/eu-west-1/bedrock/" in signed


@pytest.mark.parametrize("api", ["anthropic", "bedrock"])
@streamed_or_not
async def test_an_amount_keeps_every_digit(harness, client, model, api, stream):
    @tool(effect="pure")
    def echo(amount: Decimal) -> str:
        """Echo."""
        return str(amount)

    text = '{"amount": 1234567890123456.78}'
    call = {"name": "echo", "input": "INPUT"}
    body = {
        "anthropic": {"content": [{"type": "tool_use", "id": "c", **call}], "stop_reason": "tool_use"},
        "bedrock": {"output": {"message": {"content": [{"toolUse": call}]}}, "stopReason": "tool_use"},
    }
    whole = reply.Raw(200, json.dumps(body[api]).replace('"INPUT"', text).encode())
    asked = reply.calls(ToolCall("echo", text)) if stream else whole
    model.script = [asked, lambda request: request.results[0]]
    async with harness.serve(
        Pipeline("p", steps=[Agent("a", model=Model("m", api=api, stream=stream), tools=[echo])])
    ):
        assert await (await client.start("p")).result(60) == "1234567890123456.78"


async def test_a_missing_sdk_names_its_extra(harness, client, monkeypatch):
    monkeypatch.delitem(requesting._loaded, "gemini", raising=False)
    monkeypatch.delattr(providers, "gemini", raising=False)
    monkeypatch.setitem(sys.modules, f"{providers.__name__}.gemini", None)
    async with harness.serve(agent([], Model("m", api="gemini"))):
        with pytest.raises(RunFailed, match="its `gemini` extra"):
            await (await client.start("p")).result(60)


async def test_a_kill_in_mid_stream_runs_no_tool_twice(harness, client, model, tmp_path):
    """Each API's stream has sent a whole call when the worker dies. The next attempt asks for another sum."""
    paused = set()

    def script(request):
        async def hold():
            paused.add(request.api)
            await asyncio.Event().wait()

        if request.turn:
            return "Paid."
        if request.api in paused:
            return reply.calls(ToolCall("pay", {"cents": 2}), content="Paying two.")
        return reply.calls(ToolCall("pay", {"cents": 1}), content="Paying one.").pausing(hold)

    async def read(run, deltas):
        async for delta in run.stream():
            deltas.append(delta)

    model.script = script
    app, env = Path(__file__).with_name("model_app.py"), {"PAYMENTS": str(tmp_path / "payments")}
    worker = await harness.worker(app, env=env)
    runs = {api: await client.start(api) for api in APIS}
    seen = {api: [] for api in APIS}
    readers = [asyncio.create_task(read(runs[api], seen[api])) for api in APIS]
    await eventually(
        lambda: (
            len(paused) == 5 and all("".join(d.text for d in each) == "Paying one." for each in seen.values())
        )
    )
    worker.kill()
    await harness.worker(app, env=env)
    await asyncio.wait_for(asyncio.gather(*readers), 90)

    assert sorted((tmp_path / "payments").read_text().splitlines()) == sorted(
        f"{run.id} 2" for run in runs.values()
    )
    for api, run in runs.items():
        assert await run.result(10) == "Paid."
        ends = [(each.kind, each.text) for each in seen[api] if each.kind != "text"]
        assert ends == [("discarded", ""), ("done", "Paying two."), ("done", "Paid.")]
        assert len({each.attempt for each in seen[api]}) == 3
        lost, *_ = (await run.cost()).calls
        assert lost.estimated and lost.cost > 0
    await audited(client, *runs.values())
