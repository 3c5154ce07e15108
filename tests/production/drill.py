"""`make test-production`: docker-compose.yml's stack, with each process killed and the key rotated."""

import asyncio
import base64
import os
import time
from collections import Counter
from pathlib import Path

import pytest

from perdure.testing import eventually
from tests.production import operating, orders
from tests.production.compose import composed
from tests.production.operating import Tenant

RUNS, VMS = 200, 10
KILLED = (
    "worker",
    "postgres",
    "api",
    "temporal",
    "pgbouncer",
    "worker-2",
    "s3",
    "api-2",
    "proxy",
    "vmhost-2",
)
# These would each fail to connect, or be refused.
WITHOUT_TLS = (
    'psql "${PERDURE_DATABASE_URL%%\\?*}?sslmode=disable" -c "SELECT 1"',
    'psql "${PERDURE_DATABASE_DIRECT_URL%%\\?*}?sslmode=disable" -c "SELECT 1"',
    "env -u TEMPORAL_TLS_CLIENT_CERT_PATH -u TEMPORAL_TLS_CLIENT_KEY_PATH temporal workflow list",
)


async def approve(tenants, which, most, pause=0.0):
    """Approve up to `most` open requests of the pipelines `which`."""
    for tenant in tenants:
        asked = [each for each in await tenant.listed("inbox") if each["pipeline"] in which]
        for request in asked[: most // len(tenants)]:
            assert request["kind"] == "approval", request
            await tenant.call("POST", f"/v1/inbox/{request['id']}/approve", params={"wait": 0}, json={})
            await asyncio.sleep(pause)


async def statuses(tenants, **wanted):
    return Counter([run["status"] for tenant in tenants for run in await tenant.listed("runs", **wanted)])


async def rotate_key(stack, names):
    old = stack["api"].environment["PERDURE_MASTER_KEY"]
    new = base64.b64encode(os.urandom(32)).decode()

    async def roll(key):
        await stack.configure(PERDURE_MASTER_KEY=key)
        for name in names:
            await stack[name].process.stop(120)
            await stack[name].start()

    await roll(f"{new},{old}")
    # A process that was killed counts as up for some seconds more.
    rotated = await eventually(
        lambda: succeeding(stack["api"], "perdure", "key", "rotate", "--json"), interval=3
    )
    assert rotated["moved"] >= 2
    await roll(new)


async def succeeding(service, *command):
    return (await service.execute(*command)).json()


@pytest.mark.timeout(3600)
async def test_200_runs_end_rightly_while_each_process_is_killed(model):
    model.script, began = orders.script, time.monotonic()

    async def report(what):
        print(f"{time.monotonic() - began:4.0f} s: {what}; {dict(await statuses(tenants))}")

    async with composed(model.env | {"BANK": "/data"}) as stack:
        bank = Path(stack["worker"].localised("/data"))
        operating.lend_guest_image(stack["vmhost"])
        await stack.start_in_order()
        tenants = [await Tenant.set_up(stack, name) for name in ("acme", "globex")]
        assert (await tenants[0].call("GET", "/ready")).status_code == 200
        assert (await stack["api"].execute("temporal", "workflow", "list")).code == 0
        for command in WITHOUT_TLS:
            assert (await stack["api"].execute("sh", "-c", command)).code != 0, command
        found = {
            each["name"]: each for each in (await stack["api"].execute("perdure", "doctor", "--json")).json()
        }
        assert "through a pooler; it listens" in found["PostgreSQL"]["detail"]
        assert found["Agent workers"]["detail"].startswith("2 up") and found["VM workers"][
            "detail"
        ].startswith("2 up")

        # All VMs are parked by the host that will be lost. The other has never seen their image.
        await stack["vmhost-2"].process.stop()
        for n in range(VMS):
            await tenants[n % 2].start("sandboxed", f"order-{n}", "An order, in a VM.")

        async def all_parked():
            return (await statuses(tenants))["waiting"] == VMS

        await eventually(all_parked, timeout=900, interval=2)
        [lost_host] = {vm["host"] for tenant in tenants for vm in await tenant.listed("vms")}
        await stack["vmhost-2"].start()
        await report("the VMs are parked")

        await asyncio.gather(
            *(
                tenants[n % 2].start(("ordinary", "local")[n // 2 % 2], f"order-{n}", "An order.")
                for n in range(VMS, RUNS)
            )
        )
        assert (await statuses(tenants)).keys() <= {"running", "waiting"}
        for name in KILLED:
            approving = asyncio.create_task(approve(tenants, ("ordinary", "local"), 14, pause=0.2))
            await asyncio.sleep(2)
            stack[name].process.kill()
            await asyncio.sleep(2)
            await stack[name].start()
            await approving
            await report(f"{name} was killed")
        stack["vmhost"].process.kill()

        approving = asyncio.create_task(approve(tenants, ("ordinary", "local"), 40, pause=1))
        await rotate_key(stack, ("worker", "worker-2", "vmhost-2", "api", "api-2"))
        await approving
        await report("vmhost is gone, and the key was rotated")

        async def all_ended():
            await approve(tenants, ("ordinary", "local", "sandboxed"), RUNS)
            return not (await statuses(tenants)).keys() & {"running", "waiting"}

        await eventually(all_ended, timeout=900, interval=5)
        await report("all have ended")
        for n in range(RUNS):
            shown = (await tenants[n % 2].call("GET", f"/v1/runs/order-{n}")).json()
            assert (shown["status"], shown["result"]) == ("completed", "done"), shown
            orders.assert_paid_and_shipped_once(bank, shown["id"])
        for n in range(VMS):
            ledger = await tenants[n % 2].listed(f"runs/order-{n}/ledger")
            woken = [each["facts"] for each in ledger if each["kind"] == "woken"][-1]
            assert woken["host"] != lost_host and woken["tier"] == "cold", woken
        for tenant in tenants:
            audited = await operating.audit(stack, tenant)
            assert (audited["runs"], audited["faults"], audited["unknown"]) == (RUNS // 2, [], [])
        assert (await tenants[0].call("GET", "/ready")).status_code == 200
