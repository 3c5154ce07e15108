"""The kinds of request that a person can be asked, and how each is answered.

To add a kind, name it in `RequestKindName`. The type checker then asks for its case in `request_kind`.
"""

from dataclasses import dataclass
from typing import Literal, Protocol, assert_never

# The role that decides a request which names none.
APPROVER = "approver"

RequestKindName = Literal[
    "approval", "check_failed", "conflict", "in_doubt", "undo_failed", "question", "stand_in"
]


class RequestKind(Protocol):
    """What the engine, the CLI and the console need to know of a kind of request. Any can be rejected."""

    @property
    def approvable(self) -> bool:
        """Whether `approve` answers it."""

    @property
    def resolvable(self) -> bool:
        """Whether `resolve` answers it, with a result."""

    @property
    def about_call(self) -> bool:
        """Whether it concerns a call that has begun. `resolve --retry` then has that call made again."""

    @property
    def lasting(self) -> bool:
        """Whether it stays open when its run is cancelled or ends."""

    @property
    def binding(self) -> bool:
        """Whether an approval of it is void once anything that was shown has changed."""


@dataclass(frozen=True)
class _Rules:
    approvable: bool = False
    resolvable: bool = False
    about_call: bool = False
    lasting: bool = False
    binding: bool = False


def request_kind(name: RequestKindName) -> RequestKind:
    """Return the rules for a kind of request."""
    match name:
        case "approval" | "check_failed":
            return _Rules(approvable=True, binding=True)
        case "conflict":
            return _Rules(approvable=True, lasting=True)
        case "in_doubt":
            return _Rules(resolvable=True, about_call=True, lasting=True)
        case "undo_failed":
            # To approve it is to have the undo tried again.
            return _Rules(approvable=True, resolvable=True, about_call=True, lasting=True)
        case "question" | "stand_in":
            return _Rules(resolvable=True)
        case _:
            assert_never(name)
