"""The embedded Temporal and PostgreSQL. `perdure dev` as a whole is in tests/acceptance/test_dev.py."""

import asyncio
import os
import signal
import stat
import sys
from pathlib import Path

import asyncpg
import pytest
from temporalio.client import Client

from perdure.errors import SetupError
from perdure.testing import eventually
from perdure.workers.devstack import Process, Stack, programs
from perdure.workers.devstack.process import process_tree
from perdure.workers.devstack.stack import published
from tests.processes import alive, state


async def query(url, statement):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(statement)
    finally:
        await connection.close()


async def test_the_worker_role_owns_nothing_and_the_owner_is_no_superuser(stack):
    worker = stack.env["PERDURE_DATABASE_URL"]
    owned = "SELECT count(*) FROM pg_class WHERE relowner = current_user::regrole"
    assert await query(worker, owned) == 0
    assert await query(stack.owner_url, owned) > 0
    for url in (worker, stack.owner_url):
        powers = "SELECT rolsuper OR rolbypassrls OR rolcreaterole FROM pg_roles WHERE rolname = current_user"
        assert await query(url, powers) is False


async def test_postgres_syncs_listens_on_loopback_and_wants_its_password(stack):
    assert await query(stack.owner_url, "SHOW fsync") == "on"
    assert await query(stack.owner_url, "SHOW listen_addresses") == "127.0.0.1"
    with pytest.raises(asyncpg.InvalidPasswordError):
        await query(f"postgresql://perdure_worker:wrong@127.0.0.1:{stack.postgres.port}/perdure", "SELECT 1")
    for secret in (stack.home / "stack.json", stack.folder / "identity.json"):
        assert stat.S_IMODE(secret.stat().st_mode) == 0o600


async def test_a_second_stack_in_one_home_is_refused_and_harms_nothing(stack):
    with pytest.raises(SetupError, match="already running"):
        await Stack(stack.home, stack.cache).start()
    assert published(stack.home) == stack.env


async def test_each_service_keeps_its_data_through_a_freeze_and_a_kill(stack, tmp_path):
    tmp_path.chmod(0o700)
    async with Stack(tmp_path / "a home", stack.cache, usual_ports=False) as own:
        await query(own.owner_url, "CREATE TABLE kept AS SELECT 7")
        temporal = await Client.connect(own.temporal.address)
        await temporal.start_workflow("kept", id="kept", task_queue="nobody")
        for service in (own.temporal, own.postgres):
            service.freeze()
            family = process_tree(service.pid)
            await eventually(lambda family=family: all(state(pid) in "TZ" for pid in family))
            await service.restart()
            assert not alive(family)
        assert await query(own.owner_url, "TABLE kept") == 7
        temporal = await Client.connect(own.temporal.address)
        assert (await temporal.get_workflow_handle("kept").describe()).workflow_type == "kept"
    assert published(own.home) is None


PARENT = """
import asyncio, sys
from pathlib import Path
from perdure.workers.devstack import Process

command = ["sh", "-c", "setsid sh -c 'echo up; exec sleep 600' & wait"]
child = Process("child", command, log=Path(sys.argv[1]), ready_text="up")
asyncio.run(child.start())
child.freeze()
print("frozen", flush=True)
asyncio.run(asyncio.sleep(600))
"""


async def test_frozen_children_in_other_sessions_end_with_a_killed_parent(tmp_path):
    command = [sys.executable, "-c", PARENT, tmp_path / "child.log"]
    parent = Process("parent", command, log=tmp_path / "parent.log", ready_text="frozen")
    await parent.start()
    family = process_tree(parent.pid)
    assert len(family) == 4
    os.kill(parent.pid, signal.SIGKILL)
    await eventually(lambda: not alive(family))
    parent.kill()


async def test_a_process_that_fails_to_start_says_why(tmp_path):
    broken = Process("it", ["sh", "-c", "echo no disk; exit 1"], log=tmp_path / "log", ready_text="up")
    with pytest.raises(SetupError, match="it did not start: no disk"):
        await broken.start()


async def test_a_program_is_installed_once_and_a_broken_install_is_redone(tmp_path, monkeypatch):
    downloads = []

    async def download(packages, prefix, cache):
        assert not prefix.exists()
        downloads.append(packages)
        (prefix / "bin").mkdir(parents=True)
        await asyncio.sleep(0.05)
        if len(downloads) == 1:
            raise SetupError("cut off")

    monkeypatch.setattr(programs, "_download", download)
    with pytest.raises(SetupError):
        await programs.install(["tool"], tmp_path)
    found = await asyncio.gather(*(programs.find_program("no-such-tool", "tool", tmp_path) for _ in range(3)))
    assert set(found) == {Path(tmp_path, "programs/tool/bin/no-such-tool")}
    assert len(downloads) == 2
