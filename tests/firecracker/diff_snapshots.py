"""Diff snapshots leave the same memory file as full ones would."""

import os
import re
import shutil
from pathlib import Path

from perdure.vmhost import Shell, Spec, Vm
from perdure.vmhost.drivers import firecracker
from perdure.vmhost.drivers.base import RAM, SNAPSHOT_FILES
from perdure.vmhost.instance import Instance
from tests.vmhost.sandbox import ASK_WITNESS, PATIENCE, WITNESS, Sandbox

MIB = 2**20
MEMORY = Spec().memory_mib * MIB
# Memory that the guest's CPU writes, and memory that Firecracker writes as it reads the disk.
CHANGE = (
    "head -c 2M /dev/urandom >>/dev/shm/kept; cp /dev/shm/kept /opt/kept; sync;"
    " dd if=/opt/kept iflag=nocache count=0 status=none; md5sum </opt/kept"
)
READ = "md5sum </dev/shm/kept"


def check_snapshots(monkeypatch):
    """Compare each later snapshot with the paused guest's memory. Returns the bytes written for each."""
    save, sizes = firecracker._Firecracker.save, []

    async def checked_save(vmm):
        process = Path(f"/proc/{vmm.process.pid}")
        before = bytes_written(process)
        await save(vmm)
        sizes.append(bytes_written(process) - before)
        assert differences(process, vmm.folder / RAM) == []

    monkeypatch.setattr(firecracker._Firecracker, "save", checked_save)
    return sizes


def bytes_written(process):
    return int(re.search(r"wchar: (\d+)", (process / "io").read_text())[1])


def differences(process, ram):
    """Return the offsets of the mebibytes in which the file differs from the guest's memory."""
    (mapping,) = (line for line in (process / "maps").read_text().splitlines() if " /ram" in line)
    start, end = (int(address, 16) for address in mapping.split()[0].split("-"))
    assert end - start == ram.stat().st_size == MEMORY
    with (process / "mem").open("rb", buffering=0) as memory, ram.open("rb") as file:
        return [
            offset
            for offset in range(0, MEMORY, MIB)
            if os.pread(memory.fileno(), MIB, start + offset) != file.read(MIB)
        ]


async def test_memory_is_whole_through_checkpoints_parks_and_wakes(open_host, tenant, monkeypatch):
    sandbox = Sandbox(await open_host("diffs", diff_snapshots=True), Vm(tenant, "vm"))
    await sandbox.host.prepare(Spec())
    sizes = check_snapshots(monkeypatch)
    witness = await sandbox.sh(WITNESS)
    first = await sandbox.sh(CHANGE)
    fork = sandbox.fork("fork")
    second = await sandbox.sh(CHANGE)
    await sandbox.park()
    assert await sandbox.wake() == "warm"
    assert await sandbox.sh(f"{READ}; {ASK_WITNESS}") == f"{second}\n{witness} 1 100"
    third = await sandbox.sh(CHANGE)
    await sandbox.park()
    assert await fork.sh(READ) == first
    print("MiB written for each diff:", [round(size / MIB, 1) for size in sizes])
    assert len(sizes) >= 6
    assert max(sizes) < MEMORY / 4

    sandbox.host = await open_host("full")
    assert await sandbox.wake() == "cold"
    assert await sandbox.sh(f"{READ}; {ASK_WITNESS}") == f"{third}\n{witness} 2 101"
    assert sizes[-1] >= MEMORY


async def test_copies_of_a_snapshot_are_a_base_for_later_diffs(open_host, tmp_path, monkeypatch):
    host = await open_host(diff_snapshots=True)
    template = await host.templates.prepare(Spec())
    driver, _ = await host.templates.driver(template.image)
    folder, sizes = tmp_path / "vm", check_snapshots(monkeypatch)
    folder.mkdir()
    template.clone(folder)

    async def start():
        return await Instance.start(driver.restore(template.vm_config(folder).on_host(host.config)), PATIENCE)

    async def output(key, command):
        return (await instance.perform(key, Shell(command, 120 * PATIENCE))).output

    instance = await start()
    try:
        kept = await output("kept", CHANGE)
        await instance.pause()
        for name in SNAPSHOT_FILES:
            shutil.copyfile(folder / name, tmp_path / name)
        await instance.resume()
        assert await output("dropped", CHANGE) != kept
        await instance.pause()
        await instance.kill()
        for name in SNAPSHOT_FILES:
            (tmp_path / name).replace(folder / name)
        instance = await start()
        assert await output("read", READ) == kept
        await instance.pause()
    finally:
        await instance.kill()
    assert len(sizes) == 3
    assert max(sizes) < MEMORY / 4
