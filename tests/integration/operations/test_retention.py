"""Ended runs are deleted once their time is up, unless something still needs them."""

import asyncio
import secrets
from contextlib import asynccontextmanager
from datetime import timedelta

import asyncpg
import pytest
from temporalio.client import WorkflowFailureError

from perdure import (
    Agent,
    Approval,
    Conflict,
    Memory,
    Model,
    NotFound,
    Pipeline,
    Price,
    Resident,
    RunFailed,
    Sandbox,
    ToolError,
    Wakeup,
    step,
)
from perdure.client.temporal import connect_temporal
from perdure.definitions import App
from perdure.testing import eventually
from perdure.workers import retaining
from perdure.workers.agent import agent_worker
from perdure.workers.vm import vm_worker
from tests.databases import as_admin, use_new_database
from tests.directing import Director, remember
from tests.sandboxing import LONG, shell, turns
from tests.searching import Histories, tables_holding
from tests.waiting import has_status, open_request

DAY = timedelta(days=1)


@pytest.fixture
async def client(harness, monkeypatch):
    await use_new_database(harness, monkeypatch)
    return await harness.connect(tenant=harness.unique("t"))


@asynccontextmanager
async def serving(harness, *pipelines):
    """Yields a function that lets some days pass for the runs so far, sweeps, and says how many went."""
    async with agent_worker(App(list(pipelines)), harness.settings) as runtime:

        async def days_later(days):
            shift = "created_at = created_at - $1::interval, updated_at = updated_at - $1::interval"
            await as_admin(harness, f"UPDATE runs SET {shift}", days * DAY)
            return await retaining.sweep(runtime)

        yield days_later


async def kept(client):
    return sorted(run.id for run in await client.runs())


@step
def note() -> str:
    return "noted"


async def test_an_expired_run_leaves_only_its_cost_and_its_id(harness, client, model):
    marker, temporal = secrets.token_hex(8), await connect_temporal(harness.settings)
    model.script = [f"I read {marker}"]
    agent = Agent("agent", model=Model(price=Price(input="3", output="15")))
    histories = Histories(temporal, harness.task_queue)
    async with serving(harness, Pipeline("p", steps=[agent, Approval("ok")], keep=30 * DAY)) as days_later:
        file = await client.upload(marker.encode(), name="a.txt")
        run = await client.start("p", {"text": marker, "file": file}, id="po-1", labels={"a": marker})
        await client.approve((await open_request(run)).id)
        await run.result(60)
        cost = await client.cost()
        assert await histories.holding(marker) and cost.total.cost > 0
        assert (await days_later(29), await days_later(2)) == (0, 1)

        async def forgotten():
            return not await histories.holding(marker)

        await eventually(forgotten)
        assert await client.cost() == cost and (await client.usage()).cost_today == cost.total.cost
        with pytest.raises(NotFound, match="no longer kept"):
            await run.show()
        with pytest.raises(Conflict, match="can't be used again"):
            await client.start("p", id="po-1")
        with pytest.raises(WorkflowFailureError):
            await temporal.execute_workflow(
                "p", id=f"tenant:{client.tenant}:po-1", task_queue=harness.task_queue
            )
    for [table] in await as_admin(
        harness, "SELECT tables_with('run') UNION SELECT 'runs' UNION SELECT 'leftovers'"
    ):
        assert await as_admin(harness, f"SELECT FROM {table}") == [], table
    assert len(model.requests) == 1


async def test_a_pipelines_keep_comes_before_its_tenants_default(harness, client):
    other = client.for_tenant(harness.unique("other"))
    pipelines = [Pipeline("plain", steps=[note]), Pipeline("long", steps=[note], keep=100 * DAY)]
    async with serving(harness, *pipelines) as days_later:
        done = await harness.cli("tenant", "set", client.tenant, "--keep-days", "10")
        assert "10 days" in done.stdout
        for each in (client, other):
            for name in ("plain", "long"):
                await (await each.start(name, id=name)).result(60)
        await days_later(11)
        assert (await kept(client), await kept(other)) == (["long"], ["long", "plain"])
        await days_later(100)
        assert (await kept(client), await kept(other)) == ([], ["plain"])


async def test_a_wait_a_doubt_a_debt_and_an_unsent_webhook_each_keep_a_run(harness, client):
    def refund() -> None:
        raise ToolError("The bank declines.")

    @step(effect="once", undo=refund)
    def pay(input: str) -> str:
        if input == "doubt":
            raise ConnectionError
        return "paid"

    async with serving(
        harness, Pipeline("p", input=str, steps=[pay, Approval("ok")], keep=DAY)
    ) as days_later:
        runs = {name: await client.start("p", name, id=name) for name in ("wait", "doubt", "debt")}
        requests = {name: await open_request(run) for name, run in runs.items()}
        await runs["doubt"].cancel()
        await runs["debt"].cancel(undo=True)
        requests["debt"] = await open_request(runs["debt"], requests["debt"])
        for name in ("doubt", "debt"):
            await has_status(runs[name], "cancelled")
        assert await days_later(9) == 0

        hook = await client.add_webhook("http://127.0.0.1:9/never-called", events=["run.ended"])
        for request in requests.values():
            await client.reject(request.id)
        await has_status(runs["wait"], "rejected")

        async def only_one_is_left():
            await days_later(2)
            return await kept(client) == ["wait"]

        await eventually(only_one_is_left)
        await client.remove_webhook(hook.id)
        assert await days_later(0) == 1


async def test_a_run_and_its_forks_go_together(harness, client):
    async with serving(harness, Pipeline("p", steps=[note, Approval("ok")], keep=DAY)) as days_later:
        parent = await client.start("p", id="parent")
        await client.approve((await open_request(parent)).id)
        await parent.result(60)
        fork = await parent.fork("fork", at="ok")
        request = await open_request(fork)
        erased = await fork.fork("erased", at="ok")
        await open_request(erased)
        await client.erase("erased")
        assert await days_later(5) == 0
        await client.reject(request.id)
        with pytest.raises(RunFailed):
            await fork.result(60)
        assert (await days_later(0), await days_later(2)) == (0, 2)
    assert await kept(client) == ["erased"] and (await client.audit()).faults == []


async def test_a_rollback_that_races_with_expiry_either_wins_whole_or_finds_nothing(harness, client):
    async with serving(harness, Pipeline("p", steps=[Approval("ok"), note], keep=DAY)) as days_later:
        runs = [await client.start("p") for _ in range(8)]
        for run in runs:
            await run.cancel()
        await asyncio.gather(*(has_status(run, "cancelled") for run in runs))
        outcomes = await asyncio.gather(
            days_later(2), *(run.rollback("ok") for run in runs), return_exceptions=True
        )
        went = [run.id for run, each in zip(runs, outcomes[1:], strict=True) if isinstance(each, NotFound)]
        assert outcomes[0] == len(went) and await kept(client) == sorted({run.id for run in runs} - set(went))
    assert (await client.audit()).faults == []


async def test_a_worker_still_cannot_delete_entries(harness, client):
    await client.start("p")
    connection = await asyncpg.connect(
        harness.settings.database_url, server_settings={"search_path": "perdure"}
    )
    await connection.execute(f"SET perdure.tenant = '{client.tenant}'; SET perdure.expiring = 'on'")
    for query in ("DELETE FROM ledger", "SELECT delete_runs(ARRAY(SELECT uid FROM runs))"):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await connection.execute(query)
    await connection.close()


def aide(**options):
    return Resident("aide", Pipeline("assist", input=Wakeup, steps=[Agent("agent", **options)], keep=DAY))


async def ask(resident, text, **options):
    return await resident.wait((await resident.send(text, **options)).number, LONG)


async def test_a_residents_memory_outlives_its_tasks(harness, client, model):
    model.script, resident = Director(), client.resident("aide")
    text = "I live in Oslo."
    model.script[text] = [remember("home", "The user lives in Oslo.")]
    async with serving(harness, aide(tools=[Memory()])) as days_later:
        await ask(resident, text, id="m1")
        assert await days_later(2) == 1
        assert (await ask(resident, text, id="m1")).status == "erased"
        records = await resident.memory.records()
        assert "The user lives in Oslo." in [each.text for each in records]
        assert (await resident.memory.erase(records[0].id)).finished


async def test_one_resident_is_erased(harness, client, model):
    marker, temporal = secrets.token_hex(8), await connect_temporal(harness.settings)
    model.script, ann, bob = Director(), client.resident("aide.ann"), client.resident("aide.bob")
    text = f"My code is {marker}."
    model.script[text] = [remember("code", f"The code is {marker}.")]
    histories = Histories(temporal, harness.task_queue)
    async with serving(harness, aide(tools=[Memory()])):
        await ask(bob, "I live in Oslo.")
        await ask(ann, text)
        assert await tables_holding(harness.stack, marker, harness.unique("own"))
        done = await harness.cli("erase-resident", "aide.ann", "--yes", "--json", "--tenant", client.tenant)
        assert (done.json()["runs"], done.json()["finished"]) == (["resident:aide.ann:1"], True)
        assert not await tables_holding(
            harness.stack, marker, harness.unique("own")
        ) and not await histories.holding(marker)
        assert [each.name for each in await client.residents()] == ["aide.bob"] and await bob.memory.records()
        with pytest.raises(NotFound):
            await ann.erase()
        again = await ask(ann, "Hello.")
        assert (again.number, again.status) == (1, "completed")


async def test_the_vms_of_expired_runs_and_of_an_erased_resident_go(harness, client, model):
    model.script = turns(shell("head -c 100000 /dev/urandom > /workspace/a"))
    pipeline = Pipeline("p", steps=[Agent("coder", sandbox=Sandbox())], keep=DAY)
    async with (
        vm_worker(harness.settings) as host,
        serving(harness, pipeline, aide(sandbox=Sandbox())) as days_later,
    ):
        await (await client.start("p")).result(LONG)
        await ask(client.resident("aide"), "Work.")
        both = await host.store.stored_bytes(client.tenant)
        assert await days_later(2) == 2

        async def only_the_residents():
            return [vm.resident for vm in await client.vms()] == ["aide"]

        await eventually(only_the_residents)
        assert 100_000 < await host.store.stored_bytes(client.tenant) < both - 100_000
        assert (await client.resident("aide").erase()).finished
        assert (await host.store.stored_bytes(client.tenant), await client.vms(), host.held()) == (0, [], [])
