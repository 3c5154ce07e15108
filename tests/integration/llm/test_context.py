"""What a model is sent: budgets, rebuilds, references, and reading it all back."""

import asyncio
import json
import re

import pytest
from cachetools import LRUCache

from perdure import Agent, Approval, Context, Each, Model, Pipeline, RunFailed, step, tool
from perdure.context import conversation
from perdure.testing import eventually, reply
from perdure.testing.reply import ToolCall
from tests.waiting import entries, open_request

MISSION, RULE = "Count every crate in the warehouse.", "Never open a sealed crate."


@tool(effect="pure")
async def filler(n: int, size: int = 2000) -> str:
    """Some text."""
    return f"<{n}>" + "é text \x00\ud800 " * (size // 20) + f"</{n}>"


def pipeline_of(*more, window=4096, tools=(filler,), max_tokens=None, max_turns=None, params=None, **options):
    model = Model(window=window, params=params or {})
    agent = Agent(
        "clerk", instructions=options.pop("instructions", MISSION), tools=tools, model=model, **options
    )
    budgets = {"max_tokens": max_tokens, "max_turns": max_turns}
    return Pipeline("stock", constraints=[RULE], steps=[agent, *more], local_activities=True, **budgets)


def working(turns, size=2000):
    return lambda request: reply.call("filler", n=request.turn, size=size) if request.turn < turns else "done"


async def finish(harness, client, pipeline, input="go"):
    async with harness.serve(pipeline):
        run = await client.start(pipeline, input)
        await run.result(120)
    return run


async def reasons(run):
    return [entry.facts["reason"] for entry in await entries(run, "rebuild")]


async def test_a_tool_returns_5_mb_and_the_agent_pages_and_searches_it(harness, client, model):
    whole = "".join(f'row {n:07}: Größe "ok"\n' for n in range(220_000)) + "the Code is 4711"
    assert len(whole.encode()) > 5_000_000

    @tool(effect="read")
    async def export() -> str:
        """Export everything."""
        return whole

    def entry(request):
        return int(re.search(r"recall\(entry=(\d+)\)", request.text)[1])

    def offset(request):
        return int(re.search(r"offset[= ](\d+)", request.results[0])[1])

    model.script = [
        reply.call("export"),
        lambda request: reply.call("recall", entry=entry(request)),
        lambda request: reply.call("recall", entry=entry(request), offset=offset(request)),
        reply.call("recall", search="THE CODE"),
        lambda request: reply.call("recall", entry=entry(request), search='0219999: GRÖSSE "ok"'),
        reply.call("recall", search='0219999: größe "ok"'),
        reply.call("recall", entry=1),
        "done",
    ]
    model.window = 128_000
    run = await finish(harness, client, pipeline_of(window=128_000, tools=[export]))

    results = [request.results[0] for request in model.requests[1:]]
    pages = "".join(page.rpartition("\n[Characters")[0] for page in results[1:3])
    assert len(pages) > 40_000 and whole.startswith(pages)
    assert results[3].endswith("the Code is 4711") and results[3].count("Entry ") == 1
    assert results[4] == "Nothing holds that text."
    assert 'row 0219999: Größe "ok"' in results[5]
    assert "not one of your" in results[6]
    assert "recall" not in model.requests[0].tools
    [cut] = await entries(run, "compression")
    assert (await run.ledger(after=cut.facts["entry"] - 1, limit=1))[0].payload == whole
    history = await (await client._link.temporal()).get_workflow_handle(run.id).fetch_history()
    assert len(history.to_json()) < 200_000


async def test_sweep_every_context_budget(harness, client, model):
    """The property test takes every size. Here the scripted server refuses a call without its result."""
    windows = [1100, 1400, 1800, 2300, 3000, 4096, 6000, 9000]

    def script(request):
        sizes = [20, 700, 5000][: request.turn % 3 + 1]
        calls = [ToolCall("filler", {"n": request.turn, "size": size}, id="") for size in sizes]
        return reply.calls(*calls) if request.turn < 6 else "done"

    model.script = script
    agents = [Agent(f"w{w}", instructions=MISSION, tools=[filler], model=Model(window=w)) for w in windows]
    await finish(harness, client, Pipeline("sweep", constraints=[RULE], steps=agents, local_activities=True))

    assert len(model.requests) == 7 * len(agents)
    for request in model.requests:
        assert request.tokens < int(request.agent[1:])
        assert MISSION in request.text and RULE in request.text
        if request.turn:
            assert f"<{request.turn - 1}>" in request.text


async def test_a_window_of_4096_tokens_holds_the_mission_and_constraints(harness, client, model):
    model.script, model.window = working(12), 4096
    order = "Aisle 7 comes first. " * 300
    run = await finish(harness, client, pipeline_of(), order)

    assert len(model.requests) == 13
    assert all(MISSION in each.text and RULE in each.text and order in each.text for each in model.requests)
    assert "full" in await reasons(run)


async def test_a_mission_that_cannot_fit_fails_and_says_so_until_the_window_grows(harness, client, model):
    model.script = ["done"]
    with pytest.raises(RunFailed, match=r"mission, constraints.* need about \d+ tokens.*4096-token window"):
        async with harness.serve(pipeline_of(instructions=MISSION * 600)):
            run = await client.start("stock", "go")
            await run.result(60)
    assert not model.requests
    async with harness.serve(pipeline_of(instructions=MISSION * 600, window=16_000)):
        await run.retry()
        assert await run.result(60) == "done"


@pytest.mark.parametrize("cold", [False, True])
async def test_the_prompt_grows_at_its_end_and_reads_back_byte_for_byte(
    harness, client, model, monkeypatch, cold
):
    if cold:
        monkeypatch.setattr(LRUCache, "__setitem__", lambda self, key, value: None)
    received = []
    respond = model._respond

    async def recording(http):
        received.append(await http.body())
        return await respond(http)

    def script(request):
        if request.turn == 5:
            return reply.calls(ToolCall("filler", '{"n": 1'), ToolCall("nothing", {}), content="Hm\u2028.")
        if request.turn == 7:
            return "not a number"
        return "7" if request.turn == 14 else working(14, 30_000 if request.turn == 9 else 1500)(request)

    monkeypatch.setattr(model, "_respond", recording)
    model.script = script
    run = await finish(harness, client, pipeline_of(writes=int, params={"stop": ("END",)}))

    _, ledger = await run._open()
    rebuilt = []
    for turn, body in enumerate(received):
        assert (await conversation.load(ledger, "clerk", turn)).body() == body
        shown = await run.context("clerk", turn)
        assert shown.request == json.loads(body)
        assert shown.tokens == model.requests[turn].tokens
        if shown.rebuilt:
            rebuilt.append(turn)
        elif turn:
            messages, _, setup = received[turn - 1].partition(b'],"model"')
            assert body.startswith(messages) and body.endswith(setup)
    assert len(received) == 15 and 2 <= len(rebuilt) <= 6


@pytest.mark.parametrize(("context", "limit"), [(Context(share=0.1), 3200), (Context(cap=2500), 2500)])
async def test_a_rebuild_comes_at_the_share_or_the_cap(harness, client, model, context, limit):
    model.script = working(12, 1000)
    run = await finish(harness, client, pipeline_of(window=32_000, context=context))
    assert limit * 0.75 < max(request.tokens for request in model.requests) <= limit
    assert "full" in await reasons(run)


OVERFLOWS = {
    "openai": reply.error(400, "Too long.", code="context_length_exceeded"),
    "vllm": reply.error(400, "This model's maximum context length is 2000 tokens.", type="BadRequestError"),
    "llama.cpp": reply.error(400, "the request exceeds the available size", type="exceed_context_size_error"),
}


@pytest.mark.parametrize("server", OVERFLOWS)
async def test_an_overflow_error_rebuilds_a_smaller_prompt(harness, client, model, server):
    model.script = lambda request: OVERFLOWS[server] if request.tokens > 2000 else working(10, 1000)(request)
    run = await finish(harness, client, pipeline_of(window=128_000, params={"max_tokens": 8000}))

    assert 1 <= (await reasons(run)).count("overflow") <= 2, "what an overflow taught was forgotten"
    assert all(MISSION in request.text and RULE in request.text for request in model.requests)
    assert (await run.context("clerk")).request == model.requests[-1].body


async def test_a_mission_that_fills_most_of_the_true_window_survives_an_overflow(harness, client, model):
    model.script, model.window = working(6, 1000), 4096
    run = await finish(harness, client, pipeline_of(window=128_000, instructions=MISSION * 350))
    assert "overflow" in await reasons(run)


async def test_a_server_that_refuses_every_size_fails_the_run_soon(harness, client, model):
    model.script = lambda request: OVERFLOWS["openai"]
    with pytest.raises(RunFailed, match="does not fit what the model server accepts"):
        await finish(harness, client, pipeline_of(window=128_000), "x" * 100_000)
    assert len(model.requests) < 16


async def test_a_server_that_truncates_without_a_word_is_not_believed(harness, client, model):
    model.script = lambda r: working(8)(r).with_usage(100, 5) if r.turn < 8 else "done"
    await finish(harness, client, pipeline_of())
    assert max(request.tokens for request in model.requests) < 4096 * 0.75


async def test_a_person_or_the_agent_asks_for_a_rebuild(harness, client, model):
    asked = []

    async def wait(request):
        while not asked:
            await asyncio.sleep(0.01)
        return reply.call("filler", n=0, size=20)

    model.script = [wait, reply.call("filler", n=1, size=20), reply.call("rebuild_context"), "done"]
    async with harness.serve(pipeline_of(notes=True)):
        run = await client.start("stock", "go")
        await eventually(lambda: model.requests)
        await run.rebuild("clerk")
        asked.append(True)
        await run.result(60)
    assert [(await run.context("clerk", turn)).rebuilt for turn in range(4)] == [
        None,
        "request",
        None,
        "request",
    ]
    assert not (await run.context("clerk")).compressed


async def test_a_search_reaches_the_first_turns_and_the_effects_of_earlier_steps(harness, client, model):
    @tool(effect="idempotent")
    async def book(n: int) -> dict:
        """Book a slot."""
        return {"slot": f"S-{n}"}

    def auditor(request):
        if request.turn == 0:
            assert "Earlier effects are not listed" in request.text and "S-0" not in request.text
            return reply.call("recall", search='{"n":0}')
        return request.results[0]

    def clerk(request):
        if request.turn < 10:
            calls = [ToolCall("book", {"n": request.turn * 3 + n}) for n in range(3)]
            return reply.calls(*calls) if request.turn < 9 else reply.call("recall", search='"slot":"s-1')
        more = re.search(r"again with offset=(\d+)", request.results[0])
        return reply.call("recall", search='"slot":"s-1', offset=int(more[1])) if more else "done"

    model.script = {"clerk": clerk, "auditor": auditor}
    later = Agent("auditor", reads=["clerk"], model=Model(window=2000))
    run = await finish(harness, client, pipeline_of(later, window=2000, tools=[book]))

    found = "".join(r.results[0] for r in model.requests if r.agent == "clerk" and r.turn >= 10)
    assert set(re.findall(r"S-(\d+)", found)) == {"1", *map(str, range(10, 20))}
    assert '{"n":0} -> {"slot":"S-0"}' in await run.result()


async def test_compression_is_flagged_to_later_agents_and_to_approvers(harness, client, model):
    @tool(effect="idempotent", approval=True)
    async def pay(cents: int) -> str:
        """Pay."""
        return "paid"

    model.script = {
        "clerk": [
            reply.call("pay", cents=1),
            reply.call("filler", n=0, size=50_000),
            reply.call("pay", cents=2),
            "ok",
        ],
        "plain": ["fine"],
        "payer": [reply.call("pay", cents=3), "done"],
    }
    steps = [Agent("plain"), Approval("clean", over=["plain"]), Approval("tainted", over=["clerk"])]
    steps += [Agent("payer", reads=["clerk", "plain"], tools=[pay]), Approval("inherited", over=["payer"])]
    seen = []
    async with harness.serve(pipeline_of(*steps, tools=[filler, pay])):
        run = await client.start("stock", "go")
        for _ in range(6):
            seen.append(await open_request(run, *seen))
            await client.approve(seen[-1].id)
        await run.result(60)

    assert [request.compressed for request in seen] == [False, True, False, True, True, True]
    flagged = re.findall(r"## (\w+) \(.*made from compressed input", model.requests[-1].text)
    assert flagged == ["clerk"]
    written = [entry for entry in await entries(run, "write") if entry.agent]
    assert all(entry.facts["footprint"] > 0 for entry in written) and len(written) == 3


@pytest.mark.parametrize(
    ("budget", "message", "calls"),
    [({"max_turns": 3}, "spent 3 turns", 3), ({"max_tokens": 1500}, "spent 2000 tokens", 2)],
)
async def test_a_runs_budget_stops_it_and_a_larger_one_resumes_it(
    harness, client, model, budget, message, calls
):
    work = [reply.call("filler", n=0, size=20).with_usage(900, 100), reply.text("done").with_usage(900, 100)]
    model.script = work
    second = Agent("second", tools=[filler])
    async with harness.serve(pipeline_of(second, **budget)):
        run = await client.start("stock", "go")
        with pytest.raises(RunFailed, match=message):
            await run.result(60)
    assert len(model.requests) == calls
    async with harness.serve(pipeline_of(second, max_turns=4, max_tokens=4000)):
        await run.retry()
        assert await run.result(60) == "done"
    assert len(model.requests) == 4


async def test_an_agent_can_be_kept_from_the_input(harness, client, model):
    @step
    def order(input: dict) -> str:
        return input["item"]

    each = Each("lines", over="input.lines", steps=[Agent("line", sees_input=False)])
    blind = Agent("blind", instructions="Say hello.", sees_input=False)
    steps = [order, Agent("buyer", reads=["order"], sees_input=False), each, blind, Agent("usual")]
    model.script = ["done"]
    async with harness.serve(Pipeline("p", steps=steps)):
        await (await client.start("p", {"item": "desks", "lines": ["pens"], "iban": "DE89"})).result(60)
    shown = {r.agent: [word for word in ("desks", "pens", "DE89") if word in r.text] for r in model.requests}
    assert shown == {"buyer": ["desks"], "line": ["pens"], "blind": [], "usual": ["desks", "pens", "DE89"]}
