"""`make test-upgrade`: workers of release 0.1.0 are replaced one by one, while orders keep coming."""

import asyncio
import subprocess
import sys
from pathlib import Path

from perdure.client import connect
from perdure.testing import eventually
from perdure.workers.devstack.postgres import OWNER, WORKER
from tests.databases import set_for_all
from tests.production import orders

RELEASE = "11c17f3"
ROOT = Path(__file__).parents[2]
APP = Path(__file__).with_name("app") / "app.py"
# A business service on the old release. It starts an order and approves what is open, four times a second.
OLD_SERVICE = """
import asyncio, asyncpg, itertools, pathlib, sys, perdure

async def despite_the_migration(call, *arguments, **options):
    for _ in range(10):
        try:
            return await call(*arguments, **options)
        except (perdure.Unavailable, asyncpg.InvalidCachedStatementError):
            pass
    raise SystemExit("A call failed ten times.")

async def main():
    assert perdure.__file__.startswith(sys.argv[1])
    client = await perdure.connect()
    await client.set_secret("bank", sys.argv[2])
    for n in itertools.count():
        if pathlib.Path(sys.argv[1], "stop").exists():
            return print(n)
        await despite_the_migration(client.start, ("ordinary", "local")[n % 2], "An order.", id=f"order-{n}")
        # Some orders wait through the whole upgrade.
        inbox = await despite_the_migration(client.inbox, limit=1000)
        for request in [each for each in inbox if not each.run.endswith("0")][:2]:
            try:
                await despite_the_migration(client.approve, request.id, wait=0)
            except perdure.Conflict:
                pass
        await asyncio.sleep(0.25)

asyncio.run(main())
"""


async def test_old_workers_roll_to_this_release_under_load(harness, model, monkeypatch, tmp_path_factory):
    model.script, bank, release = (
        orders.script,
        tmp_path_factory.mktemp("bank"),
        tmp_path_factory.mktemp("old"),
    )
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
    postgres, old = harness.stack.postgres, {"PYTHONPATH": str(release), "PYTHONSAFEPATH": "1"}
    await postgres.create_database("upgraded")
    urls = {
        "PERDURE_DATABASE_URL": postgres.url(WORKER, "upgraded"),
        "PERDURE_MIGRATE_URL": postgres.url(OWNER, "upgraded"),
    }
    set_for_all(harness, monkeypatch, BANK=str(bank), **urls)
    assert "Applied migrations: 1, 2, 3, 4, 5." in (await harness.cli("migrate", env=old)).stdout

    workers = [await harness.worker(APP, env=old) for _ in range(2)]
    service = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", OLD_SERVICE, release, orders.SECRET),
        env=harness._environment(old),
        stdout=subprocess.PIPE,
    )
    try:
        await asyncio.sleep(10)
        assert (await harness.cli("migrate")).code == 0
        await asyncio.sleep(5)
        # One drains, and the other is killed.
        await workers[0].stop()
        await harness.worker(APP)
        await asyncio.sleep(15)
        await harness.worker(APP)
        workers[1].kill()
        await asyncio.sleep(5)
    finally:
        (release / "stop").touch()
    count = int((await service.communicate())[0])

    async with await connect(settings=harness.settings) as client:

        async def all_ended():
            for request in await client.inbox(limit=1000):
                assert request.kind == "approval", request
                await client.approve(request.id, wait=0)
            return {run.status for run in await client.runs(limit=1000)} == {"completed"}

        await eventually(all_ended, timeout=180, interval=2)
        for n in range(count):
            assert await client.run(f"order-{n}").result() == "done"
            orders.assert_paid_and_shipped_once(bank, f"order-{n}")
        audited = await client.audit()
    assert (audited.runs, audited.faults) == (count, []) and count > 50
    print(f"{count} orders were each paid and shipped once.")
