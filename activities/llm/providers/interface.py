"""What a provider's module is given, and what it gives back."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from perdure.activities.core.model_clients import ModelClients
from perdure.context.parts import Part
from perdure.messages.models import Form, TextKind, TokenCounts
from perdure.values.numbers import Digits, parse_number

Json = dict[str, Any]

# How a reply ended. Only a `whole` one is an answer, and only its calls are made.
#   length, content_filter, refusal  it is recorded, and the model is told why it was not accepted
#   overflow                         the window is full, so the context is rebuilt
#   broken                           the server gave up or broke off, so it is asked again
Finish = Literal["whole", "length", "content_filter", "refusal", "overflow", "broken"]

# Several APIs refuse a block of empty text.
EMPTY = "(empty)"
# The reason of a streamed reply until the server gives its own.
UNFINISHED = "the stream ended early"


@dataclass(frozen=True)
class Attachment:
    path: str
    media_type: str
    base64: str

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(frozen=True)
class Request:
    """One attempt at a model call, in the neutral form, which is that of Chat Completions."""

    # The system message comes first, unless the server has refused that role.
    messages: list[Part]
    # The body apart from the messages: `model`, `tools`, `response_format`, and the model's `params`.
    setup: Json
    # The content of each file that a message names, in base64, by its hash.
    files: Mapping[str, str]
    avoids: Collection[Form]
    window: int
    base_url: str | None
    key: str | None
    headers: dict[str, str]
    timeout: float | None
    clients: ModelClients
    # If the reply is to be streamed, this takes each piece of it.
    on_text: Callable[[TextKind, str], None] | None = None

    @property
    def model(self) -> str:
        return str(self.setup["model"])

    @property
    def system(self) -> str:
        return str(self.messages[0].message["content"])

    @property
    def tools(self) -> list[Json]:
        """Each tool's `name`, `description` and `parameters`."""
        return [tool["function"] for tool in self.setup.get("tools", ())]

    @property
    def answer_schema(self) -> Json | None:
        schema: Json | None = self.setup.get("response_format", {}).get("json_schema", {}).get("schema")
        return schema

    def params(self) -> Json:
        return {k: v for k, v in self.setup.items() if k not in ("model", "tools", "response_format")}

    def attachments(self, part: Part) -> list[Attachment]:
        named = part.message.get("files", ())
        return [Attachment(each["path"], each["media_type"], self.files[each["sha256"]]) for each in named]

    def tell(self, kind: TextKind, text: str | None) -> None:
        if text and self.on_text:
            self.on_text(kind, text)


@dataclass(frozen=True)
class ToolCall:
    """A tool call as the server sent it. `arguments` is JSON text, or what that text was parsed to."""

    id: Any
    name: Any
    arguments: Any
    # Fields that go back with it, in Chat Completions.
    extra: Json | None = None


@dataclass(frozen=True)
class Reply:
    """A model's reply, whole or not."""

    finish: Finish
    # The server's own word for how it ended, and anything that it said about that.
    reason: str = ""
    text: str | None = None
    thinking: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    counts: TokenCounts = field(default_factory=TokenCounts)
    # The reply in the API's own form, if it holds something that the model wants back.
    native: Any = None
    # Fields that go back with the message, in Chat Completions.
    extra: Json | None = None


class Provider(Protocol):
    """The module for one API. `requesting.provider_for` lists them."""

    async def complete(self, request: Request) -> Reply:
        """Send the request once, and stream the reply if it has `on_text`.

        Raises `ProviderError` if the server answers with an error. A reply of the wrong shape may raise
        whatever reading it raises.
        """


def native_of(part: Part) -> list[Json] | None:
    """Return a reply's own blocks, if they are to be sent back."""
    return part.recorded.get("native") if part.recorded else None


def calls_of(part: Part) -> Iterator[tuple[str, str, str]]:
    """Yield the id, name and JSON arguments of each call in a reply."""
    for call in part.message.get("tool_calls", ()):
        yield call["id"], call["function"]["name"], call["function"]["arguments"]


def alternating(turns: list[tuple[str, list[Json]]], key: str = "content") -> list[Json]:
    """Make messages of roles and their blocks. Neighbours of one role are joined; empty ones are dropped."""
    messages: list[Json] = []
    for role, blocks in turns:
        if messages and messages[-1]["role"] == role:
            messages[-1][key] += blocks
        elif blocks:
            messages.append({"role": role, key: list(blocks)})
    return messages


def moved(params: Json, names: Mapping[str, str]) -> Json:
    """Take the common settings in `names` out of `params`, and return them under this API's names."""
    return {theirs: params.pop(ours) for ours, theirs in names.items() if ours in params}


def parse(body: str | bytes) -> Any:
    """Parse a server's JSON. A number that a float would round stays text, since it may be an amount."""
    return json.loads(body, parse_float=_number)


def _number(text: str) -> float | str:
    number = parse_number(text)
    return text if isinstance(number, Digits) else number


def count(usage: Any, *path: str) -> int:
    """Return the number at `path` in a reply's usage, or 0 if there is none."""
    for key in path:
        usage = usage.get(key) if isinstance(usage, dict) else None
    return min(max(int(usage or 0), 0), 10**12)
