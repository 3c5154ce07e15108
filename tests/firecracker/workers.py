"""VM workers that use Firecracker.

With PERDURE_TEST_EMULATED set, each runs in an emulated host of its own, and all else runs here.
"""

import os

import pytest

from perdure.testing import eventually
from perdure.testing.harness import PERDURE
from perdure.workers.devstack import Process
from tests.firecracker import emulated_host
from tests.vmhost.outside import PUBLIC_CA
from tests.vmhost.sandbox import CACHE

LIMIT = 900


@pytest.fixture
def start_vm_worker(harness, tmp_path, monkeypatch):
    """Starts a VM worker by name. It can reach these `ports` of this machine's loopback."""
    store = tmp_path / "store"
    store.mkdir()
    (store / "public.pem").write_text(PUBLIC_CA.pem)
    settings = {"PERDURE_VM_DRIVER": "firecracker", "PERDURE_VM_STORE_URL": str(store)}

    async def directly(name, ports=()):
        return await harness.vmhost(env={**settings, "PERDURE_VM_FOLDER": str(tmp_path / name)})

    async def emulated(name, ports=()):
        outer = {
            key: value.replace("127.0.0.1", emulated_host.OUTER_LOOPBACK)
            for key, value in harness.env.items()
        }
        inner = {
            # The tests' own servers have certificates of this authority.
            "SSL_CERT_FILE": str(store / "public.pem"),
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
            ports=ports,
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
