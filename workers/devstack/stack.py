"""Temporal and PostgreSQL together, with their data, ports and secrets kept in one home folder."""

import asyncio
import base64
import contextlib
import json
import os
import secrets
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

from perdure.errors import SetupError
from perdure.workers.devstack import claims, programs
from perdure.workers.devstack.postgres import OWNER, ROLES, WORKER, Postgres, major_version
from perdure.workers.devstack.temporal import Temporal

USUAL_PORTS = {"temporal": 7233, "temporal_ui": 8233, "postgres": 5432, "api": 8700}


class Identity(BaseModel):
    """The key, passwords and ports that a stack keeps from one start to the next, in `dev/identity.json`."""

    version: int = 1
    master_key: str = Field(default_factory=lambda: base64.b64encode(secrets.token_bytes(32)).decode())
    passwords: dict[str, str] = Field(default_factory=lambda: {role: secrets.token_hex(16) for role in ROLES})
    ports: dict[str, int] = {}


class Stack:
    """Use it as `async with Stack(home, cache) as stack`. The database is migrated on entry."""

    temporal: Temporal
    postgres: Postgres

    def __init__(
        self, home: Path, cache: Path, *, usual_ports: bool = True, postgres_programs: Path | None = None
    ) -> None:
        self.home = home.absolute()
        self.cache = cache.absolute()
        self.folder = self.home / "dev"
        self.logs = self.folder / "logs"
        self._usual_ports = USUAL_PORTS if usual_ports else {}
        self._postgres_programs = postgres_programs
        self._services: list[Temporal | Postgres] = []
        self._lock: int | None = None

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a worker, a client or Temporal's CLI at this stack."""
        return {
            "TEMPORAL_ADDRESS": self.temporal.address,
            "PERDURE_TEMPORAL_UI_URL": self.temporal.ui_url,
            "PERDURE_DATABASE_URL": self.postgres.url(WORKER),
            "PERDURE_MASTER_KEY": self._identity.master_key,
        }

    @property
    def owner_url(self) -> str:
        """Connects as the role that owns the tables and runs migrations."""
        return self.postgres.url(OWNER)

    async def start(self) -> None:
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            self.logs.mkdir(exist_ok=True)
        except OSError as error:
            raise SetupError(f"Can't use {self.home}: {error.strerror}. Set PERDURE_HOME.") from error
        refusal = f"A dev stack is already running in {self.home}. Stop it, or set another PERDURE_HOME."
        self._lock = await claims.lock(self.folder, 2, refusal)
        try:
            self._unpublish()
            self._identity = self._load_identity()
            self._save_identity()
            # Both are awaited to the end, so that neither is still starting while we clean up.
            outcomes = await asyncio.gather(
                self._start_temporal(), self._start_postgres(), return_exceptions=True
            )
            for outcome in outcomes:
                if outcome is not None:
                    raise outcome
            self._identity.ports.update(
                temporal=self.temporal.port, temporal_ui=self.temporal.ui_port, postgres=self.postgres.port
            )
            self._save_identity()
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        if self._lock is None:
            return
        try:
            self._unpublish()
            await asyncio.gather(*(service.stop() for service in self._services))
        finally:
            self._services = []
            os.close(self._lock)
            self._lock = None

    @contextlib.contextmanager
    def listener(self, name: str) -> Iterator[socket.socket]:
        """A socket for one more service, such as `api`: on the port that it had last time, if possible."""
        with claims.listen(self._preferred_port(name)) as listener:
            self._identity.ports[name] = listener.getsockname()[1]
            self._save_identity()
            yield listener

    def publish(self, extra: Mapping[str, str] | None = None) -> None:
        """Write `stack.json`, by which other commands find the stack. Call it once all is ready."""
        _write_private(self.home / "stack.json", {**self.env, **(extra or {})})

    def _unpublish(self) -> None:
        (self.home / "stack.json").unlink(missing_ok=True)

    def _preferred_port(self, name: str) -> int:
        return self._identity.ports.get(name) or self._usual_ports.get(name) or claims.free_port()

    async def _start_temporal(self) -> None:
        self.temporal = Temporal(
            await programs.find_temporal(self.cache),
            self.folder / "temporal",
            self.logs / "temporal.log",
            self._preferred_port("temporal"),
            self._preferred_port("temporal_ui"),
        )
        self._services.append(self.temporal)
        await self.temporal.start(may_move=True)

    async def _start_postgres(self) -> None:
        data = self.folder / "postgres"
        self.postgres = Postgres(
            self._postgres_programs or await programs.find_postgres(self.cache, major_version(data)),
            data,
            self.logs / "postgres.log",
            self._preferred_port("postgres"),
            self._identity.passwords,
        )
        self._services.append(self.postgres)
        await self.postgres.start(may_move=True)
        await self.postgres.create_database()
        await self._migrate()

    async def _migrate(self) -> None:
        from perdure.store import migrate

        await migrate(self.owner_url, grant_to=WORKER)

    def _load_identity(self) -> Identity:
        path = self.folder / "identity.json"
        if not path.exists() and not (self.folder / "postgres").exists():
            return Identity()
        try:
            return Identity.model_validate_json(path.read_bytes())
        except (OSError, ValidationError) as error:
            raise SetupError(
                f"{path} holds this stack's passwords and key, and is missing or damaged. "
                f"Restore it, or delete {self.folder} to start again with no runs."
            ) from error

    def _save_identity(self) -> None:
        _write_private(self.folder / "identity.json", self._identity.model_dump())


def published(home: Path) -> dict[str, str] | None:
    """The variables of the dev stack in `home`, or None unless a live process holds it and it is ready."""
    try:
        if (descriptor := claims.try_lock(home / "dev")) is not None:
            os.close(descriptor)
            return None
        variables: dict[str, str] = json.loads((home / "stack.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise SetupError(f"Can't use {home}: {error.strerror}. Set PERDURE_HOME.") from error
    return variables


def forget_dead_stack(home: Path) -> None:
    """Remove the `stack.json` of a stack that was killed, so that no setting is taken from it."""
    with contextlib.suppress(OSError):
        if (descriptor := claims.try_lock(home / "dev")) is not None:
            try:
                (home / "stack.json").unlink()
            finally:
                os.close(descriptor)


def _write_private(path: Path, content: Mapping[str, Any]) -> None:
    draft = path.with_suffix(".new")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        json.dump(content, file, indent=2)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
