"""What a deployment rests on. No container is started: that needs a Docker engine."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
import typer

from perdure.settings import Settings
from perdure.store.keys import master_key
from perdure.testing import eventually
from perdure.testing.harness import run_command
from perdure.workers import cli
from perdure.workers.devstack.programs import find_program
from tests.waiting import entries, heartbeats_again

ROOT = Path(__file__).parents[2]
DRAINED_APP = """
import time
from pathlib import Path

from perdure import Pipeline, step

@step(effect="once")
def post(input: str) -> str:
    with Path(input, "posted").open("a") as posted:
        posted.write("once")
    while not Path(input, "go").exists():
        time.sleep(0.05)
    return "Posted."

mail = Pipeline("mail", input=str, steps=[post])
"""


async def test_sigterm_lets_an_effect_finish_and_be_recorded(harness, client, tmp_path):
    app, ready = tmp_path / "drained.py", tmp_path / "ready"
    app.write_text(DRAINED_APP)
    worker = await harness.worker(app, "--ready-file", str(ready))
    assert ready.exists()
    run = await client.start("mail", str(tmp_path), id=harness.unique("mail"))
    await eventually((tmp_path / "posted").exists)

    worker.send(signal.SIGTERM)
    await eventually(lambda: not ready.exists())
    await heartbeats_again(harness, run.id)
    assert worker.running
    (tmp_path / "go").touch()
    await eventually(lambda: not worker.running)
    assert worker.returncode == 0
    assert (await run.state())["post"].value == "Posted."

    async with harness.serve(app):
        assert await run.result() == "Posted."
    assert (tmp_path / "posted").read_text() == "once"
    assert not await entries(run, "doubt")


@pytest.fixture
def in_a_copy(tmp_path):
    """Runs a command in a folder with the deployment's files, and with none of this shell's settings."""
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    return lambda *command: run_command(["env", "-C", tmp_path, *command], env, 60)


async def test_compose_needs_secrets_and_publishes_only_on_loopback(in_a_copy, tmp_path):
    compose = await find_program("docker-compose", "docker-compose", Settings().cache)
    refused = await in_a_copy(compose, "config")
    assert (refused.code != 0, "run deploy/secrets.sh" in refused.stderr) == (True, True), refused

    assert (await in_a_copy("sh", "deploy/secrets.sh")).code == 0
    secrets = (tmp_path / ".env").read_text()
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    assert (await in_a_copy("sh", "deploy/secrets.sh")).code == 1
    assert (tmp_path / ".env").read_text() == secrets

    services = (await in_a_copy(compose, "config", "--format", "json")).json()["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert [
        name for name, each in services.items() if each.get("restart") and "healthcheck" not in each
    ] == []
    assert [name for name, each in services.items() if "perdure_owner" in json.dumps(each)] == ["migrate"]
    assert (tmp_path / "certificates").stat().st_mode & 0o077 == 0
    assert "pgvector" in services["postgres"]["image"]
    assert master_key(services["worker"]["environment"]["PERDURE_MASTER_KEY"])
    commands = typer.main.get_command(cli.app).commands
    for name in ("migrate", "worker", "vmhost", "api"):
        command, *arguments = services[name]["command"]
        commands[command].make_context(command, arguments)


async def test_the_namespace_job_can_run_at_every_start(harness, stack):
    env = os.environ | {
        "PATH": f"{stack.temporal.program.parent}:{os.environ['PATH']}",
        "TEMPORAL_NAMESPACE": harness.unique("fresh"),
    }
    for _ in range(2):
        done = await run_command(["sh", ROOT / "deploy/temporal-namespace.sh"], env, 150)
        assert done.code == 0, done
    listed = await harness.temporal("operator", "search-attribute", "list", "-n", env["TEMPORAL_NAMESPACE"])
    assert "PerdureStatus" in listed.stdout and "PerdureLabels" in listed.stdout
