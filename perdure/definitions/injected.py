"""What Perdure hands to user code beside its arguments: `Call` to tools and steps, `Evidence` to checks."""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Protocol

from perdure.definitions.files import File
from perdure.errors import SetupError, ToolError


class Services(Protocol):
    """What a worker provides so that the methods of `Call` can work."""

    def secret(self, name: str) -> str | None: ...
    async def save_progress(self, value: Any) -> None: ...
    async def read_file(self, file: File) -> bytes: ...
    async def save_file(self, path: str, data: bytes) -> File: ...
    def start(self, work: Awaitable[Any]) -> Any:
        """Return a task that does `work` or, if called from a sync tool's thread, wait for its result."""


@dataclass(frozen=True)
class Later:
    """Return this from a tool or step that starts a long job, whose result will arrive as an event.

    Hand `call.key` to whoever will report back. They send the result with `run.send(key, result)`, and the
    run sleeps until then. If `timeout` passes first, an `idempotent` or `once` call is in doubt, and any
    other call has failed.
    """

    timeout: float | timedelta | None = None


@dataclass(frozen=True)
class Call:
    """The current call of a tool or step. Perdure passes it to any parameter that has this type.

    - `key`: an idempotency key, which is the same on every attempt at this call.
    - `run`, `tenant`: the id of the run, and the name of its tenant.
    - `attempt`: the number of this attempt, from 1.
    - `resources`: what the app's `lifespan` yielded.
    - `resumed`: the last value that an earlier attempt gave to `checkpoint`, or `None`.

    In async code, await `checkpoint`, `read` and `save`. In sync code, just call them. A unit test can make
    its own `Call(key="test")`, which has no secrets, progress or files.
    """

    key: str
    run: str = ""
    tenant: str = "default"
    attempt: int = 1
    resources: Any = None
    resumed: Any = None
    _services: Services | None = field(default=None, repr=False, compare=False)

    @staticmethod
    def current() -> "Call":
        """Return the call that is under way, in a tool of a `Hosted` agent, which has no parameter for it."""
        if (call := current_call.get(None)) is None:
            raise SetupError("Call.current() works only in a tool that a Hosted agent has called.")
        return call

    def secret(self, name: str) -> str:
        """Return the tenant's secret of that name. Raises `ToolError` if the tenant has none."""
        value = self._worker.secret(name)
        if value is None:
            raise ToolError(f"The tenant {self.tenant!r} has no secret named {name!r}.")
        return value

    def checkpoint(self, value: Any) -> Any:
        """Save progress. If the call is attempted again, `resumed` holds the last value saved."""
        return self._worker.start(self._worker.save_progress(value))

    def read(self, file: File) -> Any:
        """Return the bytes of a `File` that an earlier step wrote."""
        return self._worker.start(self._worker.read_file(file))

    def save(self, path: str, data: bytes) -> Any:
        """Store bytes with the run, and return a `File` that can be passed on to later steps."""
        return self._worker.start(self._worker.save_file(path, data))

    @property
    def _worker(self) -> Services:
        if self._services is None:
            raise SetupError("This Call was not made by a worker, so it has no secrets, progress or files.")
        return self._services


current_call: ContextVar[Call] = ContextVar("perdure_call")


@dataclass(frozen=True)
class Observation:
    """The recorded result of one call of a `read` tool or step. `seq` is the number of its ledger entry."""

    tool: str
    arguments: Any
    value: Any
    step: str
    at: datetime
    seq: int


@dataclass(frozen=True)
class Provenance:
    """One write of a partition: which step made it, when, and under which policy label."""

    partition: str
    version: int
    step: str
    at: datetime
    seq: int
    policy: str
    # For each VM, the hash of its /workspace when the version was written.
    workspaces: Mapping[str, str]
    # Whether it was made from a prompt in which something was cut short or left out.
    compressed: bool


@dataclass(frozen=True)
class Evidence:
    """What a run has read and written so far. Perdure passes it to a check's parameter of this type."""

    observations: list[Observation]
    writes: list[Provenance]
    # The pipeline's policy label now. Each write has the label that it was made under.
    policy: str
    # For each VM, the hash of its /workspace now.
    workspaces: Mapping[str, str]

    def observed(self, tool: str | Callable[..., Any], *, at: str | None = None) -> Any:
        """Return the latest result of a `read` tool or step, as JSON. Give the tool itself or its name.

        With `at`, return the latest result from before that partition was written. Raises `LookupError` if
        there is none.
        """
        name = tool if isinstance(tool, str) else tool.__name__
        seen = [each for each in self.observations if each.tool == name]
        if at is not None:
            written = self.written(at).seq
            seen = [each for each in seen if each.seq < written]
        if not seen:
            raise LookupError(f"{name} was not called" + (f" before {at} was written" if at else ""))
        return seen[-1].value

    def written(self, partition: str) -> Provenance:
        """Return the latest write of a partition. Raises `LookupError` if it has not been written."""
        for write in reversed(self.writes):
            if write.partition == partition:
                return write
        raise LookupError(f"{partition} has not been written")

    def workspace_changed_since(self, partition: str) -> bool:
        """Return whether the files of the agent that wrote a partition have changed since it wrote it."""
        then = self.written(partition).workspaces
        return any(self.workspaces.get(name) != content for name, content in then.items())
