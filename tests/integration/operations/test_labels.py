"""Labels, in the client, the CLI and Temporal."""

import pytest

from perdure import Approval, InvalidInput, Pipeline, step
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually
from tests.searching import tables_holding
from tests.waiting import open_request


@step
def draft() -> str:
    return "text"


PIPELINE = Pipeline("p", steps=[draft, Approval("ok", over=["draft"])])


@pytest.fixture
async def client(harness):
    return await harness.connect(tenant=harness.unique("t"))


async def ids(client, **wanted):
    return [run.id for run in await client.runs(**wanted)]


async def test_runs_are_found_by_their_labels(harness, client):
    odd = 'o\'dd "x" = 50%_ é'
    for n, customer in enumerate(["acme", odd, "acme", "acme"]):
        await client.start("p", id=f"r{n}", labels={"customer": customer, "region": ("eu", "us")[n // 3]})
    await client.start("p", id="plain")
    await client.for_tenant(harness.unique("other")).start("p", labels={"customer": "acme"})
    await client.start("p", id="r0", labels={"customer": "changed"})

    acme = {"customer": "acme"}
    assert await ids(client, labels=acme) == ["r3", "r2", "r0"]
    assert await ids(client, labels=acme | {"region": "eu"}, status="running", pipeline="p") == ["r2", "r0"]
    assert await ids(client, labels={"customer": odd}) == ["r1"]
    assert await ids(client, labels=acme, search="r2") == ["r2"] and await ids(client, search="us") == ["r3"]
    [newest] = await client.runs(labels=acme, limit=1)
    assert newest.labels == {"customer": "acme", "region": "us"}
    assert await ids(client, labels=acme, before=newest.number) == ["r2", "r0"]

    tenant = ("--tenant", client.tenant)
    assert (await harness.cli("start", "p", "--id", "cli", "--label", f"customer={odd}", *tenant)).code == 0
    assert "cli" in (await harness.cli("runs", "--label", f"customer={odd}", *tenant)).stdout
    assert f"customer={odd}" in (await harness.cli("show", "cli", *tenant)).stdout
    assert "NAME=VALUE" in (await harness.cli("runs", "--label", "customer", *tenant)).stderr


@pytest.mark.parametrize(
    "labels",
    [
        ["a=b"],
        {"a": 1},
        {"a": ""},
        {"a=b": "c"},
        {"a": "x\0"},
        {"a": "x" * 201},
        {f"a{n}": "x" for n in range(21)},
        {f"a{n}": "é" * 200 for n in range(2)},
    ],
)
async def test_bad_labels_start_nothing(client, labels):
    with pytest.raises(InvalidInput, match="label"):
        await client.start("p", labels=labels)
    assert await client.runs() == []


async def test_temporal_finds_them_a_fork_has_them_and_erasure_removes_them(harness, client):
    temporal, value = await connect_temporal(harness.settings), harness.unique("acme")
    # As much as is allowed, which Temporal must take.
    labels = {"customer": value} | {f"a{n}": "x" * 190 for n in range(9)}

    async def listed():
        found = temporal.list_workflows(f"PerdureLabels = 'customer={value}'")
        return {each.id.rpartition(":")[2] async for each in found}

    async with harness.serve(PIPELINE):
        run = await client.start("p", id="ours", labels=labels)
        await open_request(run)
        fork = await run.fork(id="fork")
        for id, memo in (("theirs", labels), ("odd", "not labels")):
            await temporal.start_workflow(
                "p", id=f"tenant:{client.tenant}:{id}", task_queue=harness.task_queue, memo={"labels": memo}
            )
            await open_request(client.run(id))
        await eventually(lambda: equals(listed, {"ours", "fork", "theirs"}))
        assert (await fork.show()).labels == labels and (await client.run("odd").show()).labels == {}
        for id in ("ours", "fork", "theirs"):
            await client.erase(id)
    assert await ids(client, labels={"customer": value}) == [] and not await tables_holding(
        harness.stack, value
    )


async def equals(find, wanted):
    return await find() == wanted
