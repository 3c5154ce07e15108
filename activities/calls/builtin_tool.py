"""Tools that Perdure itself carries out. Each does its work and records its completion in one commit."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import Handled
from perdure.activities.tenants import limits
from perdure.definitions import Agent
from perdure.definitions.actions import Tool
from perdure.definitions.arguments import by_name
from perdure.errors import ToolError
from perdure.messages import outcomes
from perdure.values import Contract


@dataclass(frozen=True)
class BuiltinTool:
    """A tool that Perdure provides: what the model sees of it, and the handler that carries it out."""

    name: str
    description: str
    arguments: Contract
    # Takes the call and its typed arguments. It ends with `call.complete(...)`, or raises ToolError.
    run: Callable[[RequestedCall, Any], Awaitable[Handled]]
    # Runs after the reply's other calls, and not beside any.
    alone: bool = False
    # Is offered only once something has been left out of the agent's context.
    needs_compression: bool = False

    @property
    def schema(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self.arguments.schema}
        return {"type": "function", "function": function}

    async def call(self, requested: RequestedCall) -> Handled:
        """Check the tenant's policy, parse the arguments, and run the handler."""
        if not requested.stream.entries and (refusal := await limits.tool_refusal(requested.ctx, self.name)):
            return await requested.complete(refusal, outcome="blocked")
        try:
            parsed = await requested.arguments(self.arguments)
            return parsed if isinstance(parsed, outcomes.Done) else await self.run(requested, parsed.value)
        except ToolError as error:
            return await requested.complete(f"Error: {error}", outcome="refused")


def of(ctx: ActivityContext, agent: Agent, compressed: bool = True) -> dict[str, BuiltinTool]:
    """An agent's built-in tools by name, without any whose name one of the app's tools has taken."""
    tools = [tool for extension in ctx.runtime.extensions_of(agent) for tool in extension.tools(ctx)]
    offered = [tool for tool in tools if compressed or not tool.needs_compression]
    return {tool.name: tool for tool in offered if tool.name not in agent.tools}


def builtin(handler: Callable[..., Awaitable[Handled]]) -> BuiltinTool:
    """Make a tool of `async def name(call: RequestedCall, ...)`. The model sees its docstring."""
    described = Tool(_without_call(handler), "pure", {"name": handler.__name__})

    async def run(call: RequestedCall, arguments: Any) -> Handled:
        return await handler(call, **by_name(arguments))

    return BuiltinTool(described.name, described.description, described.arguments, run)


def _without_call(handler: Callable[..., Any]) -> Callable[..., Any]:
    """A stub with the handler's docstring and signature, less the first parameter."""

    @functools.wraps(handler)
    def shown() -> None: ...

    signature = inspect.signature(handler)
    shown.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])  # type: ignore[attr-defined]
    return shown
