"""Runs on a fleet whose hosts die, restart, fill up and differ."""

import re
import shutil
import subprocess
from contextlib import asynccontextmanager

import pytest

from perdure import Agent, Call, File, Pipeline, RunFailed, Sandbox, step, tool
from perdure.activities.vm import serving
from perdure.testing import eventually, reply
from perdure.vmhost import Spec, StorageFailed
from perdure.vmhost.drivers.base import Identity
from perdure.vmhost.instance import Instance
from perdure.vmhost.snapshots.tenant import TenantSnapshots
from perdure.workers.vm import vm_worker
from tests.sandboxing import LONG, hosting, shell, turns
from tests.vmhost.disks import needs_root, small_disk
from tests.waiting import entries, has_status, open_request


@tool(effect="once", approval=True)
def go() -> None: ...


SLEEPER = Pipeline("p", steps=[Agent("agent", tools=[go], sandbox=Sandbox())])
KEEP_A_FILE = turns(shell("echo kept > file"), reply.call("go"), shell("cat file"))


@pytest.fixture
def vm_host(harness, tmp_path, monkeypatch):
    @asynccontextmanager
    async def vm_host(name, **settings):
        with monkeypatch.context() as patch:
            for key, value in {"name": name, "folder": tmp_path / name, **settings}.items():
                patch.setenv(f"PERDURE_VM_{key.upper()}", str(value))
            worker = vm_worker(harness.settings)
            host = await worker.__aenter__()
        try:
            yield host
        finally:
            await worker.__aexit__(None, None, None)

    return vm_host


async def machine_of(client, run):
    [machine] = [each for each in await client.vms() if each.run == run.id]
    return machine


async def test_a_vm_wakes_on_another_host_when_its_own_is_gone(harness, client, model):
    model.script = turns(
        shell("echo kept > file; sleep 1000 >/dev/null 2>&1 & echo $! > pid"),
        reply.call("go"),
        shell("cat file /proc/$(cat pid)/comm"),
    )
    folder = harness.stack.home / harness.unique("a")
    async with harness.serve(SLEEPER):
        run = await client.start("p")
        await eventually(lambda: entries(run, "blocked"))
        assert "Start `perdure vmhost`" in (await run.show()).waiting_for[0]

        first = await harness.vmhost(env={"PERDURE_VM_FOLDER": str(folder), "PERDURE_VM_NAME": "first"})
        request = await open_request(run, timeout=LONG)
        first.kill()
        shutil.rmtree(folder)
        async with vm_worker(harness.settings) as second:
            await client.approve(request.id)
            assert await run.result(LONG) == "kept\nsleep\n"
    [woken] = await entries(run, "woken")
    assert (woken.facts["tier"], woken.facts["host"]) == ("cold", second.config.name)
    machine = await machine_of(client, run)
    assert machine.running_seconds > 0
    assert machine.stored_bytes > 0


async def test_with_no_vmm_nothing_runs_and_the_error_says_what_to_install(harness, client, model, tmp_path):
    model.script = turns(shell(f"touch {tmp_path}/ran"))
    bare = {"PATH": str(tmp_path), "PERDURE_CACHE": str(tmp_path / "cache")}
    await harness.vmhost(env=bare)
    async with harness.serve(Pipeline("p", steps=[Agent("agent", sandbox=Sandbox())])):
        with pytest.raises(RunFailed, match="qemu-system-x86"):
            await (await client.start("p")).result(LONG)
    assert not (tmp_path / "ran").exists()


async def test_a_run_waits_for_a_host_that_can_wake_its_vm(harness, client, model, vm_host, monkeypatch):
    def hiccup(*_):
        """The tries spent on waiting must not count against this one."""
        monkeypatch.setattr(TenantSnapshots, "apply", apply)
        raise StorageFailed("The store did not answer.")

    apply = TenantSnapshots.apply

    async def blocked():
        reasons = (await run.show()).waiting_for
        return any(re.search("waits for a host that can wake it.*needs qemu", each) for each in reasons)

    model.script = KEEP_A_FILE
    async with harness.serve(SLEEPER):
        async with vm_host("upgraded"):
            run = await client.start("p")
            request = await open_request(run, timeout=LONG)
        async with vm_host("upgraded") as upgraded:
            driver, _ = await upgraded.templates.driver((await upgraded.templates.prepare(Spec())).image)
            upgraded.templates._chosen = driver, Identity("qemu", "99.0", "Z80")
            await client.approve(request.id)
            await eventually(blocked, timeout=LONG)
            monkeypatch.setattr(TenantSnapshots, "apply", hiccup)
            async with vm_host("old"):
                assert await run.result(LONG) == "kept\n"
    assert (await machine_of(client, run)).host == "old"
    assert [entry.payload for entry in await entries(run, "error")] == ["The store did not answer."]
    kinds = [each.kind for each in await run.ledger() if each.kind in ("blocked", "continued", "error")]
    wait = ["blocked", "continued"]
    # Temporal may give the try after the hiccup to the upgraded host, and then the run waits again.
    assert kinds in ([*wait, "error"], [*wait, "error", *wait])
    assert await entries(run, "rewound") == []


@needs_root
async def test_a_full_host_passes_a_cold_vm_on(harness, client, model, vm_host, tmp_path):
    async def is_cold():
        return (await machine_of(client, run)).tier == "cold"

    model.script = KEEP_A_FILE
    # On a disk this small the host keeps no spare files, so it can be shrunk once the VM is cold.
    with small_disk(tmp_path / "full", 1024):
        async with harness.serve(SLEEPER), vm_host("full", warm_seconds=0):
            run = await client.start("p")
            request = await open_request(run, timeout=LONG)
            await eventually(is_cold)
            subprocess.run(["mount", "-o", "remount,size=1m", tmp_path / "full"], check=True)
            async with vm_host("roomy"):
                await client.approve(request.id)
                assert await run.result(LONG) == "kept\n"
    assert (await machine_of(client, run)).host == "roomy"
    assert await entries(run, "rewound") == []


@needs_root
async def test_with_every_host_full_the_run_fails_with_the_cause_and_can_be_retried(
    harness, client, model, vm_host, tmp_path
):
    model.script = turns(shell("echo ran"))
    with small_disk(tmp_path / "full", 1):
        async with harness.serve(SLEEPER):
            async with vm_host("full"):
                run = await client.start("p")
                with pytest.raises(RunFailed, match="No space left"):
                    await run.result(LONG)
            async with vm_host("roomy"):
                await run.retry()
                assert await run.result(LONG) == "ran\n"


async def test_the_agent_and_the_ledger_are_told_why_a_vm_was_lost(harness, client, model):
    model.script = turns(shell("echo c >/proc/sysrq-trigger"))
    async with hosting(harness, SLEEPER):
        run = await client.start("p")
        told = await run.result(LONG)
    assert "Its kernel panicked" in told
    assert "It was not run again." in told
    assert all("Its kernel panicked" in entry.payload for entry in await entries(run, "rewound"))


async def test_a_vm_that_dies_whenever_a_file_is_put_in_fails_the_run_until_it_is_retried(
    harness, client, model, monkeypatch
):
    @step
    async def data(call: Call) -> File:
        return await call.save("data.txt", b"given")

    async def die(instance, *arguments):
        await instance.vmm.kill()
        return await perform(instance, *arguments)

    perform = Instance.perform
    model.script = turns(shell("cat data.txt"))
    async with hosting(
        harness, Pipeline("p", steps=[data, Agent("agent", reads=["data"], sandbox=Sandbox())])
    ):
        with monkeypatch.context() as patch:
            patch.setattr(serving, "_TRIES", 3)
            patch.setattr(Instance, "perform", die)
            run = await client.start("p")
            with pytest.raises(RunFailed, match="The VM agent can't go on"):
                await run.result(60)
        await run.retry()
        assert await run.result(LONG) == "given"


async def test_a_host_that_comes_back_without_its_files_lists_its_vms_as_cold(
    harness, client, model, vm_host, tmp_path
):
    model.script = KEEP_A_FILE
    async with harness.serve(SLEEPER):
        async with vm_host("rebooted"):
            run = await client.start("p")
            await open_request(run, timeout=LONG)
        async with vm_host("rebooted"):
            assert (await machine_of(client, run)).tier == "warm"
        shutil.rmtree(tmp_path / "rebooted")
        async with vm_host("rebooted"):
            machine = await machine_of(client, run)
            assert (machine.tier, machine.local_bytes) == ("cold", 0)
            assert machine.stored_bytes > 0
            assert machine.stored_byte_hours > 0
            row = rf"{run.id} +agent +cold +rebooted +0 bytes +\S+ [kM]B +\d+ s +\S+ MB-hours"
            assert re.search(row, (await harness.cli("vm")).stdout)
            await run.cancel()
            await has_status(run, "cancelled")
