"""What a script can answer with: `reply.text("Done")`, `reply.call("pay", cents=500)`, `reply.error(503)`."""

import json as jsonlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic_core import to_jsonable_python

__all__ = ["Raw", "Reply", "ToolCall", "call", "calls", "error", "json", "text"]


@dataclass(frozen=True)
class ToolCall:
    """One tool call in a reply, for `reply.calls`.

    If `arguments` is a string, it is sent unchanged, even if it is not valid JSON. An `id` is generated
    unless you give one.
    """

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    id: str | None = None

    @property
    def argument_text(self) -> str:
        """The arguments as they are sent in the response."""
        return self.arguments if isinstance(self.arguments, str) else _dump(self.arguments)


@dataclass(frozen=True)
class Reply:
    """A model's message, with text, tool calls or both. `text`, `json`, `call` and `calls` make one."""

    content: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str | None = None
    usage: tuple[int, int] | None = None
    cached_tokens: int = 0
    thinking_tokens: int = 0
    thinking: str | None = None
    before_end: Callable[[], Awaitable[object]] | None = None
    breaks_off: bool = False

    def with_usage(
        self, prompt_tokens: int, completion_tokens: int, *, cached: int = 0, thinking: int = 0
    ) -> Self:
        """Return a copy that reports these token counts instead of estimated ones.

        `cached` are among the prompt's tokens, and `thinking` among the completion's.
        """
        return replace(
            self, usage=(prompt_tokens, completion_tokens), cached_tokens=cached, thinking_tokens=thinking
        )

    def with_thinking(self, thinking: str) -> Self:
        """Return a copy in which the model thinks first. The server checks what it gets back of that."""
        return replace(self, thinking=thinking)

    def pausing(self, until: Callable[[], Awaitable[object]]) -> Self:
        """Return a copy whose stream awaits `until()` when it has sent all but its end."""
        return replace(self, before_end=until)

    def broken_off(self) -> Self:
        """Return a copy whose stream stops when it has sent all but its end."""
        return replace(self, breaks_off=True)


@dataclass(frozen=True)
class Raw:
    """An HTTP response that is sent exactly as given, to test how a faulty server is handled."""

    status: int
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)


def text(content: str, *, finish_reason: str | None = None) -> Reply:
    """Answer with text and no tool call, which ends the agent."""
    return Reply(content, finish_reason=finish_reason)


def json(value: Any) -> Reply:
    """Answer with a value or a pydantic model as JSON text, for an agent whose `writes` is not `str`."""
    return Reply(_dump(value))


def call(name: str, /, **arguments: Any) -> Reply:
    """Call the tool `name` with these arguments."""
    return calls(ToolCall(name, arguments))


def calls(*tool_calls: ToolCall, content: str | None = None, finish_reason: str | None = None) -> Reply:
    """Call several tools in one turn, or one tool with a chosen id or raw arguments."""
    return Reply(content, tool_calls, finish_reason)


def error(
    status: int,
    message: str = "Scripted error.",
    *,
    code: str | None = None,
    type: str = "invalid_request_error",
    headers: Mapping[str, str] | None = None,
) -> Raw:
    """Fail the request with an HTTP status, and an error body in OpenAI's format."""
    body = {"error": {"message": message, "type": type, "param": None, "code": code}}
    return Raw(status, jsonlib.dumps(body).encode(), headers or {})


def _dump(value: Any) -> str:
    return jsonlib.dumps(value, default=to_jsonable_python, ensure_ascii=False)
