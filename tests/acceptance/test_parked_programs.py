"""Programs that know nothing of Perdure wait for an approval in mid-command, here and on Firecracker."""

import asyncio
import shutil
import time

import pytest

from perdure import Allow, Command, Pipeline, Sandbox
from perdure.examples.coding import git_server, project
from perdure.vmhost import Spec
from perdure.workers.cli import building
from tests.bank import Bank
from tests.vmhost.outside import PUBLIC_CA
from tests.waiting import open_request

PATIENCE = 900


@pytest.fixture
def start_vm_worker(harness, tmp_path):
    return lambda name, ports: harness.vmhost(env={"PERDURE_VM_FOLDER": str(tmp_path / name)})


async def test_programs_wait_a_minute_through_the_death_of_their_host(
    start_vm_worker, harness, client, tmp_path, monkeypatch
):
    (tmp_path / "public.pem").write_text(PUBLIC_CA.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "public.pem"))
    await building.prepare(harness.settings, Spec(packages=("git",)))
    with Bank() as plain, Bank(tls=True) as secure, git_server.serve(tmp_path / "origins") as server:
        project.create(tmp_path / "repo", server)
        origin, ports = (
            project.origin(tmp_path / "repo", server),
            (plain.port, secure.port, server.server_port),
        )
        sandbox = Sandbox(
            packages=["git"],
            files={".": tmp_path / "repo"},
            allow=[Allow(each.host, methods=["POST"], approval=True) for each in (plain, secure, server)],
        )
        programs = {
            "http": plain.pay("cents=5"),
            "https": secure.pay("cents=6"),
            "git": "git commit -qm More --allow-empty && timeout 50 git push origin main",
        }
        pipelines = [
            Pipeline(name, steps=[Command(name, run, sandbox=sandbox)]) for name, run in programs.items()
        ]
        async with harness.serve(*pipelines):
            first, waiting = await start_vm_worker("first", ports), {}
            # One at a time, so that the programs' time limits are not spent on each other.
            for name in programs:
                run = await client.start(name)
                waiting[name] = run, await open_request(run, timeout=PATIENCE)
            assert [(request.tool, request.arguments["url"]) for _, request in waiting.values()] == [
                ("HTTP POST", f"{plain.url}/pay"),
                ("HTTP POST", f"{secure.url}/pay"),
                ("HTTP POST", f"http://{server.host}/repo.git/git-receive-pack"),
            ]
            ours = [run.id for run, _ in waiting.values()]
            assert [each.tier for each in await client.vms() if each.run in ours] == ["warm"] * 3
            first.kill()
            killed = time.monotonic()
            shutil.rmtree(tmp_path / "first")
            await start_vm_worker("second", ports)
            await asyncio.sleep(killed + 60 - time.monotonic())
            assert not (plain.seen or secure.seen or server.pushes)
            printed = {}
            for name, (run, request) in waiting.items():
                await client.approve(request.id)
                printed[name] = await run.result(PATIENCE)
                assert [effect.status for effect in await run.effects()] == ["happened"]
                assert not (await run.audit()).faults
    assert printed["http"] == printed["https"] == "receipt 1" and "main -> main" in printed["git"]
    assert (plain.paid, secure.paid, len(server.pushes)) == (["cents=5"], ["cents=6"], 1)
    assert git_server.git("-C", origin, "log", "-1", "--format=%s") == b"More\n"
