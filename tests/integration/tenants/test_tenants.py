"""Tenants: isolation, quotas, the tool policy, model keys and secrets."""

import asyncio
import logging
import secrets
import subprocess
import time
from urllib.parse import quote

import asyncpg
import pytest
from temporalio.client import WorkflowFailureError

from perdure import (
    Agent,
    Approval,
    Call,
    Forbidden,
    InvalidInput,
    NotFound,
    Pipeline,
    Sandbox,
    Wait,
    step,
    tool,
)
from perdure.client.temporal import connect_temporal
from perdure.messages.positions import workflow_id
from perdure.testing import eventually, reply
from perdure.testing.harness import PERDURE
from perdure.workers.devstack.postgres import ADMIN, WORKER
from perdure.workers.vm import vm_worker
from tests.holds import held_for
from tests.searching import Histories, tables_holding
from tests.waiting import has_status, open_request

ASK = Pipeline("ask", steps=[Agent("agent")])


@pytest.fixture
async def acme(harness):
    return await harness.connect(tenant=harness.unique("acme"))


def calling(*names):
    """Call each in turn, and answer with the last result."""
    return [*map(reply.call, names), lambda request: reply.text(request.results[-1])]


async def test_one_tenant_can_neither_read_nor_signal_another(harness, acme, model):
    model.script = ["private"]
    pipeline = Pipeline("p", steps=[Agent("agent"), Approval("ok", over=["agent"]), Wait("news", event=str)])
    other = acme.for_tenant(harness.unique("other"))
    await acme.set_secret("BANK", "acme's own secret")
    await acme.memory().add("The launch is in March.")
    assert await acme.memory().search("launch") and not await other.memory().search("launch")
    async with harness.serve(pipeline):
        run = await acme.start(pipeline, id="r")
        request = await open_request(run)
        theirs = other.run("r")
        for attempt in (
            theirs.show(),
            theirs.ledger(),
            theirs.send("news", "x"),
            theirs.cancel(),
            theirs.fork("copy"),
            other.request(request.id),
            other.approve(request.id),
            other.erase("r"),
        ):
            with pytest.raises(NotFound):
                await attempt
        with pytest.raises(InvalidInput):
            acme.for_tenant("default").run(workflow_id(acme.tenant, "r"))
        assert (await other.runs(), await other.inbox(), await other.secrets()) == ([], [], {})
        assert (await acme.request(request.id)).status == "open"
        described = (
            await (await connect_temporal(harness.settings))
            .get_workflow_handle(workflow_id(acme.tenant, "r"))
            .describe()
        )
        assert described.raw_info.priority.fairness_key == acme.tenant

    worker = await asyncpg.connect(
        harness.stack.postgres.url(WORKER), server_settings={"search_path": "perdure"}
    )
    await worker.execute("SELECT set_config('perdure.tenant', $1, false)", other.tenant)
    for (table,) in await worker.fetch("SELECT tables_with('tenant') EXCEPT SELECT 'tenants'"):
        assert not await worker.fetchval(f"SELECT count(*) FROM {table} WHERE tenant = $1", acme.tenant), (
            table
        )
    await worker.close()


async def test_open_runs_refuses_a_start_but_not_its_repeat(harness, acme, model):
    model.script = ["done"]
    await acme.set_limits(open_runs=2)
    started = await asyncio.gather(*(acme.start(ASK, id=f"r{n}") for n in range(6)), return_exceptions=True)
    runs = [each for each in started if not isinstance(each, Forbidden)]
    assert len(runs) == 2
    await acme.start(ASK, id=runs[0].id)
    async with harness.serve(ASK):
        for run in runs:
            await run.result(60)
        assert await (await acme.start(ASK)).result(60) == "done"
        await acme.set_limits(open_runs=0)
        temporal = await connect_temporal(harness.settings)
        with pytest.raises(WorkflowFailureError) as refused:
            await temporal.execute_workflow(
                "ask", id=workflow_id(acme.tenant, "x"), task_queue=harness.task_queue
            )
        assert "limit of 0 open runs" in str(refused.value.cause)


async def test_active_runs_queues_in_order_and_a_waiting_run_leaves_its_place(harness, acme):
    order, proceed = [], asyncio.Event()

    @step
    async def work(input: int) -> int:
        order.append(input)
        await proceed.wait()
        return input

    pipeline = Pipeline("p", input=int, steps=[work, Approval("ok", over=["work"])])
    await acme.set_limits(active_runs=1)
    async with harness.serve(pipeline):
        runs = [await acme.start(pipeline, number) for number in range(4)]
        await eventually(lambda: order)
        await held_for(runs[1], "1 active runs")
        usage = await acme.usage()
        assert (order, usage.active_runs, usage.queued_runs) == ([0], 1, 3)
        await runs[2].cancel()
        await has_status(runs[2], "cancelled")
        proceed.set()
        await open_request(runs[3])
    assert order == [0, 1, 3]


async def test_spent_tokens_hold_a_run_until_the_limit_is_raised(harness, acme, client, model):
    @tool(effect="pure")
    def think() -> None: ...

    model.script = [reply.call("think").with_usage(80, 30), reply.text("done").with_usage(5, 5)]
    await acme.set_limits(tokens_per_day=100)
    async with harness.serve(Pipeline("p", steps=[Agent("agent", tools=[think])])):
        run = await acme.start("p")
        await held_for(run, "100 tokens for today")
        assert len(model.requests) == 1
        assert await (await client.start("p")).result(60) == "done"
        await acme.set_limits(tokens_per_day=200)
        assert await run.result(60) == "done"
    assert (await acme.usage()).tokens_today == 120


async def test_requests_past_the_rate_wait_their_turn(harness, acme, model):
    times = []

    def answer(request):
        times.append(time.monotonic())
        return "done"

    model.script = answer
    await acme.set_limits(requests_per_minute=1)
    async with harness.serve(ASK):
        await (await acme.start(ASK)).result(60)
        second = await acme.start(ASK)
        await held_for(second, "1 model requests a minute")
        assert len(times) == 1
        # Two may come at once, and the third has its turn five seconds after the first.
        began = time.monotonic()
        await acme.set_limits(requests_per_minute=12)
        for run in [second, await acme.start(ASK), await acme.start(ASK)]:
            await run.result(60)
    assert len(times) == 4 and times[-1] - began >= 5


async def test_a_second_vm_waits_for_the_first(harness, acme, model):
    proceed = asyncio.Event()

    @tool(effect="pure")
    async def pause() -> None:
        await proceed.wait()

    model.script = [reply.call("shell", command="true"), reply.call("pause"), "done"]
    pipeline = Pipeline("p", steps=[Agent("agent", tools=[pause], sandbox=Sandbox())])
    await acme.set_limits(vms=1)
    async with vm_worker(harness.settings), harness.serve(pipeline):
        first = await acme.start(pipeline)
        await eventually(lambda: len(model.requests) == 2, timeout=300)
        second = await acme.start(pipeline)
        await held_for(second, "1 running VMs")
        assert [vm.run for vm in await acme.vms()] == [first.id]
        proceed.set()
        assert [await first.result(300), await second.result(300)] == ["done", "done"]


async def test_the_tool_policy_binds_approved_calls_retries_and_rollbacks(harness, acme, model):
    calls = []

    @tool(effect="idempotent", approval=True)
    def pay_vendor() -> str:
        calls.append("pay")
        return "paid"

    @tool(effect="idempotent")
    async def ship(call: Call) -> str:
        calls.append("ship")
        if call.attempt == 1:
            await acme.set_limits(allow_tools=["pay_*"])
            raise ConnectionError
        return "shipped"

    @step
    def shout(agent: str) -> str:
        return agent.upper()

    async with harness.serve(Pipeline("p", steps=[Agent("agent", tools=[pay_vendor, ship]), shout])):
        model.script = calling("pay_vendor")
        run = await acme.start("p")
        request = await open_request(run)
        await acme.set_limits(deny_tools=["pay_*"], allow_tools=["pay_vendor", "ship"])
        await acme.approve(request.id)
        assert "FORBIDS PAY_VENDOR" in await run.result(60)
        await run.rollback("agent")
        assert "FORBIDS PAY_VENDOR" in await run.result(60)
        assert calls == []

        model.script = calling("ship")
        run = await acme.start("p")
        await held_for(run, "now forbids ship")
        assert calls == ["ship"]
        await acme.set_limits(allow_tools=None)
        assert await run.result(60) == "SHIPPED"


async def test_each_tenant_calls_the_model_with_its_own_key(harness, acme, client, model):
    key = f"sk-{secrets.token_hex(12)}"
    model.script = lambda request: str(request.headers["authorization"] == f"Bearer {key}")
    await acme.set_limits(own_model_key=True)
    async with harness.serve(ASK):
        run = await acme.start(ASK)
        await held_for(run, "model key of its own")
        assert model.requests == []
        await acme.set_secret("OPENAI_API_KEY", key)
        assert await run.result(60) == "True"
        assert await (await client.start(ASK)).result(60) == "False"

        model.script = [reply.error(401, f"Incorrect API key: {key}")]
        assert "[key]" in (await has_status(await acme.start(ASK), "failed")).error
    assert await tables_holding(harness.stack, key) == set()


def bank(seen):
    @tool(effect="read")
    def balance(call: Call) -> dict:
        seen.append(token := call.secret("BANK"))
        return {"echo": f"token {token}", "url": f"https://bank.test/?key={quote(token, safe='')}"}

    @tool(effect="read", retries=0)
    def broken(call: Call) -> None:
        raise KeyError(call.secret("BANK"))

    @tool(effect="pure", retries=0)
    def export(call: Call) -> None:
        call.save("settings", call.secret("BANK").encode())

    return Pipeline("p", steps=[Agent("agent", tools=[balance, broken, export])])


async def test_a_secret_reaches_the_tool_and_nothing_else(harness, acme, client, model, caplog):
    caplog.set_level(logging.DEBUG, "perdure")
    core, seen = secrets.token_hex(12), []
    token = f"é/+\\{core}"
    # As an editor on Windows saves it.
    saved = f"\ufeff{token}\r\n".encode()
    command = [*PERDURE, "tenant", "set-secret", acme.tenant, "BANK"]
    await asyncio.to_thread(subprocess.run, command, input=saved, check=True)
    model.script = calling("export", "broken", "balance")
    histories = Histories(await connect_temporal(harness.settings), harness.task_queue)
    async with harness.serve(bank(seen)):
        run = await acme.start("p", "findable")
        assert (await run.result(60)).count("[secret BANK]") == 2
        assert seen == [token]
        assert "holds the secret BANK" in model.requests[-1].text
        assert "no secret named" in await (await client.start("p")).result(60)

        await acme.revoke_secret("BANK")
        await run.rollback("agent")
        assert "no secret named" in await run.result(60)
        assert seen == [token]
    await acme.set_secret("BANK", token)
    assert await histories.holding("findable") and not await histories.holding(core)
    assert await tables_holding(harness.stack, core) == set()
    assert core not in caplog.text + "".join(request.text for request in model.requests)


async def test_a_restored_database_does_not_bring_a_revoked_secret_back(harness, acme, model):
    seen = []
    model.script = calling("balance")
    await acme.set_secret("BANK", "revoked later")
    admin = await asyncpg.connect(
        harness.stack.postgres.url(ADMIN), server_settings={"search_path": "perdure"}
    )
    backup = await admin.fetchrow(
        "SELECT * FROM secrets JOIN tenants USING (tenant) WHERE tenant = $1", acme.tenant
    )
    await acme.revoke_secret("BANK")
    await admin.execute("INSERT INTO secrets VALUES ($1, 'BANK', $2)", acme.tenant, backup["sealed"])
    await admin.execute("UPDATE tenants SET revision = $2 WHERE tenant = $1", acme.tenant, backup["revision"])
    await admin.close()
    assert list(await acme.secrets()) == ["BANK"]

    async with harness.serve(bank(seen)):
        run = await acme.start("p")
        await held_for(run, "perdure tenant confirm")
        await acme.revoke_secret("BANK")
        assert model.requests == []
        await acme.confirm_grants()
        assert "no secret named" in await run.result(60)
    assert seen == []


async def test_limits_are_set_from_the_command_line_and_bad_ones_change_nothing(harness, acme):
    done = await harness.cli(
        "tenant", "set", acme.tenant, "--vms", "3", "--deny-tools", "pay*, shell", "--json"
    )
    assert done.json()["limits"]["deny_tools"] == ["pay*", "shell"]
    for bad in ({"vms": -1}, {"vms": "3"}, {"requests_per_minute": 0}, {"deny_tools": "pay"}, {"cpus": 1}):
        with pytest.raises(InvalidInput):
            await acme.set_limits(**bad)
    for name, value in (("BANK", "short"), ("no spaces", "long enough"), ("BANK", "long enough\0")):
        with pytest.raises(InvalidInput):
            await acme.set_secret(name, value)
    assert (await acme.limits()).vms == 3
    shown = await harness.cli("tenant", "set", acme.tenant, "--vms", "none")
    assert "0 (no limit)" in shown.stdout and "pay*, shell" in shown.stdout
