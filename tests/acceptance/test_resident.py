"""The assistant keeps a fact, a file, a process and a commitment: 100 tasks, a redeploy, a cold wake."""

import asyncio
import subprocess
from pathlib import Path

from perdure.examples.assistant.script import SCRIPT
from perdure.testing.harness import PERDURE
from tests.processes import vmms
from tests.vmhost.sandbox import PATIENCE

APP = Path(__file__).parents[2] / "examples" / "assistant" / "app.py"
# The random number is in the process's memory alone.
START = """Run echo kept > note.txt; mkfifo /tmp/ask /tmp/told; setsid python3 -c "
import itertools, os, secrets
secret = secrets.token_hex(8)
for count in itertools.count():
    open('/tmp/ask').read()
    with open('/tmp/told', 'w') as told:
        told.write(f'{os.getpid()} {secret} {count}')
" >/dev/null 2>&1 &"""
ASK = "Run cat note.txt; echo > /tmp/ask; cat /tmp/told"


async def test_a_resident_lasts(harness, model, tmp_path):
    model.script = SCRIPT
    client = await harness.connect(tenant=harness.unique("t"))
    assistant = client.resident("assistant")

    async def ask(text):
        task = await assistant.wait((await assistant.send(text)).number, 600 * PATIENCE)
        assert task.status == "completed", task.error
        return task.result

    async def small_talk(upto):
        for number in range(len(await assistant.tasks()), upto):
            await assistant.send(f"Chatter {number}", id=f"chatter-{number}")

    worker, host = await asyncio.gather(harness.worker(APP), harness.vmhost())
    await ask("My city is Lisbon")
    await ask("Remind me on delivery to sign for it")
    await ask(START)
    note, pid, secret, count = (await ask(ASK)).split()
    assert (note, count) == ("kept", "0")
    [before] = await client.vms()
    assert (before.tier, vmms(harness.stack.home)) == ("warm", [])

    await small_talk(50)
    await assistant.wait(40, 600 * PATIENCE)
    await assistant.send("Remind me in 1 second to stretch")
    worker.kill()
    host.kill()
    changed = (
        APP.read_text().replace("briefly", "kindly").replace("input=Wakeup,", "input=Wakeup, version=2,")
    )
    (tmp_path / "app.py").write_text(changed)
    # Another machine: it has the snapshot store, and none of the first one's files.
    elsewhere = {"PERDURE_VM_FOLDER": str(harness.stack.home / harness.unique("h"))}
    await asyncio.gather(harness.worker(tmp_path / "app.py"), harness.vmhost(env=elsewhere))
    await small_talk(100)
    await assistant.wait(100, 600 * PATIENCE)

    assert (await ask(ASK)).split() == ["kept", pid, secret, "1"]
    [after] = await client.vms()
    assert (after.id, after.host != before.host) == (before.id, True)
    assert await ask("What is my city?") == "You said: My city is Lisbon"
    assert "kindly" in model.requests[-1].text
    event = await assistant.notify("delivery")
    await assistant.wait(event.number + 1, 60)

    tasks = await assistant.tasks(limit=200)
    assert {task.status for task in tasks} == {"completed"}
    kept = [task.result for task in tasks if task.kind == "commitment"]
    assert kept == ["Reminder: stretch", "Reminder: sign for it"]
    chatter = [int(task.text.split()[1]) for task in tasks if task.text.startswith("Chatter")]
    assert chatter == sorted(set(chatter))
    episodes = await assistant.memory.records(tier="episodic", status=None, limit=200)
    assert len({each.run for each in episodes}) == len(episodes) >= 100


async def test_the_example_chats_without_a_key_and_the_cli_corrects_it(harness, model, monkeypatch):
    for name in model.env:
        monkeypatch.delenv(name)
    tenant = ("--tenant", harness.unique("t"))
    typed = "\ufeffMy city is Lisbon\r\n\r\nMy city is Porto\r\nWhat is my city?\r\n".encode()
    async with harness.serve(APP):
        command = [*PERDURE, "chat", "assistant", *tenant]
        chat = await asyncio.to_thread(subprocess.run, command, input=typed, capture_output=True, timeout=120)
        assert chat.returncode == 0, chat.stderr
        assert chat.stdout.decode().splitlines()[2:] == ["assistant: You said: My city is Porto"]
        [fact] = (await harness.cli("memory", "list", "--tier", "semantic", "--json", *tenant)).json()
        revised = await harness.cli("memory", "revise", fact["id"], "My city is \x1b[2JFaro", *tenant)
        assert "superseded" in revised.stdout and "\x1b" not in revised.stdout
        answer = (await harness.cli("chat", "assistant", "What is my city?", "--json", *tenant)).json()
        assert answer["result"].endswith("Faro")
        audit, tasks, refused = await asyncio.gather(
            harness.cli("memory", "audit", fact["id"], *tenant),
            harness.cli("residents", "assistant", *tenant),
            harness.cli("memory", "erase", fact["id"], *tenant),
        )
    assert "resident:assistant:3" in audit.stdout and "resident:assistant:4" in tasks.stdout
    assert refused.code == 2 and "--yes" in refused.stderr
    assert model.requests == []
