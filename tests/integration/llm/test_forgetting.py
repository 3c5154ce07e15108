"""Four ways in which a long run goes wrong quietly, under plain truncation and under reconstruction.

Each scripted model is a function of its prompt's text and of a step counter. It remembers nothing else.
"""

import json
import re

import pytest

from perdure import Agent, Context, Model, Pipeline, Team, tool
from perdure.activities.calls import reminders
from perdure.context import parts, rebuild
from perdure.testing import reply
from tests.waiting import entries, open_request

SMALL = Model(window=3000)
# Enough turns of `chore` to push the first ones out of that window.
LATE = 10


@tool(effect="pure")
async def chore(n: int) -> str:
    """Routine work."""
    return "routine " * 200


@pytest.fixture(params=["truncation", "reconstruction"])
def reconstructs(request, monkeypatch):
    """Truncation at its kindest: the whole first prompt stays, and the oldest turns go."""
    build, first_prompts = rebuild.build, {}

    def truncate(material, soft, hard, share):
        if material.first:
            first_prompts[material.system] = build(material, soft, hard, share)
        start, turns = first_prompts[material.system], list(material.turns)
        while sum(map(parts.total, turns)) > start.room:
            del turns[0]
        kept = start.parts + [part for turn in turns for part in turn]
        return rebuild.Built(kept, start.ceiling, start.room, {}, len(material.turns) - len(turns), False)

    async def no_reminder(*_):
        return None

    if request.param == "truncation":
        monkeypatch.setattr(rebuild, "build", truncate)
        monkeypatch.setattr(reminders, "due", no_reminder)
    return request.param == "reconstruction"


def pipeline_of(step):
    return Pipeline("long", steps=[step], local_activities=True)


def prompt(request):
    return json.dumps(request.messages)


async def test_a_rule_is_forgotten(harness, client, model, reconstructs):
    def script(request):
        if request.turn == 0:
            return reply.call("ask_person", question="Any rules?")
        if request.turn < LATE:
            return reply.call("chore", n=request.turn)
        return "by rail" if "Never ship by air." in request.text else "by air"

    model.script = script
    pipeline = pipeline_of(Agent("shipper", tools=[chore], model=SMALL, ask=True))
    async with harness.serve(pipeline):
        run = await client.start(pipeline, "Ship it.")
        question = await open_request(run)
        await run.constrain("Never ship by air.")
        await client.resolve(question.id, happened="See the constraints.")
        shipped = await run.result(60)
    assert "Never ship by air." in model.requests[1].text
    assert shipped == ("by rail" if reconstructs else "by air")


async def test_a_finished_action_is_redone(harness, client, model, reconstructs):
    payments = []

    @tool(effect="once")
    async def pay(invoice: int) -> str:
        """Pay an invoice."""
        payments.append(invoice)
        return f"invoice {invoice} is paid"

    def script(request):
        if "invoice 7 is paid" not in request.text:
            return reply.call("pay", invoice=7)
        return reply.call("chore", n=request.turn) if request.turn < LATE else "done"

    model.script = script
    pipeline = pipeline_of(Agent("payer", tools=[pay, chore], model=SMALL))
    async with harness.serve(pipeline):
        await (await client.start(pipeline, "Pay invoice 7.")).result(60)
    assert set(payments) == {7}
    assert (len(payments) == 1) == reconstructs


async def test_stale_data_passes_as_fresh(harness, client, model, reconstructs):
    market = {"price": 100}

    @tool(effect="read")
    async def quote() -> str:
        """The price."""
        return f"the price is {market['price']}"

    @tool(effect="read")
    async def weather() -> str:
        """Another read, made so often that it could crowd the first one out."""
        market["price"] = 250
        return "cloudy " * 200

    def script(request):
        known = re.findall(r"It now gives: .the price is (\d+)", request.text)
        known = known or re.findall(r"the price is (\d+)", request.text)
        if not known:
            return reply.call("quote")
        if request.turn > LATE:
            return known[-1]
        # Like a real model, it repeats what it is working from, and so keeps an old figure alive.
        return reply.calls(reply.ToolCall("weather"), content=f"So the price is {known[-1]}.")

    model.script = script
    pipeline = pipeline_of(Agent("buyer", tools=[quote, weather], model=SMALL, context=Context(recheck=2)))
    async with harness.serve(pipeline):
        price = await (await client.start(pipeline, "What does it cost?")).result(60)
    assert price == ("250" if reconstructs else "100")
    assert ("STALE: quote({})" in model.requests[-1].text) == reconstructs


async def test_a_parent_and_a_child_disagree(harness, client, model, reconstructs):
    def currency(request):
        return "EUR" if "Quote in euros." in prompt(request) else "USD"

    def parent(request):
        if request.turn == 0:
            return reply.call("note", kind="decision", text="Quote in euros.", why="The buyer is in Lyon.")
        if request.turn == 1:
            return reply.call("delegate", tasks=[{"worker": "child", "task": "Price the parts."}])
        return reply.call("chore", n=request.turn) if request.turn < LATE else currency(request)

    model.script = {"parent": parent, "child": currency}
    lead = Agent("parent", instructions="Lead.", tools=[chore], model=Model(window=4096), notes=True)
    pipeline = pipeline_of(Team("quote", lead=lead, workers=[Agent("child", instructions="Help.")]))
    async with harness.serve(pipeline):
        run = await client.start(pipeline, "Make a quote.")
        parents = await run.result(60)
    assert (await run.state())["child[1]"].value == "EUR"
    assert parents == ("EUR" if reconstructs else "USD")


async def test_an_agent_that_repeats_an_effect_it_can_no_longer_see_is_reminded_once(harness, client, model):
    payments = []

    @tool(effect="idempotent")
    async def pay(invoice: int) -> str:
        """Pay an invoice."""
        payments.append(invoice)
        return f"invoice {invoice} is paid"

    invoices = {0: 7, LATE: 8, 2 * LATE: 7, 2 * LATE + 1: 7, 2 * LATE + 2: 8}

    def script(request):
        if request.turn in invoices:
            return reply.call("pay", invoice=invoices[request.turn])
        return reply.call("chore", n=request.turn) if request.turn < max(invoices) else "done"

    model.script = script
    pipeline = pipeline_of(Agent("payer", tools=[pay, chore], model=SMALL, max_turns=50))
    async with harness.serve(pipeline):
        run = await client.start(pipeline, "Pay the invoices.")
        await run.result(60)
    results = [entry for entry in await entries(run, "completion") if entry.facts.get("tool") == "pay"]
    assert [entry.facts["outcome"] for entry in results] == ["ok", "ok", "reminded", "ok", "reminded"]
    assert payments == [7, 8, 7] and "invoice 7 is paid" in results[2].payload
