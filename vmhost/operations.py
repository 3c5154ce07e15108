"""What a VM can be asked to do, and the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from perdure.errors import InvalidInput

MAX_OUTPUT_BYTES = 8 * 2**20
MAX_FILE_BYTES = 256 * 2**20
MAX_COMMAND_BYTES = 2**20


@dataclass(frozen=True)
class Shell:
    """Run a bash command in /workspace. Output past the limit loses its middle."""

    command: str
    timeout: float = 120.0
    output_limit: int = 65536
    env: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 < self.timeout < float("inf"):
            raise InvalidInput(f"A command's timeout must be above 0 seconds, not {self.timeout}.")
        if not 0 <= self.output_limit <= MAX_OUTPUT_BYTES:
            raise InvalidInput(f"A command's output limit must be from 0 to {MAX_OUTPUT_BYTES} bytes.")


@dataclass(frozen=True)
class ReadFile:
    """Read the first `limit` bytes of a file. It changes nothing, so it needs no checkpoint."""

    path: str
    limit: int = 65536

    def __post_init__(self) -> None:
        if not 0 <= self.limit <= MAX_FILE_BYTES:
            raise InvalidInput(f"A read's limit must be from 0 to {MAX_FILE_BYTES} bytes.")


@dataclass(frozen=True)
class WriteFile:
    """Write a file, making its folders."""

    path: str
    data: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if len(self.data) > MAX_FILE_BYTES:
            raise InvalidInput(f"{self.path!r} has {len(self.data)} bytes; the limit is {MAX_FILE_BYTES}.")


Operation = Shell | ReadFile | WriteFile


@dataclass(frozen=True)
class Result:
    exit_code: int
    output: bytes
    truncated: bool = False
    timed_out: bool = False
    seconds: float = 0.0
