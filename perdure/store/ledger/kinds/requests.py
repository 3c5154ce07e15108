"""Entries in the life of a request to a person, and of an approval after it has been used."""

import secrets
from dataclasses import field
from typing import Literal, assert_never

from perdure.messages.requests import RequestKindName
from perdure.store.ledger.kinds.base import AboutCall, Facts, NamesTool

RequestStatus = Literal["open", "approved", "rejected", "resolved", "used", "expired", "void"]


class AboutRequest(Facts):
    """An entry about the request with this id."""

    request: str

    @property
    def status_after(self) -> RequestStatus:
        """The status that this entry gives the request."""
        assert isinstance(self, _RequestEvent)
        match self:
            case Request() | Vote() | Edit() | Reminded() | Escalated():
                return "open"
            case Decision():
                return self.status
            case Used():
                return "used"
            case Void():
                return "void"
            case Expired():
                return "expired"
            case _:
                assert_never(self)


def new_request_id() -> str:
    """Return a random id, so that no decision which was sent earlier can name the request."""
    return f"req_{secrets.token_hex(8)}"


class Request(AboutRequest, AboutCall, NamesTool, kind="request"):
    """A person is asked. The payload is exactly what they are shown."""

    kind: RequestKindName
    roles: list[str] = field(default_factory=list)
    # Seconds from this entry until the request expires.
    expires: float | None = None
    policy: str | None = None
    # The intent of the rolled-back call that an approved call would repeat, or 0.
    repeats: int = 0
    # The call needs no approval of its own. The request only seeks consent to a repeat.
    consent: bool = False
    # For a conflict, the intent of the call that it concerns, or 0.
    about: int = 0
    # The rest of the approval's policy, as it was when the request was opened.
    quorum: int = 1
    exclude_starter: bool = False
    # The voters that stand for the run's starters, if those are excluded.
    excluded: list[str] = field(default_factory=list)
    editable: list[str] = field(default_factory=list)
    amount: str | None = None
    remind: float | None = None
    escalate_after: float | None = None
    escalate_to: list[str] = field(default_factory=list)
    # The request that an edit has replaced with this one, and the seconds for which people had been asked
    # by then. Those count towards `expires` and `escalate_after`.
    replaces: str | None = None
    age: float = 0

    @property
    def needs_names(self) -> bool:
        """Whether it matters who approves, so that each answer must have a `voter`."""
        return self.quorum > 1 or self.exclude_starter


class Answer(AboutRequest):
    """What a person has said about a request. The payload has `by` and `reason`."""

    # Identifies the signal that carried it, so that handling that signal again changes nothing.
    signal: str
    # The sender has authenticated the person.
    vouched: bool = False
    # The hash of the person's name under the run's key, if the request needs names.
    voter: str = ""


class Vote(Answer, kind="vote"):
    """An approval that does not yet complete the quorum. The one that does is a `Decision`."""


class Edit(Answer, kind="edit"):
    """A person has changed these editable fields. The payload has the changes as `edits`."""

    fields: list[str]
    # The request that shows the new values.
    successor: str


class Decision(Answer, AboutCall, kind="decision"):
    """The answer that closes a request. The payload also has `happened`."""

    status: Literal["approved", "rejected", "resolved"]
    # The person wants the call made again.
    retry: bool = False


class Reminded(AboutRequest, kind="reminded"):
    """The request is still open, and its approvers are told again."""


class Escalated(AboutRequest, kind="escalated"):
    """The request is still open, and the roles in its `escalate_to` may now decide it too."""


class Queued(Facts, kind="queued"):
    """Temporal holds an answer from the console that no worker has recorded yet. The payload says whose."""

    request: str
    signal: str


class Used(AboutRequest, kind="used"):
    """The approval is spent, in the same transaction as what it allows."""


class Void(AboutRequest, kind="void"):
    """The request is withdrawn. The payload says why, and what has changed."""


class Expired(AboutRequest, kind="expired"):
    """Nobody decided in time."""


class Dropped(NamesTool, kind="dropped"):
    """A call was not made, because its approval was void. The payload has the arguments."""


class Confirmed(Facts, kind="confirmed"):
    """A used approval was checked again after a wait, and held."""

    # The last entry that the check took into account.
    upto: int
    # The entry of the request.
    shown: int
    # Carried over from the last `Baseline`, if there was one.
    seen: list[int] | None = None


class Baseline(Facts, kind="baseline"):
    """An approval's reads were made again after the run's own effect. `seen` lists the results' entries."""

    seen: list[int]


class Lapsed(Facts, kind="lapsed"):
    """Something that a used approval covered has changed. The payload lists the changes."""


# The entries that change a request's status.
_RequestEvent = Request | Vote | Edit | Reminded | Escalated | Decision | Used | Void | Expired
RequestFacts = _RequestEvent | Queued | Dropped | Confirmed | Baseline | Lapsed
