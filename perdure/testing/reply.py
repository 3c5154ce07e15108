"""What a script can answer with: `reply.text("Done")`, `reply.call("pay", cents=500)`, `reply.error(503)`."""

import json as jsonlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic_core import to_jsonable_python

__all__ = ["Raw", "Reply", "ToolCall", "call", "calls", "error", "json", "text"]


@dataclass(frozen=True)
class ToolCall:
    """A string as `arguments` is sent as it is, valid JSON or not. With no `id`, one is made up."""

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    id: str | None = None

    @property
    def argument_text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else _dump(self.arguments)


@dataclass(frozen=True)
class Reply:
    content: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str | None = None
    usage: tuple[int, int] | None = None

    def with_usage(self, prompt_tokens: int, completion_tokens: int) -> Self:
        """Report these counts instead of the estimate."""
        return replace(self, usage=(prompt_tokens, completion_tokens))


@dataclass(frozen=True)
class Raw:
    """An HTTP response, byte for byte."""

    status: int
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)


def text(content: str, *, finish_reason: str | None = None) -> Reply:
    """A reply with no tool call, which ends the agent."""
    return Reply(content, finish_reason=finish_reason)


def json(value: Any) -> Reply:
    """A value or a pydantic model, as JSON text."""
    return Reply(_dump(value))


def call(name: str, /, **arguments: Any) -> Reply:
    """One tool call."""
    return calls(ToolCall(name, arguments))


def calls(*tool_calls: ToolCall, content: str | None = None, finish_reason: str | None = None) -> Reply:
    """Several tool calls at once, or one with a chosen id or raw arguments."""
    return Reply(content, tool_calls, finish_reason)


def error(
    status: int,
    message: str = "Scripted error.",
    *,
    code: str | None = None,
    type: str = "invalid_request_error",
    headers: Mapping[str, str] | None = None,
) -> Raw:
    """An HTTP error with a body in OpenAI's shape."""
    body = {"error": {"message": message, "type": type, "param": None, "code": code}}
    return Raw(status, jsonlib.dumps(body).encode(), headers or {})


def _dump(value: Any) -> str:
    return jsonlib.dumps(value, default=to_jsonable_python, ensure_ascii=False)
