"""The interface through which boards, memory, MCP servers and the like add to an agent.

`activities.registry` says which extensions an agent has.
"""

import copy
from typing import TYPE_CHECKING, ClassVar, Protocol

from perdure.activities.core.context import ActivityContext
from perdure.context.rebuild import Material
from perdure.definitions import Agent, Tool
from perdure.messages import outcomes
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, NewEntry

if TYPE_CHECKING:
    from perdure.activities.calls.attempts import Invocation
    from perdure.activities.calls.builtin_tool import BuiltinTool
    from perdure.activities.calls.requested import RequestedCall


class Extension(Protocol):
    """Adds tools or prompt text to an agent. Subclass it, and override the methods that you need."""

    # Whether `brief` adds text that other agents wrote. What the agent remembers is then trusted less.
    briefs_with_others_text: ClassVar[bool] = False

    def tools(self, ctx: ActivityContext) -> "list[BuiltinTool]":
        """Tools that Perdure itself carries out."""
        return []

    async def discover(self, ctx: ActivityContext) -> list[Tool]:
        """Ordinary tools that are known only at run time."""
        return []

    async def recorded_tool(self, ctx: ActivityContext, entry: Entry[kinds.NamesTool]) -> Tool | None:
        """The tool of an intent or a request, if its name is not enough to find it."""
        return None

    async def watch(self, requested: "RequestedCall", call: "Invocation") -> outcomes.Done | None:
        """Inspect a call of an ordinary tool before it runs.

        Return None to let it go on, or complete it with `requested.complete` to answer in the tool's place.
        """
        return None

    async def brief(self, ctx: ActivityContext, material: Material, room: int) -> list[NewEntry]:
        """Add to a context that is being rebuilt, and return any entries to commit with it."""
        return []


async def agent_at(ctx: ActivityContext) -> Agent:
    """The step's agent, with every tool that it has at the moment."""
    agent = ctx.code(Agent)
    for extension in ctx.runtime.extensions_of(agent):
        if discovered := await extension.discover(ctx):
            agent = copy.copy(agent)
            agent.tools = {tool.name: tool for tool in discovered} | agent.tools
    return agent


async def tool_of(ctx: ActivityContext, entry: Entry[kinds.NamesTool]) -> Tool | None:
    """The deployed code for the tool that an intent or a request of the step's agent names."""
    agent = await agent_at(ctx)
    for extension in ctx.runtime.extensions_of(agent):
        if found := await extension.recorded_tool(ctx, entry):
            return found
    return agent.tools.get(entry.facts.tool)
