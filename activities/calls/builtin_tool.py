"""The shape of a tool that Perdure itself carries out. Its work and its completion are one commit."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from perdure.activities.calls.requested import RequestedCall
from perdure.definitions.actions import Tool
from perdure.definitions.arguments import by_name
from perdure.messages.calls import Outcome
from perdure.values import Contract


@dataclass(frozen=True)
class BuiltinTool:
    name: str
    description: str
    arguments: Contract
    # Takes the call and its typed arguments. It ends with `call.complete(...)`, or raises ToolError.
    run: Callable[[RequestedCall, Any], Awaitable[Outcome]]
    # Runs after the reply's other calls, and not beside any.
    alone: bool = False

    @property
    def schema(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self.arguments.schema}
        return {"type": "function", "function": function}


def builtin(handler: Callable[..., Awaitable[Outcome]]) -> BuiltinTool:
    """From `async def name(call: AskedCall, ...)`. The model sees its docstring and other parameters."""
    described = Tool(_without_call(handler), "pure", {"name": handler.__name__})

    async def run(call: RequestedCall, arguments: Any) -> Outcome:
        return await handler(call, **by_name(arguments))

    return BuiltinTool(described.name, described.description, described.arguments, run)


def _without_call(handler: Callable[..., Any]) -> Callable[..., Any]:

    @functools.wraps(handler)
    def shown() -> None: ...

    signature = inspect.signature(handler)
    shown.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])  # type: ignore[attr-defined]
    return shown
