"""The interface through which the proxy has each request recorded. The VM worker writes to the ledger."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class EgressRequest:
    id: str
    vm: str
    command: str | None
    """The key of the command under way, or None for a background process between commands."""
    method: str
    url: str
    body_bytes: int
    body_sha256: str
    token: int
    """The fencing token of the lease under which this process of the VM was started."""
    snapshot: str | None
    """The newest checkpoint from before the request."""


@dataclass(frozen=True)
class Outcome:
    """How a request ended. One that was `sent` and has no `status` is in doubt."""

    status: int | None = None
    error: str | None = None
    sent: bool = True


class EgressLog(Protocol):
    async def restored(self, vm: str, snapshot: str | None) -> None:
        """The VM is about to run from `snapshot`, knowing nothing of what it may have sent since."""

    async def record(self, request: EgressRequest, outcome: Outcome) -> None:
        """Commit a GET or HEAD, or a request that the proxy refused. The guest's reply waits for this."""

    async def intend(self, request: EgressRequest) -> None:
        """Commit the intent to change the world. The request is sent only if this returns.

        Raise a `PerdureError` to refuse it; the guest reads the message.
        """

    async def complete(self, request: EgressRequest, outcome: Outcome) -> None:
        """Commit the end of an accepted intent. It never comes if the host dies first."""
