"""A database of one test's own, for what concerns all tenants; and PgBouncer in front of one."""

import os
import shutil
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg

from perdure.store import migrate
from perdure.workers.devstack import Process
from perdure.workers.devstack.claims import LOOPBACK, free_port
from perdure.workers.devstack.postgres import ADMIN, OWNER, WORKER


def set_for_all(harness, monkeypatch, **variables):
    """Set variables for this process, and for those that the harness starts."""
    harness.env |= variables
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


async def use_new_database(harness, monkeypatch, name="own", backup=None):
    """Point the harness at a migrated database that is empty, or restored from `backup`. Returns its name."""
    postgres, name = harness.stack.postgres, harness.unique(name)
    await postgres.create_database(name)
    if backup:
        command = [
            postgres.programs / "psql",
            "--no-psqlrc",
            "--set=ON_ERROR_STOP=1",
            postgres.url(ADMIN, name),
        ]
        subprocess.run(command, input=backup, capture_output=True, check=True)
    await migrate(postgres.url(OWNER, name), grant_to=WORKER)
    set_for_all(harness, monkeypatch, PERDURE_DATABASE_URL=postgres.url(WORKER, name))
    return name


def back_up(harness, name):
    postgres = harness.stack.postgres
    command = [postgres.programs / "pg_dump", postgres.url(ADMIN, name)]
    return subprocess.run(command, capture_output=True, check=True).stdout


async def as_admin(harness, query, *arguments):
    """Run a query on the harness's database, past row-level security."""
    name = urlsplit(harness.settings.database_url).path.lstrip("/")
    url = harness.stack.postgres.url(ADMIN, name)
    connection = await asyncpg.connect(url, server_settings={"search_path": "perdure"})
    try:
        return await connection.fetch(query, *arguments)
    finally:
        await connection.close()


def system_program(name):
    program = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, f"This test needs `{name}`. Its make target installs it."
    return program


@asynccontextmanager
async def pgbouncer(url, mode="transaction", connections=3):
    """Yields the process, and `url` as it is through the pooler."""
    parts, port = urlsplit(url), free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # PgBouncer refuses to run as root, and its other user must read these files.
        folder.chmod(0o755)
        (folder / "users").write_text(f'"{parts.username}" "{parts.password}"\n')
        (folder / "ini").write_text(
            f"[databases]\n* = host={parts.hostname} port={parts.port}\n"
            f"[pgbouncer]\nlisten_addr = {LOOPBACK}\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {folder}/users\n"
            f"pool_mode = {mode}\ndefault_pool_size = {connections}\nmax_client_conn = 200\n"
        )
        command = [system_program("pgbouncer"), *["--user=nobody"] * (os.geteuid() == 0), folder / "ini"]
        process = Process("PgBouncer", command, log=folder / "log", ready_text="process up")
        await process.start()
        try:
            yield process, url.replace(f":{parts.port}/", f":{port}/")
        finally:
            process.kill()
