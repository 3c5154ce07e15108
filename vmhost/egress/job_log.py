"""The interface through which the proxy holds and releases a job's requests, and makes its model calls."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

from perdure.vmhost.egress.log import EgressRequest, Outcome
from perdure.vmhost.egress.messages import Headers


@dataclass(frozen=True)
class WholeRequest:
    """All that is needed to send a request later, from another host. It has no credential yet."""

    method: str
    url: str
    headers: Headers
    body: bytes = field(repr=False)
    # The host of the allow list's entry, as it is spelt there. None for a model call, whose `url` is a path.
    rule: str | None
    needs_approval: bool = False


@dataclass(frozen=True)
class WholeReply:
    status: int
    headers: Headers
    body: bytes = field(repr=False)


@dataclass(frozen=True)
class ModelCall:
    """A guest's model call as it is to be sent."""

    url: str
    headers: Headers
    body: bytes = field(repr=False)
    # The key among the headers, which is masked in the reply.
    key: str | None = field(repr=False)
    # Takes each piece of the reply's body.
    on_data: Callable[[bytes], None]
    # Records how the call ended, and what it has cost.
    finish: Callable[[Outcome], Awaitable[None]]


class JobLog(Protocol):
    """Each method may raise `Refused`, whose status and message the guest is given."""

    async def hold(self, request: EgressRequest, whole: WholeRequest) -> str:
        """Store a request, and return its id. A retry gets the id of the request that it repeats."""

    async def held(self, vm: str, id: str) -> WholeRequest:
        """Return a stored request as it is to be sent."""

    async def begin(self, request: EgressRequest) -> WholeReply | Literal["send", "hold"]:
        """Commit the intent of the held request `request.id`, unless it has been sent or must wait longer."""

    async def finish(self, request: EgressRequest, outcome: Outcome, reply: WholeReply | None = None) -> None:
        """Commit the end of an intent, with the reply if that is to be kept."""

    async def delivered(self, request: EgressRequest) -> None:
        """Record that the client has had its answer, so that the same request again is no retry."""

    async def model_call(self, request: EgressRequest, whole: WholeRequest) -> ModelCall | None:
        """Prepare a model call. None if it must wait, as at a cap on cost."""
