"""A PostgreSQL server with the two roles that a deployment has: an owner and a worker."""

import asyncio
import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any
from uuid import UUID

import asyncpg

from perdure.errors import SetupError
from perdure.logs import logger
from perdure.workers.devstack import claims
from perdure.workers.devstack.process import Process

DATABASE = "perdure"
ADMIN = "postgres"
OWNER = "perdure_owner"
WORKER = "perdure_worker"
ROLES = (ADMIN, OWNER, WORKER)

_SETTINGS = (
    f"listen_addresses={claims.LOOPBACK}",
    "unix_socket_directories=",
    "max_connections=300",
    # Files in the data folder, so that a SIGKILL leaves nothing in /dev/shm.
    "dynamic_shared_memory_type=mmap",
    "lc_messages=C",
)


def major_version(data: Path) -> int | None:
    """The version of PostgreSQL that wrote `data`, if any has."""
    return int((data / "PG_VERSION").read_text()) if data.exists() else None


class Postgres(Process):
    stop_signal = signal.SIGINT  # PostgreSQL's fast shutdown; SIGTERM waits for every client to leave

    def __init__(self, programs: Path, data: Path, log: Path, port: int, passwords: dict[str, str]) -> None:
        env = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "LC_"))}
        env["LC_ALL"] = "C"
        super().__init__("PostgreSQL", log=log, env=env, ready_text="ready to accept connections")
        self.programs = programs
        self.data = data
        self.port = port
        self._passwords = passwords

    def url(self, role: str = WORKER, database: str = DATABASE) -> str:
        return f"postgresql://{role}:{self._passwords[role]}@{claims.LOOPBACK}:{self.port}/{database}"

    async def start(self, *, may_move: bool = False) -> None:
        """Start the server, making its data the first time. With `may_move`, avoid a busy port."""
        if not self.data.exists():
            await asyncio.to_thread(self._initialize)
        async with claims.data_folder(self.data) as lock:
            # The lock shows that this file is stale. PostgreSQL would believe it if the pid were reused.
            (self.data / "postmaster.pid").unlink(missing_ok=True)
            while True:
                if may_move:
                    self.port = claims.free_port(self.port)
                self.command = [self.programs / "postgres", "-D", _path(self.data, lock), f"-p{self.port}"]
                self.command += [f"--{setting}" for setting in _SETTINGS]
                self._spawn(pass_fds=[lock], **_account(self.data))
                try:
                    return await self._until_ready()
                except SetupError:
                    if not may_move or claims.is_free(self.port):
                        raise
                    logger.info("Another process took port %d, so PostgreSQL tries another.", self.port)

    async def create_database(self, name: str = DATABASE) -> None:
        """Make the roles and an empty database that belongs to the owner, unless they exist."""
        admin = await asyncpg.connect(self.url(ADMIN, "postgres"), ssl=False)
        try:
            for role in (OWNER, WORKER):
                if not await admin.fetchval("SELECT true FROM pg_roles WHERE rolname = $1", role):
                    await _run(admin, "CREATE ROLE %I LOGIN PASSWORD %L", role, self._passwords[role])
            if not await admin.fetchval("SELECT true FROM pg_database WHERE datname = $1", name):
                await _run(admin, "CREATE DATABASE %I OWNER %I", name, OWNER)
        finally:
            await admin.close()

    async def skip_time(self, tenant: str, run: UUID, seconds: float) -> None:
        """Move one run's clock on, for a test. Workers' role may not."""
        admin = await asyncpg.connect(self.url(ADMIN), ssl=False)
        try:
            await admin.execute(
                "UPDATE perdure.runs SET skipped = coalesce(skipped, '0') + make_interval(secs => $3)"
                " WHERE tenant = $1 AND uid = $2",
                *(tenant, run, seconds),
            )
        finally:
            await admin.close()

    def _initialize(self) -> None:
        # Built in another folder and then renamed, so that a kill half way leaves no partial cluster.
        fresh = self.data.with_suffix(".new")
        shutil.rmtree(fresh, ignore_errors=True)
        fresh.mkdir(mode=0o700)
        if os.geteuid() == 0:
            account = _unprivileged_account()
            os.chown(fresh, account.pw_uid, account.pw_gid)
        folder = os.open(fresh, os.O_RDONLY)
        password, writer = os.pipe()
        try:
            os.write(writer, self._passwords[ADMIN].encode() + b"\n")
            os.close(writer)
            if os.geteuid() == 0:
                os.fchown(password, fresh.stat().st_uid, -1)
            command = [str(self.programs / "initdb"), "-D", _path(fresh, folder), "--username", ADMIN]
            command += ["--auth=scram-sha-256", f"--pwfile=/dev/fd/{password}"]
            command += ["--encoding=UTF8", "--locale=C"]
            done = subprocess.run(
                command, capture_output=True, env=self.env, pass_fds=[folder, password], **_account(fresh)
            )
        finally:
            os.close(folder)
            os.close(password)
        if done.returncode:
            raise SetupError(f"initdb failed: {' '.join(done.stderr.decode(errors='replace').split())}")
        fresh.rename(self.data)


async def _run(admin: "asyncpg.Connection[Any]", template: str, first: str, second: str) -> None:
    # These statements take no parameters, so the server quotes the values.
    statement = await admin.fetchval("SELECT format($1, $2::text, $3::text)", template, first, second)
    await admin.execute(statement)


def _unprivileged_account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def _account(data: Path) -> dict[str, Any]:
    """Return Popen's options for a PostgreSQL program. It refuses root, so it runs as the data's owner."""
    if os.geteuid() != 0:
        return {}
    owner = data.stat()
    return {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": [], "cwd": "/"}


def _path(data: Path, descriptor: int) -> str:
    # Another account can't walk down through a private folder such as /root, but it can start from a
    # descriptor that we opened. That way no folder's permissions need to be loosened.
    return f"/proc/self/fd/{descriptor}/." if os.geteuid() == 0 else str(data)
