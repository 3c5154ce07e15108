"""Each command, on the real stack. What the client itself promises is tested with the client."""

import asyncio
import json
import signal
from pathlib import Path

import pytest

from perdure import Agent, Approval, Call, File, Pipeline, ToolError, Wait, step, tool
from perdure.testing import eventually, reply
from perdure.workers import cli
from perdure.workers.devstack.postgres import OWNER, WORKER
from tests.waiting import heartbeats_again

APP = Path(__file__).with_name("cli_app.py")
HOSTILE = "[red]café[/red] \x1b[2J"


@pytest.fixture
def perdure(harness, capsys):
    """Runs a command in this process, which saves a second on each, and gives its output."""

    async def run(*arguments):
        capsys.readouterr()
        code = await asyncio.to_thread(cli.app, list(map(str, arguments)), standalone_mode=False)
        assert not code
        output = capsys.readouterr().out
        assert "\x1b" not in output
        return json.loads(output) if "--json" in arguments else output

    return run


async def open_request(perdure, run, *options):
    async def requests():
        return [each for each in await perdure("inbox", "--json", *options) if each["run"] == run]

    (request,) = await eventually(requests)
    return request


async def test_a_run_is_inspected_steered_approved_and_forked(harness, model, perdure):
    paid = []

    @tool(effect="idempotent", approval=True)
    def pay(memo: str) -> str:
        """Pay."""
        paid.append(memo)
        return "paid"

    pipeline = Pipeline(
        "buy", input=str, steps=[Agent("buyer", tools=[pay]), Wait("delivery", event=int)], output="buyer"
    )
    model.script = [reply.call("pay", memo=HOSTILE), HOSTILE]
    run = harness.unique("po")
    async with harness.serve(pipeline):
        await perdure("start", "buy", "--id", run, "--input", json.dumps(HOSTILE))
        request = await open_request(perdure, run)
        assert (request["kind"], request["tool"], request["arguments"]) == (
            "approval",
            "pay",
            {"memo": HOSTILE},
        )
        for command in (["inbox"], ["inbox", request["id"]], ["show", run], ["state", run], ["ledger", run]):
            assert "[red]café[/red]" in await perdure(*command)
        assert "[red]café[/red]" in await perdure("context", run, "buyer")
        assert run in await perdure("runs", "--status", "waiting")
        assert "buy" in await perdure("pipelines")

        rule = await perdure("constrain", run, "Be brief.", "--json")
        await perdure("waive", run, rule["id"], "--satisfied")
        assert "satisfied" in await perdure("constraints", run)
        await perdure("rebuild", run, "buyer")

        assert (await perdure("approve", request["id"], "--by", "finance", "--json"))["recorded"]
        assert (await perdure("event", run, "delivery", "--value", "1", "--json"))["recorded"]
        assert (await perdure("wait", run, "--json"))["result"] == HOSTILE
        assert "finance" in await perdure("why", run, "buyer")
        assert "happened" in await perdure("effects", run)
        assert "the step buyer" in await perdure("checkpoints", run)
        assert await perdure("state", run, "--at", 0, "--json") == {}
        entries = await perdure("ledger", run, "--json")
        assert len((await perdure("ledger", run, "--follow")).splitlines()) == len(entries)

        fork = harness.unique("fork")
        await perdure("fork", run, "--id", fork, "--set", 'buyer="corrected"')
        assert (await perdure("state", fork, "--json"))["buyer"]["value"] == "corrected"

        standing = await perdure("rollback", run, "--to", "buyer", "--json")
        assert [(effect["tool"], effect["status"]) for effect in standing] == [("pay", "happened")]
        assert "still stand" in await perdure("show", run)
        await perdure("cancel", run)
        cancelled = await harness.cli("wait", run)
        assert (cancelled.code, "cancelled" in cancelled.stderr) == (1, True)
    assert paid == [HOSTILE]


async def test_a_failed_run_is_retried_resolved_and_rejected_for_a_tenant(harness, perdure, tmp_path):
    errors = [ToolError("The printer is off.")]

    @step
    def report(call: Call) -> File:
        if errors:
            raise errors.pop()
        return call.save("report.bin", b"\x00\xff")

    @step(effect="once")
    def post() -> int:
        raise ConnectionError("The line went dead.")

    pipeline = Pipeline("mail", steps=[report, post, Approval("close", over=["post"])])
    tenant = ("--tenant", harness.unique("acme"))
    async with harness.serve(pipeline):
        failed = await harness.cli("start", "mail", "--id", "one", "--wait", *tenant)
        assert (failed.code, "The printer is off." in failed.stderr) == (1, True)
        await perdure("retry", "one", *tenant)
        doubt = await open_request(perdure, "one", *tenant)
        assert f"perdure resolve {doubt['id']} --retry --tenant" in await perdure("show", "one", *tenant)
        await perdure("resolve", doubt["id"], "--happened", "7", *tenant)
        close = await open_request(perdure, "one", *tenant)
        assert close["arguments"] == {"post": 7}
        await perdure("reject", close["id"], "--reason", "Too late.", *tenant)
        rejected = await harness.cli("wait", "one", "--json", *tenant)
        assert (rejected.code, json.loads(rejected.stdout)["status"]) == (1, "rejected")
    saved = (await perdure("state", "one", "--json", *tenant))["report"]["value"]
    await perdure("file", "one", saved["sha256"], "--output", tmp_path / "report", *tenant)
    assert (tmp_path / "report").read_bytes() == b"\x00\xff"
    assert [run["id"] for run in await perdure("runs", "--json", *tenant)] == ["one"]
    assert await perdure("vm", *tenant) == "No VMs.\n"


async def test_migrate_prepares_a_database_that_doctor_had_refused(harness, stack, perdure):
    name = harness.unique("fresh")
    await stack.postgres.create_database(name)
    env = {"PERDURE_DATABASE_URL": stack.postgres.url(WORKER, name)}
    before = await harness.cli("doctor", "--json", env=env)
    (failure,) = [finding for finding in json.loads(before.stdout) if not finding["ok"]]
    assert (before.code, failure["name"], "perdure migrate" in failure["detail"]) == (1, "PostgreSQL", True)

    migrated = await harness.cli(
        "migrate", env=env | {"PERDURE_MIGRATE_URL": stack.postgres.url(OWNER, name)}
    )
    assert "Applied migrations: 1" in migrated.stdout, migrated
    after = await harness.cli("doctor", env=env)
    assert after.code == 0, after


async def test_a_worker_finishes_its_call_before_it_obeys_sigterm(harness, client, model):
    worker = await harness.worker(APP)

    async def slow(request):
        worker.send(signal.SIGTERM)
        await eventually(lambda: "Stopping" in worker.output())
        await heartbeats_again(harness, request.run)
        return "Drained."

    model.script = slow
    run = await client.start("chat", {"text": "hi"}, id=harness.unique("chat"))
    await eventually(lambda: not worker.running)
    assert worker.returncode == 0
    assert (await run.state())["talker"].value == "Drained."
