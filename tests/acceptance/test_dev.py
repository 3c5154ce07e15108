"""`perdure dev` as a user runs it."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from perdure.settings import Settings
from perdure.testing import eventually, reply
from perdure.testing.harness import PERDURE, run_command
from perdure.workers.devstack import Process, claims, programs
from perdure.workers.devstack.process import process_tree
from perdure.workers.devstack.stack import USUAL_PORTS
from tests.processes import alive, command_line, vmms

APP = Path(__file__).with_name("cli_app.py")

# Each time it is asked, it tells its pid, a secret held only in memory, and the next line of a deleted file.
WITNESS = """
import os, secrets
secret = secrets.token_hex(8)
open("lines", "w").write("first\\nsecond\\n")
lines = open("lines", "rb", buffering=0)
os.unlink("lines")
while True:
    open("/tmp/ask").read()
    with open("/tmp/answer", "w") as answer:
        print("witness", os.getpid(), secret, lines.readline().decode(), file=answer)
"""
ASK = "echo > /tmp/ask; cat /tmp/answer"


class Shell:
    """A user's shell, which knows only PERDURE_HOME and a model."""

    def __init__(self, env, logs):
        self.env = env
        self.prefix = []
        self.dev = Process("perdure dev", log=logs / "dev.log", env=self.env, ready_text="Ready.")

    async def start_dev(self):
        self.dev.command = [*self.prefix, *PERDURE, "dev", APP]
        await self.dev.start()
        return (await self.perdure("env", "--json")).json()

    async def perdure(self, *arguments):
        return await run_command([*PERDURE, *arguments], self.env, 120)

    async def temporal(self, stack, *arguments):
        program = await programs.find_temporal(Settings().cache)
        done = await run_command([program, "workflow", *arguments], self.env | stack, 120)
        assert done.code == 0, done.stderr
        return done

    async def inbox(self):
        return (await self.perdure("inbox", "--json")).json()


@pytest.fixture
def shell(newcomer, model, tmp_path):
    shell = Shell(newcomer | model.env, tmp_path)
    yield shell
    shell.dev.kill()
    print(shell.dev.output())


def witness(text):
    return text[text.index("witness") :].split()[1:4]


async def test_a_vm_sleeps_through_the_death_of_the_whole_stack(shell, model):
    start = f"mkfifo /tmp/ask /tmp/answer; python3 witness.py & {ASK}"
    turns = {
        "before": [
            reply.call("write_file", path="witness.py", content=WITNESS),
            reply.call("shell", command=start),
        ],
        "after": [reply.call("shell", command=ASK)],
    }
    heard = {}

    def script(request):
        if request.turn < len(turns[request.agent]):
            return turns[request.agent][request.turn]
        heard[request.agent] = witness(request.results[0])
        return "Done."

    model.script = script
    stack = await shell.start_dev()
    run = ("--type", "sleeper", "--task-queue", "perdure", "--input", '{"text": "hi"}')
    await shell.temporal(stack, "start", "-w", "nap", *run)
    (request,) = await eventually(shell.inbox, timeout=600, interval=0.5)
    assert vmms(shell.env["PERDURE_HOME"]) == []

    family = process_tree(shell.dev.pid)
    shell.dev.kill()
    await eventually(lambda: not alive(family))
    assert (await shell.perdure("env", "--json")).code != 0

    Path(shell.env["PERDURE_HOME"], "stack.json").write_text("What a dead stack left is never read.")
    stack = await shell.start_dev()
    assert [each["id"] for each in await shell.inbox()] == [request["id"]]
    assert vmms(shell.env["PERDURE_HOME"]) == []
    decision = json.dumps({"id": request["id"], "by": "finance"})
    await shell.temporal(stack, "signal", "-w", "nap", "--name", "approve", "--input", decision)
    await shell.temporal(stack, "result", "-w", "nap")

    pid, secret, line = heard["before"]
    assert line == "first"
    assert heard["after"] == [pid, secret, "second"]
    assert (await shell.perdure("show", "nap", "--json")).json()["status"] == "completed"
    assert len(model.requests) == 5


async def test_dev_avoids_busy_ports_keeps_its_runs_and_leaves_no_process(shell):
    if os.geteuid() == 0:
        # The other tests cover root. This is an ordinary account, with no capability, that can still read
        # root's Python and checkout.
        shell.prefix = ["unshare", "--map-user=1000", "--map-group=1000"]
    busy = []
    with contextlib.ExitStack() as taken:
        for port in USUAL_PORTS.values():
            # A port that another stack holds may be let go at any moment, so only ours count.
            with contextlib.suppress(OSError):
                taken.enter_context(socket.create_server(("127.0.0.1", port)))
                busy.append(port)
        stack = await shell.start_dev()
    addresses = [
        f"//{stack['TEMPORAL_ADDRESS']}",
        stack["PERDURE_DATABASE_URL"],
        stack["PERDURE_TEMPORAL_UI_URL"],
        stack["PERDURE_API_URL"],
    ]
    for address in map(urlsplit, addresses):
        assert address.hostname == "127.0.0.1"
        assert address.port not in busy

    run, second = await asyncio.gather(
        shell.perdure("start", "shout", "--id", "kept", "--input", '{"text": "hi"}', "--wait"),
        shell.perdure("dev", APP),
    )
    assert run.code == 0, run.stderr
    assert (second.code, "already running" in second.stderr) == (2, True)

    family = process_tree(shell.dev.pid)
    shell.dev.send(signal.SIGTERM)
    assert await shell.dev.wait() == 0
    assert alive(family) == []

    assert await shell.start_dev() == stack
    assert (await shell.perdure("show", "kept", "--json")).json()["result"] == "HI"

    family = process_tree(shell.dev.pid)
    shell.dev.send(signal.SIGKILL)
    await eventually(lambda: not alive(family))
    gone = await shell.perdure("env", "--json")
    assert (gone.code, gone.stdout) == (2, "")


async def test_nobody_can_take_the_port_of_the_api_while_it_starts_or_restarts(shell):
    identity = Path(shell.env["PERDURE_HOME"], "dev/identity.json")
    starting = asyncio.create_task(shell.start_dev())
    port = await eventually(
        lambda: identity.exists() and json.loads(identity.read_bytes())["ports"].get("api"), timeout=120
    )
    free_at_start = claims.is_free(port)
    stack = await starting
    assert (stack["PERDURE_API_URL"], free_at_start) == (f"http://127.0.0.1:{port}", False)

    (api,) = (pid for pid in process_tree(shell.dev.pid) if b"\0serve\0" in command_line(pid))
    os.kill(api, signal.SIGKILL)
    await eventually(lambda: not alive([api]))
    assert not claims.is_free(port)

    bearer = {"Authorization": f"Bearer {stack['PERDURE_API_TOKEN']}"}
    request = urllib.request.Request(f"{stack['PERDURE_API_URL']}/v1/runs", headers=bearer)
    with await asyncio.to_thread(urllib.request.urlopen, request, timeout=120) as answer:
        assert answer.status == 200
    assert "The API ended" in shell.dev.output()
