"""What only the real jailer and a working KVM can show."""

import asyncio
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from perdure.vmhost import HostConfig, Spec, Vm, VmHost, VmLost
from perdure.vmhost.drivers.firecracker_jail import CGROUP_PARENT, CGROUP_ROOT, has_cgroups
from tests.vmhost.sandbox import CACHE, PATIENCE, Sandbox, shell


@pytest.fixture
async def sandbox(tmp_path):
    """The driver is left to the host's own choice."""
    async with VmHost(HostConfig(folder=tmp_path, cache=CACHE, patience=PATIENCE)) as host:
        sandbox = Sandbox(host, Vm("tenant", "vm", Spec()))
        await sandbox.wake()
        yield sandbox
        await host.release(sandbox.vm)


async def test_firecracker_is_chosen_and_runs_unprivileged_in_its_jail(sandbox):
    process = Path(f"/proc/{sandbox.host.pid(sandbox.vm)}")
    status = dict(line.split(":\t", 1) for line in (process / "status").read_text().splitlines())
    assert status["Name"] == "firecracker"
    assert "0" not in status["Uid"].split() + status["Gid"].split()
    assert int(status["CapEff"], 16) == 0
    assert set(os.listdir(process / "root")) == {
        *("firecracker", "firecracker.pid", "dev", "run", "api.sock", "vsock.sock"),
        *("root", "disk", "ram", "state"),
    }
    assert (process / "root/root").stat().st_uid == 0, "the shared image must not be the VMM's to change"
    await sandbox.park()
    assert not list(sandbox.host.config.folder.glob("vms/*/jail"))


async def test_firecracker_is_alone_in_its_pid_and_network_namespaces(sandbox):
    pid = sandbox.host.pid(sandbox.vm)
    process = Path(f"/proc/{pid}")
    assert f"NSpid:\t{pid}\t1\n" in (process / "status").read_text()
    for kind in ("pid", "net", "mnt"):
        assert (process / "ns" / kind).readlink() != Path("/proc/self/ns", kind).readlink()
    devices = [line.split(":")[0].strip() for line in (process / "net/dev").read_text().splitlines()[2:]]
    assert (devices, (process / "net/fib_trie").read_text()) == (["lo"], "")


async def test_a_hosts_disk_limits_slow_the_guest_and_a_checkpoint_loses_no_waiting_write(open_host, tenant):
    async def seconds(command):
        started = time.monotonic()
        await sandbox.sh(command)
        return time.monotonic() - started

    # Each would take 29 s: 30 seconds' allowance, of which one is there at the start.
    large = "dd if=/dev/zero of=/opt/large bs=512K count=60 oflag=direct"
    small = "dd if=/dev/zero of=/opt/small bs=4K count=300 oflag=direct"
    sandbox = Sandbox(await open_host("bytes", disk_mib_per_second=1), Vm(tenant, "vm"))
    slow_large = await seconds(large)
    await sandbox.sh("head -c 8M /dev/urandom >/opt/a; dd if=/opt/a of=/opt/b bs=512K oflag=direct &")
    await sandbox.park()

    sandbox.host = await open_host("operations", disk_mib_per_second=0, disk_iops=10)
    slow_small = await seconds(small)
    sandbox.host = await open_host("free", disk_mib_per_second=0, disk_iops=0)
    await sandbox.sh("dd if=/opt/b bs=512K iflag=direct | cmp - /opt/a")
    free = [await seconds(command) for command in (large, small)]
    print(f"limited: {slow_large:.1f} s and {slow_small:.1f} s; free: {free[0]:.1f} s and {free[1]:.1f} s")
    assert min(slow_large, slow_small) >= 28
    assert free[0] < slow_large and free[1] < slow_small


async def test_every_thread_is_under_a_seccomp_filter(sandbox):
    """The driver leaves seccomp on. What the filter allows is the build's choice, and /proc doesn't tell."""
    threads = {
        (task / "comm").read_text().strip(): "Seccomp:\t2" in (task / "status").read_text()
        for task in Path(f"/proc/{sandbox.host.pid(sandbox.vm)}/task").iterdir()
    }
    assert [threads[name] for name in ("firecracker", "fc_api", "fc_vcpu 0")] == [True] * 3


async def test_firecrackers_own_cause_of_death_is_named(sandbox):
    call = asyncio.create_task(sandbox.perform(shell("echo begun >/dev/console; sleep 999")))
    await sandbox.until_console_shows("begun")
    os.kill(sandbox.host.pid(sandbox.vm), signal.SIGBUS)
    with pytest.raises(VmLost, match="could not read the VM's memory file"):
        await call


@pytest.mark.skipif(not has_cgroups(), reason="this machine has no writable cgroup v2")
async def test_the_vmm_has_a_limited_cgroup_until_it_ends(sandbox):
    membership = Path(f"/proc/{sandbox.host.pid(sandbox.vm)}/cgroup").read_text()
    cgroup = CGROUP_ROOT / membership.strip().removeprefix("0::/")
    assert cgroup.parent.name == CGROUP_PARENT
    limits = [(cgroup / name).read_text().strip() for name in ("memory.max", "cpu.max", "pids.max")]
    assert limits == [str(576 * 2**20), "150000 100000", "17"]
    await sandbox.host.release(sandbox.vm)
    assert not cgroup.exists()


async def test_a_write_that_the_host_lost_is_never_checkpointed(sandbox):
    host, vm = sandbox.host, sandbox.vm
    (disk,) = host.config.folder.glob("vms/*/disk")
    # An immutable file fails writes as a full disk does, while leaving room for a snapshot.
    subprocess.run(["chattr", "+i", disk], check=True)
    try:
        await host.run(vm, None, "k", shell("head -c 1M /dev/urandom >/opt/file; sync"))
    finally:
        subprocess.run(["chattr", "-i", disk], check=True)
    with pytest.raises(VmLost, match="could not write the VM's disk"):
        await host.checkpoint(vm, None, "k")
