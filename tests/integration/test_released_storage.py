"""Today's code must open the database and the snapshots of every release, and go on with their runs."""

import json
import shutil
import subprocess
import uuid
from decimal import Decimal

import pytest

from perdure import Conflict
from perdure.store import Database, migrate
from perdure.store.api import tokens
from perdure.store.ledger import runs
from perdure.testing import eventually
from perdure.vmhost.images.cache import Cache
from perdure.workers.devstack.postgres import ADMIN, OWNER, WORKER
from tests.released import shop
from tests.released.record_storage import FOLDER, PLATFORM, digests, store_in
from tests.waiting import has_status, open_request

RELEASES = sorted(FOLDER.iterdir())
after_the_first = pytest.mark.parametrize(
    "release", RELEASES[1:], ids=lambda folder: folder.name, indirect=True
)


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def expected(release):
    return json.loads((release / "expected.json").read_bytes())


@pytest.fixture(scope="module")
async def restored(stack, release):
    """The workers' URL of a database restored as docs/operations.md says. Temporal knows none of its runs."""
    postgres, name = stack.postgres, f"released_{release.name}_{uuid.uuid4().hex[:8]}"
    await postgres.create_database(name)
    command = [postgres.programs / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--single-transaction"]
    command += ["--file", release / "database.sql", postgres.url(ADMIN, name)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    await migrate(postgres.url(OWNER, name), grant_to=WORKER)
    return postgres.url(WORKER, name)


@pytest.fixture
async def client(harness, model, restored, monkeypatch):
    monkeypatch.setenv("PERDURE_DATABASE_URL", restored)
    monkeypatch.setenv("PERDURE_MASTER_KEY", shop.MASTER_KEY)
    monkeypatch.setenv("PERDURE_TASK_QUEUE", shop.TASK_QUEUE)
    model.script = shop.SCRIPT
    shop.effects.clear()
    return await harness.connect(tenant=shop.TENANT)


@pytest.fixture
async def worker(harness, client):
    async with harness.serve(shop.purchase, shop.post, shop.aide, shop.deposits):
        yield


@pytest.fixture
async def database(restored):
    database = await Database.connect(restored, 2)
    yield database
    await database.close()


@pytest.fixture(autouse=True)
async def audited(client):
    """The ledgers pass the audit as they were released, and after whatever a test has added."""
    before = await client.audit()
    assert before.runs >= 5 and before.faults == []
    yield
    assert (await client.audit()).faults == []


async def test_a_completed_run_reads_back(client, expected):
    run = client.run("completed")
    shown, state = await run.show(), await run.state()
    assert (shown.status, shown.input, shown.result) == ("completed", shop.AWKWARD, "paid 120000")
    assert state["order"].value == {"item": "laptops", "cents": 120_000}
    assert await run.read(state["receipt"].value) == b"paid 120000"
    [payment] = await run.effects()
    assert (payment.tool, payment.status, payment.key) == ("pay", "happened", expected["keys"]["completed"])
    why = await run.why("payment")
    assert [call["tool"] for call in why.calls] == ["price", "pay"]
    assert [(each["by"], each["reason"]) for each in why.decisions] == [("cfo", "Within budget.")]
    assert [each.text for each in await run.constraints()] == ["Never spend more than $5,000."]


async def test_its_prompts_render_as_they_were_sent(client, expected):
    prompts = [await client.run("completed").context("payment", turn) for turn in (0, 1)]
    assert [prompt.request["messages"] for prompt in prompts] == expected["prompts"]


async def test_a_repeated_start_finds_the_recorded_outcome(client):
    assert await (await client.start("purchase", shop.AWKWARD, id="completed")).result(10) == "paid 120000"
    with pytest.raises(Conflict):
        await client.start("purchase", "desks", id="completed")


async def test_a_waiting_run_is_approved_and_pays_once_with_the_stored_secret(
    client, worker, model, expected
):
    run = client.run("waiting")
    request = await open_request(run)
    assert (request.id, request.tool, request.arguments) == (expected["request"], "pay", {"cents": 120_000})
    await client.approve(request.id)
    assert await run.result(60) == "paid 120000"
    assert shop.effects == [("pay", "waiting", expected["keys"]["waiting"])]
    assert [(each.agent, each.turn) for each in model.requests] == [("payment", 1)]


async def test_a_call_in_doubt_is_resolved_and_not_repeated(client, worker, expected):
    run = client.run("in_doubt")
    request = await open_request(run)
    assert (request.kind, request.key) == ("in_doubt", expected["keys"]["in_doubt"])
    await client.resolve(request.id, happened="posted")
    assert await run.result(60) == "posted"
    assert shop.effects == []


async def test_a_rolled_back_run_keeps_its_effect_and_warns_of_a_repeat(client, worker, expected):
    run = client.run("rolled_back")
    shown = await run.show()
    assert shown.epoch == 1
    assert [(each.tool, each.key) for each in shown.not_undone] == [("pay", expected["keys"]["rolled_back"])]
    assert "payment" not in await run.state()
    [request] = shown.requests
    assert request.repeats
    await client.reject(request.id, reason="It was paid before.")
    await has_status(run, "completed")
    assert shop.effects == []


@after_the_first
async def test_a_stored_vote_counts_towards_its_quorum(client, worker):
    assert {run.id for run in await client.runs(labels={"bank": "first"})} == {"half_approved", "owing"}
    run = await client.start(shop.deposits, id="half_approved")
    await client.approve((await open_request(run)).id, by="bob")
    assert await run.result(60) == (Decimal("10.10"), "EUR")
    assert [effect[:2] for effect in shop.effects] == [("deposit", "half_approved")]


@after_the_first
async def test_a_stored_debt_is_paid_under_its_key(client, worker, expected, monkeypatch):
    monkeypatch.setattr(shop, "refunds_work", True)
    run = client.run("owing")
    await client.resolve((await open_request(run)).id, retry=True)

    async def is_undone():
        return [effect.undo for effect in await run.effects()] == ["done"]

    await eventually(is_undone)
    assert shop.effects == [("refund", "owing", expected["keys"]["owing"])]


async def test_a_resident_recalls_and_keeps_its_commitment(client, worker):
    aide = client.resident("aide")
    assert (await aide.memory.search("drinks tea"))[0].text == "The user drinks green tea."
    assert (await aide.send("I drink green tea.", id="first")).result == "Noted."
    assert (await aide.wait((await aide.send("What do I drink?")).number, 60)).result == "Green tea."
    assert [(each.text, each.event) for each in await aide.commitments()] == [
        ("Order more tea.", "tea_is_low")
    ]
    await aide.notify("tea_is_low")

    async def kept():
        return [
            task for task in await aide.tasks() if (task.kind, task.status) == ("commitment", "completed")
        ]

    assert [task.text for task in await eventually(kept)] == ["Order more tea."]


async def test_the_tenant_keeps_its_limits_token_and_privacy(client, database, release):
    assert (await client.limits()).open_runs == 50
    assert list(await client.secrets()) == ["BANK_KEY"]
    assert shop.BANK_KEY not in (release / "database.sql").read_text("utf-8")
    token = await tokens.by_text(database, f"pdt.{shop.TENANT}.{shop.TOKEN_SECRET.hex()}")
    assert (token.name, token.roles) == ("cfo", ["approver"])
    async with database.session("another") as connection:
        assert await connection.fetchval("SELECT count(*) FROM ledger") == 0


async def test_snapshots_restore_under_the_key_that_the_database_gives(database, release, expected, tmp_path):
    store = store_in(shutil.copytree(release / "snapshots", tmp_path / "store"), database)
    snapshots, cache = await store.of(shop.TENANT), Cache(tmp_path / "cache", store.objects)
    assert len(expected["snapshots"]) == 2
    for snapshot, content in expected["snapshots"].items():
        manifest = snapshots.manifest(snapshot)
        assert (manifest.platform, manifest.workspace) == (PLATFORM, "workspace-hash")
        vm = shutil.copytree((await cache.get(manifest.template)).folder, tmp_path / snapshot)
        snapshots.apply(manifest, vm)
        assert digests(vm) == content
    assert snapshots.resting(snapshots.resting_name("box")).base == snapshot


async def test_every_released_entry_has_typed_facts_that_store_as_they_were(client, database):
    entries = []
    for summary in await client.runs():
        entries += await (await runs.find(database, shop.TENANT, summary.id)).ledger(database).page()
    assert len({entry.kind for entry in entries}) > 15
    assert [entry.facts.to_json() for entry in entries] == [entry.stored_facts for entry in entries]
