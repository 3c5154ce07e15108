"""Bad input gets a prompt error that names the cause, from Perdure's CLI and from Temporal's."""

import json
import socket
from pathlib import Path

import pytest

from perdure.testing import eventually

APP = Path(__file__).with_name("cli_app.py")


def assert_refused(done, *causes):
    assert (done.code, done.stdout) == (2, ""), done
    assert done.stderr.startswith("Error: ") and done.stderr.count("\n") == 1, done.stderr
    for cause in causes:
        assert cause in done.stderr


@pytest.fixture
def closed_port():
    """A port that is ours, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


async def test_perdure_refuses_a_bad_start_and_leaves_its_id_free(harness):
    run = harness.unique("run")
    async with harness.serve(APP):
        for pipeline, given, causes in [
            ("shout", '{"text": ', ["--input is not valid JSON", "column 10"]),
            ("shout", "{}", ["text", "required"]),
            ("shuot", '{"text": "hi"}', ["shuot", "shout"]),
        ]:
            assert_refused(await harness.cli("start", pipeline, "--id", run, "--input", given), *causes)
        good = await harness.cli(
            "start", "shout", "--id", run, "--input", '{"text": "hi"}', "--wait", "--json"
        )
        assert good.json()["result"] == "HI"
        other = await harness.cli("start", "shout", "--id", run, "--input", '{"text": "other"}')
        assert_refused(other, run, "input")


async def test_an_unknown_run_or_request_is_named(harness):
    assert_refused(await harness.cli("show", "no-such-run"), "no-such-run")
    assert_refused(await harness.cli("approve", "no-such-request"), "no-such-request")


@pytest.mark.parametrize("command", ["worker", "dev"])
async def test_an_app_that_fails_to_import_says_where_and_why(harness, tmp_path, command):
    app = tmp_path / "broken.py"
    app.write_text("import json\nimport no_such_package\n")
    assert_refused(await harness.cli(command, app), "broken.py, line 2", "no_such_package")


async def test_an_unreachable_server_is_named_without_its_password(harness, closed_port):
    address = f"127.0.0.1:{closed_port}"
    no_temporal = await harness.cli("worker", APP, env={"TEMPORAL_ADDRESS": address}, timeout=60)
    assert_refused(no_temporal, "Temporal", address)
    no_database = await harness.cli(
        "runs", env={"PERDURE_DATABASE_URL": f"postgresql://u:s3cret@{address}/d"}
    )
    assert_refused(no_database, "PostgreSQL", address)
    assert "s3cret" not in no_database.stderr


async def test_with_no_stack_a_command_says_how_to_start_one(harness, tmp_path):
    nowhere = {"PERDURE_HOME": str(tmp_path), "PERDURE_DATABASE_URL": "", "TEMPORAL_ADDRESS": ""}
    assert_refused(await harness.cli("inbox", env=nowhere), "perdure dev")
    assert_refused(await harness.cli("env", "--json", env=nowhere), "perdure dev")


async def test_temporal_reports_why_a_start_failed(harness):
    async with harness.serve(APP):
        for number, (pipeline, given, causes) in enumerate(
            [
                ("shout", ["--input", '{"text": '], ["JSON"]),
                ("shout", ["--input", "{", "--input-meta", "encoding=text"], ["can't be read"]),
                ("shout", ["--input", "{}"], ["text", "required"]),
                ("shout", [], ["input"]),
                ("shuot", ["--input", '{"text": "hi"}'], ["shuot", "shout"]),
            ]
        ):
            where = ("--task-queue", harness.task_queue, "-w", harness.unique(f"run{number}"))
            done = await harness.temporal(
                "workflow", "execute", *where, "--type", pipeline, *given, timeout=60
            )
            assert done.code != 0
            report = (done.stdout + done.stderr).split("Results:")[-1]
            assert all(cause in report for cause in causes), report


async def test_a_bad_signal_shows_in_the_status_query_and_the_run_goes_on_waiting(harness):
    run = harness.unique("run")

    async def workflow(command, *arguments):
        return await harness.temporal("workflow", command, "-w", run, *arguments, "--output", "json")

    async def status(part, count):
        (report,) = (await workflow("query", "--type", "status")).json()["queryResult"]
        return len(report[part] or []) == count and report

    async with harness.serve(APP):
        await workflow("start", "--task-queue", harness.task_queue, "--type", "gated", "-i", '{"text": "hi"}')
        (request,) = (await eventually(lambda: status("requests", 1)))["requests"]
        bad = [
            ("approve", {"id": "no-such-request"}, "no-such-request"),
            ("approve", {"by": "finance"}, "id: Field required"),
            ("aprove", {"id": request["id"]}, "approve"),
        ]
        for name, body, _ in bad:
            await workflow("signal", "--name", name, "--input", json.dumps(body))
        report = await eventually(lambda: status("refused", len(bad)))
        for refusal, (_, _, cause) in zip(report["refused"], bad, strict=True):
            assert cause in refusal["reason"]
        assert (report["status"], report["requests"]) == ("waiting", [request])

        await workflow("signal", "--name", "approve", "--input", json.dumps({"id": request["id"]}))
        assert (await workflow("result")).json()["result"] == "HI"
