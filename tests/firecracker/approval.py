"""An approval wakes a Firecracker VM: warm on the host that parked it, then cold on another.

With PERDURE_TEST_EMULATED set, each VM worker runs in an emulated host of its own, and all else runs here.
"""

import os

import pytest

from perdure import Agent, Pipeline, Sandbox, tool
from perdure.testing import eventually, reply
from perdure.testing.harness import PERDURE
from perdure.workers.devstack import Process
from tests.firecracker import emulated_host
from tests.vmhost.sandbox import ASK_WITNESS, CACHE, WITNESS

LIMIT = 900
NAME_THE_VMM = "grep -ao FIRECK /sys/firmware/acpi/tables/DSDT | head -1"


@tool(effect="idempotent", approval=True)
async def publish(part: int) -> str:
    """Publish a part of the report."""
    return f"published {part}"


report = Pipeline(
    "report",
    steps=[Agent("writer", instructions="Write it.", tools=[publish], sandbox=Sandbox(timeout=LIMIT))],
)


@pytest.fixture
def start_vm_worker(harness, tmp_path, monkeypatch):
    store = tmp_path / "store"
    store.mkdir()
    settings = {"PERDURE_VM_DRIVER": "firecracker", "PERDURE_VM_STORE_URL": str(store)}

    async def directly(name):
        return await harness.vmhost(env={**settings, "PERDURE_VM_FOLDER": str(tmp_path / name)})

    async def emulated(name):
        outer = {
            key: value.replace("127.0.0.1", emulated_host.OUTER_LOOPBACK)
            for key, value in harness.env.items()
        }
        inner = {
            "PERDURE_HOME": "/home/perdure",
            "PERDURE_CACHE": emulated_host.CACHE_INSIDE,
            "PERDURE_VM_PATIENCE": emulated_host.PATIENCE,
        }
        command = await emulated_host.prepare(
            [*PERDURE, "vmhost"],
            outer | settings | inner,
            tmp_path / name,
            CACHE,
            writable=[store],
            network=True,
        )
        machine = Process(f"emulated host {name}", command, log=tmp_path / f"{name}.log")
        harness.processes.append(machine)
        await machine.start()
        await eventually(
            lambda: "Ready" in machine.output() or not machine.running, timeout=LIMIT, interval=1
        )
        assert machine.running, machine.output()
        return machine

    if not os.environ.get("PERDURE_TEST_EMULATED"):
        return directly
    monkeypatch.setenv("PERDURE_VM_HEARTBEAT_SECONDS", "30")
    return emulated


async def test_an_approval_wakes_a_firecracker_vm(start_vm_worker, harness, client, model):
    model.script = {
        "writer": [
            reply.call("shell", command=f"{NAME_THE_VMM}; echo draft >report; {WITNESS}{ASK_WITNESS}"),
            reply.call("publish", part=1),
            reply.call("shell", command=ASK_WITNESS),
            reply.call("publish", part=2),
            reply.call("shell", command=f"cat report; {ASK_WITNESS}"),
            reply.text("done"),
        ]
    }

    async def parked_for(part):
        requests, machines = await client.inbox(), await client.vms()
        assert [request.arguments for request in requests] == [{"part": part}]
        assert [machine.tier for machine in machines] == ["warm"]
        return requests[0].id, machines[0].host

    first = await start_vm_worker("first")
    async with harness.serve(report):
        run = await client.start(report, id=harness.unique("report"))
        request, first_host = await eventually(lambda: parked_for(1), timeout=LIMIT, interval=1)
        await client.approve(request, by="editor")
        request, host = await eventually(lambda: parked_for(2), timeout=LIMIT, interval=1)
        assert host == first_host

        first.kill()
        await start_vm_worker("second")
        await client.approve(request, by="editor")
        assert await run.result(timeout=LIMIT) == "done"

    messages = model.requests[-1].messages
    started, _, warm, _, cold = (message["content"] for message in messages if message["role"] == "tool")
    lines = started.splitlines()
    witness = lines[lines.index("FIRECK") + 1]
    assert f"{witness} 1 100" in started
    assert f"{witness} 2 101" in warm
    assert f"draft\n{witness} 3 102" in cold
    assert [machine.host for machine in await client.vms()] != [first_host]
