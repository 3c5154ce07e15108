"""What only one of the frameworks has."""

import asyncio
from decimal import Decimal
from typing import Annotated

import agents
import pydantic_ai
import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    TodoListMiddleware,
    ToolRetryMiddleware,
    before_model,
    wrap_model_call,
)
from langchain.tools import ToolRuntime
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from pydantic import AfterValidator, BaseModel, Field, SecretStr
from pydantic_ai.models.fallback import FallbackModel

from perdure import Call, Hosted, Later, Pipeline, RunFailed, tool
from perdure.testing import eventually, reply
from tests.frameworks import agent_of, model_of
from tests.integration.hosted.office import PAYS
from tests.repairs import audited
from tests.sandboxing import turns
from tests.waiting import entries, open_request, open_requests

GATED = {"pay": tool(effect="once", approval=True)}


def serving(harness, agent, **options):
    return harness.serve(Pipeline("office", steps=[Hosted("clerk", agent, **options)]))


async def approved(client, edits=None):
    run = await client.start("office", "Go.")
    await client.approve((await open_request(run)).id, edits=edits)
    result = await run.result(60)
    await audited(client, run)
    return result


async def test_an_agent_that_was_hosted_still_runs_without_perdure(model, framework, office):
    model.script = turns(reply.call("lookup", item="desk"))
    agent = agent_of(framework, office.lookup)
    Hosted("clerk", agent)
    if framework == "openai_agents":
        await agents.Runner.run(agent, "Go.", run_config=agents.RunConfig(tracing_disabled=True))
    else:
        await (agent.run("Go.") if framework == "pydantic_ai" else agent.ainvoke({"messages": ["Go."]}))
    assert office.lookups == 1 and [each.run for each in model.requests] == ["", ""]


@pytest.mark.parametrize("framework", ["pydantic_ai", "openai_agents"])
async def test_a_frameworks_timeout_puts_a_payment_in_doubt(harness, client, model, framework):
    async def pay() -> str:
        await asyncio.Event().wait()

    own = (
        pydantic_ai.Tool(pay, timeout=0.1)
        if framework == "pydantic_ai"
        else agents.function_tool(pay, timeout=0.1)
    )
    model.script = turns(reply.call("pay"))
    async with serving(harness, agent_of(framework, own)):
        assert (await open_request(await client.start("office", "Go."))).kind == "in_doubt"
    assert len(model.requests) == 1


@pytest.mark.parametrize("framework", ["pydantic_ai", "openai_agents"])
async def test_a_tool_may_answer_later(harness, client, model, framework):
    keys = []

    async def export():
        keys.append(Call.current().key)
        return Later()

    model.script = turns(reply.call("export"))
    async with serving(harness, agent_of(framework, export)):
        run = await client.start("office", "Go.")
        await eventually(lambda: entries(run, "deferred"))
        await run.send(keys[0], "exported")
        assert await run.result(60) == "exported"
    assert len(keys) == 1


async def test_pydantic_ai_a_tool_that_raises_approval_required_is_asked_about(harness, client, model):
    paid = []

    def pay(ctx: pydantic_ai.RunContext[None], cents: int) -> str:
        if cents > 100 and not ctx.tool_call_approved:
            raise pydantic_ai.ApprovalRequired
        paid.append(cents)
        return "paid"

    model.script = turns(reply.call("pay", cents=5), reply.call("pay", cents=500))
    async with serving(harness, agent_of("pydantic_ai", pay)):
        assert await approved(client) == "paid"
    assert paid == [5, 500]


class Order(BaseModel):
    total: Decimal
    pin: SecretStr
    reference: int = Field(default_factory=iter(range(10**6)).__next__)


async def test_pydantic_ai_what_was_approved_runs_though_a_default_varies(harness, client, model):
    paid, refunds = [], []

    def pay(order: Order) -> Order:
        paid.append(order)
        return order

    def refund(total: Decimal, result: Order) -> None:
        refunds.append((total, result.reference))

    model.script = turns(reply.call("pay", total="9.50", pin="4711"))
    tools = {"pay": tool(effect="once", approval=True, editable=["total"], undo=refund)}
    async with serving(harness, agent_of("pydantic_ai", pay), tools=tools):
        run = await client.start("office", "Go.")
        request = await open_request(run)
        await client.approve(request.id, edits={"total": Decimal("8.10")})
        await run.result(60)
        await run.rollback("clerk", undo=True)
        await eventually(lambda: refunds)
    assert paid == [Order(total="8.10", pin="4711", reference=request.arguments["reference"])]
    assert refunds == [(Decimal("8.10"), paid[0].reference)]


@pytest.mark.parametrize(("edits", "expected"), [(None, [500]), ({"cents": 400}, [])])
async def test_pydantic_ai_a_converting_validator_runs_once(harness, client, model, edits, expected):
    paid = []

    def pay(cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]) -> str:
        paid.append(cents)
        return "paid"

    model.script = turns(reply.call("pay", cents=5))
    tools = {"pay": tool(effect="once", approval=True, editable=["cents"])}
    async with serving(harness, agent_of("pydantic_ai", pay), tools=tools):
        assert ("validators would change" in await approved(client, edits)) == bool(edits)
    assert paid == expected


async def test_pydantic_ai_files_retries_and_fallbacks_are_the_same_on_a_replay(
    harness, client, model, office
):
    def scan(page: int) -> pydantic_ai.BinaryContent:
        if page != 1:
            raise pydantic_ai.ModelRetry("There is only page 1.")
        return pydantic_ai.BinaryContent(b"\x89PNG\xff", media_type="image/png")

    script = turns(
        reply.call("scan", page=2), reply.call("scan", page=1), reply.call("pay", vendor="acme", cents=5)
    )
    model.script = lambda request: reply.error(503) if request.model == "down" else script(request)
    both = FallbackModel(model_of("pydantic_ai", "down"), model_of("pydantic_ai"))
    async with serving(harness, agent_of("pydantic_ai", scan, office.pay, model=both), tools=GATED):
        assert await approved(client) == "paid 5"
    assert model.requests[-1].files == [("image/png", b"\x89PNG\xff")]
    assert "There is only page 1." in model.requests[-1].text and len(model.requests) == 8


@pytest.mark.parametrize("stream", [False, True])
async def test_openai_agents_a_handoff_and_a_guardrails_agent_are_recorded(
    harness, client, model, office, monkeypatch, stream
):
    # These agents name their models, and so use the Responses API at OPENAI_BASE_URL.
    guard = agents.Agent("guard", instructions="Guard.", model="scripted")

    @agents.input_guardrail
    async def screened(context, agent, input):
        verdict = (await agents.Runner.run(guard, input)).final_output
        return agents.GuardrailFunctionOutput(verdict, tripwire_triggered=verdict != "Fine.")

    payer = agents.Agent(
        "payer", instructions="Pay.", model="scripted", tools=[agents.function_tool(office.pay)]
    )
    triage = agents.Agent(
        "triage",
        instructions="Sort.",
        model="scripted",
        handoffs=[agents.handoff(payer)],
        input_guardrails=[screened],
    )
    payer.handoffs.append(triage)

    def answer(request):
        if request.text.startswith("Guard."):
            return "Fine."
        if request.text.startswith("Sort."):
            return reply.call("transfer_to_payer")
        return reply.call("pay", vendor="acme", cents=5) if request.turn == 1 else request.results[0]

    model.script = answer
    async with serving(harness, triage, tools=GATED, stream=stream):
        assert await approved(client) == "paid 5"
        [run] = await client.runs(limit=1)
        replies = [each.text async for each in client.run(run.id).stream() if each.kind == "done"]
    assert replies == ["", "", "paid 5"]
    assert len(office.log) == 1 and [each.api for each in model.requests] == ["responses"] * 4


async def test_openai_agents_a_streamed_agent_as_a_tool_can_need_approval_itself(
    harness, client, model, office
):
    events = []
    buyer = agent_of("openai_agents", office.lookup, office.pay, name="buyer")
    ask = buyer.as_tool("buyer", "Buys.", needs_approval=True, on_stream=events.append)
    outer = turns(reply.call("buyer", input="A desk."))
    model.script = lambda request: (outer if "buyer" in request.tools else PAYS)(request)
    async with serving(harness, agent_of("openai_agents", ask)):
        assert await approved(client) == "paid 500"
    assert events and len(office.log) == 1 and len(model.requests) == 5


@pytest.mark.parametrize("nested", [False, True])
async def test_openai_agents_a_slow_call_is_asked_about_beside_one_that_waits(
    harness, client, model, office, nested
):
    async def needs_approval(context, arguments, call_id):
        await asyncio.sleep(0.4 * (arguments["vendor"] == "slow"))
        return True

    def script(request):
        vendors = ("slow", "quick")
        if "buyer" in request.tools:
            return reply.calls(*(reply.ToolCall("buyer", {"input": each}) for each in vendors))
        mine = [request.messages[-1]["content"]] if nested else vendors
        return reply.calls(*(reply.ToolCall("pay", {"vendor": each, "cents": 1}) for each in mine))

    model.script = script
    agent = agent_of("openai_agents", agents.function_tool(office.pay, needs_approval=needs_approval))
    async with serving(
        harness, agent_of("openai_agents", agent.as_tool("buyer", "Buys.")) if nested else agent
    ):
        requests = await open_requests(await client.start("office", "Buy."), 2, timeout=20)
    assert {each.arguments["vendor"] for each in requests} == {"slow", "quick"}


async def test_langchain_state_from_a_tool_survives_a_wait_whatever_the_checkpointer(harness, client, model):
    async def pay(runtime: ToolRuntime) -> str:
        return runtime.state["todos"][0]["content"]

    todo = reply.call("write_todos", todos=[{"content": "Pay Acme", "status": "pending"}])
    model.script = turns(todo, reply.call("pay"))
    middleware = [TodoListMiddleware(), HumanInTheLoopMiddleware({"pay": True}, interrupt_mode="per_call")]
    agent = agent_of("langchain", pay, middleware=middleware, checkpointer=InMemorySaver())
    async with serving(harness, agent, tools={"write_todos": tool(effect="pure")}):
        assert await approved(client) == "Pay Acme"


async def test_langchain_a_validation_error_after_a_payment_is_no_reason_to_pay_again(harness, client, model):
    paid = []

    async def pay(cents: int) -> Order:
        paid.append(cents)
        return Order(total="not a number")

    model.script = turns(*[reply.call("pay", cents=5)] * 2)
    async with serving(
        harness, agent_of("langchain", pay, middleware=[ToolRetryMiddleware(initial_delay=0)])
    ):
        assert (await open_request(await client.start("office", "Go."))).kind == "in_doubt"
    assert paid == [5]


async def test_langchain_another_interrupt_and_a_nested_invoke_are_refused(harness, client, model):
    model.script = turns(reply.call("ask"))
    async with serving(
        harness, agent_of("langchain", middleware=[before_model(lambda state, runtime: interrupt(1))])
    ):
        with pytest.raises(RunFailed, match=r"can't be hosted: it calls interrupt\(\)"):
            await (await client.start("office", "Go.")).result(60)
    nested = agent_of("langchain")

    def ask() -> str:
        return nested.invoke({"messages": ["Hello."]})["messages"][-1].text

    async with serving(harness, agent_of("langchain", ask), tools={"ask": nested}):
        with pytest.raises(RunFailed, match="await ainvoke"):
            await (await client.start("office", "Go.")).result(60)


async def test_a_loop_that_sends_more_messages_on_a_replay_halts_with_the_difference(
    harness, client, model, office
):
    model.script, opening = PAYS, ["Go."]
    agent = agent_of("langchain", office.lookup, office.pay)
    async with serving(harness, agent, tools=GATED, prompt=lambda: list(opening)):
        run = await client.start("office", "Go.")
        request = await open_request(run)
        opening.append("And hurry.")
        await client.approve(request.id)

        async def halted():
            return "at clerk:0: it sends 2 messages to the model, where it sent 1" in str(
                (await run.show()).waiting_for
            )

        await eventually(halted)
    assert office.log == [] and len(model.requests) == 2


async def test_langchain_a_model_call_that_the_loop_gives_up_on_is_not_made_twice(
    harness, client, model, gate
):
    @wrap_model_call
    async def impatient(request, handler):
        asking = asyncio.ensure_future(handler(request))
        await eventually(lambda: model.requests)
        asking.cancel()
        await asyncio.wait([asking])
        asyncio.get_running_loop().call_later(0.2, gate.set)
        return await handler(request)

    async def answer(request):
        await gate.passed()
        return "Done."

    model.script = answer
    async with serving(harness, agent_of("langchain", middleware=[impatient])):
        assert await (await client.start("office", "Go.")).result(60) == "Done."
    assert len(model.requests) == 1
