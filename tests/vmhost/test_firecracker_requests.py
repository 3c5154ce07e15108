"""The Firecracker driver against a stand-in, with its requests checked against Firecracker's own API file.

`make test-firecracker` runs it against the real programs.
"""

import asyncio
import inspect
import json
import os
import re
import shutil
import signal
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import psutil
import pytest
import yaml

from perdure.errors import SetupError
from perdure.vmhost import HostConfig
from perdure.vmhost.drivers import choice, firecracker, firecracker_api, firecracker_jail
from perdure.vmhost.drivers.base import VmConfig
from perdure.vmhost.drivers.firecracker import FirecrackerDriver
from perdure.vmhost.errors import SnapshotIncompatible, StorageFailed, VmLost
from tests.processes import alive
from tests.vmhost.disks import needs_root
from tests.vmhost.sandbox import soon

DATA = Path(__file__).parents[2].parent / "shared" / "data"


class Programs:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        source = Path(__file__).with_name("fake_jailer.py").read_text()
        for name in ("firecracker", "jailer"):
            (folder / name).write_text(f"#!{sys.executable} -S\n{source}")
            (folder / name).chmod(0o755)
        (folder / "release").write_text("1.16.1")
        if os.geteuid() == 0:
            (folder / "unshare").symlink_to(shutil.which("unshare"))
        else:
            (folder / "unshare").write_text('#!/bin/sh\nshift 3\nexec "$@"\n')
            (folder / "unshare").chmod(0o755)

    def snapshot_types(self):
        return [call["body"]["snapshot_type"] for call in self.calls() if call["path"] == "/snapshot/create"]

    def boots(self):
        return sum(call["path"] == "/actions" for call in self.calls())

    def calls(self, having="path"):
        lines = (self.folder / "calls.jsonl").read_text().splitlines()
        return [call for call in map(json.loads, lines) if having in call]


@pytest.fixture
def programs(tmp_path, monkeypatch):
    programs = Programs(tmp_path / "bin")
    monkeypatch.setenv("PATH", str(programs.folder))
    monkeypatch.setattr(firecracker, "KVM", programs.folder)
    monkeypatch.setattr(firecracker_jail, "CGROUP_ROOT", tmp_path)
    (tmp_path / "cgroup.controllers").write_text("cpu io memory pids")
    if os.geteuid() != 0:
        monkeypatch.setattr(os, "geteuid", lambda: 0)
        monkeypatch.setattr(os, "chown", lambda *_: None)
    return programs


@pytest.fixture
def machine(tmp_path):
    folder = tmp_path / ("too-long-for-a-socket-" * 6)
    folder.mkdir()
    for path in (tmp_path / "vmlinux", tmp_path / "initrd", tmp_path / "root", folder / "disk"):
        path.write_text(path.name)
    return VmConfig(folder, tmp_path / "vmlinux", tmp_path / "initrd", tmp_path / "root", 256, 2, "quiet")


@pytest.fixture
async def vmm(programs, machine):
    vmm = await FirecrackerDriver().boot(machine)
    yield vmm
    await vmm.kill()


@pytest.fixture
async def restore(programs, machine):
    """Restores the machine under a host's settings."""
    vmms = []

    async def restore(**settings):
        host = HostConfig(folder=machine.folder, cache=machine.folder, **settings)
        vmms.append(await FirecrackerDriver().restore(machine.on_host(host)))
        return vmms[-1]

    for name in ("state", "ram"):
        (machine.folder / name).write_text(f"first {name}")
    yield restore
    for vmm in vmms:
        await vmm.kill()


def strict(schema):
    """Forbid deprecated fields, and unknown ones, which Firecracker refuses though its file allows them."""
    if "properties" not in schema:
        return schema
    current = {
        name: field
        for name, field in schema["properties"].items()
        if "deprecated" not in field.get("description", "").lower()
    }
    return {**schema, "properties": current, "additionalProperties": False}


def check_request(api, method, path, body):
    (route,) = (route for route in api["paths"] if re.fullmatch(re.sub(r"{\w+}", r"\\w+", route), path))
    parameters = api["paths"][route][method.lower()]["parameters"]
    (schema,) = (parameter["schema"] for parameter in parameters if parameter["in"] == "body")
    definitions = {name: strict(definition) for name, definition in api["definitions"].items()}
    jsonschema.Draft4Validator({**schema, "definitions": definitions}).validate(body)


@pytest.mark.skipif(not DATA.exists(), reason="../shared/data, which holds Firecracker's API file, is absent")
async def test_every_request_fits_firecrackers_api(programs, machine, vmm):
    await vmm.save()
    await vmm.resume()
    await vmm.kill()
    restored = await FirecrackerDriver().restore(replace(machine, diff_snapshots=True, disk_iops=5))
    await restored.save()
    await restored.kill()

    api = yaml.safe_load((DATA / "firecracker" / "firecracker.yaml").read_text())
    assert api["info"]["version"] == "1.16.1"
    for call in programs.calls():
        check_request(api, call["method"], call["path"], call["body"])
    in_the_client = set(re.findall(r'"(PUT|PATCH|GET)",\s+f?"(/[^"{]*)', inspect.getsource(firecracker_api)))
    checked = {(call["method"], re.sub(r"(?<=/drives/).*", "", call["path"])) for call in programs.calls()}
    assert checked == in_the_client
    for wrong in ({"vcpu_count": 1}, {"vcpu_count": 1, "mem_size_mib": 128, "memory": 1}):
        with pytest.raises(jsonschema.ValidationError):
            check_request(api, "PUT", "/machine-config", wrong)


async def test_a_boot_is_jailed_limited_and_has_no_network_device(programs, machine, vmm):
    (launch,) = programs.calls("argv")
    command = " ".join(launch["argv"])
    for limit in ("--cgroup-version 2", f"memory.max={576 * 2**20}", "cpu.max=250000", f"fsize={2**28}"):
        assert limit in command
    assert "--uid 0" not in command
    assert [call["path"] for call in programs.calls()] == [
        *("/serial", "/machine-config", "/boot-source", "/drives/root", "/drives/disk"),
        *("/vsock", "/entropy", "/actions"),
    ]
    assert set(programs.calls()[0]["files"]) == {"api.sock", "kernel", "initrd", "root", "disk"}


@needs_root
async def test_the_vmm_is_alone_in_pid_and_network_namespaces_and_is_gone_once_killed(vmm):
    process = Path(f"/proc/{vmm.process.pid}")
    assert f"NSpid:\t{vmm.process.pid}\t1\n" in (process / "status").read_text()
    assert (process / "ns/net").readlink() != Path("/proc/self/ns/net").readlink()
    await vmm.kill()
    assert (alive([vmm.process.pid]), vmm.exit_reason(), vmm.process.console()) == ([], "", "")


async def test_a_vmm_that_is_killed_from_outside_is_not_said_to_have_exited(vmm):
    os.kill(vmm.process.pid, signal.SIGKILL)
    await soon(lambda: not vmm.process.alive)
    assert vmm.exit_reason() == ""


@needs_root
async def test_a_vmm_that_is_cleaned_up_as_it_dies_keeps_its_cause(vmm):
    child = psutil.Process(vmm.process.pid)
    parent = child.parent()
    parent.suspend()
    child.send_signal(signal.SIGUSR1)
    await soon(lambda: child.status() == psutil.STATUS_ZOMBIE)
    killing = asyncio.create_task(vmm.kill())
    await asyncio.sleep(0)
    with suppress(psutil.NoSuchProcess):
        parent.resume()
    await killing
    assert "crashed (SIGSEGV)" in vmm.exit_reason()


async def test_each_wake_sets_the_hosts_own_disk_limits(programs, restore):
    await (await restore()).kill()
    await restore(disk_mib_per_second=0, disk_iops=7)
    limits = [
        (call["path"], *(call["body"]["rate_limiter"][bucket]["size"] for bucket in ("bandwidth", "ops")))
        for call in programs.calls()
        if call["path"].startswith("/drives/")
    ]
    assert limits == [
        *(("/drives/root", 256 * 2**20, 10_000), ("/drives/disk", 256 * 2**20, 10_000)),
        *(("/drives/root", 0, 7), ("/drives/disk", 0, 7)),
    ]


async def test_snapshots_are_full_unless_diffs_are_asked_for(programs, machine, restore):
    vmm = await restore()
    await vmm.save()
    await vmm.kill()
    vmm = await restore(diff_snapshots=True)
    for _ in range(2):
        await vmm.save()
        await vmm.resume()
    loads = [call["body"] for call in programs.calls() if call["path"] == "/snapshot/load"]
    assert [load["track_dirty_pages"] for load in loads] == [False, True]
    assert programs.snapshot_types() == ["Full", "Diff", "Diff"]
    assert (machine.folder / "ram").read_text() == "saved ram and a diff and a diff"
    assert not list(machine.folder.rglob("*.next"))


@pytest.mark.parametrize("mishap", ["a failed snapshot", "a replaced file", "a missing file"])
async def test_a_diff_goes_only_onto_the_snapshot_before_it(programs, machine, restore, mishap):
    vmm, ram = await restore(diff_snapshots=True), machine.folder / "ram"
    if mishap == "a failed snapshot":
        (programs.folder / "fail-once").write_text("/snapshot/create")
        with pytest.raises(StorageFailed):
            await vmm.save()
        await vmm.resume()
    elif mishap == "a replaced file":
        (machine.folder / "older").write_text("older ram")
        (machine.folder / "older").replace(ram)
    else:
        ram.unlink()
    for _ in range(2):
        await vmm.save()
        await vmm.resume()
    assert programs.snapshot_types()[-2:] == ["Full", "Diff"]
    assert ram.read_text() == "saved ram and a diff"


async def test_a_state_file_of_a_later_format_is_left_to_another_host(programs, restore):
    (programs.folder / "fail").write_text("/snapshot/load")
    (programs.folder / "fault").write_text(
        "Failed to load snapshot state from file: Invalid data version: 10.1.0"
    )
    with pytest.raises(SnapshotIncompatible, match=r"needs firecracker 10\.1\.0"):
        await restore()


async def test_an_upgrade_under_a_running_worker_is_refused_if_it_changes_the_format(programs, machine):
    driver = FirecrackerDriver()
    os.utime(programs.folder / "firecracker", (1, 1))
    await (await driver.boot(machine)).kill()
    (programs.folder / "format").write_text("11.0.0")
    os.utime(programs.folder / "firecracker", (2, 2))
    with pytest.raises(SnapshotIncompatible, match=r"format 11\.0\.0, from 10\.0\.0\. Restart the VM worker"):
        await driver.boot(machine)
    assert programs.boots() == 1


async def test_connect_waits_for_the_agent(vmm):
    reader, writer = await vmm.connect()
    assert await reader.read() == b"CONNECT 52\n"
    writer.close()
    await vmm.kill()
    with pytest.raises(VmLost):
        await vmm.connect()


async def test_a_snapshot_replaces_the_mapped_ram_instead_of_changing_it(machine, vmm):
    (machine.folder / "ram").write_text("mapped")
    with (machine.folder / "ram").open() as mapped:
        await vmm.save()
        assert mapped.read() == "mapped"
    await vmm.kill()
    files = {path.name: path.read_text() for path in machine.folder.iterdir()}
    assert files == {"state": "saved state", "ram": "saved ram", "disk": "disk"}


async def test_a_failed_snapshot_leaves_the_last_one_and_the_guest_goes_on(programs, machine, vmm):
    await vmm.save()
    await vmm.resume()
    (programs.folder / "fail").write_text("/snapshot/create")
    with pytest.raises(StorageFailed, match="No space left"):
        await vmm.save()
    await vmm.resume()
    assert programs.calls()[-1]["body"] == {"state": "Resumed"}
    assert (machine.folder / "ram").read_text() == "saved ram"
    assert not list(machine.folder.rglob("*.next"))


async def test_a_cancelled_save_never_makes_a_bare_pause(programs, vmm):
    (programs.folder / "hold").touch()
    saving = asyncio.create_task(vmm.save())
    async with asyncio.timeout(60):
        while programs.calls()[-1]["path"] != "/vm":
            await asyncio.sleep(0.01)
    saving.cancel()
    (programs.folder / "hold").unlink()
    await vmm.resume()
    assert [call["path"] for call in programs.calls()[-3:]] == ["/vm", "/snapshot/create", "/vm"]


async def test_a_failed_boot_says_why_and_leaves_nothing(programs, machine):
    (programs.folder / "fail").write_text("/actions")
    with pytest.raises(VmLost, match=r"PUT /actions.*No space left"):
        await FirecrackerDriver().boot(machine)
    assert [path.name for path in machine.folder.iterdir()] == ["disk"]


async def test_a_dynamically_linked_firecracker_is_named_as_the_cause(programs, machine):
    words = "Failed to exec into Firecracker: No such file or directory (os error 2)"
    (programs.folder / "last-words").write_text(words)
    with pytest.raises(VmLost, match="must be statically linked"):
        await FirecrackerDriver().boot(machine)
    assert [path.name for path in machine.folder.iterdir()] == ["disk"]


async def test_a_snapshot_needs_the_same_cpu_and_a_known_format(programs):
    driver = FirecrackerDriver()
    ours = replace(await driver.identity(), version="10.1.0")
    assert driver.can_restore(ours, replace(ours, version="10.0.3"))
    for other in (
        {"version": "10.2.0"},
        {"version": "9.0.0"},
        {"cpu": "other"},
        {"vmm": "qemu", "version": "7"},
    ):
        assert not driver.can_restore(ours, replace(ours, **other))


def test_a_missing_or_old_program_is_named(programs):
    (programs.folder / "unshare").unlink()
    with pytest.raises(SetupError, match="install util-linux"):
        FirecrackerDriver()
    (programs.folder / "jailer").unlink()
    with pytest.raises(SetupError, match="jailer is not on PATH"):
        FirecrackerDriver()
    (programs.folder / "release").write_text("1.16.0")
    with pytest.raises(SetupError, match=r"release 1\.16\.0\. Install firecracker 1\.16\.1"):
        FirecrackerDriver()


@pytest.fixture
def choose(programs, machine, tmp_path, monkeypatch):
    """Returns the name of the driver that a new worker chooses: the given one, or else "fallback"."""

    async def probe(folder):
        return machine

    async def choose(driver):
        monkeypatch.setattr(choice, "candidates", lambda wanted: [driver, SimpleNamespace(name="fallback")])
        return (await choice.choose("auto", tmp_path, probe, timeout_factor=20)).name

    return choose


async def test_a_trial_boot_that_fails_once_is_tried_again(programs, choose):
    (programs.folder / "fail-once").write_text("/actions")
    assert [await choose(FirecrackerDriver()) for _ in range(2)] == ["firecracker"] * 2
    assert programs.boots() == 2, "a success is remembered"


async def test_a_firecracker_that_boots_no_guest_draws_a_warning_and_the_next_worker_tries_it_again(
    programs, choose, tmp_path, caplog
):
    (programs.folder / "fail").write_text("/actions")
    assert await choose(FirecrackerDriver()) == "fallback"
    assert "firecracker booted no guest" in caplog.text
    assert choice.saved_probe_result(FirecrackerDriver(), tmp_path) is False
    (programs.folder / "fail").unlink()
    assert await choose(FirecrackerDriver()) == "firecracker"
    os.utime(programs.folder / "firecracker", (0, 0))
    assert choice.saved_probe_result(FirecrackerDriver(), tmp_path) is None


async def test_another_drivers_failure_is_believed_for_an_hour(programs, choose, tmp_path):
    driver = SimpleNamespace(name="other", installation="", boot=FirecrackerDriver().boot)
    (programs.folder / "fail").write_text("/actions")
    assert await choose(driver) == "fallback"
    (programs.folder / "fail").unlink()
    assert await choose(driver) == "fallback"
    (result,) = (tmp_path / "probes").iterdir()
    os.utime(result, (time.time() - 3601,) * 2)
    assert await choose(driver) == "other"
