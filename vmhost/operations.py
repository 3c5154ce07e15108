"""What a VM can be asked to do, and the result."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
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


@dataclass(frozen=True)
class WriteBlocks:
    """Make a new file, padded with zeros to whole blocks. It is far faster than `WriteFile`.

    The guest sets the blocks aside, and the host fills them in the disk's file. A VM that release 0.1.0
    started can't do this.
    """

    path: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Job:
    """Run a long command for about `seconds`, or until it ends or the proxy holds one of its requests.

    The VM may then be checkpointed or parked. A `Job` with the same `key` and no `start` goes on from there.
    """

    key: str
    start: Shell | None
    seconds: float = 60.0
    # The ids of the held requests that are now to be answered.
    release: Sequence[str] = ()
    # The variables that are set to the address at which the guest can call a model.
    model_variables: Sequence[str] = ()
    on_output: Callable[[bytes], Awaitable[None]] | None = None
    # How much of its output has been seen already.
    printed: int = 0


Operation = Shell | ReadFile | WriteFile | WriteBlocks | Job


@dataclass(frozen=True)
class Result:
    exit_code: int
    output: bytes
    truncated: bool = False
    timed_out: bool = False
    seconds: float = 0.0
    # The output's whole length. If it was cut, the file `saved` in the guest has its first `saved_bytes`.
    printed: int = 0
    saved: str = ""
    saved_bytes: int = 0
    # A job has not ended. It waits for the requests with these ids, if there are any.
    running: bool = False
    held: Sequence[str] = ()
