"""The main job: a VM sleeps through an approval, and Temporal's own CLI wakes it where it was."""

import json
import os

from perdure import Agent, Call, Pipeline, Sandbox, tool
from perdure.testing import reply
from tests.processes import vmms
from tests.vmhost.sandbox import PATIENCE
from tests.waiting import entries, open_request

# It keeps a random number in memory alone, and reads on through a file that no longer has a name.
KEEPER = """
import os, secrets
secret = secrets.token_hex(8)
with open("/tmp/letters", "w") as letters:
    letters.write("abcdef")
held = os.open("/tmp/letters", os.O_RDONLY)
os.unlink("/tmp/letters")
while True:
    with open("/tmp/ask", "w") as answer:
        answer.write(f"{os.getpid()} {secret} {os.read(held, 2).decode()}")
    open("/tmp/again").read()
"""
START = "mkfifo /tmp/ask /tmp/again; setsid python3 keeper.py >/dev/null 2>&1 & cat /tmp/ask"
ASK = "echo > /tmp/again; cat /tmp/ask"


async def test_an_approval_wakes_the_vm_where_it_was(harness, client, model):
    paid, running = [], []

    @tool(effect="once", approval=True)
    def pay(call: Call, cents: int) -> str:
        paid.append(cents)
        return "paid"

    def script(request):
        if request.turn == 2:
            running.extend(vmms(harness.stack.home))
        replies = [
            reply.call("write_file", path="keeper.py", content=KEEPER),
            reply.call("shell", command=START),
            reply.call("pay", cents=500),
            reply.call("shell", command=ASK),
        ]
        results = [message["content"] for message in request.messages if message["role"] == "tool"]
        return replies[request.turn] if request.turn < len(replies) else reply.json(results)

    model.script = script
    sandbox = Sandbox(timeout=120 * PATIENCE)
    pipeline = Pipeline("sleeper", steps=[Agent("agent", tools=[pay], sandbox=sandbox, writes=list[str])])
    run = client.run(harness.unique("po"))
    await harness.vmhost()
    async with harness.serve(pipeline):
        queue = ("--task-queue", harness.task_queue)
        started = await harness.temporal(
            "workflow", "start", *queue, "--type", "sleeper", "-w", run.id, "--input", "{}"
        )
        assert started.code == 0, started.stderr
        request = await open_request(run, timeout=600 * PATIENCE)
        assert [machine.tier for machine in await client.vms() if machine.run == run.id] == ["warm"]
        # A worker inside an emulated host has its processes there, out of this test's sight.
        if not os.environ.get("PERDURE_TEST_EMULATED"):
            assert (len(running), vmms(harness.stack.home)) == (1, [])
        assert (list(request.workspaces), paid) == (["agent"], [])

        body = json.dumps({"id": request.id, "by": "finance"})
        signalled = await harness.temporal(
            "workflow", "signal", "-w", run.id, "--name", "approve", "--input", body
        )
        assert signalled.code == 0, signalled.stderr
        _, before, _, after = await run.result(300 * PATIENCE)

    pid, secret, letters = before.split()
    assert (letters, after.split()) == ("ab", [pid, secret, "cd"])
    assert paid == [500]
    assert [entry.facts["tier"] for entry in await entries(run, "woken")] == ["warm"]
