"""Which of Perdure's own tools an agent has."""

from perdure.activities.calls.builtin_tool import BuiltinTool
from perdure.activities.core import extensions
from perdure.activities.core.context import ActivityContext
from perdure.activities.toolsets import notes, recall, teams
from perdure.definitions import Agent


def of(ctx: ActivityContext, agent: Agent, compressed: bool = True) -> dict[str, BuiltinTool]:
    """`recall` is offered only once something has been left out of the context."""
    tools = teams.tools(ctx)
    tools += [tool for offer in extensions.hooks(ctx, agent, "tools") for tool in offer()]
    tools += [notes.ask_person] if agent.ask else []
    tools += [notes.note, notes.satisfy, notes.rebuild_context] if agent.notes else []
    tools += [recall.recall] if compressed else []
    return {tool.name: tool for tool in tools if tool.name not in agent.tools}
