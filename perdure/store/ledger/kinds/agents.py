"""Entries about an agent: its model calls, its context, and its constraints, board and memory."""

from dataclasses import field
from typing import Any, Literal

from perdure.messages.models import Api, Form
from perdure.store.ledger.kinds.base import Facts, NamesTool
from perdure.store.ledger.kinds.calls import Attempt


class Frame(Attempt):
    """An attempt at a model call that lists the parts which its prompt adds to the turn before."""

    turn: int
    # The turn at which the context was last rebuilt. If that is this turn, all the parts are listed.
    base: int
    # The last notice that the prompt takes into account.
    upto: int
    # The prompt's estimated size in tokens, and whether anything was left out of it.
    footprint: int
    compressed: bool = False
    # The parts, if all of them are references to entries. Otherwise the payload lists them.
    add: list[Any] | None = None


class ModelIntent(Frame, kind="intent", when=("turn",)):
    """The first attempt at a model call."""


class RebuiltRetry(Frame, kind="retry", when=("turn",)):
    """A further attempt at a model call, with a rebuilt prompt."""


class HostedFrame(Frame):
    """An attempt at a hosted agent's model call. The payload has the messages that its prompt adds."""

    # The conversation that it belongs to, and how many replies that has had.
    lane: str
    number: int
    # How many messages the framework counted in the prompt.
    size: int
    # The turn before it in its lane, and how many of that turn's messages this prompt begins with.
    follows: int | None = None
    keeps: int = 0


class HostedIntent(HostedFrame, ModelIntent, kind="intent", when=("lane",)):
    """The first attempt at a hosted agent's model call."""


class HostedRetry(HostedFrame, RebuiltRetry, kind="retry", when=("lane",)):
    """A further attempt at a hosted agent's model call."""


class DependenciesChanged(Facts, kind="dependencies"):
    """A hosted agent's tool has set fields of its dependencies. The payload has their values."""


class ModelRetry(Attempt, kind="retry"):
    """A further attempt at a model call, with the same prompt."""


class Billed(Facts):
    """Which model was called, and what the call used. Entries of release 0.1.0 have none of this."""

    model: str = ""
    api: Api = "chat"
    # These are among the prompt's tokens, and `thinking_tokens` among the reply's.
    cached_tokens: int = 0
    cache_written_tokens: int = 0
    thinking_tokens: int = 0
    # In dollars, as a decimal number. None if the model's price is not known.
    cost: str | None = None
    # The server reported no tokens, so the cost goes by the size of the text.
    estimated: bool = False

    @property
    def counted(self) -> tuple[int, int]:
        """The tokens of the prompt and of the reply, as the server reported them."""
        return 0, 0


class ModelReply(Billed, kind="completion", when=("tokens",)):
    """The model has replied. The payload has the reply's text and tool calls."""

    # The prompt's and the reply's together. `prompt_tokens` is 0 if the server reported no usage.
    tokens: int
    prompt_tokens: int

    @property
    def counted(self) -> tuple[int, int]:
        return self.prompt_tokens, self.prompt_tokens and self.tokens - self.prompt_tokens


class ModelError(Billed, kind="error"):
    """An attempt at a model call has failed. A reply that was not whole has still used tokens."""

    spent_prompt_tokens: int = 0
    spent_completion_tokens: int = 0

    # The prompt was too long for the model.
    overflow: bool = False
    # One of `providers.failures.Cause`, or "lost" if the attempt's worker died, or "window" if the prompt
    # could not be made to fit.
    cause: str = ""
    # The model's place in the agent's list, and the place of the one to try instead.
    choice: int = 0
    fallback: int | None = None
    # What the next attempt is to do without.
    avoid: Form | None = None

    @property
    def counted(self) -> tuple[int, int]:
        return self.spent_prompt_tokens, self.spent_completion_tokens


class CapRaised(Facts, kind="cap_raised"):
    """A person has let the run spend up to this many dollars. The payload says who."""

    dollars: str


class Invalid(Facts, kind="invalid"):
    """An answer was sent back to the agent, for the `count`th time in a row."""

    count: int


class Carried(Facts):
    """What one rebuild of a context hands to the next, so that the next need not read the older turns."""

    # The intents of the effects that are in doubt, and the `Dropped` calls that were not made since.
    doubts: list[int] = field(default_factory=list)
    voided: list[int] = field(default_factory=list)
    # The results of the latest reads, and whether there are older reads that are not made again.
    reads: list[int] = field(default_factory=list)
    unchecked: bool = False
    # The last reply in which the agent said anything, or 0.
    said: int = 0


class Rebuild(Carried, kind="rebuild"):
    """The agent's context was rebuilt. The limits here hold until the next rebuild."""

    reason: str
    # The size in tokens at which the context is next rebuilt, and the bytes that one turn may add.
    ceiling: int
    room: int
    # Bytes to a token.
    rate: float
    # The model's window in tokens: as an overflow has shown it to be, and as the app declares it.
    window: int
    declared: int
    # How many turns were left out, and the oldest entry that the context still shows.
    left_out: int
    visible_from: int | None
    # The model that the context is for, its place in the agent's list, and what its server has refused.
    model: str = ""
    api: Api = "chat"
    choice: int = 0
    avoids: list[Form] = field(default_factory=list)


class Setup(Facts, kind="setup"):
    """Records the request to the model, apart from its messages, as its payload."""


class Compression(Facts, kind="compression"):
    """Only the first `kept` characters of an entry's payload were put in the prompt."""

    entry: int
    kept: int


class Reminder(Facts, kind="reminder"):
    """The agent was told that it had made this call before, at the entry `of`."""

    of: int
    turn: int


class RebuildRequest(Facts, kind="rebuild_request"):
    """Asks for agents' contexts to be rebuilt before their next turn."""

    # An agent's name or path, or None for every agent.
    target: str | None


class Constraint(Facts, kind="constraint"):
    """A rule was added. The payload has its text."""

    id: str
    source: Literal["pipeline", "person", "agent"]
    kind: Literal["constraint", "decision", "ruled_out"]
    scope: Literal["run", "agent", "task"]
    target: str | None


class ConstraintStatus(Facts, kind="constraint_status"):
    """A rule's status has changed. The payload says who changed it, and why."""

    id: str
    status: Literal["active", "satisfied", "waived"]


class Violation(NamesTool, kind="violation"):
    """A call was not made, because it would break this constraint."""

    constraint: str


class BoardChange(Facts, kind="board"):
    """`op` names the change to a board, and the payload has the rest."""

    board: str
    op: str
    format: int


class Recalled(Facts, kind="recalled"):
    """A model was shown the memory records with these ids."""

    memories: list[str]
    # Why embeddings took no part in the search, if they were wanted.
    words_only: str = ""


class Remembered(Facts, kind="remembered"):
    """The agent proposed a memory record. `verdict` says what came of that."""

    memory: str
    verdict: str
    authority: str = ""


class Forgotten(Facts, kind="forgotten"):
    """The agent has withdrawn the memory record with this id."""

    memory: str


AgentFacts = (
    # A hosted attempt has all the facts of an ordinary one, so it is told apart first.
    HostedIntent | HostedRetry | DependenciesChanged
    | ModelIntent | RebuiltRetry | ModelRetry | ModelReply | ModelError | Invalid | Rebuild | Setup
    | Compression | Reminder | RebuildRequest | Constraint | ConstraintStatus | Violation | BoardChange
    | CapRaised | Recalled | Remembered | Forgotten
)  # fmt: skip
