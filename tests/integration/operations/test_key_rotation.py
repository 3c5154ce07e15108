"""The master key is replaced while runs go on, and all that it protects stays readable."""

import base64
import os

import pytest

from perdure import Approval, Call, InvalidInput, Pipeline, SetupError, step
from perdure.store import Database, keys, sealed_signals
from perdure.store.tenants import rotation
from perdure.values import Stored
from tests.databases import as_admin, set_for_all, use_new_database
from tests.waiting import open_request

PURPOSES = ("snapshots", "credentials", "pieces", "webhook:w_1", "dev-token")
OLD, NEW, THIRD = (base64.b64encode(os.urandom(32)).decode() for _ in range(3))


@step
def read_secret(call: Call) -> int:
    return len(call.secret("bank"))


PIPELINE = Pipeline("p", steps=[Approval("ok"), read_secret])


@pytest.fixture
async def database(harness, monkeypatch):
    await use_new_database(harness, monkeypatch)
    set_for_all(harness, monkeypatch, PERDURE_MASTER_KEY=OLD)
    database = await Database.of(harness.settings)
    yield database
    await database.close()


async def keys_of(database, master, tenants):
    master = keys.master_key(master)
    return [
        await keys.tenant_key(database, master, each, purpose) for each in tenants for purpose in PURPOSES
    ]


async def rotate(harness, master):
    return await harness.cli("key", "rotate", "--json", env={"PERDURE_MASTER_KEY": master})


async def test_a_waiting_run_goes_through_a_rotation(harness, database, monkeypatch):
    client = await harness.connect(tenant="acme")
    await client.set_secret("bank", "twelve chars")
    before = await keys_of(database, OLD, ["acme", "globex"])
    async with harness.serve(PIPELINE):
        run = await client.start("p", id=harness.unique("r"))
        request = await open_request(run)
        refused = await rotate(harness, f"{NEW},{OLD}")
        assert refused.code == 2 and "lack the new key: worker on" in refused.stderr

    set_for_all(harness, monkeypatch, PERDURE_MASTER_KEY=f"{NEW}, {OLD}")
    async with harness.serve(PIPELINE):
        for wrong in (NEW, f"{OLD},{NEW}", f"{NEW},{THIRD}", f"{NEW},{NEW}", f"{NEW},"):
            assert "PERDURE_MASTER_KEY" in (await rotate(harness, wrong)).stderr, wrong
        assert (await rotate(harness, f"{NEW},{OLD}")).json()["moved"] == 2
        assert (await rotate(harness, f"{NEW},{OLD}")).json()["moved"] == 0

    set_for_all(harness, monkeypatch, PERDURE_MASTER_KEY=NEW)
    async with harness.serve(PIPELINE):
        await client.approve(request.id)
        assert await run.result(60) == 12
    assert await keys_of(database, NEW, ["acme", "globex"]) == before
    assert await as_admin(harness, "SELECT FROM tenant_salts WHERE salt IS NOT NULL") == []
    for tenant in ("acme", "newcomer"):
        with pytest.raises(SetupError, match="was rotated"):
            await keys_of(database, OLD, [tenant])
    assert "was rotated" in (await harness.cli("doctor", env={"PERDURE_MASTER_KEY": OLD})).stdout


async def test_a_rotation_that_is_cut_short_is_finished_by_running_it_again(harness, database, monkeypatch):
    tenants, both = ["a", "b", "c", "late"], f"{NEW},{OLD}"
    before, move = await keys_of(database, OLD, tenants[:3]), rotation._move

    async def dying_at_b(connection, master, tenant):
        moved = await move(connection, master, tenant)
        if tenant == "b":
            harness.stack.postgres.kill()
        return moved

    with monkeypatch.context() as patch, pytest.raises(Exception, match="PostgreSQL"):
        patch.setattr(rotation, "_move", dying_at_b)
        await rotation.rotate(database, keys.master_key(both))
    await harness.stack.postgres.start()

    half_way = await keys_of(database, both, tenants)
    assert half_way[: len(before)] == before
    assert "cut short" in (await rotate(harness, NEW)).stderr
    assert "cut short" in (await rotate(harness, f"{THIRD},{NEW}")).stderr
    assert (await rotate(harness, both)).json() | {"key_id": ""} == {"moved": 2, "already": 2, "key_id": ""}
    assert (await rotate(harness, f"{THIRD},{NEW}")).json()["moved"] == 4
    assert await keys_of(database, THIRD, tenants) == half_way


async def test_a_wrong_old_key_is_found_by_the_secrets_that_it_cannot_open(harness, database):
    await (await harness.connect()).set_secret("bank", "twelve chars")
    assert "can't be decrypted" in (await rotate(harness, f"{NEW},{THIRD}")).stderr
    assert await as_admin(harness, "SELECT FROM tenant_salts WHERE salt IS NULL") == []


def test_a_signal_that_was_sealed_under_either_key_opens():
    for sender in (OLD, f"{NEW},{OLD}"):
        sealed = sealed_signals.seal(sender, "t", "r", Stored("paid"))
        assert sealed_signals.unseal(f"{NEW},{OLD}", "t", "r", sealed).data == "paid"
        with pytest.raises(InvalidInput):
            sealed_signals.unseal(THIRD, "t", "r", sealed)
