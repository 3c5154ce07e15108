"""VMs inside branches: none is left running, and none is left held."""

from perdure import Agent, Each, Parallel, Pipeline, Sandbox, ToolError, Wait, step
from perdure.testing import eventually, reply
from tests.processes import vmms
from tests.waiting import entries, has_status

PATIENCE = 600


async def commands_begun(run, count):
    async def begun():
        return sum(entry.facts.get("tool") == "shell" for entry in await entries(run, "intent")) >= count

    await eventually(begun, timeout=PATIENCE)


async def is_hot(client, run):
    return [machine.tier for machine in await client.vms() if machine.run == run.id] == ["hot"]


async def test_cancelling_reaches_every_vm(harness, client, model):
    model.script = [reply.call("shell", command="sleep 1000")]
    each = Each("all", over=lambda: [0, 1], steps=[Agent("own", sandbox=Sandbox(timeout=2000))])
    pipeline = Pipeline(
        "busy", steps=[Parallel(each, Agent("sharer", sandbox=Sandbox("desk", timeout=2000)))]
    )
    await harness.vmhost()
    async with harness.serve(pipeline):
        run = await client.start(pipeline)
        await commands_begun(run, 3)
        await eventually(lambda: len(vmms(harness.stack.home)) >= 3, timeout=PATIENCE)
        await run.cancel()
        await has_status(run, "cancelled")
        await eventually(lambda: not vmms(harness.stack.home))


async def test_a_skipped_item_gives_up_the_vm_that_it_shared(harness, client, model):
    @step
    def verdict(fails: bool) -> None:
        if fails:
            raise ToolError("No.")

    def clerk(request):
        command = "sleep 1000" if request.step == "clerk[0]" else "sleep 3; echo served"
        return request.results[0] if request.turn else reply.call("shell", command=command)

    model.script = clerk
    branches = Parallel(
        [Wait("fails", event=bool), verdict], Agent("clerk", sandbox=Sandbox("desk", timeout=2000))
    )
    each = Each("all", over=lambda: [0, 1], steps=[branches], concurrency=1, on_error="skip")
    pipeline = Pipeline("queue", steps=[each])
    await harness.vmhost()
    async with harness.serve(pipeline):
        run = await client.start(pipeline)
        await commands_begun(run, 1)
        await eventually(lambda: vmms(harness.stack.home), timeout=PATIENCE)
        await eventually(lambda: is_hot(client, run), timeout=PATIENCE)
        await run.send("fails[1]", False)
        await run.send("fails[0]", True)
        skipped, served = await run.result(120)
    assert (skipped, served) == (None, "served\n")
    # The first command's activity hears of its cancellation late, and must not take the VM back meanwhile.
    assert await entries(run, "rewound") == []
