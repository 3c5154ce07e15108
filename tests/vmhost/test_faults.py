"""Damage, full disks and kills each give a clear error, and leave the previous snapshot whole."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from perdure.errors import InvalidInput, SetupError
from perdure.vmhost import SnapshotDamaged, SnapshotIncompatible, StorageFailed, Vm, VmLost
from perdure.vmhost.drivers.base import Identity
from tests.vmhost.disks import fill, needs_root, small_disk
from tests.vmhost.sandbox import ASK_WITNESS, Sandbox, is_running, shell, soon


async def test_a_corrupt_or_missing_chunk_is_named_and_nothing_is_left_running(sandbox):
    await sandbox.sh("echo one >file")
    previous = sandbox.base
    await sandbox.sh("echo two >file")
    await sandbox.host.release(sandbox.vm)
    (pack,) = sandbox.stored_folder().glob(f"{sandbox.base.replace('-', '/')}-*.pack")
    others = set(psutil.Process().children())

    content = bytearray(pack.read_bytes())
    content[len(content) // 2] ^= 1
    pack.write_bytes(content)
    with pytest.raises(SnapshotDamaged, match=rf"{pack.name}.* is corrupt"):
        await sandbox.wake()
    pack.unlink()
    with pytest.raises(SnapshotDamaged, match=rf"{pack.name} are missing"):
        await sandbox.wake()
    assert sandbox.host.tier(sandbox.vm) == "cold"
    assert set(psutil.Process().children()) <= others

    sandbox.base = previous
    assert await sandbox.sh("cat file") == "one"


async def test_damaged_warm_files_are_rebuilt_from_the_store(sandbox):
    await sandbox.sh("echo kept >file")
    for name, damage in [("ram", Path.unlink), ("state", lambda path: path.write_bytes(b"nonsense"))]:
        await sandbox.park()
        damage(next(sandbox.host.config.folder.glob(f"vms/*/{name}")))
        assert await sandbox.wake() == "cold"
        assert await sandbox.sh("cat file") == "kept"


@needs_root
async def test_a_full_store_fails_the_checkpoint_and_loses_nothing(sandbox):
    host, vm = sandbox.host, sandbox.vm
    with small_disk(sandbox.stored_folder(), 32):
        await sandbox.sh("echo one >file")
        previous = sandbox.fork("previous")
        await host.run(vm, sandbox.base, "k", shell("echo two >file"))
        filler = fill(sandbox.stored_folder())
        with pytest.raises(StorageFailed, match="No space left"):
            await host.checkpoint(vm, sandbox.base, "k")
        assert (await host.run(previous.vm, previous.base, "cat", shell("cat file"))).output == b"one\n"

        filler.unlink()
        sandbox.base = (await host.checkpoint(vm, sandbox.base, "k")).snapshot
        await host.release(vm)
        assert await sandbox.sh("cat file") == "two"


@needs_root
async def test_a_full_host_disk_fails_the_call_and_leaves_the_previous_snapshot(open_host, tenant, tmp_path):
    with small_disk(tmp_path / "a", 1024):
        sandbox = Sandbox(await open_host("a"), Vm(tenant, "vm"))
        await sandbox.sh("echo one >file")
        filler = fill(tmp_path / "a")
        # This comes first, because the host frees a VM's files once its VMM has ended.
        with pytest.raises(StorageFailed, match="No space left"):
            await sandbox.fork("another").wake()
        with pytest.raises((VmLost, StorageFailed), match=r"(?i)space|disk"):
            await sandbox.perform(shell("echo two >file; head -c 20M /dev/urandom >big; sync"))
        filler.unlink()
        assert await sandbox.sh("cat file") == "one"
        await sandbox.host.release(sandbox.vm)


async def test_a_vmm_that_dies_costs_only_the_command_in_flight(sandbox):
    host, vm = sandbox.host, sandbox.vm
    await sandbox.sh("echo one >file")
    await host.run(vm, sandbox.base, "k", shell("echo two >file"))
    checkpoint = asyncio.create_task(host.checkpoint(vm, sandbox.base, "k"))
    await asyncio.sleep(0)
    os.kill(host.pid(vm), signal.SIGKILL)
    with pytest.raises(VmLost):
        await checkpoint

    with pytest.raises(VmLost, match="kernel panicked"):
        await host.run(vm, sandbox.base, "crash", shell("echo three >file; echo c >/proc/sysrq-trigger"))
    assert (host.tier(vm), host.holds(vm, sandbox.base, "crash")) == ("cold", False)
    with pytest.raises(VmLost, match="does not hold"):
        await host.run(vm, sandbox.base, "crash", shell("true"), reattach=True)
    assert await sandbox.sh("cat file") == "one"


async def test_a_vmm_that_fails_says_how(sandbox, driver):
    # As the first process of its PID namespace, Firecracker gets only the signals that it handles.
    fatal, said = {"firecracker": (signal.SIGSEGV, r"crashed \(SIGSEGV\)")}.get(
        driver, (signal.SIGVTALRM, r"ended by signal 26 \(Virtual timer expired\)")
    )
    call = asyncio.create_task(sandbox.perform(shell("echo begun >/dev/console; sleep 999")))
    await sandbox.until_console_shows("begun")
    os.kill(sandbox.host.pid(sandbox.vm), fatal)
    with pytest.raises(VmLost, match=said):
        await call


async def test_a_worker_killed_during_a_snapshot(configure, open_host, shared, tenant):
    worker = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "tests.vmhost.doomed_worker"),
        *(configure().model_dump_json(), shared / "keys", tenant),
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
    )
    try:
        facts = json.loads(await worker.stdout.readline())
        with pytest.raises(SetupError, match="Another VM host is using"):
            await open_host()
    finally:
        worker.kill()
        await worker.wait()
    await soon(lambda: not is_running(facts["vmm"]))

    host = await open_host()
    assert len(list((host.config.folder / "vms").iterdir())) == 1, "only the parked VM's files are kept"
    busy, parked = (Sandbox(host, Vm(tenant, name), facts[name]) for name in ("busy", "parked"))
    with pytest.raises(VmLost, match="Run the command again"):
        await host.checkpoint(busy.vm, busy.base, "k")
    assert await host.store.collect(tenant, [busy.base, parked.base], grace_seconds=0) > 0
    assert await busy.sh("cat file") == "kept"
    assert await parked.wake() == "warm"
    assert await parked.sh(ASK_WITNESS) == f"{facts['witness']} 1 100"


async def test_a_snapshot_of_another_vmm_is_refused(sandbox, open_host, driver, monkeypatch):
    await sandbox.sh("true")
    template = await sandbox.host.templates.prepare(sandbox.vm.spec)
    chosen, _ = await sandbox.host.templates.driver(template.image)

    async def identity(self):
        return Identity("other-vmm", "0.1", "Z80")

    monkeypatch.setattr(type(chosen), "identity", identity)
    sandbox.host = await open_host("b")
    with pytest.raises(SnapshotIncompatible, match=rf"needs {driver}.* host b has other-vmm 0\.1 on Z80"):
        await sandbox.wake()


@pytest.mark.parametrize("base", ["", "../../etc/passwd", "template-../x"])
async def test_a_malformed_base_is_refused(sandbox, base):
    with pytest.raises(InvalidInput, match="not the id of a snapshot"):
        await sandbox.host.wake(sandbox.vm, base)
