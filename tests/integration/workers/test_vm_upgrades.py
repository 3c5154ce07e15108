"""The manual's way to upgrade VM hosts while a VM is parked."""

from contextlib import AsyncExitStack

from perdure import Agent, Pipeline, Sandbox, tool
from perdure.testing import eventually, reply
from perdure.vmhost import upgrades
from perdure.vmhost.errors import SnapshotIncompatible
from perdure.workers.vm import vm_worker
from tests.sandboxing import LONG, shell, turns
from tests.waiting import open_request


@tool(effect="once", approval=True)
def go() -> None: ...


async def test_old_vms_go_to_the_retiring_host_and_new_ones_to_the_upgraded_host(
    harness, client, model, tmp_path, monkeypatch
):
    refusals, old_vms = set(), set()
    check_new_vm = upgrades.check_new_vm

    def host(name, retiring=False):
        for key, value in {"NAME": name, "FOLDER": tmp_path / name, "RETIRING": int(retiring)}.items():
            monkeypatch.setenv(f"PERDURE_VM_{key}", str(value))
        return vm_worker(harness.settings)

    def noting_refusals(config):
        if config.retiring:
            refusals.add(config.name)
        check_new_vm(config)

    def refuse_old_vms(upgraded):
        async def check(vm, base):
            if vm.id in old_vms:
                refusals.add("upgraded")
                raise SnapshotIncompatible("This snapshot needs another kernel.")

        monkeypatch.setattr(upgraded, "check", check)

    monkeypatch.setattr(upgrades, "check_new_vm", noting_refusals)
    model.script = turns(shell("echo kept > file"), reply.call("go"), shell("cat file"))
    async with AsyncExitStack() as stack:
        pipeline = Pipeline("p", steps=[Agent("agent", tools=[go], sandbox=Sandbox())])
        await stack.enter_async_context(harness.serve(pipeline))
        async with host("old"):
            parked = await client.start("p")
            request = await open_request(parked, timeout=LONG)
        old_vms.update(each.id for each in await client.vms() if each.run == parked.id)

        await stack.enter_async_context(host("retiring", retiring=True))
        new = await client.start("p")
        await eventually(lambda: "retiring" in refusals, timeout=LONG)
        refuse_old_vms(await stack.enter_async_context(host("upgraded")))
        await client.approve(request.id)
        await client.approve((await open_request(new, timeout=LONG)).id)
        assert [await run.result(LONG) for run in (parked, new)] == ["kept\n"] * 2
    hosts = {each.run: each.host for each in await client.vms()}
    assert hosts[parked.id] == "retiring"
    woken = [entry.facts["host"] for entry in await new.ledger() if entry.kind == "woken"]
    assert woken[0] == "upgraded"
