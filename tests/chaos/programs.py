"""A drill: programs send requests, half of which need approval, while every process is killed at random.

`make chaos-programs` runs it. CHAOS_SEED and CHAOS_REQUESTS change it.
"""

import asyncio
import os
import random
import re
import time
from collections import Counter
from contextlib import suppress

import pytest

from perdure import Allow, Command, Conflict, Pipeline, Sandbox, Unavailable
from tests.bank import Bank
from tests.sandboxing import kill_vmms

SEED, REQUESTS = int(os.environ.get("CHAOS_SEED", 1)), int(os.environ.get("CHAOS_REQUESTS", 50))
BANK = os.environ.get("CHAOS_BANK", "localhost")
# A program that runs a line again makes another body, so a repeat can't pass for a retry.
PROGRAM = f"""
for number in $(seq {REQUESTS}); do
    body="$(cat /inputs/input.txt) $number $(cat /proc/sys/kernel/random/uuid)"
    echo "$body => $(curl -sS --max-time 60 -d "$body" http://{BANK}/echo 2>&1 | tr -d '\\n')"
done
"""


def is_gated(body):
    return int(body.split()[1]) % 2 == 0


SANDBOX = Sandbox(allow=[Allow(BANK, methods=["POST"], approval=is_gated)])
PIPELINE = Pipeline("p", input=str, steps=[Command("send", PROGRAM, sandbox=SANDBOX, checkpoint_every=2)])


@pytest.mark.timeout(0)
async def test_each_request_is_sent_once_and_only_with_its_approval(harness, client, tmp_path):
    chance, approved, unapproved, struck = random.Random(SEED), set(), [], Counter()

    def echo(request):
        if is_gated(body := request.body.decode()) and body not in approved:
            unapproved.append(body)
        # So that some kills come while a request is under way.
        time.sleep(chance.uniform(0, 1))
        request.answer(b"got " + request.body)

    async def approve():
        while True:
            with suppress(Unavailable, Conflict):
                for request in await client.inbox():
                    if request.kind == "approval":
                        approved.add(request.arguments["body"])
                        await client.approve(request.id)
            await asyncio.sleep(0.2)

    async def strike(processes):
        while True:
            await asyncio.sleep(chance.uniform(0.5, 5))
            struck[name := chance.choice([*processes, "vm-1", "vm-2", "vmm", "vmm"])] += 1
            if name == "vmm":
                with suppress(ProcessLookupError):
                    kill_vmms(harness)
            else:
                await processes[name].restart()

    async def result(run):
        while True:
            with suppress(Unavailable):
                return await run.result()

    with Bank() as bank:
        bank.pages["/echo"] = echo
        processes = {
            "postgres": harness.stack.postgres,
            "temporal": harness.stack.temporal,
            "agent": await harness.worker(__file__, env={"CHAOS_BANK": bank.host}),
        }
        for name in ("vm-1", "vm-2"):
            processes[name] = await harness.vmhost(env={"PERDURE_VM_FOLDER": str(harness.stack.home / name)})
        runs = [await client.start("p", name) for name in "ab"]
        async with asyncio.TaskGroup() as tasks:
            busy = [tasks.create_task(work) for work in (approve(), strike(processes))]
            lines = "".join([await result(run) for run in runs]).splitlines()
            for task in busy:
                task.cancel()
    for process in processes.values():
        await process.restart()
    answers = dict(line.split(" => ") for line in lines)
    doubts = [request for request in await client.inbox() if request.kind == "in_doubt"]
    unanswered = {body: answer for body, answer in answers.items() if answer != f"got {body}"}
    print(f"{len(lines)} requests, {len(bank.paid)} received, {len(doubts)} in doubt. Kills: {dict(struck)}")
    assert len(lines) == 2 * REQUESTS and not unapproved
    assert len(bank.paid) == len(set(bank.paid)) and set(bank.paid) <= answers.keys()
    # Any other that had no reply was not sent, and its program was told so.
    for body in unanswered.keys() - {request.arguments["body"] for request in doubts}:
        print(body, unanswered[body])
        assert body not in bank.paid and re.search("not sent|did not reach", unanswered[body])
    assert [(await run.audit()).faults for run in runs] == [[], []]
