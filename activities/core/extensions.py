"""Finds the code behind each `Builtin` that an agent lists among its tools, such as a board or a memory.

A `Builtin` names a module of this package, which may define any of:

    def tools(site, builtin) -> list[BuiltinTool]              tools that Perdure carries out
    async def discover(site, builtin) -> list[Tool]            ordinary tools, known only at run time
    async def watch(site, builtin, asked, invocation)           sees a tool call; may raise Answer
    async def brief(site, builtin, material, room) -> list[Draft]    additions to a rebuilt context
"""

import copy
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from perdure.activities.core.context import ActivityContext
from perdure.definitions import Agent


def hooks(ctx: ActivityContext, agent: Agent, name: str) -> list[Callable[..., Any]]:
    modules = [(each, import_module(f"perdure.activities.{each.module}")) for each in agent.builtins]
    return [partial(getattr(module, name), ctx, each) for each, module in modules if hasattr(module, name)]


async def agent_at(ctx: ActivityContext) -> Agent:
    """The step's agent, with every tool that it has at the moment."""
    agent = ctx.code(Agent)
    for discover in hooks(ctx, agent, "discover"):
        agent = copy.copy(agent)
        agent.tools = {tool.name: tool for tool in await discover()} | agent.tools
    return agent
