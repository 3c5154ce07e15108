"""Parked VMs through an upgrade of the host's kernel. Only the kernel's name is made up."""

import pytest

from perdure.vmhost import SnapshotIncompatible, Vm, upgrades
from tests.vmhost.sandbox import ASK_WITNESS, WITNESS, Sandbox


@pytest.fixture
async def boot_kernel(sandbox, monkeypatch):
    """Returns a function that changes the kernel's release, for the checks of snapshots alone."""
    template = await sandbox.host.templates.prepare(sandbox.vm.spec)
    monkeypatch.setattr(upgrades, "TIED_TO_KERNEL", (template.platform.identity.vmm,))
    series = upgrades.kernel_series
    return lambda release: monkeypatch.setattr(upgrades, "kernel_series", lambda: series(release))


async def test_a_vm_wakes_under_its_own_series_of_linux_or_where_the_host_allows(
    sandbox, open_host, boot_kernel, monkeypatch
):
    with monkeypatch.context() as before_kernels_were_recorded:
        before_kernels_were_recorded.setattr(upgrades, "saved_here", without_kernel)
        witness = await sandbox.sh(WITNESS)

    boot_kernel("5.10.0-28-amd64")
    sandbox.host = await open_host("old")
    assert await sandbox.sh(ASK_WITNESS) == f"{witness} 1 100"
    await sandbox.park()

    boot_kernel("5.10.0-33-amd64")
    await (await open_host("patched")).check(sandbox.vm, sandbox.base)

    boot_kernel("6.18.2")
    sandbox.host = await open_host("new")
    with pytest.raises(SnapshotIncompatible, match=r"needs a host with Linux 5\.10, and host new has 6\.18"):
        await sandbox.wake()
    sandbox.host = await open_host("daring", previous_kernel="5.10")
    assert await sandbox.sh(ASK_WITNESS) == f"{witness} 2 101"

    await (await open_host("newer")).check(sandbox.vm, sandbox.base)
    boot_kernel("5.10.0-33-amd64")
    with pytest.raises(SnapshotIncompatible, match=r"needs a host with Linux 6\.18"):
        await (await open_host("older")).check(sandbox.vm, sandbox.base)


def without_kernel(saved):
    fields = saved.model_dump()
    del fields["identity"]["host_kernel"]
    return type(saved).model_validate(fields)


async def test_a_retiring_host_wakes_a_vm_and_starts_none(sandbox, open_host, tenant):
    await sandbox.sh("echo kept >file")
    await sandbox.park()
    sandbox.host = await open_host("retiring", retiring=True)
    with pytest.raises(SnapshotIncompatible, match="Host retiring starts no new VM"):
        await Sandbox(sandbox.host, Vm(tenant, "new")).sh("true")
    assert await sandbox.sh("cat file") == "kept"
