"""A worker's background tasks: they outlive their own failures, and make up for lost signals."""

import asyncio

import pytest
from temporalio.client import Client as Temporal
from temporalio.service import RPCError, RPCStatusCode

from perdure import Pipeline, Resident, Unavailable, Wakeup, step
from perdure.activities.core import waking
from perdure.client.link import Link
from perdure.client.temporal import connect_temporal
from perdure.definitions import App
from perdure.messages.residents import resident_workflow_id
from perdure.store.ledger import runs
from perdure.store.residents import ResidentRow
from perdure.testing import eventually
from perdure.workers import janitor
from perdure.workers.agent import agent_worker


@step
def greet() -> str:
    return "hello"


@step
def echo(input: Wakeup) -> str:
    return input.text


GREETING = App([Pipeline("p", steps=[greet])])
AIDE = App([Resident("aide", Pipeline("assist", input=Wakeup, steps=[echo]))])


async def unsent(harness, runtime, name):
    """A run whose client died after its commit."""
    return await runs.create(runtime.database, "default", harness.unique(name), "p", harness.task_queue, None)


def fail_once(monkeypatch, owner, name, error):
    real = getattr(owner, name)

    async def failing(*arguments, **options):
        monkeypatch.setattr(owner, name, real)
        raise error

    monkeypatch.setattr(owner, name, failing)


def outage():
    return RPCError("connection reset", RPCStatusCode.UNAVAILABLE, b"")


async def test_a_janitor_that_raises_is_logged_and_restarted(harness, client, monkeypatch, caplog):
    real = janitor.sweep

    async def impatient(runtime):
        return await real(runtime, quiet_seconds=0)

    monkeypatch.setattr(janitor, "sweep", impatient)
    fail_once(monkeypatch, janitor, "sweep", ZeroDivisionError("a bug"))
    async with agent_worker(GREETING, harness.settings) as runtime:
        run = await unsent(harness, runtime, "unsent")
        await eventually(lambda: "The background task 'janitor' failed" in caplog.text, timeout=20)
        assert "ZeroDivisionError: a bug" in caplog.text
        assert await client.run(run.id).result(60) == "hello"


async def test_one_runs_error_does_not_end_a_sweep(harness, client, monkeypatch, caplog):
    async with agent_worker(GREETING, harness.settings) as runtime:
        both = {(await unsent(harness, runtime, name)).id for name in ("first", "second")}
        fail_once(monkeypatch, Link, "ensure_workflow", KeyError("odd"))
        [told] = await janitor.sweep(runtime, quiet_seconds=0)
        assert await client.run(told).result(60) == "hello"
        [skipped] = both - {told}
        assert f"The janitor could not see to the run {skipped!r}" in caplog.text
        assert [each.run for each in caplog.records if "could not see to" in each.message] == [skipped]


async def test_a_detached_task_that_fails_is_logged_without_its_text(harness, caplog):
    async def record():
        raise KeyError("a private value")

    async with agent_worker(GREETING, harness.settings) as runtime:
        await asyncio.wait([runtime.detach(record())])
    assert "record' ended with KeyError" in caplog.text
    assert "a private value" not in caplog.text


async def test_a_residents_wake_up_that_fails_is_sent_again(harness, client, monkeypatch):
    tenant = harness.unique("t")
    aide = (await harness.connect(tenant=tenant)).resident("aide")
    async with agent_worker(AIDE, harness.settings) as runtime:
        monkeypatch.setattr(janitor, "SWEEPS", [])
        await aide.wait((await aide.send("first")).number, 60)
        async with runtime.database.transaction(tenant) as connection:
            task, _ = await (await ResidentRow.lock(connection, "aide")).post(
                "id", "message", {"text": "second"}
            )
        fail_once(monkeypatch, Temporal, "start_workflow", outage())
        await waking.resident_soon(runtime, tenant, "aide")
        assert (await aide.wait(task.number, 20)).result == "second"


async def test_the_janitor_wakes_a_resident_whose_wake_up_was_lost(harness, monkeypatch):
    tenant = harness.unique("t")
    aide = (await harness.connect(tenant=tenant)).resident("aide")
    workflow_id = resident_workflow_id(tenant, "aide")
    async with agent_worker(AIDE, harness.settings) as runtime:

        async def swept():
            return await janitor.sweep(runtime, quiet_seconds=0)

        # It has no workflow yet, then one that sleeps, then one that was terminated.
        for number in (1, 2, 3):
            if number == 3:
                await (await connect_temporal(harness.settings)).get_workflow_handle(workflow_id).terminate()
            fail_once(monkeypatch, Temporal, "start_workflow", outage())
            with pytest.raises(Unavailable):
                await aide.send(f"message {number}")

            async def done(number=number):
                await swept()
                return (await aide.task(number)).result

            assert await eventually(done, timeout=20, interval=0.25) == f"message {number}"
        assert await swept() == []
