"""The Firecracker driver against a stand-in, with its requests checked against Firecracker's own API file.

`make test-firecracker` runs it against the real programs.
"""

import asyncio
import inspect
import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
import yaml

from perdure.errors import SetupError
from perdure.vmhost.drivers import choice, firecracker, firecracker_api, firecracker_jail
from perdure.vmhost.drivers.base import VmConfig
from perdure.vmhost.drivers.firecracker import FirecrackerDriver
from perdure.vmhost.errors import StorageFailed, VmLost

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
    await (await FirecrackerDriver().restore(machine)).kill()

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
    (programs.folder / "jailer").unlink()
    with pytest.raises(SetupError, match="jailer is not on PATH"):
        FirecrackerDriver()
    (programs.folder / "release").write_text("1.16.0")
    with pytest.raises(SetupError, match=r"release 1\.16\.0\. Install firecracker 1\.16\.1"):
        FirecrackerDriver()


async def test_a_firecracker_that_boots_no_guest_draws_a_warning_and_is_tried_again_once_replaced(
    programs, machine, tmp_path, monkeypatch, caplog
):
    async def probe(folder):
        return machine

    def boots():
        return sum(call["path"] == "/actions" for call in programs.calls())

    fallback = object()
    (programs.folder / "fail").write_text("/actions")
    monkeypatch.setattr(choice, "candidates", lambda wanted: [FirecrackerDriver(), fallback])
    for _ in range(2):
        assert await choice.choose("auto", tmp_path, probe, timeout_factor=20) is fallback
    assert (boots(), caplog.text.count("firecracker booted no guest")) == (1, 2)
    os.utime(programs.folder / "firecracker", (0, 0))
    assert choice.saved_probe_result(FirecrackerDriver(), tmp_path) is None
