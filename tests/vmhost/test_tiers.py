"""Timers, memory pressure and leases move VMs, and lose nothing that the caller counts on."""

import asyncio
import logging
import re

import pytest

from perdure.errors import SetupError
from perdure.vmhost import LocalKeys, Spec, Vm, VmHost, VmLost, spares
from tests.vmhost.sandbox import ASK_WITNESS, WITNESS, Sandbox, is_running, shell, soon


async def test_timers_move_a_vm_down_and_its_processes_go_on_from_where_they_were(open_host, tenant):
    sandbox = Sandbox(await open_host(hot_seconds=1, warm_seconds=0.5), Vm(tenant, "vm"))
    host, vm = sandbox.host, sandbox.vm
    # Every tick is random, so a VM that went back to its checkpoint would not have them all.
    await sandbox.sh(
        "(while sleep 0.1; do t=tick$SRANDOM.; echo $t >>/tmp/ticks; echo $t >/dev/console; done) &"
    )
    await soon(lambda: host.tier(vm) == "warm")
    await soon(lambda: host.tier(vm) == "cold")
    await soon(lambda: not any((host.config.folder / "vms").iterdir()))
    seen = set(re.findall(r"tick\d+\.", await host.logs(vm)))

    await host.store.collect(tenant, [sandbox.base], grace_seconds=0)
    assert await sandbox.wake() == "cold"
    assert seen <= set((await sandbox.sh("cat /tmp/ticks")).split())


async def test_a_command_not_yet_checkpointed_survives_the_timers_even_on_another_host(open_host, tenant):
    first, second = await open_host("a", hot_seconds=0, warm_seconds=0), await open_host("b")
    vm, command = Vm(tenant, "vm"), shell("echo $RANDOM$RANDOM | tee -a file")
    result = await first.run(vm, None, "k", command)
    await soon(lambda: first.tier(vm) == "cold")
    assert await first.run(vm, None, "k", command) == result
    await soon(lambda: first.tier(vm) == "cold")

    checkpoint = await second.checkpoint(vm, None, "k")
    assert (await second.run(vm, checkpoint.snapshot, "cat", shell("cat file"))).output == result.output


async def test_a_full_host_moves_idle_vms_down_and_queues_behind_busy_ones(open_host, tenant):
    host = await open_host(memory_mib=300)
    first, second = Sandbox(host, Vm(tenant, "first")), Sandbox(host, Vm(tenant, "second"))
    busy = asyncio.create_task(
        host.run(first.vm, None, "k", shell("echo begun | tee f >/dev/console; sleep 999"))
    )
    await first.until_console_shows("begun")
    queued = asyncio.create_task(second.sh("echo served"))
    given_up = asyncio.create_task(host.wake(Vm(tenant, "third"), None))
    assert not (await asyncio.wait([queued, given_up], timeout=1))[0]
    assert host.pid(second.vm) is None
    await host.release(Vm(tenant, "third"))
    with pytest.raises(VmLost):
        await given_up

    await host.interrupt(first.vm)
    await busy
    assert await queued == "served"
    assert (host.tier(first.vm), host.tier(second.vm)) == ("warm", "hot")
    first.base = (await host.checkpoint(first.vm, None, "k")).snapshot
    assert await first.sh("cat f") == "begun"

    with pytest.raises(SetupError, match="asks for 512 MiB"):
        await host.wake(Vm(tenant, "large", Spec(memory_mib=512)), None)


async def test_a_command_that_is_given_up_as_its_vm_comes_up_never_begins(sandbox, leases):
    host, vm = sandbox.host, sandbox.vm
    is_up, may_go_on = asyncio.Event(), asyncio.Event()

    async def report(vm, token, usage):
        is_up.set()
        await may_go_on.wait()

    leases.report = report
    call = asyncio.create_task(host.run(vm, None, "k", shell("touch begun")))
    await is_up.wait()
    call.cancel()
    await asyncio.wait([call])
    may_go_on.set()
    with pytest.raises(VmLost, match="Run the command again"):
        await host.checkpoint(vm, None, "k")


async def test_many_vms_share_a_small_host_without_overcommitting(open_host, tenant):
    host = await open_host(memory_mib=512)
    sandboxes = [Sandbox(host, Vm(tenant, str(number))) for number in range(5)]

    async def count(sandbox):
        await sandbox.sh(f"echo {sandbox.vm.id} >>file")
        return await sandbox.sh(f"echo {sandbox.vm.id} >>file; cat file")

    work = asyncio.gather(*map(count, sandboxes))
    while not (await asyncio.wait([work], timeout=0.01))[0]:
        assert sum(host.pid(sandbox.vm) is not None for sandbox in sandboxes) <= 2
    assert await work == [f"{number}\n{number}" for number in range(5)]


async def test_warm_files_stay_within_their_budget(open_host, tenant):
    sandbox = Sandbox(await open_host(warm_mib=1, lease_seconds=0.1), Vm(tenant, "vm"))
    await sandbox.wake()
    await sandbox.park()
    await soon(lambda: sandbox.host.tier(sandbox.vm) == "cold")
    assert await sandbox.wake() == "cold"


async def test_a_superseded_host_kills_its_copy_and_can_take_the_vm_back(open_host, tenant, caplog):
    caplog.set_level(logging.INFO, "perdure")
    first, second = await open_host("a", lease_seconds=0.1), await open_host("b", lease_seconds=999)
    sandbox = Sandbox(first, Vm(tenant, "vm"))
    vm = sandbox.vm
    await sandbox.sh("echo one >file")
    stale = asyncio.create_task(
        first.run(vm, sandbox.base, "k", shell("echo begun >/dev/console; sleep 999"))
    )
    await sandbox.until_console_shows("begun")
    vmm = first.pid(vm)

    await second.run(vm, sandbox.base, "k", shell("echo two >file"))
    with pytest.raises(VmLost, match="another host"):
        await stale
    await soon(lambda: not is_running(vmm))
    assert first.token(vm) < second.token(vm)
    assert [each.tenant for each in caplog.records if "Another host took over" in each.message] == [tenant]

    assert await sandbox.sh("cat file") == "one"
    assert first.token(vm) > second.token(vm)
    with pytest.raises(VmLost):
        await second.checkpoint(vm, sandbox.base, "k")
    assert second.tier(vm) == "cold"


async def test_a_release_reaches_the_host_that_has_the_files(open_host, tenant):
    sandbox = Sandbox(await open_host("a", lease_seconds=0.1), Vm(tenant, "vm"))
    await sandbox.wake()
    await sandbox.park()
    await (await open_host("b")).release(sandbox.vm)
    await soon(lambda: not any((sandbox.host.config.folder / "vms").iterdir()))


async def test_tiers_and_use_are_reported(sandbox, leases):
    reports = []

    async def report(vm, token, usage):
        reports.append(usage)

    leases.report = report
    await sandbox.sh("sleep 0.5")
    await sandbox.park()
    await sandbox.host.release(sandbox.vm)
    assert [usage.tier for usage in reports] == ["hot", "hot", "warm", "cold"]
    assert sum(usage.running_seconds for usage in reports) > 0.5
    assert (reports[-1].local_bytes, reports[-1].running_seconds) == (0, 0)
    assert reports[-2].local_bytes > 2**20
    assert reports[-1].stored_bytes == await sandbox.host.store.stored_bytes(sandbox.vm.tenant)


async def test_a_host_that_is_stopped_keeps_its_idle_vms_warm(configure, shared, tenant):
    def new_host():
        return VmHost(configure(), keys=LocalKeys(shared / "keys"))

    async with new_host() as host:
        sandbox = Sandbox(host, Vm(tenant, "vm"))
        witness = await sandbox.sh(WITNESS)
        await host.run(sandbox.vm, sandbox.base, "k", shell(f"{ASK_WITNESS}; echo a note >/dev/console"))
        vmm = host.pid(sandbox.vm)
    assert not is_running(vmm)

    async with new_host() as sandbox.host:
        assert "a note" in await sandbox.host.logs(sandbox.vm)
        sandbox.base = (await sandbox.host.checkpoint(sandbox.vm, sandbox.base, "k")).snapshot
        assert await sandbox.wake() == "warm"
        assert await sandbox.sh(ASK_WITNESS) == f"{witness} 2 101"


async def test_a_spare_copy_of_the_template_serves_one_vm_and_is_replaced(configure, tenant, monkeypatch):
    config = configure(lease_seconds=0.2)
    left = config.folder / "spares" / "of-a-dead-worker"
    left.mkdir(parents=True)

    def spare_disks():
        return [path.stat().st_ino for path in config.folder.glob("spares/*/disk*")]

    async with VmHost(config) as host:
        assert not left.exists()
        first, second = (Sandbox(host, Vm(each, "vm")) for each in (tenant, f"{tenant}-other"))
        await first.sh("echo private > file")
        await soon(lambda: host._services.spares._ready)
        [spare] = spare_disks()
        assert await second.sh("ls") == ""
        assert spare in [path.stat().st_ino for path in config.folder.glob("vms/*/disk*")]
        await soon(lambda: spare_disks() not in ([], [spare]))
        monkeypatch.setattr(spares, "SPARE_DISK_BYTES", 2**60)
        await soon(lambda: not spare_disks())
