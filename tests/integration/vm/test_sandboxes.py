"""VMs inside runs: losses, rollback, files and sharing."""

from pydantic import BaseModel

from perdure import (
    Agent,
    Approval,
    Call,
    File,
    Parallel,
    Pipeline,
    Sandbox,
    Wait,
    step,
    tool,
)
from perdure.activities.vm.collecting import collect
from perdure.store import Database
from perdure.testing import eventually, reply
from tests.processes import vmms
from tests.sandboxing import LONG, hosting, losing_vm, shell, turns
from tests.waiting import entries, has_status, open_request


async def test_a_lost_vm_goes_back_to_its_checkpoint_and_everyone_is_told(harness, client, model):
    shipped = []

    @tool(effect="once")
    def ship() -> None:
        shipped.append(1)

    model.script = turns(
        shell("echo one >> log; echo hello > /dev/console"),
        shell("echo two >> log"),
        reply.call("ship"),
        shell("cat log"),
    )
    async with hosting(harness, Pipeline("p", steps=[Agent("agent", tools=[ship], sandbox=Sandbox())])):
        with losing_vm(harness, turn=1):
            run = await client.start("p")
            assert await run.result(LONG) == "one\n"
    # The model asked to ship believing that "two" was written.
    assert shipped == []
    assert 'This was undone: shell({"command":"echo two >> log"})' in model.requests[-1].text
    assert (await harness.cli("logs", run.id, "--json")).json()["agent"].count("hello") == 1
    [rewound] = await entries(run, "rewound")
    [undone] = [entry for entry in await run.ledger() if entry.seq in rewound.facts["commands"]]
    assert undone.payload == {"command": "echo two >> log"}


async def test_rollback_and_fork_move_the_vm_with_the_ledger(harness, client, model):
    model.script = {
        "clean": turns(shell("echo key > secret"), shell("rm secret")),
        "scan": turns(shell("ls; echo end")),
    }
    box = Sandbox("repo")
    pipeline = Pipeline(
        "p",
        steps=[Agent("clean", sandbox=box), Agent("scan", sandbox=box), Approval("release", over=["scan"])],
    )
    database = await Database.connect(harness.settings.database_url)
    async with hosting(harness, pipeline) as host:
        run = await client.start("p")
        clean = await open_request(run, timeout=LONG)
        assert clean.arguments == {"scan": "end\n"}
        first_command = next(each for each in await run.checkpoints() if "command" in each.after)

        model.script["clean"] = turns(shell("echo key > secret"))
        fork = await run.fork(harness.unique("fork"), at=first_command.seq)
        await run.rollback(first_command.seq)
        for each in (fork, run):
            dirty = await open_request(each, clean, timeout=LONG)
            assert dirty.arguments == {"scan": "secret\nend\n"}
            assert dirty.workspaces["repo"] != clean.workspaces["repo"]

        stored = await host.store.stored_bytes("default")
        await collect(database, host.store, grace_seconds=0)
        assert await host.store.stored_bytes("default") < stored
        await run.rollback("scan")
        assert (await open_request(run, clean, dirty, timeout=LONG)).arguments == {"scan": "secret\nend\n"}
        for each in (fork, run):
            await each.cancel()
            await has_status(each, "cancelled")
        await eventually(lambda: not vmms(harness.stack.home))
    await database.close()


async def test_files_pass_between_steps_and_vms_by_content(harness, client, model):
    class Report(BaseModel):
        file: File

    @step
    async def data(call: Call) -> File:
        return await call.save("in/data.bin", bytes(range(256)))

    @step
    def size(call: Call, packer: Report) -> int:
        return len(call.read(packer.file))

    model.script = [
        shell("cat in/data.bin in/data.bin > twice.bin; head -c 5000 /dev/zero | tr '\\0' x; exit 3"),
        reply.json({"file": {"path": "missing.bin"}}),
        reply.json({"file": {"path": "twice.bin"}}),
    ]
    packer = Agent("packer", reads=["data"], writes=Report, sandbox=Sandbox(output_limit=1000))
    async with hosting(harness, Pipeline("p", steps=[data, packer, size])):
        run = await client.start("p")
        assert await run.result(LONG) == 512
    assert await run.read((await run.state())["packer"].value["file"]) == bytes(range(256)) * 2
    assert "missing.bin can't be read" in model.requests[-1].text
    cut, saved, code = model.requests[1].results[0].splitlines()[-3:]
    assert (cut, code) == (
        "[Cut to the limit of 1000 bytes.]",
        "[Exit code 3.]",
    ) and "All 5000 bytes" in saved


async def test_an_approval_is_void_once_the_workspace_has_changed(harness, client, model):
    box = Sandbox("repo")
    model.script = {"build": turns(shell("echo v1 > app")), "patch": turns(shell("echo v2 > app"))}
    later = [Wait("go", event=str), Agent("patch", sandbox=box)]
    pipeline = Pipeline(
        "p", steps=[Agent("build", sandbox=box), Parallel(Approval("ship", over=["build"]), later)]
    )
    async with hosting(harness, pipeline):
        run = await client.start("p")
        first = await open_request(run, timeout=LONG)
        await run.send("go", "now")

        async def parked_again():
            return len(await entries(run, "parked")) > 1

        await eventually(parked_again, timeout=LONG)
        await client.approve(first.id)
        second = await open_request(run, first, timeout=LONG)
        assert [(change["kind"], change["name"]) for change in second.changes] == [("workspace", "repo")]
        await client.approve(second.id)
        await run.result(LONG)
