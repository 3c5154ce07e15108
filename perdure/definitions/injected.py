"""What Perdure hands to user code beside its arguments: `Call` to tools and steps, `Evidence` to checks."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Protocol

from perdure.definitions.files import File
from perdure.errors import SetupError, ToolError


class Services(Protocol):
    """The worker's side of a `Call`."""

    def secret(self, name: str) -> str | None: ...
    async def save_progress(self, value: Any) -> None: ...
    async def read_file(self, file: File) -> bytes: ...
    async def save_file(self, path: str, data: bytes) -> File: ...
    def start(self, work: Awaitable[Any]) -> Any:
        """On the worker's event loop, a task doing `work`; in a sync tool's thread, its result."""


@dataclass(frozen=True)
class Later:
    """Returned by a tool or step whose result arrives as an event named by its `call.key`."""

    timeout: float | timedelta | None = None


@dataclass(frozen=True)
class Call:
    """One call of a tool or step. Await `checkpoint`, `read` and `save` in async code only."""

    key: str
    run: str = ""
    tenant: str = "default"
    attempt: int = 1
    resources: Any = None
    resumed: Any = None
    _services: Services | None = field(default=None, repr=False, compare=False)

    def secret(self, name: str) -> str:
        """The tenant's credential of that name."""
        value = self._worker.secret(name)
        if value is None:
            raise ToolError(f"The tenant {self.tenant!r} has no secret named {name!r}.")
        return value

    def checkpoint(self, value: Any) -> Any:
        """Save progress. If the call is run again, `resumed` holds the last value saved."""
        return self._worker.start(self._worker.save_progress(value))

    def read(self, file: File) -> Any:
        """The bytes of a file that an earlier step wrote."""
        return self._worker.start(self._worker.read_file(file))

    def save(self, path: str, data: bytes) -> Any:
        """Store bytes with the run, and get the `File` that stands for them."""
        return self._worker.start(self._worker.save_file(path, data))

    @property
    def _worker(self) -> Services:
        if self._services is None:
            raise SetupError("This Call was not made by a worker, so it has no secrets, progress or files.")
        return self._services


@dataclass(frozen=True)
class Observation:
    """One result of a `read` tool or step."""

    tool: str
    arguments: Any
    value: Any
    step: str
    at: datetime
    seq: int


@dataclass(frozen=True)
class Provenance:
    """Where a version of a partition came from."""

    partition: str
    version: int
    step: str
    at: datetime
    seq: int
    policy: str
    # VM -> the hash of its /workspace when the version was written.
    workspaces: Mapping[str, str]
    compressed: bool

    @classmethod
    def of(cls, facts: Mapping[str, Any], step: str, at: datetime, seq: int) -> "Provenance":
        workspaces, compressed = dict(facts.get("workspaces", {})), facts.get("compressed", False)
        return cls(
            facts["partition"], facts["version"], step, at, seq, facts["policy"], workspaces, compressed
        )


@dataclass(frozen=True)
class Evidence:
    """The run so far, for a check: its observations, and its writes with the policy each was made under."""

    observations: list[Observation]
    writes: list[Provenance]
    policy: str
    workspaces: Mapping[str, str]

    def observed(self, tool: str | Callable[..., Any], *, at: str | None = None) -> Any:
        """The latest result of a read tool, or the result as it stood when partition `at` was written."""
        name = tool if isinstance(tool, str) else tool.__name__
        seen = [each for each in self.observations if each.tool == name]
        if at is not None:
            written = self.written(at).seq
            seen = [each for each in seen if each.seq < written]
        if not seen:
            raise LookupError(f"{name} was not called" + (f" before {at} was written" if at else ""))
        return seen[-1].value

    def written(self, partition: str) -> Provenance:
        """The latest write of a partition."""
        for write in reversed(self.writes):
            if write.partition == partition:
                return write
        raise LookupError(f"{partition} has not been written")

    def workspace_changed_since(self, partition: str) -> bool:
        """Whether the files of the agent that wrote a partition differ now from what they were then."""
        then = self.written(partition).workspaces
        return any(self.workspaces.get(name) != content for name, content in then.items())
