"""One local activity settles many turns. What happens in its middle counts as it would between two."""

import asyncio
import json

import pytest

from perdure import Agent, Call, Model, Parallel, Pipeline, RunFailed, tool
from perdure.activities.llm import batch
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually, reply
from tests.waiting import entries, has_status, open_request


@pytest.fixture(autouse=True)
def endless_batches(monkeypatch):
    monkeypatch.setattr(batch, "SECONDS", 600)


def filing(calls, during=None, names=("clerk",), **options):
    @tool(effect="idempotent", **options)
    async def file(call: Call, n: int) -> object:
        """File a record."""
        calls.append((n, call.key))
        return await during(n, call) if during else f"record {n} " * 40

    agents = [Agent(name, tools=[file], model=Model(window=4096), max_turns=100) for name in names]
    return Pipeline("filing", steps=[Parallel(*agents)] if names[1:] else agents, local_activities=True)


def counting_to(last):
    return lambda request: reply.call("file", n=request.turn) if request.turn < last else "done"


def numbers(calls):
    return [n for n, _ in calls]


async def test_every_call_has_its_entries_and_every_prompt_reads_back(harness, client, model):
    calls = []
    odd = [float("nan"), {1: (2, 3)}, "half \ud800 a pair", None]

    async def result(n, call):
        return odd[n] if n < len(odd) else f"record {n} " * 40

    model.script = counting_to(40)
    async with harness.serve(filing(calls, result)):
        run = await client.start("filing", "go")
        assert await run.result(60) == "done"
    assert numbers(calls) == list(range(40)) and len({key for _, key in calls}) == 40
    assert len(await entries(run, "intent")) == len(await entries(run, "completion")) == 81
    assert len(await entries(run, "rebuild")) > 1
    for request in model.requests:
        assert (await run.context("clerk", request.turn)).request == request.body
    history = await (await connect_temporal(harness.settings)).get_workflow_handle(run.id).fetch_history()
    markers = [event.marker_recorded_event_attributes.marker_name for event in history.events]
    assert markers.count("core_local_activity") == 3


async def test_agents_side_by_side_keep_their_own_turns(harness, client, model):
    calls = []
    model.script = counting_to(15)
    async with harness.serve(filing(calls, names=("a", "b", "c"))):
        run = await client.start("filing", "go")
        await run.result(60)
    assert sorted(numbers(calls)) == sorted(list(range(15)) * 3) and len({key for _, key in calls}) == 45
    for request in model.requests:
        assert (await run.context(request.agent, request.turn)).request == request.body


@pytest.mark.parametrize("when", ["model", "tool"])
async def test_a_constraint_added_meanwhile_is_heeded_at_once(harness, client, model, when):
    calls, reached, added = [], [], []

    async def pause(n, *_):
        reached.append(n)
        while n == 3 and not added:
            await asyncio.sleep(0.01)

    async def script(request):
        if when == "model":
            await pause(request.turn)
        return counting_to(6)(request)

    model.script = script
    async with harness.serve(filing(calls, pause if when == "tool" else None)):
        run = await client.start("filing", "go")
        await eventually(lambda: 3 in reached)
        added.append(await run.constrain("Skip record 3."))
        await run.result(60)
    assert numbers(calls) == ([0, 1, 2, 4, 5] if when == "model" else [0, 1, 2, 3, 4, 5])
    assert ["Skip record 3." in json.dumps(r.messages) for r in model.requests] == [False] * 4 + [True] * 3


async def test_errors_are_retried_under_the_same_key_and_repeat_no_earlier_call(harness, client, model):
    calls = []

    async def flaky(n, call):
        if n == 3 and call.attempt == 1:
            raise ConnectionError

    def script(request):
        first_try = [each.turn for each in model.requests].count(5) == 1
        return reply.error(503, "Busy.") if request.turn == 5 and first_try else counting_to(7)(request)

    model.script = script
    async with harness.serve(filing(calls, flaky)):
        run = await client.start("filing", "go")
        assert await run.result(60) == "done"
    assert numbers(calls) == [0, 1, 2, 3, 3, 4, 5, 6] and calls[3] == calls[4]
    assert [request.turn for request in model.requests] == [0, 1, 2, 3, 4, 5, 5, 6, 7]


async def test_a_call_that_needs_approval_waits_for_it(harness, client, model):
    calls = []
    model.script = counting_to(6)
    async with harness.serve(filing(calls, approval=lambda n: n == 3)):
        run = await client.start("filing", "go")
        request = await open_request(run)
        assert numbers(calls) == [0, 1, 2] and request.arguments == {"n": 3}
        await client.approve(request.id)
        assert await run.result(60) == "done"
    assert numbers(calls) == list(range(6)) and len(await entries(run, "request")) == 1


async def test_no_call_starts_after_a_cancellation(harness, client, model):
    calls, cancelled = [], []

    async def pause(n, call):
        while n == 3 and not cancelled:
            await asyncio.sleep(0.01)

    model.script = counting_to(50)
    async with harness.serve(filing(calls, pause)):
        run = await client.start("filing", "go")
        await eventually(lambda: len(calls) == 4)
        cancelled.append(await run.cancel())
        await has_status(run, "cancelled")
    assert numbers(calls) == [0, 1, 2, 3] and len(model.requests) == 4
    assert [effect.status for effect in await run.effects()] == ["happened"] * 4


async def test_a_failure_ends_the_run_with_its_cause(harness, client, model):
    model.script = lambda request: reply.error(401, "No.") if request.turn == 4 else counting_to(9)(request)
    async with harness.serve(filing([])):
        run = await client.start("filing", "go")
        with pytest.raises(RunFailed, match="answered 401"):
            await run.result(60)
    assert len(await entries(run, "failure")) == 1
