"""Perdure behind PgBouncer, with fewer server connections than it has clients."""

import asyncio

import asyncpg
import pytest

from perdure import Agent, Memory, Model, Pipeline, Sandbox, tool
from perdure.store import Database
from perdure.testing import eventually, reply
from tests.databases import pgbouncer, set_for_all
from tests.sandboxing import LONG, shell, turns
from tests.waiting import entries, open_request


@pytest.fixture
async def pooler(harness, monkeypatch):
    direct = harness.settings.database_url
    async with pgbouncer(direct) as (process, url):
        set_for_all(harness, monkeypatch, PERDURE_DATABASE_URL=url, PERDURE_DATABASE_DIRECT_URL=direct)
        yield process


@pytest.mark.parametrize(("mode", "connections"), [("transaction", 1), ("session", 12)])
async def test_no_tenant_leaks_across_pooled_connections(harness, client, mode, connections):
    tenants = [harness.unique(f"t{n}") for n in range(4)]
    for tenant in tenants:
        await client.for_tenant(tenant).start("p", id=tenant)
    async with pgbouncer(harness.settings.database_url, mode, connections) as (_, url):
        database = await Database.connect(url)

        async def seen_by(tenant):
            async with database.session(tenant) as connection:
                seen = [await connection.fetch("SELECT id FROM runs") for _ in range(5)]
                with pytest.raises(asyncpg.DivisionByZeroError):
                    await connection.fetchval("SELECT 1 / 0")
                async with connection.transaction(), connection.transaction():
                    seen.append(await connection.fetch("SELECT id FROM runs"))
            return {row["id"] for rows in seen for row in rows}

        assert await asyncio.gather(*map(seen_by, tenants * 5)) == [{each} for each in tenants * 5]
        assert database.is_pooled
        # Nor does another program that shares the pooler find a tenant left in its session.
        stranger = await asyncpg.connect(url, statement_cache_size=0)
        assert await stranger.fetchval("SELECT count(*) FROM perdure.runs") == 0
        await stranger.close()
        await database.close()


async def test_runs_go_through_approval_repair_and_erasure_while_the_pooler_is_killed(harness, model, pooler):
    paid = []

    @tool(effect="once", approval=True)
    def pay(cents: int) -> str:
        """Pay."""
        paid.append(cents)
        return "paid"

    model.script = [reply.call("pay", cents=5), "Done."]
    agent = Agent("clerk", tools=[pay, Memory()], model=Model(stream=True))
    client = await harness.connect(tenant=harness.unique("t"))
    await client.set_secret("bank", "a secret value")
    async with harness.serve(Pipeline("p", steps=[agent], local_activities=True)):
        runs = [await client.start("p", f"order no{n}") for n in range(5)]
        requests = [await open_request(run) for run in runs]
        await pooler.restart()
        await eventually(client.inbox)
        for request in requests:
            await client.approve(request.id)
        assert [await run.result(60) for run in runs] == ["Done."] * 5 and paid == [5] * 5
        fork = await runs[0].fork("fork")
        assert await fork.result(60) == "Done."
        assert [each.id for each in await client.runs(search="order no3")] == [runs[3].id]
        assert (await client.audit()).faults == []
        assert (await client.erase(runs[1].id)).finished_at

    found = {each["name"]: each for each in (await harness.cli("doctor", "--json")).json()}
    assert "through a pooler" in found["PostgreSQL"]["detail"] and not found["PostgreSQL"]["fix"]
    found = (await harness.cli("doctor", "--json", env={"PERDURE_DATABASE_DIRECT_URL": ""})).json()
    assert any("PERDURE_DATABASE_DIRECT_URL" in each["fix"] for each in found)


async def test_a_vm_parked_by_a_host_that_is_lost_wakes_on_the_other(
    harness, model, pooler, tmp_path_factory
):
    @tool(effect="once", approval=True)
    def ship() -> str:
        """Ship."""
        return "shipped"

    model.script = turns(shell("echo kept > /workspace/a"), reply.call("ship"), shell("cat /workspace/a"))
    hosts = {}
    for name in "ab":
        env = {"PERDURE_VM_FOLDER": str(harness.stack.home / harness.unique(name)), "PERDURE_VM_NAME": name}
        hosts[name] = await harness.vmhost(env=env)
    client = await harness.connect(tenant=harness.unique("t"))
    async with harness.serve(Pipeline("p", steps=[Agent("coder", tools=[ship], sandbox=Sandbox())])):
        run = await client.start("p")
        request = await open_request(run, timeout=LONG)
        [vm] = await client.vms()
        hosts.pop(vm.host).kill()
        await client.approve(request.id)
        assert "kept" in await run.result(LONG)
    assert [each.facts["host"] for each in await entries(run, "woken")] == list(hosts)
