"""`perdure demo`, with no key and no set-up, and its example as an ordinary app."""

import json
import re
import shlex
import sqlite3
import urllib.request
from contextlib import closing
from pathlib import Path
from urllib.error import HTTPError

import pytest

from perdure.examples.coding.git_server import git
from perdure.examples.procurement.bank import open_bank
from perdure.testing import eventually
from perdure.testing.harness import PERDURE, run_command
from perdure.workers.devstack import Process
from perdure.workers.devstack.process import process_tree
from tests.processes import alive, vmms

APP = Path(__file__).parents[2] / "examples/procurement/app.py"
# The first test to need the VM's image builds it.
PATIENCE = 900


def payments(home):
    with closing(sqlite3.connect(Path(home, "example-bank.db"))) as books:
        return books.execute("SELECT payee, cents FROM payments").fetchall()


async def test_the_demo_pays_once_and_a_stopped_demo_is_picked_up(newcomer, tmp_path):
    home = newcomer["PERDURE_HOME"]
    done = await run_command([*PERDURE, "demo", "--yes"], newcomer, PATIENCE)
    assert done.code == 0, done
    assert "a script plays the model" in done.stderr
    story = [
        "Temporal's UI: http://127.0.0.1:",
        "asleep",
        "approved by",
        "awake in",
        "paid",
        "slept with its VM",
    ]
    assert re.search(".*".join(story), done.stdout, re.DOTALL), done.stdout
    assert payments(home) == [("Example Computers", 434_700)]

    demo = Process("demo", [*PERDURE, "demo"], log=tmp_path / "log", env=newcomer, ready_text="answer here")
    try:
        await demo.start()
        assert vmms(home) == []
        family = process_tree(demo.pid)
        await demo.stop()
        assert (demo.returncode, alive(family), len(payments(home))) == (130, [], 1)

        await demo.start()
        assert "Picking up" in demo.output()
        signal = re.search(r".*workflow signal.*\\\n.*", demo.output())[0]
        sent = await run_command(shlex.split(signal.replace("\\\n", "")), newcomer, 60)
        assert sent.code == 0, sent.stderr
        await eventually(lambda: not demo.running, timeout=120)
        assert demo.returncode == 0
        assert "approved by finance" in demo.output() and "slept with its VM" in demo.output()
        assert len(payments(home)) == 2
    finally:
        demo.kill()
        print(demo.output())


async def test_the_example_halts_for_a_purchase_over_the_limit(harness, client):
    await harness.worker(APP, env={"PERDURE_MODEL": ""})
    run = await client.start("procurement", {"item": "laptops", "quantity": 30}, id=harness.unique("po"))

    async def requests():
        return (await run.show()).requests

    (request,) = await eventually(requests)
    assert (request.kind, request.tool) == ("check_failed", "policy_allows")
    assert await run.effects() == []


def test_the_bank_pays_once_for_a_key_even_after_a_restart(tmp_path):
    def pay(key, cents):
        with open_bank(tmp_path / "example-bank.db") as bank:
            body = json.dumps({"payee": "Zoë", "cents": cents}).encode()
            transfer = urllib.request.Request(f"{bank.url}/payments", body, {"Idempotency-Key": key})
            with urllib.request.urlopen(transfer) as response:
                return json.load(response)["number"]

    assert [pay("a", 5), pay("a", 5), pay("b", 5)] == [1, 1, 2]
    with pytest.raises(HTTPError, match="409"):
        pay("a", 6)
    assert payments(tmp_path) == [("Zoë", 5), ("Zoë", 5)]


async def test_the_coding_demo_is_killed_while_its_push_waits_and_pushes_once(newcomer, tmp_path):
    command = [*PERDURE, "demo", "coding"]
    demo = Process("demo", command, log=tmp_path / "log", env=newcomer)
    origin = Path(newcomer["PERDURE_HOME"], "examples/coding/origins/prices.git")
    try:
        await demo.start()
        await eventually(
            lambda: "answer here" in demo.output() or not demo.running, timeout=PATIENCE, interval=1
        )
        assert re.search(r"with no key.*asleep.*POST \S+/git-receive-pack", demo.output(), re.DOTALL)
        assert not vmms(Path(newcomer["PERDURE_HOME"]))
        assert git("-C", origin, "rev-list", "--count", "main") == b"1\n"
    finally:
        demo.kill()
        print(demo.output())
    done = await run_command([*command, "--yes"], newcomer, PATIENCE)
    story = ["Picking up", "the tests pass", "is on the server", "the git server has seen: 1"]
    assert done.code == 0 and re.search(".*".join(story), done.stdout, re.DOTALL), done
    assert b"+ 50) // 100" in git("-C", origin, "show", "main:prices.py")
