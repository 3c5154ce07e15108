"""A backup is restored while Temporal and the snapshot store have gone on."""

import asyncio

import pytest

from perdure import Agent, Approval, Conflict, Pipeline, Sandbox, step
from perdure.client.temporal import connect_temporal
from perdure.workers.vm import vm_worker
from tests.databases import back_up, use_new_database
from tests.sandboxing import LONG, shell, turns
from tests.waiting import falls_asleep, has_status, open_request


def shop(paid, refunded):
    def refund(input: str) -> None:
        refunded.append(input)

    @step(effect="once", undo=refund)
    def pay(input: str) -> str:
        paid.append(input)
        return input

    return Pipeline("p", input=str, steps=[Approval("first"), pay, Approval("second")])


async def approve(client, run):
    request = await open_request(run)
    await client.approve(request.id)
    return request


async def test_no_run_repeats_a_payment_unasked_and_the_audit_says_what_is_unknown(harness, monkeypatch):
    paid, refunded, tenant = [], [], harness.unique("t")
    pipeline, name = shop(paid, refunded), await use_new_database(harness, monkeypatch)
    client = await harness.connect(tenant=tenant)
    async with harness.serve(pipeline):
        runs = {id: await client.start("p", id, id=id) for id in ("asleep", "ahead", "ended", "refunded")}
        await open_request(runs["refunded"], await approve(client, runs["refunded"]))
        await approve(client, runs["refunded"])
        await runs["refunded"].result(60)
        for id in ("asleep", "ahead", "ended"):
            await open_request(runs[id])
            await falls_asleep(harness, runs[id])
        assert "Stop all workers" in (await harness.cli("reconcile")).stderr
    backup = back_up(harness, name)

    async with harness.serve(pipeline):
        runs["lost"] = await client.start("p", "lost", id="lost")
        for id in ("ahead", "ended", "lost"):
            await open_request(runs[id], await approve(client, runs[id]))
        await approve(client, runs["ended"])
        await runs["ended"].result(60)
        await runs["refunded"].cancel(undo=True)
        await has_status(runs["refunded"], "cancelled")
    temporal = await connect_temporal(harness.settings)
    await temporal.start_workflow("p", "unseen", id=f"tenant:{tenant}:unseen", task_queue=harness.task_queue)
    await asyncio.sleep(1)
    assert (sorted(paid), refunded) == (["ahead", "ended", "lost", "refunded"], ["refunded"])

    await use_new_database(harness, monkeypatch, "restored", backup)
    client = await harness.connect(tenant=tenant)
    gaps = [
        ("ahead", "calls"),
        ("ended", "calls"),
        ("lost", "run"),
        ("refunded", "calls"),
        ("refunded", "undos"),
    ]
    assert [
        (g["run_id"], g["kind"]) for g in (await harness.cli("reconcile", "--json")).json()["gaps"]
    ] == gaps
    audit = await client.audit()
    assert ([(gap.run, gap.kind) for gap in audit.unknown], audit.faults) == (gaps, [])
    shown = await harness.cli("audit", "lost", "--tenant", tenant)
    assert shown.code == 0 and "no record of it" in shown.stdout
    assert (await harness.cli("reconcile")).code == 0
    conflicts = {each.run: each for each in await client.inbox(kind="conflict")}
    assert (
        sorted(conflicts) == ["ahead", "ended", "refunded"] and len(await client.inbox(kind="conflict")) == 3
    )

    paid.clear()
    async with harness.serve(pipeline):
        with pytest.raises(Conflict, match="can't be used again"):
            await client.start("p", "lost", id="lost")
        for id in ("asleep", "unseen"):
            await open_request(client.run(id), await approve(client, client.run(id)))
        await client.reject(conflicts["ended"].id)
        await has_status(client.run("ended"), "rejected")
        assert paid == ["asleep", "unseen"]
        await client.approve(conflicts["ahead"].id)
        await open_request(client.run("ahead"), await approve(client, client.run("ahead")))
    assert paid == ["asleep", "unseen", "ahead"] and (await client.audit()).faults == []


async def test_a_snapshot_that_the_store_has_lost_is_named(harness, model, monkeypatch):
    await use_new_database(harness, monkeypatch)
    client = await harness.connect(tenant=harness.unique("t"))
    model.script = turns(shell("echo a > /workspace/a"))
    pipeline = Pipeline("p", steps=[Agent("coder", sandbox=Sandbox()), Approval("ok")])
    async with vm_worker(harness.settings) as host, harness.serve(pipeline):
        run = await client.start("p")
        await open_request(run, timeout=LONG)
        await falls_asleep(harness, run)
    assert (await harness.cli("reconcile", "--json")).json()["gaps"] == []
    await host.store.erase_tenant(client.tenant)
    assert "no longer has the checkpoint" in (await harness.cli("reconcile")).stdout
    assert [(gap.run, gap.kind) for gap in (await client.audit()).unknown] == [(run.id, "snapshot")]
