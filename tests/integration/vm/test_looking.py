"""Looking into a run's VM: shells, diffs, copies and ports on a clone, and the live shell."""

import asyncio
import os
import pty
import signal
import subprocess
import termios

import httpx2
import pytest

from perdure import Agent, Approval, Command, Pipeline, Sandbox, Wait, step, tool
from perdure.client.looking import session
from perdure.errors import Conflict, Forbidden, InvalidInput, NotFound, Unavailable
from perdure.store import Database
from perdure.store.ledger import looks, runs, waits
from perdure.store.ledger.relay import Relay
from perdure.testing import eventually, reply
from perdure.vmhost.instance import Instance
from perdure.workers.console import timeline
from perdure.workers.devstack.process import PERDURE
from perdure.workers.vm import vm_worker
from tests.processes import vmms
from tests.sandboxing import LONG, hosting, shell, turns
from tests.waiting import entries, open_request

ADA = {"by": "ada", "roles": ["inspector", "admin"]}
FIRST = "printf 'one\\ntwo\\n' > notes; echo old > gone; mkdir out; printf '\\0a' > out/data"
SECOND = """
    printf 'one\\n\\033[2Jthree' > notes; rm gone; printf '\\0b' > out/data
    head -c 600k /dev/urandom > out/big
    ln -s data out/near; ln -s /etc/passwd out/far; mkfifo out/pipe
    printf hi > out/$'\\xff'; chmod +x out/data
    busybox httpd -p 127.0.0.1:8000 -h /workspace
""".replace("busybox", "/run/perdure/busybox")


@tool(effect="once", approval=True)
def ship() -> None: ...


SHIPPER = Pipeline("p", steps=[Agent("agent", tools=[ship], sandbox=Sandbox())])


async def waiting_run(client, model, *commands):
    model.script = turns(*map(shell, commands), reply.call("ship"), shell("cat notes"))
    run = await client.start("p")
    return run, await open_request(run, timeout=LONG)


async def start_cli(harness, *arguments, token, **streams):
    env = {**os.environ, **harness.env, "PERDURE_API_TOKEN": token, "TERM": "xterm"}
    return await asyncio.create_subprocess_exec(*PERDURE, "vm", *arguments, env=env, **streams)


def folders(harness):
    return set((harness.stack.home / "vmhost/vms").iterdir())


async def test_looks_show_the_checkpoints_and_change_nothing(harness, client, model, tmp_path):
    env = {"PERDURE_API_TOKEN": (await client.create_token("ada", roles=["inspector"])).token}
    async with hosting(harness, SHIPPER) as host:
        run, request = await waiting_run(client, model, FIRST, SECOND)
        vm, head = run.vm(**ADA), (await run.show()).entries
        stored, kept = await host.store.stored_bytes("default"), folders(harness)
        first, second, parked = await vm.checkpoints()
        assert (first.after, parked.after) == (f"shell {FIRST}", "parking")

        offline = "curl -sS http://127.0.0.1:9 2>/dev/null; ls /sys/class/net; env | grep -ci proxy"
        ran = await vm.run(
            f"cat gone -; rm notes; {offline}; echo oops >&2; exit 3", input=b"in\n", at=first.seq
        )
        assert (ran.exit_code, ran.stdout, ran.stderr) == (3, b"old\nin\nlo\n0\n", b"oops\n")

        diff = await vm.diff()
        assert (diff.start, diff.end) == (first.seq, parked.seq)
        assert {each.path: (each.change, each.note) for each in diff.files} == {
            "gone": ("removed", ""),
            "notes": ("changed", ""),
            "out/big": ("added", "too large to compare"),
            "out/data": ("changed", "mode 644, then 755; binary"),
            "out/far": ("added", "a link to /etc/passwd"),
            "out/near": ("added", "a link to data"),
            "out/pipe": ("added", "a special file"),
            "out/\\xff": ("added", ""),
        }
        assert " one\n-two\n+\x1b[2Jthree\n\\ No newline" in diff.files[1].diff
        printed = await harness.cli("vm", "diff", run.id, "--from", "0", "--to", str(second.seq), env=env)
        assert "--- /dev/null\n+++ b/notes\n@@ -0,0 +1,2 @@\n+one\n+\\x1b[2Jthree\n" in printed.stdout

        copied = (await harness.cli("vm", "cp", run.id, "out", tmp_path, "--json", env=env)).json()
        assert (copied["files"], copied["bytes"], set(copied["skipped"])) == (4, 614404, {"far", "pipe"})
        assert (tmp_path / "out/near").read_bytes() == b"\0b" and os.access(tmp_path / "out/data", os.X_OK)
        with pytest.raises(InvalidInput, match="exists already"):
            await vm.copy("out", tmp_path)
        with pytest.raises(InvalidInput, match="limit of 1,000 bytes"):
            await vm.copy("out", tmp_path / "again", max_bytes=1000)
        assert os.listdir(tmp_path) == ["out"]

        async with vm.open(8000) as opened, httpx2.AsyncClient(trust_env=False, timeout=LONG) as http:
            pages = [http.get(f"http://127.0.0.1:{opened.port}/out/{name}") for name in ("big", "data")]
            big, data = await asyncio.gather(*pages)
        assert (big.content, data.content) == ((tmp_path / "out/big").read_bytes(), b"\0b")
        with pytest.raises(NotFound, match="Open ports: 8000"):
            async with vm.open(8001):
                pass

        assert not vmms(harness.stack.home) and folders(harness) == kept
        assert await host.store.stored_bytes("default") == stored
        assert [each.kind for each in await run.ledger(after=head)] == ["look"] * 7
        await client.approve(request.id)
        assert await run.result(LONG) == "one\n\x1b[2Jthree"
        assert not await entries(run, "void")

        # The run has ended. A fork and a rollback then go back to before the second command.
        with pytest.raises(Conflict, match="The run is completed"):
            await vm.run("true", live=True)
        fork = await run.fork(harness.unique("fork"), at=first.seq, effects=True)
        await run.rollback(first.seq)
        for each in (fork, run):
            await open_request(each, request, timeout=LONG)
        assert (await fork.vm(**ADA).run("ls", at=first.seq)).stdout == b"gone\nnotes\nout\n"
        assert (await vm.run("ls", at=second.seq)).stdout == b"notes\nout\n"
        assert [len((await each.show()).looks) for each in (run, fork)] == [9, 1]
        assert not any(each.undone for each in await entries(run, "look"))
        assert not (await run.audit()).faults and not (await fork.audit()).faults


async def test_the_shell_has_a_real_terminal_and_takes_scripts(harness, client, model):
    token = (await client.create_token("ada", roles=["inspector"])).token
    async with hosting(harness, SHIPPER):
        run, _ = await waiting_run(client, model, FIRST)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        script = await start_cli(harness, "shell", run.id, token=token, **pipes)
        said = await script.communicate(b"head -1 notes; printf '\\033[2J\\377' >&2; sleep 99 & exit 5\n")
        assert (script.returncode, *said) == (5, b"one\n", b"\\x1b[2J\\xff")
        sent = os.urandom(700_000)
        program = await start_cli(harness, "shell", run.id, "--raw", "--", "cat", "-", token=token, **pipes)
        assert await program.communicate(sent) == (sent, b"")

        ours, theirs = pty.openpty()
        termios.tcsetwinsize(ours, (31, 97))
        before, screen = termios.tcgetattr(theirs), bytearray()
        asyncio.get_running_loop().add_reader(ours, lambda: screen.extend(os.read(ours, 65536)))
        terminal = await start_cli(harness, "shell", run.id, token=token, **dict.fromkeys(pipes, theirs))

        async def answers(typed, expected):
            screen.clear()
            os.write(ours, typed)
            await eventually(lambda: expected in screen, timeout=60)

        try:
            await answers(b"", b"# ")
            await answers(b"stty size; printf '\\033[1m%s' $TERM\r", b"31 97\r\n\x1b[1mxterm")
            termios.tcsetwinsize(ours, (40, 120))
            terminal.send_signal(signal.SIGWINCH)
            await answers(b"until stty size | grep 120; do :; done\r", b"40 120")
            await answers(b"sh -c 'echo sleep$((1+1)); exec sleep 999'\r", b"sleep2")
            await answers(b"\x03", b"# ")
            os.write(ours, b"exit $?\r")
            assert await asyncio.wait_for(terminal.wait(), 60) == 130
            assert termios.tcgetattr(theirs) == before and b"exit" in screen
        finally:
            asyncio.get_running_loop().remove_reader(ours)
            os.close(ours)
            os.close(theirs)
            if terminal.returncode is None:
                terminal.kill()


async def test_a_look_needs_a_role_and_a_place_and_is_recorded_first(harness, model, monkeypatch):
    client, other = [await harness.connect(tenant=harness.unique(name)) for name in ("acme", "globex")]
    database = await Database.connect(harness.settings.database_url)
    async with hosting(harness, SHIPPER) as host:
        run, _ = await waiting_run(client, model, FIRST)
        refused = {
            "valid token": {},
            "of the tenant": {"token": (await other.create_token("eve", roles=["*"])).token},
            "role inspector": {"token": (await client.create_token("bob", roles=["admin"])).token},
            "outside": {"token": (await client.create_token("cy", roles=["*"], run="another")).token},
        }
        for why, credentials in refused.items():
            with pytest.raises(Forbidden, match=why):
                await run.vm(**credentials).run("cat notes")
        with pytest.raises(Forbidden, match="role admin"):
            await run.vm(by="di", roles=["inspector"]).run("true", live=True)
        with pytest.raises(NotFound, match="no run"):
            await other.run(run.id).vm(**ADA).diff()

        await client.set_limits(vms=1)
        async with run.vm(**ADA).shell("cat") as opened:
            assert (await entries(run, "look"))[-1].payload["what"] == "cat"
            assert host._services.memory.used_mib == 256
            with pytest.raises(Forbidden, match="limit of 1 running VMs"):
                await run.vm(**ADA).diff()

            # What the client is sent stays in the database for as long as it does not take it.
            stored, send = [], Relay._send

            async def and_read(relay, content):
                async with database.transaction(client.tenant) as connection:
                    await send(relay, content)
                    stored.extend(
                        row[0] for row in await connection.fetch("SELECT sealed FROM look_messages")
                    )

            with monkeypatch.context() as patch:
                patch.setattr(Relay, "_send", and_read)
                while len(stored) < 5:
                    await opened.write(b"hunter2\n")
                    assert await opened.read() == b"hunter2\n"
            assert not any(b"hunter2" in each or b'"id"' in each for each in stored)
            async with database.session(other.tenant) as connection:
                assert await connection.fetchval("SELECT count(*) FROM looks") == 0
        assert host._services.memory.used_mib == 0

        async def unknown_to_the_agent(instance, header, body):
            return await instance._channel.request({"op": "unknown"})

        monkeypatch.setattr(Instance, "look", unknown_to_the_agent)
        with pytest.raises(Conflict, match="earlier release"):
            await run.vm(**ADA).run("true")

    shown = (await harness.cli("show", run.id, "--tenant", client.tenant)).stdout
    assert (
        "bob: shell cat notes. Refused: This needs the role inspector" in shown and "ada: shell cat" in shown
    )
    found = await runs.find(database, client.tenant, run.id)
    told = [each.text for each in await timeline.moments(found.ledger(database), found.head, False)]
    assert {"Refused vm shell to bob", "vm shell by ada", "Refused vm diff to ada"} <= set(told)
    [listed] = (await harness.cli("vm", "--tenant", client.tenant, "--json", run.id)).json()
    assert listed["run"] == run.id

    monkeypatch.setattr(session, "CLAIM_SECONDS", 0.2)
    with pytest.raises(Unavailable, match="Start `perdure vmhost`"):
        await run.vm(**ADA).run("true")
    # A run that only people have looked at is still silent, so its approvals are checked as after a wait.
    monkeypatch.setattr(waits, "STILL_SECONDS", 2)
    assert (await waits.since(found.ledger(database), found.head, None)).still
    await database.close()


async def test_a_clone_goes_with_its_client_its_host_and_its_run(harness, client, model, monkeypatch):
    token = (await client.create_token("ada", roles=["inspector"])).token
    home, folder = harness.stack.home, harness.stack.home / harness.unique("doomed")
    async with hosting(harness, SHIPPER):
        run, _ = await waiting_run(client, model, FIRST)
        kept = folders(harness)
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        cli = await start_cli(harness, "shell", run.id, "--", "echo in; cat", token=token, **pipes)
        assert await cli.stdout.readline() == b"in\n" and vmms(home)
        cli.kill()
        await eventually(lambda: not vmms(home) and folders(harness) == kept, timeout=60)

    monkeypatch.setenv("PERDURE_VM_FOLDER", str(folder))
    doomed = await harness.vmhost()
    with pytest.raises(Unavailable, match="clone is gone"):
        async with run.vm(**ADA).shell() as opened:
            doomed.kill()
            await eventually(lambda: not vmms(home))
            assert os.listdir(folder / "vms")
            # Saves waiting out the silence a second time.
            database = await Database.connect(harness.settings.database_url)
            async with database.session("default") as connection:
                await connection.execute("UPDATE looks SET host_until = now()")
            await database.close()
            await opened.read()

    async with vm_worker(harness.settings):
        assert not os.listdir(folder / "vms")
        # The erasure must not rely on the clone's own checks.
        monkeypatch.setattr(looks, "BEAT_SECONDS", 5)
        async with run.vm(**ADA).shell() as opened:
            erasing = asyncio.create_task(client.erase(run.id))
            await eventually(lambda: not vmms(home) and not os.listdir(folder / "vms"))
    monkeypatch.delenv("PERDURE_VM_FOLDER")
    async with vm_worker(harness.settings):
        receipt = await erasing
    assert receipt.finished_at and receipt.vms == 2


async def test_a_live_shell_changes_the_vm_and_voids_what_covered_it(harness, client, model):
    @step(effect="once")
    def release() -> None: ...

    box = Sandbox("repo")
    steps = [
        Command("build", "echo v1 > app", sandbox=box),
        Approval("sign", over=["build"]),
        Wait("go", event=str),
        release,
        Command("read", "cat app", sandbox=box),
    ]
    async with hosting(harness, Pipeline("p", steps=steps)):
        run = await client.start("p")
        vm, first = run.vm(**ADA), await open_request(run, timeout=LONG)
        assert (await vm.run("echo v2 > app", live=True)).checkpoint == (await vm.checkpoints())[-1].seq
        second = await open_request(run, first, timeout=LONG)
        assert [(change["kind"], change["name"]) for change in second.changes] == [("workspace", "repo")]

        with pytest.raises(Conflict, match="was not kept"):
            async with vm.shell("echo lost > app", live=True) as opened:
                await opened.wait()
                await client.approve(second.id)
                await eventually(lambda: entries(run, "woken"), timeout=LONG)

        async def parked():
            states = [each for each in await run.ledger() if "snapshot" in each.facts]
            return states[-1].kind == "parked" and await entries(run, "waiting")

        await eventually(parked, timeout=LONG)
        await vm.run("sed -i s/2/3/ app", live=True)
        await run.send("go", "now")
        third = await open_request(run, first, second, timeout=LONG)
        assert third.step == "sign" and await entries(run, "lapsed")
        await client.approve(third.id)
        assert await run.result(LONG) == "v3\n"
    assert not (await run.audit()).faults


async def test_a_command_that_is_under_way_stays_frozen_in_a_clone(harness, client):
    counter = Command("count", "while :; do echo >> ticks; sleep 0.1; done", checkpoint_every=1)
    async with hosting(harness, Pipeline("p", steps=[counter])):
        run = await client.start("p")
        vm = run.vm(**ADA)

        async def parts():
            return [each for each in await vm.checkpoints() if each.after == "part of a command of count"]

        midway = (await eventually(parts, timeout=LONG))[-1]
        counted = await vm.run("wc -l < ticks; sleep 1; wc -l < ticks", at=midway.seq)
        before, after = counted.stdout.split()
        assert before == after
        with pytest.raises(Conflict, match="not safe now"):
            await vm.run("true", live=True)
        await run.cancel()
        await eventually(lambda: not vmms(harness.stack.home), timeout=LONG)
