"""What a framework's agent can do when it is hosted, and what Perdure adds to it."""

import asyncio
import itertools
from dataclasses import dataclass, field
from decimal import Decimal

import pytest
from pydantic import BaseModel

from perdure import Call, Each, Hosted, Pipeline, Price, RunFailed, Sandbox, step, tool
from perdure.testing import eventually, reply
from tests.frameworks import agent_of, as_tool, model_of, typed_answer
from tests.integration.hosted.office import PAYS
from tests.processes import vmms
from tests.repairs import audited
from tests.sandboxing import LONG, hosting, shell, turns
from tests.waiting import entries, has_status, open_request, open_requests

GATED = {"approval": True}


class Verdict(BaseModel):
    vendor: str
    total: Decimal


@dataclass
class Desk:
    customer: str
    shared: list
    seat: Decimal | None = None
    notes: list[str] = field(default_factory=list)


async def test_typed_output_reaches_the_next_step_as_its_type(harness, client, model, framework):
    @step
    def doubled(clerk: Verdict) -> Decimal:
        return clerk.total * 2

    model.script = lambda request: typed_answer(request, {"vendor": "acme", "total": "0.10"})
    clerk = Hosted("clerk", agent_of(framework, output=Verdict))
    async with harness.serve(Pipeline("office", steps=[clerk, doubled])):
        assert await (await client.start("office", "Judge.")).result(60) == "0.20"


async def test_text_is_parsed_for_writes_and_a_misfit_fails_the_run(harness, client, model, framework):
    model.script = lambda request: request.messages[-1]["content"]
    async with harness.serve(
        Pipeline("office", steps=[Hosted("clerk", agent_of(framework), writes=list[int])])
    ):
        assert await (await client.start("office", "[1, 2]")).result(60) == [1, 2]
        with pytest.raises(RunFailed, match="does not fit its type"):
            await (await client.start("office", "one, two")).result(60)


async def test_dependencies_are_made_from_partitions_and_their_changes_survive_a_wait(
    harness, client, model, framework
):
    booked = []

    async def choose(deps, seat: str) -> str:
        deps.seat = Decimal(seat)
        deps.notes.append("chosen")
        deps.shared.append("choosing")
        return "chosen"

    async def book(deps) -> str:
        deps.shared.append((deps.customer, deps.seat, deps.notes))
        return "booked"

    def desk(input: str, call: Call) -> Desk:
        return Desk(f"{input} of {call.tenant}", booked)

    model.script = turns(reply.call("choose", seat="1.50"), reply.call("book"))
    tools = {"choose": tool(effect="pure"), "book": tool(effect="once", approval=True)}
    agent = agent_of(framework, choose, book)
    clerk = Hosted("clerk", agent, tools=tools, deps=desk, prompt=lambda input: f"Seat {input}.")
    async with harness.serve(Pipeline("office", steps=[clerk])):
        run = await client.start("office", "Ada")
        await client.approve((await open_request(run)).id)
        assert await run.result(60) == "booked"
    assert booked == ["choosing", ("Ada of default", Decimal("1.50"), ["chosen"])]
    assert model.requests[0].messages[-1]["content"] == "Seat Ada."
    await audited(client, run)


async def test_agents_as_tools_run_side_by_side_with_every_call_recorded(
    harness, client, model, framework, office
):
    def answer(request):
        task = next(each["content"] for each in request.messages if each["role"] == "user")
        if request.turn:
            return " & ".join(request.results)
        if "buyer" in request.tools:
            return reply.calls(*(reply.ToolCall("buyer", {"input": vendor}) for vendor in ("slow", "quick")))
        return reply.call("pay", vendor=task, cents=len(task))

    async def slowly(request):
        await asyncio.sleep(0.3 * (request.messages[-1]["content"] == "slow"))
        return answer(request)

    model.script = slowly
    buyer, nested = as_tool(framework, agent_of(framework, office.pay, name="buyer"), "buyer")
    clerk = Hosted(
        "clerk", agent_of(framework, buyer), tools=nested | {"pay": tool(effect="once", approval=True)}
    )
    async with harness.serve(Pipeline("office", steps=[clerk])):
        run = await client.start("office", "Buy from both.")
        slow, quick = sorted(await open_requests(run, 2), key=lambda request: request.arguments["cents"])
        await client.approve(quick.id)
        await eventually(lambda: office.log)
        await client.approve(slow.id)
        assert await run.result(60) == "paid 4 & paid 5"
        assert (await run.cost()).total.calls == len(model.requests) == 6
    assert office.log == [["pay", "quick", 5], ["pay", "slow", 4]]
    await audited(client, run)


async def test_a_prompt_with_the_time_in_it_is_tolerated(harness, client, model, framework, office):
    model.script, ticks = PAYS, itertools.count()
    agent = agent_of(
        framework, office.lookup, office.pay, instructions=lambda: f"It is {next(ticks)} o'clock."
    )
    async with harness.serve(Pipeline("office", steps=[office.hosted(framework, agent, pay=GATED)])):
        run = await client.start("office", "Buy a desk.")
        await client.approve((await open_request(run)).id)
        assert await run.result(60) == "paid 500"
    assert len(office.log) == 1 and len(model.requests) == 3
    for turn, request in enumerate(model.requests):
        shown = (await run.context("clerk", turn)).request
        assert [each["content"] or "" for each in request.messages] == [
            e["content"] for e in shown["messages"]
        ]
        assert [each["function"]["name"] for each in shown["tools"]] == request.tools


async def test_a_loop_that_skips_a_recorded_payment_halts_until_its_code_is_back(
    harness, client, model, framework, office
):
    model.script = turns(reply.call("pay", vendor="acme", cents=500), reply.call("lookup", item="desk"))

    def pipeline(*functions):
        tools = {"lookup": tool(effect="pure", approval=True)}
        return Pipeline("office", steps=[Hosted("clerk", agent_of(framework, *functions), tools=tools)])

    async with harness.serve(pipeline(office.lookup, office.pay)):
        run = await client.start("office", "Buy a desk.")
        request = await open_request(run)
    async with harness.serve(pipeline(office.lookup)):
        await client.approve(request.id)

        async def reason():
            return next(
                (each for each in (await run.show()).waiting_for if "The loop of clerk" in each), None
            )

        # The OpenAI Agents SDK raises for an unknown tool. The others would tell the model and go on.
        skipped = "differs from its record at clerk:0.0: it went on without the call of pay"
        assert ("raises ModelBehaviorError" if framework == "openai_agents" else skipped) in await eventually(
            reason
        )
    async with harness.serve(pipeline(office.lookup, office.pay)):
        assert "desk" in await run.result(90)
    assert len(office.log) == 1 and len(model.requests) == 3
    await audited(client, run)


async def test_a_models_outage_is_waited_out_and_a_refusal_fails_the_run(
    harness, client, model, framework, office
):
    errors = [reply.error(503), reply.error(400, "No such model.")]
    model.script = lambda request: errors.pop(0) if request.turn == 2 and errors else PAYS(request)
    async with harness.serve(office.pipeline(framework)):
        run = await client.start("office", "Buy a desk.")
        with pytest.raises(RunFailed, match="No such model"):
            await run.result(60)
        await run.retry()
        assert await run.result(60) == "paid 500"
    assert len(office.log) == 1 and [each.turn for each in model.requests] == [0, 1, 2, 2, 2]
    await audited(client, run)


async def test_a_reply_is_streamed_while_it_is_written(harness, client, model, framework, office, gate):
    model.script = [
        reply.call("lookup", item="desk"),
        reply.text("Five hundred.").pausing(gate.passed).with_usage(70, 3),
    ]
    async with harness.serve(Pipeline("office", steps=[office.hosted(framework, stream=True)])):
        run, text = await client.start("office", "Price a desk."), ""
        async for delta in run.stream():
            if delta.kind == "text":
                text += delta.text
                gate.set()
        assert text == await run.result(60) == "Five hundred."
    assert (await run.cost()).calls[-1].prompt_tokens == 70


async def test_a_cap_on_cost_holds_the_loop_until_it_is_raised(harness, client, model, framework, office):
    model.script = lambda request: PAYS(request).with_usage(1_000_000, 0)
    clerk = office.hosted(framework, price=Price(input="1", output="1"))
    async with harness.serve(Pipeline("office", steps=[clerk], max_cost="1.5")):
        run = await client.start("office", "Buy a desk.")
        assert "max_cost" in (await has_status(run, "waiting")).waiting_for[0]
        assert len(model.requests) == 2
        await run.raise_max_cost("10")
        assert await run.result(60) == "paid 500"
    assert (await run.cost()).total.cost == 3


async def test_a_published_price_is_found_by_the_models_name(harness, client, model, framework):
    model.script = [reply.text("Done.").with_usage(1_000_000, 0)]
    clerk = Hosted("clerk", agent_of(framework, model=model_of(framework, "gpt-4o")))
    async with harness.serve(Pipeline("office", steps=[clerk], max_cost="100")):
        run = await client.start("office", "Go.")
        await run.result(60)
    assert (await run.cost()).models["gpt-4o"].cost == Decimal("2.5")


async def test_each_item_has_a_loop_of_its_own(harness, client, model, framework):
    model.script = lambda request: f"{request.step}: {request.messages[-1]['content']}"
    clerk = Hosted("clerk", agent_of(framework), sees_input=False)
    async with harness.serve(
        Pipeline("office", input=list[str], steps=[Each("all", over="input", steps=[clerk])])
    ):
        assert await (await client.start("office", ["a", "b"])).result(60) == ["clerk[0]: a", "clerk[1]: b"]


async def test_its_vm_is_parked_while_it_waits_and_keeps_its_files(harness, client, model, framework, office):
    model.script = turns(
        reply.calls(
            reply.ToolCall("write_file", {"path": "a", "content": "kept"}),
            reply.ToolCall("lookup", {"item": "x"}),
        ),
        reply.call("pay", vendor="acme", cents=500),
        shell("cat a"),
    )
    async with hosting(
        harness, Pipeline("office", steps=[office.hosted(framework, pay=GATED, sandbox=Sandbox())])
    ):
        run = await client.start("office", "Buy a desk.")
        request = await open_request(run, timeout=LONG)
        assert vmms(harness.stack.home) == [] and len(await entries(run, "parked")) == 1
        await client.approve(request.id)
        assert "kept" in await run.result(LONG)
    assert len(office.log) == 1 and len(model.requests) == 4
    await audited(client, run)
