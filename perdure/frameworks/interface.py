"""What an adapter tells Perdure of an agent and its calls, and what it is given in return."""

import json
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic_core import to_jsonable_python

from perdure.errors import DefinitionError, ToolError
from perdure.messages.models import Api, TextKind, TokenCounts

Json = dict[str, Any]
OnText = Callable[[TextKind, str], None]

# A tool's result is recorded as plain JSON. One that has more to it is recorded under this key.
FRAMEWORKS_OWN = "$framework"
_LOST_CONTACT = re.compile(r"Timeout|Connect|Transport|MCPError|(Closed|Broken)Resource|EndOfStream")


class Unsupported(DefinitionError):
    """The agent does something that Perdure can't record. The message holds no text from a model."""


class NeedsApproval(Exception):
    """A tool has done nothing, and wants to be called again once a person has approved."""


@dataclass(frozen=True)
class Description:
    """What can be told of an agent without running it."""

    # The JSON Schema of each tool's arguments, by the tool's name.
    tools: dict[str, Json]
    # False if it may have more tools, as from an MCP server.
    complete: bool
    output: Any
    # The tools that the model's provider runs, inside a model call.
    provider_tools: list[str] = field(default_factory=list)
    # Whether its loop can call tools that it was not made with.
    takes_more_tools: bool = True


@dataclass(frozen=True)
class Prompt:
    """A request to a model in the form of Chat Completions, for people to read."""

    instructions: str
    messages: list[Json]
    tools: list[Json]


@dataclass(frozen=True)
class Reply:
    """A model's reply. `own` is the framework's form of it as JSON, which the loop is given back."""

    own: Json
    text: str | None
    # Each call's id, name, and arguments as JSON text.
    calls: list[tuple[str, str, str]]
    counts: TokenCounts
    thinking: str = ""


@dataclass(frozen=True)
class Additions:
    """What Perdure adds to a request: text for the end of its instructions, and headers that name the run."""

    notes: str
    headers: dict[str, str]
    # If the reply is to be streamed, this takes each piece of it.
    on_text: OnText | None
    # Takes the id of each call in the reply, and returns the one to use. Servers reuse ids, and leave them
    # empty, and a framework may then skip the call.
    own_id: Callable[[str | None], str]


@dataclass(frozen=True)
class ModelCall:
    """A request that the loop wants to make of a model."""

    model: str
    api: Api
    base_url: str | None
    # The limit on the reply's tokens, if there is one.
    max_tokens: int | None
    # How many messages it has. That must be the same on every replay.
    size: int
    # This is not called on a replay, which would otherwise take time with the square of the turns.
    prompt: Callable[[], Prompt]
    send: Callable[[Additions], Awaitable[Reply]]
    provider_tools: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ToolCall:
    """A call that the loop wants to make of a tool."""

    id: str
    name: str
    # As JSON text.
    arguments: str
    description: str
    schema: Json
    # Makes the call and returns its result as JSON. It takes the arguments that differ from the loop's, and
    # whether a person has approved. It raises `ToolError` only if the call is known to have had no effect.
    run: Callable[[Json, bool], Awaitable[Any]]
    needs_approval: bool = False
    runs_agent: bool = False
    timeout: float | None = None


@dataclass(frozen=True)
class Answer:
    """What the loop is to be told of a tool call. If it `failed`, `value` is text that says why."""

    value: Any
    failed: bool = False
    # If the tool runs an agent, the adapter calls the tool itself, within this.
    nested: AbstractContextManager[None] | None = None

    @property
    def own(self) -> Json | None:
        """What the adapter recorded under `FRAMEWORKS_OWN`, if anything."""
        return self.value.get(FRAMEWORKS_OWN) if isinstance(self.value, dict) else None


class Lane(Protocol):
    """One conversation: model calls in a row, each with its tool calls. A nested agent has its own.

    When the run must wait, a call is never answered, and the loop is cancelled.
    """

    # Each `name`, `description` and `parameters` of the tools that the adapter adds to the agent's.
    extra_tools: list[Json]

    @property
    def is_replaying(self) -> bool:
        """Whether the next model call will be answered from the record."""

    async def model(self, call: ModelCall) -> Json:
        """Return the `own` of the call's reply. Raises what `send` raised."""

    async def tool(self, call: ToolCall) -> Answer: ...

    def branch(self, agent: str) -> "Lane":
        """Return the lane for a run of this agent that the loop starts."""


class Adapter(Protocol):
    """The module for one framework."""

    def describe(self, agent: Any) -> Description:
        """Look the agent over, and make it ready to be hosted. Raises `Unsupported`."""

    async def run(self, agent: Any, prompt: Any, deps: Any, lane: Lane) -> Any:
        """Run the agent's loop from its start, and return its output."""

    def hosting(self, agent: Any) -> AbstractContextManager[object]:
        """Within this, a run of the agent hands its calls to the current lane."""


# None outside a hosted loop, and inside a tool call, which is recorded as a whole.
current_lane: ContextVar[Lane | None] = ContextVar("perdure_lane", default=None)


@contextmanager
def in_lane(lane: Lane) -> Iterator[None]:
    token = current_lane.set(lane)
    try:
        yield
    finally:
        current_lane.reset(token)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an exception, and those that led to it."""
    for _ in range(20):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def lost_contact(error: BaseException) -> bool:
    """Whether a timeout or a broken connection led to an error. Each SDK has its own classes for those."""
    return any(_LOST_CONTACT.search(kind.__name__) for each in causes(error) for kind in type(each).__mro__)


def result_of_error(error: Exception, text: str) -> str:
    """Deal with an error that a framework would tell its model of, so that the model can try again.

    A tool raises one to refuse a call. But the frameworks also make one of a timeout, after which the call
    may have landed, and of an MCP server's error, which is recorded as its result, as for an `Mcp` tool.
    """
    if lost_contact(error):
        raise error
    if any("mcp" in type(each).__module__ for each in causes(error)):
        return f"Error: {error}"
    raise ToolError(text) from None


def api_named(provider: str) -> Api:
    """Guess a model's API from the name of its class or its provider. It serves to find its price."""
    apis: dict[str, Api] = {
        "bedrock": "bedrock",
        "anthropic": "anthropic",
        "google": "gemini",
        "responses": "responses",
    }
    return next((api for word, api in apis.items() if word in provider.lower()), "chat")


def offered(name: str, description: str | None, parameters: Json) -> Json:
    """Describe a tool as a `Prompt` lists it."""
    function = {"name": name, "description": description or "", "parameters": parameters}
    return {"type": "function", "function": function}


def said(text: str | None, calls: list[tuple[str, str, str]]) -> Json:
    """Make the message of a `Prompt` for an earlier reply."""
    listed = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in calls
    ]
    return {"role": "assistant", "content": text or ""} | ({"tool_calls": listed} if listed else {})


def as_json(value: Any) -> Any:
    return to_jsonable_python(value, by_alias=True, bytes_mode="base64", inf_nan_mode="strings", fallback=str)


def as_text(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, default=str)
