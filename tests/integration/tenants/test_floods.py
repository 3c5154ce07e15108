"""With no quota set, a tenant's flood of starts is queued, and leaves room for other tenants."""

import asyncio
import uuid

import pytest
from temporalio.service import RPCError

from perdure import Pipeline, Wait, step
from perdure.client.temporal import connect_temporal
from perdure.messages.positions import workflow_id
from perdure.store import processes
from perdure.store.tenants import floods
from perdure.testing import eventually
from perdure.workers import pacing
from tests.holds import held_for
from tests.waiting import has_status

QUEUED = 12


@step
async def work(input: int) -> int:
    return input


PIPELINE = Pipeline("work", input=int, steps=[work])
LISTENING = Pipeline("listening", steps=[Wait("news", event=str)])


@pytest.fixture
async def loud(harness, client):
    """A tenant that is one start short of a flood, with no worker up."""
    async with harness.serve(PIPELINE, LISTENING):
        await (await client.start(PIPELINE, 0)).result(60)
    loud = await harness.connect(tenant=harness.unique("loud"))
    for number in range(floods.BACKLOG):
        await loud.start(PIPELINE, number)
    assert (await loud.usage()).queued_runs == 0
    return loud


@pytest.fixture
def no_turns(monkeypatch):
    """No queued run's turn ever comes."""

    async def nothing(*arguments):
        return set()

    monkeypatch.setattr(floods, "flooding", nothing)


@pytest.fixture
def batches(monkeypatch):
    """How many runs a worker took from the queue, each time that it got any."""
    sizes, take = [], floods.take

    async def counting(*arguments):
        if taken := await take(*arguments):
            sizes.append(len(taken))
        return taken

    monkeypatch.setattr(floods, "take", counting)
    return sizes


async def flood(loud):
    return [await loud.start(PIPELINE, number) for number in range(QUEUED)]


async def results(runs):
    return await asyncio.gather(*(run.result(90) for run in runs))


async def is_empty(loud):
    return (await loud.usage()).queued_runs == 0


async def test_another_tenant_goes_ahead_of_a_flood(harness, client, loud, no_turns):
    runs = await flood(loud)
    await held_for(runs[0], "more runs than its workers can take at once")
    async with harness.serve(PIPELINE):
        assert await (await client.start(PIPELINE, 7)).result(60) == 7
        await eventually(lambda: has_only_queued(loud))
        # The backlog is gone, but a new run does not overtake the queue.
        await held_for(await loud.start(PIPELINE, 1), "is queued")


async def has_only_queued(loud):
    usage = await loud.usage()
    return usage.open_runs == usage.queued_runs == QUEUED


async def test_a_tenant_alone_has_its_queue_started_at_once(harness, loud, batches):
    runs = await flood(loud)
    async with harness.serve(PIPELINE):
        assert await results(runs) == list(range(QUEUED))
    assert batches == [QUEUED]


async def test_a_flood_is_paced_while_any_worker_serves_another_tenant(harness, client, loud, batches):
    runs = await flood(loud)
    other = processes.Process(uuid.uuid4(), "worker", harness.task_queue, "there", [])
    await processes.beat(client._link.database, other, [client.tenant])
    async with harness.serve(PIPELINE):
        assert await results(runs) == list(range(QUEUED))
    assert batches[:3] == [1, 1, 1]


async def test_a_worker_says_which_tenants_it_serves(harness, client, monkeypatch):
    monkeypatch.setattr(processes, "BEAT_SECONDS", 0.5)
    async with harness.serve(PIPELINE):
        await (await client.start(PIPELINE, 1)).result(60)
        served = await eventually(lambda: processes.served(client._link.database, harness.task_queue))
    assert served == {client.tenant}


async def test_a_repeated_start_keeps_its_place(loud):
    for _ in range(2):
        run = await loud.start(PIPELINE, 1, id="same")
    assert [entry.kind for entry in await run.ledger()] == ["created", "waiting"]
    assert (await loud.usage()).queued_runs == 1


async def test_a_queued_run_is_cancelled_or_sent_an_event_at_once(harness, loud, no_turns):
    cancelled, listening = await loud.start(PIPELINE, 1), await loud.start(LISTENING)
    assert (await loud.usage()).queued_runs == 2
    async with harness.serve(PIPELINE, LISTENING):
        await cancelled.cancel()
        await has_status(cancelled, "cancelled")
        assert (await listening.send("news", "good", wait=60)).recorded
        assert await listening.result(60) == "good"


async def test_a_signal_sent_through_temporal_waits_for_the_runs_turn(harness, loud):
    run = await loud.start(LISTENING)
    await held_for(run, "is queued")
    workflow = (await connect_temporal(harness.settings)).get_workflow_handle(
        workflow_id(loud.tenant, run.id)
    )
    await workflow.signal("event", {"name": "news", "value": "good"})
    async with harness.serve(PIPELINE, LISTENING):
        assert await run.result(60) == "good"


async def test_an_erased_run_leaves_the_queue_and_temporal(harness, loud, no_turns):
    run = await loud.start(PIPELINE, 1)
    workflow = (await connect_temporal(harness.settings)).get_workflow_handle(
        workflow_id(loud.tenant, run.id)
    )
    await workflow.describe()
    await loud.erase(run.id)
    assert await is_empty(loud)
    with pytest.raises(RPCError, match="not found"):
        await workflow.describe()


async def test_runs_that_a_dead_worker_took_are_taken_again(harness, loud):
    runs, database = await flood(loud), loud._link.database
    assert len(await floods.take(database, loud.tenant, harness.task_queue, 3)) == 3
    async with harness.serve(PIPELINE):
        await results(runs[3:])
        assert {(await run.show()).status for run in runs[:3]} == {"waiting"}
        async with database.session(loud.tenant) as connection:
            await connection.execute("UPDATE queued_runs SET admitted_at = admitted_at - interval '30 s'")
        assert await results(runs[:3]) == [0, 1, 2]


async def test_a_quota_takes_the_place_of_pacing(loud):
    await loud.set_limits(active_runs=1000)
    await flood(loud)
    assert await is_empty(loud)


def test_the_pause_grows_with_the_load_up_to_a_limit():
    assert pacing.pause(0.03, 0.2) < pacing.pause(0.03, 0.8) < pacing.pause(0.3, 0.8)
    assert pacing.pause(60, 2.0) == 5
