"""Runs that meet a limit of Temporal, of the worker or of its pool."""

import asyncio
import contextlib
from collections import Counter
from unittest.mock import AsyncMock

import asyncpg
import pytest
from temporalio.worker import Worker

from perdure import (
    Agent,
    Approval,
    Evidence,
    InvalidInput,
    PerdurePlugin,
    Pipeline,
    Unavailable,
    check,
    step,
    tool,
)
from perdure.activities.llm.requesting import MAX_CALLS
from perdure.client.temporal import connect_temporal
from perdure.messages import positions
from perdure.store import Database, database
from perdure.store.ledger import access
from perdure.testing import eventually, reply
from perdure.workflows import pipeline as pipeline_workflow
from tests.waiting import open_request


def reading(number):
    """A read that is made from the one before it."""
    before = f"read_{number - 1}: dict" if number else ""
    return step(effect="read", name=f"read_{number}")(written(before, f"{{'seen': [{number}]}}"))


def written(parameters, body, **names):
    exec(f"def function({parameters}): return {body}", names)
    return names["function"]


def judging(number):
    def judge(evidence):
        values = [each.value["seen"] for each in evidence.observations]
        intact = values == [[each] for each in range(number + 1)] and len(evidence.writes) == number + 2
        for value in values:
            value.clear()
        evidence.observations.clear()
        evidence.writes.clear()
        return intact

    parameters = f"read_{number}: dict, evidence: Evidence"
    return check(name=f"check_{number}")(
        written(parameters, "judge(evidence)", judge=judge, Evidence=Evidence)
    )


async def test_checks_read_evidence_in_linear_rows_and_cannot_change_it(harness, client, monkeypatch):
    rows, real = Counter(), access.entry_from

    def counted(row, key):
        rows[row["run"]] += 1
        return real(row, key)

    def checked(count):
        pairs = [each for number in range(count) for each in (reading(number), judging(number))]
        return Pipeline(f"p{count}", steps=pairs, local_activities=True)

    monkeypatch.setattr(access, "entry_from", counted)
    read = []
    async with harness.serve(*map(checked, (50, 100))):
        for count in (50, 100):
            rows.clear()
            await (await client.start(f"p{count}")).result(120)
            read.append(rows.total())
    assert read[1] < 2.3 * read[0]


async def test_evidence_forgets_what_was_rolled_back(harness, client):
    readings, seen = iter(range(10)), []

    @step(effect="read")
    def price() -> int:
        return next(readings)

    @check
    def look(evidence: Evidence) -> bool:
        seen.append([each.value for each in evidence.observations])
        return True

    async with harness.serve(Pipeline("p", steps=[price, look, Approval("ok")])):
        run = await client.start("p")
        request = await open_request(run)
        await run.rollback("price")
        await open_request(run, request)
    assert seen == [[0], [1]]


def calling_many(count):
    calls = [reply.ToolCall("note", {"number": number}) for number in range(count)]
    return lambda request: reply.text("done") if request.turn else reply.calls(*calls)


def noting(noted):
    @tool(effect="pure")
    async def note(number: int) -> None:
        """Note a number."""
        noted.append(number)

    return Pipeline("p", steps=[Agent("agent", tools=[note])])


async def test_a_reply_of_over_2000_calls_runs_in_batches(harness, client, model):
    """Only the first are made, but it takes an activity to refuse each of the others."""
    noted = []
    model.script = calling_many(2010)
    async with harness.serve(noting(noted)):
        run = await client.start("p")
        await eventually(lambda: noted, timeout=30)
        assert await run.result(300) == "done"
    assert sorted(noted) == list(range(MAX_CALLS))


async def test_a_reply_too_long_for_one_history_gets_further_in_each(harness, client, model, monkeypatch):
    """At full size that takes many thousands of calls, so the limits are scaled down."""
    monkeypatch.setattr(pipeline_workflow, "_LONGEST_HISTORY", 100)
    monkeypatch.setattr("perdure.workflows.execution._MOST_IN_FLIGHT", 10)
    noted = []
    model.script = calling_many(120)
    async with harness.serve(noting(noted)):
        run = await client.start("p")
        assert await run.result(60) == "done"
        temporal = await connect_temporal(harness.settings)
        last = await temporal.get_workflow_handle(run.id).fetch_history()
    assert last.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    assert sorted(noted) == list(range(120))


@contextlib.asynccontextmanager
async def plugged_in(harness, *pipelines):
    temporal = await connect_temporal(harness.settings)
    limits = {"max_concurrent_local_activities": 4, "max_concurrent_workflow_tasks": 10}
    async with Worker(temporal, task_queue=harness.task_queue, plugins=[PerdurePlugin(*pipelines)], **limits):
        yield


@pytest.mark.parametrize("host", ["worker", "plugin"])
async def test_signals_get_through_while_local_activities_fill_the_worker(harness, client, monkeypatch, host):
    monkeypatch.setenv("PERDURE_CONCURRENT_CALLS", "4")
    begun, release = [], asyncio.Event()

    @step
    async def slow() -> str:
        begun.append(1)
        await release.wait()
        return "done"

    pipelines = (
        Pipeline("slow", steps=[slow], local_activities=True),
        Pipeline("asks", steps=[Approval("ok")]),
    )
    async with harness.serve(*pipelines) if host == "worker" else plugged_in(harness, *pipelines):
        try:
            asking = await client.start("asks")
            request = await open_request(asking)
            crowd = [await client.start("slow") for _ in range(6)]
            await eventually(lambda: len(begun) >= 4)
            await client.approve(request.id)
            assert (await client.request(request.id)).status != "open"
        finally:
            release.set()
        assert [await run.result(60) for run in crowd] == ["done"] * 6
        await asking.result(60)
    assert len(begun) == 6


async def test_an_exhausted_pool_says_so_and_recovers(harness, monkeypatch):
    monkeypatch.setattr(database, "_ACQUIRE_SECONDS", 1)
    pool = await Database.connect(harness.settings.database_url, 2)
    async with pool.session(""), pool.session(""), asyncio.timeout(20):
        with pytest.raises(Unavailable, match=r"All 2 connections .* PERDURE_DATABASE_CONNECTIONS"):
            await pool.tenants()
    async with pool.session("") as first, pool.session("") as second:
        assert await first.fetchval("SELECT 1") == await second.fetchval("SELECT 1")
    await pool.close()


async def test_connections_are_given_in_the_order_in_which_they_were_asked_for(harness):
    pool, served, tasks = await Database.connect(harness.settings.database_url, 1), [], []

    async def use(number):
        async with pool.session(""):
            served.append(number)

    async with pool.session(""):
        tasks += [asyncio.create_task(use(number)) for number in range(5)]
        await asyncio.sleep(0)
    # One arrives in each pass of the event loop, so some come just as a connection is given back.
    for number in range(5, 100):
        tasks.append(asyncio.create_task(use(number)))
        await asyncio.sleep(0)
    await asyncio.gather(*tasks)
    await pool.close()
    assert served == list(range(100))


async def test_a_pool_keeps_its_size_through_cancelled_work_and_failures_to_connect(harness, monkeypatch):
    pool = await Database.connect(harness.settings.database_url, 2, lazily=True)
    with monkeypatch.context() as patch:
        patch.setattr(asyncpg, "connect", AsyncMock(side_effect=ConnectionRefusedError))
        for _ in range(3):
            with pytest.raises(Unavailable, match="Can't reach PostgreSQL"):
                await pool.tenants()
    for passes in range(40):
        tasks = [asyncio.create_task(pool.tenants()) for _ in range(4)]
        for _ in range(passes):
            await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    async with pool.session("") as first, pool.session("") as second:
        assert await first.fetchval("SELECT 1") == await second.fetchval("SELECT 1")
    await pool.close()


async def test_the_longest_id_works_and_a_longer_one_is_refused_by_name(harness):
    @step
    def greet() -> str:
        return "hello"

    tenant = harness.unique("t" * 54)
    client = await harness.connect(tenant=tenant)
    async with harness.serve(Pipeline("p", steps=[greet])):
        run = await client.start("p", id="r" * 184)
        assert await run.result(60) == "hello"
        assert len((await run.show()).workflow_id) == 255
        refusal = f"The run id has 200 characters, and the tenant '{tenant}' has room for 184"
        with pytest.raises(InvalidInput, match=refusal):
            await client.start("p", id="r" * 200)
        with pytest.raises(InvalidInput, match=refusal):
            await run.fork(id="f" * 200)
    # One that is stored already can still be named.
    assert len(positions.workflow_id(tenant, "r" * 200)) == 271
