"""Erasing a run and a tenant: the bytes go from PostgreSQL, Temporal and the snapshot store."""

import asyncio
import os
import secrets
import signal
import sys
import threading

import asyncpg
import pytest
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import TerminatedError

from perdure import (
    Agent,
    Approval,
    Call,
    Conflict,
    Forbidden,
    InvalidInput,
    NotFound,
    Pipeline,
    Sandbox,
    tool,
)
from perdure.client.temporal import connect_temporal
from perdure.messages.positions import workflow_id
from perdure.store import Database, keys
from perdure.testing import eventually, reply
from perdure.testing.harness import run_command
from perdure.workers.devstack.postgres import ADMIN, OWNER
from perdure.workers.vm import vm_worker
from tests.processes import vmms
from tests.searching import Histories, Snapshots, dump, tables_holding, tables_in
from tests.waiting import open_request

LONG = 300
KEPT = {"tenants", "runs", "ledger", "partitions", "partition_versions", "erasures"}


def marker():
    return f"marker{secrets.token_hex(8)}"


def said(request):
    return request.results[-1] if request.results else "done"


TALK = Pipeline("talk", steps=[Agent("agent", reads=["input"]), Approval("sign_off", over=["agent"])])


@pytest.fixture
async def temporal(harness):
    return await connect_temporal(harness.settings)


async def snapshots_of(harness, host, tenant):
    database = await Database.connect(harness.settings.database_url)
    key = await keys.tenant_key(database, keys.master_key(harness.settings.master_key), tenant, "snapshots")
    await database.close()
    return Snapshots(host.store.objects, tenant, key)


async def test_an_erased_run_leaves_entries_and_a_receipt_and_no_content(harness, client, model, temporal):
    secret, other = marker(), marker()
    model.script = [f"I read {secret}"]
    run_id = harness.unique('o\'dd\\ "id" 50%_')
    histories = Histories(temporal, harness.task_queue)
    async with harness.serve(TALK):
        run = await client.start(TALK, secret, id=run_id)
        await open_request(run)
        # A second chain under the same id.
        await temporal.get_workflow_handle(run_id).terminate()
        await client.start(TALK, secret, id=run_id)
        model.script = ["fine"]
        neighbour = await client.start(TALK, other, id=run_id + "x")
        request = await open_request(neighbour)
        entries = len(await run.ledger())

        async def both_chains():
            return len(await histories.holding(secret)) == 2

        await eventually(both_chains)
        assert await tables_holding(harness.stack, secret) == {"payloads", "search_terms"}

        assert "--yes" in (await harness.cli("erase", run_id)).stderr
        done = await harness.cli("erase", run_id, "--yes", "--json")
        receipt = done.json()
        assert (receipt["run"], receipt["runs"], receipt["histories"]) == (run_id, 1, 2)
        assert receipt["finished_at"] and secret not in done.stdout
        assert await histories.holding(secret) == set()
        assert await tables_holding(harness.stack, secret) == set()
        assert run_id not in [each.run for each in await client.inbox(limit=1000)]
        with pytest.raises(NotFound, match="erased"):
            await run.show()
        assert (await client.erase(run_id)).number == receipt["number"]

        await client.approve(request.id)
        assert await neighbour.result(60) == "fine"
        assert await histories.holding(other)

    admin = await asyncpg.connect(harness.stack.postgres.url(ADMIN))
    query = "SELECT count(*) FROM perdure.ledger e JOIN perdure.runs r ON r.uid = e.run WHERE id = $1"
    assert await admin.fetchval(query + " AND key IS NULL", run_id) >= entries
    await admin.close()


async def test_a_call_under_way_writes_and_sends_nothing_after_erasure(harness, client, model):
    secret, entered, proceed = marker(), threading.Event(), threading.Event()
    refusals = []

    @tool(effect="once")
    def slow(call: Call) -> str:
        entered.set()
        proceed.wait(LONG)
        try:
            call.save("note", secret.encode())
        except NotFound as error:
            refusals.append(error)
        return secret

    model.script = [reply.call("slow"), "never"]
    async with harness.serve(Pipeline("p", steps=[Agent("agent", reads=["input"], tools=[slow])])):
        run = await client.start("p", secret)
        await eventually(entered.is_set)
        # With no patience, so that the call ends while the worker may still hold the run's key.
        await client.erase(run.id, wait=0)
        proceed.set()
        await eventually(lambda: refusals)
        assert (await client.erase(run.id)).finished_at
    assert len(model.requests) == 1
    assert await tables_holding(harness.stack, secret) == set()


KILLED_HALF_WAY = """
import os, signal, sys
from perdure.client import histories
from perdure.workers.cli import main

async def die(*arguments):
    os.kill(os.getpid(), signal.SIGKILL)

histories.delete = die
main()
"""


async def test_a_killed_erasure_refuses_the_id_and_is_finished_by_a_worker(harness, client, model, temporal):
    secret, fresh = marker(), marker()
    model.script = ["fine"]
    histories = Histories(temporal, harness.task_queue)
    async with harness.serve(TALK):
        run = await client.start(TALK, secret)
        await open_request(run)

    killed = await run_command(
        [sys.executable, "-c", KILLED_HALF_WAY, "erase", run.id, "--yes"], os.environ, 120
    )
    assert killed.code == -signal.SIGKILL
    assert await tables_holding(harness.stack, secret) == set()
    assert await histories.holding(secret)

    async def receipt():
        return next(each for each in await client.erasures(limit=1000) if each.run == run.id)

    assert (await receipt()).finished_at is None
    with pytest.raises(Conflict, match="was erased"):
        await client.start(TALK, fresh, id=run.id)
    async with harness.serve(TALK):
        with pytest.raises(WorkflowFailureError) as refused:
            await temporal.execute_workflow("talk", fresh, id=run.id, task_queue=harness.task_queue)
        # The workflow refuses itself, unless the worker that finishes the erasure terminates it first.
        cause = refused.value.cause
        assert "was erased" in str(cause) or (isinstance(cause, TerminatedError) and str(cause) == "erased")

        async def finished():
            return (await receipt()).finished_at

        await eventually(finished, timeout=LONG)
    assert await histories.holding(secret) == set()
    assert len(model.requests) == 1


def planting(markers):
    """An agent that leaves a marker in a tool's result and in its guest, and then waits."""

    @tool(effect="read")
    def lookup(call: Call) -> str:
        return markers[call.tenant]["result"]

    return Pipeline(
        "plant",
        steps=[
            Agent("agent", reads=["input"], tools=[lookup], sandbox=Sandbox(name="box")),
            Approval("sign_off", over=["agent"]),
            Agent("reader", sandbox=Sandbox(name="box")),
        ],
    )


def plant_script(markers):
    def writer(request):
        [own] = [each for each in markers.values() if each["input"] in request.text]
        command = f"echo {own['guest']} > note; sync"
        return [reply.call("lookup"), reply.call("shell", command=command), "planted"][request.turn]

    return {"agent": writer, "reader": [reply.call("shell", command="cat note"), said]}


async def test_an_erased_tenant_is_gone_from_every_store_and_another_is_whole(harness, model, temporal):
    gone, kept = harness.unique("gone"), harness.unique("gone") + "2"
    markers = {
        name: {place: marker() for place in ("input", "result", "guest", "memory")} for name in (gone, kept)
    }
    pipeline, model.script = planting(markers), plant_script(markers)
    clients = {name: await harness.connect(tenant=name) for name in markers}
    histories = Histories(temporal, harness.task_queue)
    owner = await asyncpg.connect(
        harness.stack.postgres.url(OWNER), server_settings={"search_path": "perdure"}
    )
    # A table of some later release, which erasure has never heard of.
    await owner.execute("CREATE TABLE later (tenant text REFERENCES tenants, said text)")
    try:
        async with vm_worker(harness.settings) as host, harness.serve(pipeline):
            runs = {
                name: await clients[name].start(pipeline, markers[name]["input"], id="r") for name in markers
            }
            requests = {}
            for name, client in clients.items():
                await client.set_secret("BANK", marker())
                await client.memory("/ada").add(f"The password is {markers[name]['memory']}.")
                await owner.execute("INSERT INTO later VALUES ($1, $2)", name, markers[name]["input"])
                requests[name] = await asyncio.wait_for(open_request(runs[name]), LONG)
            # No worker ever opens this one, so PostgreSQL does not know of it.
            unopened = await temporal.start_workflow(
                "plant",
                markers[gone]["input"],
                id=workflow_id(gone, "raw"),
                task_queue=harness.unique("none"),
            )
            stray = Histories(temporal, harness.unique("none"))
            snapshots = {name: await snapshots_of(harness, host, name) for name in markers}

            async def found(name):
                own, dumped = markers[name], await dump(harness.stack)
                return {
                    "database": {place for place in own if tables_in(dumped, own[place])},
                    "temporal": bool(await histories.holding(own["input"])),
                    "snapshots": bool(snapshots[name].holding(own["guest"])),
                }

            everywhere = {"database": set(markers[gone]), "temporal": True, "snapshots": True}
            assert await found(gone) == everywhere
            assert await eventually(lambda: stray.holding(markers[gone]["input"])) == {
                (unopened.id, unopened.result_run_id)
            }
            warm = set((host.config.folder / "vms").iterdir())

            with pytest.raises(InvalidInput):
                await clients[gone].erase_tenant(confirm=kept)
            receipt = (
                await harness.cli("tenant", "erase", gone, "--confirm", gone, "--json", timeout=LONG)
            ).json()
            assert (receipt["run"], receipt["runs"], receipt["vms"]) == (None, 1, 1)
            assert receipt["snapshot_bytes"] > 0

            assert await found(gone) == {"database": set(), "temporal": False, "snapshots": False}
            assert await stray.holding(markers[gone]["input"]) == set()
            assert snapshots[gone].stored() == []
            assert len(warm - set((host.config.folder / "vms").iterdir())) == 1
            assert await tables_with_rows(harness, gone) == KEPT
            with pytest.raises(Forbidden, match="was erased"):
                await clients[gone].start(pipeline, "again")

            assert await found(kept) == everywhere
            await clients[kept].approve(requests[kept].id)
            assert await runs[kept].result(LONG) == markers[kept]["guest"] + "\n"
            assert list(await clients[kept].secrets()) == ["BANK"]

        await clients[gone].reopen_tenant()
        async with harness.serve(TALK):
            model.script = ["afresh"]
            await open_request(await clients[gone].start(TALK, "again"))
    finally:
        await owner.execute("DROP TABLE later")
        await owner.close()


async def tables_with_rows(harness, tenant):
    admin = await asyncpg.connect(harness.stack.postgres.url(ADMIN))
    tables = await admin.fetch(
        "SELECT table_name FROM information_schema.columns"
        " WHERE table_schema = 'perdure' AND column_name = 'tenant'"
    )
    found = {
        table
        for (table,) in tables
        if await admin.fetchval(f"SELECT true FROM perdure.{table} WHERE tenant = $1 LIMIT 1", tenant)
    }
    await admin.close()
    return found


async def test_a_fork_outlives_its_parents_erasure_and_takes_the_snapshots_along_in_its_own(harness, model):
    tenant = harness.unique("forks")
    markers = {tenant: {place: marker() for place in ("input", "result", "guest")}}
    guest = markers[tenant]["guest"]
    pipeline, model.script = planting(markers), plant_script(markers)
    client = await harness.connect(tenant=tenant)
    async with harness.serve(pipeline):
        async with vm_worker(harness.settings) as host:
            parent = await client.start(pipeline, markers[tenant]["input"], id="parent")
            await asyncio.wait_for(open_request(parent), LONG)
            fork = await parent.fork("fork", at="sign_off")
            request = await open_request(fork)
            snapshots = await snapshots_of(harness, host, tenant)

        waiting = await client.erase("parent", wait=0)
        assert (waiting.finished_at, waiting.vms_left, waiting.forks) == (None, 1, ["fork"])
        async with vm_worker(harness.settings):
            assert (await client.erase("parent")).vms == 1
            assert await client.vms() == []
            await client.approve(request.id)
            assert await fork.result(LONG) == guest + "\n"
            assert snapshots.holding(guest)

            assert (await client.erase("fork")).finished_at
            assert snapshots.holding(guest) == set()
            assert snapshots.stored() == []
            assert await client.vms() == []
            assert vmms(harness.stack.home) == []
    assert await tables_holding(harness.stack, guest) == set()


async def test_no_slip_turns_erasing_a_run_into_erasing_its_tenant(harness, client):
    tenant = harness.unique("safe")
    await client.for_tenant(tenant).start("p", id="r")
    no_id, no_name = await asyncio.gather(
        harness.cli("erase", "--tenant", tenant, "--yes"), harness.cli("tenant", "erase", tenant)
    )
    assert no_id.code == no_name.code == 2
    assert "perdure tenant erase" in no_id.stderr and "--confirm" in no_name.stderr
    with pytest.raises(NotFound):
        await client.erase(tenant)
    with pytest.raises(NotFound):
        await client.for_tenant(tenant + "x").erase_tenant(confirm=tenant + "x")
    assert await client.for_tenant(tenant).erasures() == []
