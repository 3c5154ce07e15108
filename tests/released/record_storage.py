"""Fills a database and a snapshot store, and saves them for `tests/integration/test_released_storage.py`.

storage/LABEL/database.sql     as `pg_dump` gives it, schema and all
storage/LABEL/snapshots/       a template and two snapshots of made-up files, under the tenant's key
storage/LABEL/expected.json    what was seen from outside, and can't be known in advance
"""

import hashlib
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks import rig
from perdure.activities.vm.custody import StoredKeys
from perdure.store import Database, keys, tokens
from perdure.vmhost import SnapshotStore
from perdure.vmhost.drivers.base import DISK, RAM, SNAPSHOT_FILES, STATE, Identity
from perdure.vmhost.images.cache import Built, Cache
from perdure.vmhost.position import Position
from perdure.vmhost.snapshots.manifest import Platform
from perdure.vmhost.snapshots.sparse import CHUNK_BYTES
from tests.released import shop
from tests.searching import dump
from tests.waiting import has_status

FOLDER = Path(__file__).with_name("storage")
PLATFORM = Platform(
    identity=Identity("made-up", "1.0", "none"),
    image="image-0000000000000000",
    kernel="0" * 64,
    kernel_arguments="quiet",
    protocol=1,
    memory_mib=1,
    cpus=1,
)
# Lines that tie a dump to the version of PostgreSQL that made it, and pg_dump's own comments.
UNWANTED = re.compile(r"^(\\(un)?restrict .*|SET transaction_timeout .*|--( .*)?)\n", re.MULTILINE)


async def record(label):
    folder = FOLDER / label
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    sent = []

    def script(request):
        if request.run == "completed" and request.agent == "payment":
            sent.append(request.body["messages"])
        answer = shop.SCRIPT[request.agent]
        answer = answer if callable(answer) else answer[request.turn]
        return answer(request) if callable(answer) else answer

    async with rig.new_stack(script) as harness:
        os.environ.update(PERDURE_MASTER_KEY=shop.MASTER_KEY, PERDURE_TASK_QUEUE=shop.TASK_QUEUE)
        async with harness.serve(shop.purchase, shop.post, shop.aide, shop.deposits):
            client = await harness.connect(tenant=shop.TENANT)
            request = await fill_database(client)
            await add_a_vote_and_a_debt(client)
            database = await Database.connect(harness.settings.database_url)
            await tokens.issue(database, shop.TENANT, "cfo", ["approver"], secret=shop.TOKEN_SECRET)
            snapshots = await fill_store(store_in(folder / "snapshots", database))
            await database.close()
            await save_dump(harness.stack, folder / "database.sql")
            # After the dump, to learn the key that the restored run must pay under.
            await client.approve(request)
            await client.run("waiting").result()
    paid_under = {run: key for _, run, key in shop.effects}
    expected = {"request": request, "keys": paid_under, "prompts": sent, "snapshots": snapshots}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def store_in(folder, database):
    return SnapshotStore(str(folder), StoredKeys(database, keys.master_key(shop.MASTER_KEY)))


async def save_dump(stack, path):
    # So that payloads can be read in the dump.
    with mock.patch.dict(os.environ, PGOPTIONS="-c bytea_output=escape"):
        sql = UNWANTED.sub("", (await dump(stack)).decode())
    path.write_text(re.sub(r"\n{3,}", "\n\n", sql).strip() + "\n", "utf-8")


async def fill_database(client):
    """Returns the id of the request that the run `waiting` waits at."""
    await client.set_secret("BANK_KEY", shop.BANK_KEY)
    await client.set_limits(open_runs=50)

    async def paid(run_id):
        run = await client.start("purchase", shop.AWKWARD, id=run_id)
        await client.approve((await rig.next_request(run)).id, by="cfo", reason="Within budget.")
        await run.result()
        return run

    await paid("completed")
    rolled_back = await paid("rolled_back")
    await rolled_back.rollback("payment", by="operator")
    await rig.next_request(rolled_back)
    waiting = await rig.next_request(await client.start("purchase", "laptops", id="waiting"))
    await rig.next_request(await client.start("post", id="in_doubt"))
    aide = client.resident("aide")
    await aide.wait((await aide.send("I drink green tea.", id="first")).number)
    return waiting.id


async def add_a_vote_and_a_debt(client):
    for run_id, voters in (("half_approved", ["ann"]), ("owing", ["ann", "bob"])):
        run = await client.start("deposits", id=run_id, labels={"bank": "first"})
        request = await rig.next_request(run)
        for voter in voters:
            await client.approve(request.id, by=voter)
    await run.result()
    await run.cancel(undo=True, by="operator")
    assert (await rig.next_request(run)).kind == "undo_failed"
    await has_status(run, "cancelled")


async def fill_store(store):
    """Between them the snapshots hold each kind of chunk: inherited, whole, by sectors, zeroed and reused."""

    async def build(work):
        (work / STATE).write_bytes(b"device state\n")
        (work / RAM).write_bytes(b"template memory\n" * (3 * CHUNK_BYTES // 16))
        (work / DISK).write_bytes(b"superblock\n")
        os.truncate(work / DISK, 16 * CHUNK_BYTES)
        return Built([work / name for name in SNAPSHOT_FILES], PLATFORM)

    changes = [
        [(RAM, 5000, b"a live process"), (RAM, CHUNK_BYTES, bytes(CHUNK_BYTES)), (STATE, 13, b"a timer\n")],
        [(DISK, 9 * CHUNK_BYTES - 3, b"a file across two chunks")],
    ]
    snapshots, saved, parent = await store.of(shop.TENANT), {}, None
    with tempfile.TemporaryDirectory() as scratch:
        template = await Cache(Path(scratch, "cache"), store.objects).obtain("template", "made-up", build)
        vm = shutil.copytree(template.folder, Path(scratch, "vm"))
        for writes in changes:
            for name, offset, data in writes:
                with (vm / name).open("r+b") as file:
                    file.seek(offset)
                    file.write(data)
            parent = snapshots.write("box", vm, template, parent, "workspace-hash")
            saved[parent] = digests(vm)
    snapshots.put_resting("box", Position(base=parent))
    return saved


def digests(folder):
    return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in SNAPSHOT_FILES}
