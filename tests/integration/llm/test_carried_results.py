"""A result rides with the next commit. Whatever happens just before that commit, it is recorded once."""

import asyncio
import contextvars
import time

import pytest

from perdure import Hosted, Pipeline
from perdure.activities.core.carrying import Carrier
from perdure.activities.llm import batch
from perdure.testing import eventually
from tests.integration.llm.test_batches import counting_to, filing, numbers
from tests.waiting import entries, has_status

# The third turn's reply, which rides with its call's intent; and that call's result.
RESULTS = ["clerk:2", "clerk:2.0"]


@pytest.fixture(autouse=True)
def endless_batches(monkeypatch):
    monkeypatch.setattr(batch, "SECONDS", 600)


@pytest.fixture
def interrupt(monkeypatch):
    """Do something once, while the result at a position is held and about to be carried."""
    carry, done = Carrier._carry, []

    def at(position, action):
        async def interrupted(self, *arguments):
            if self._held.expected.position == position and not done:
                self._timer.cancel()
                done.append(position)
                await asyncio.create_task(action(), context=outside)
            return await carry(self, *arguments)

        monkeypatch.setattr(Carrier, "_carry", interrupted)

    outside = contextvars.Context()
    yield at
    assert done


async def test_a_turn_takes_two_commits(harness, client, model, monkeypatch):
    monkeypatch.setattr("perdure.activities.core.carrying.HOLD_SECONDS", 60)
    monkeypatch.setattr("perdure.store.tenants.tenants.LEASE_SECONDS", 60)
    model.script = counting_to(5)
    async with harness.serve(filing([])):
        run = await client.start("filing", "go")
        await run.result(60)
    commits = {}
    for entry in await run.ledger():
        if entry.position.startswith(("clerk:2", "clerk:3")):
            commits.setdefault(entry.at, []).append((entry.position, entry.kind))
    assert list(commits.values())[1:-1] == [
        [("clerk:2", "completion"), ("clerk:2.0", "intent")],
        [("clerk:2.0", "completion"), ("clerk:3", "intent")],
        [("clerk:3", "completion"), ("clerk:3.0", "intent")],
    ]


@pytest.mark.parametrize("position", RESULTS)
async def test_an_entry_that_takes_its_number(harness, client, model, interrupt, position):
    calls, run = [], client.run(harness.unique("r"))
    interrupt(position, lambda: run.constrain("Skip record 2."))
    model.script = counting_to(5)
    async with harness.serve(filing(calls)):
        await client.start("filing", "go", id=run.id)
        await run.result(60)
    assert numbers(calls) == ([0, 1, 3, 4] if position == "clerk:2" else [0, 1, 2, 3, 4])
    assert [request.turn for request in model.requests] == list(range(6))
    for request in model.requests:
        assert (await run.context("clerk", request.turn)).request == request.body
    assert (await run.audit()).faults == []


@pytest.mark.parametrize("position", RESULTS)
async def test_a_cancellation_stops_the_next_call_and_keeps_the_result(
    harness, client, model, interrupt, position
):
    calls, run = [], client.run(harness.unique("r"))
    interrupt(position, run.cancel)
    model.script = counting_to(5)
    async with harness.serve(filing(calls)):
        await client.start("filing", "go", id=run.id)
        await has_status(run, "cancelled")
    assert len(model.requests) == 3 and numbers(calls) == ([0, 1] if position == "clerk:2" else [0, 1, 2])
    assert (await entries(run, "completion"))[-1].position == position
    assert {effect.status for effect in await run.effects()} == {"happened"}


async def test_a_rollback_makes_a_held_result_a_late_one(harness, client, model, interrupt):
    calls, run = [], client.run(harness.unique("r"))

    async def roll_back():
        model.script = lambda request: "stopped"
        await run.rollback("clerk")

    interrupt("clerk:2.0", roll_back)
    model.script = counting_to(5)
    async with harness.serve(filing(calls)):
        await client.start("filing", "go", id=run.id)
        assert await run.result(60) == "stopped"
    assert [effect.status for effect in await run.effects()] == ["happened"] * 3 == ["happened"] * len(calls)
    assert len(await entries(run, "late")) == 1


async def test_an_erasure_stops_the_next_call(harness, client, model, interrupt):
    calls, run, erased = [], client.run(harness.unique("r")), []

    async def erase():
        erased.append(await client.erase(run.id, wait=0))

    interrupt("clerk:2", erase)
    model.script = counting_to(5)
    async with harness.serve(filing(calls)):
        await client.start("filing", "go", id=run.id)
        await eventually(lambda: erased)
    assert numbers(calls) == [0, 1] and len(model.requests) == 3


async def test_a_held_result_waits_out_an_outage(harness, client, model, interrupt):
    calls, restarts = [], []

    async def outage():
        harness.stack.postgres.kill()
        restarts.append(asyncio.create_task(harness.stack.postgres.start()))

    interrupt("clerk:2.0", outage)
    model.script = counting_to(5)
    async with harness.serve(filing(calls)):
        run = await client.start("filing", "go")
        await run.result(90)
    assert numbers(calls) == list(range(5)) and (await run.audit()).faults == []


async def test_a_slow_framework_does_not_keep_a_reply_from_the_ledger(harness, client, model):
    import agents

    async def file(n: int) -> str:
        """File a record."""
        return "filed"

    class Dawdling(agents.AgentHooks):
        async def on_tool_start(self, *_):
            began = time.monotonic()
            while not seen and time.monotonic() - began < 30:
                await asyncio.sleep(0.05)

    seen, agent = [], agents.Agent("clerk", model="scripted", tools=[agents.function_tool(file)])
    agent.hooks, model.script = Dawdling(), counting_to(1)
    async with harness.serve(Pipeline("p", steps=[Hosted("clerk", agent)])):
        run = await client.start("p", "go")
        seen += await eventually(lambda: entries(run, "completion"))
        await run.result(60)
    assert [entry.position for entry in seen] == ["clerk:0"]
