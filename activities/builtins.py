"""Which of Perdure's own tools an agent has."""

from perdure.activities import extensions, notes, recall, teams
from perdure.activities.builtin_tool import BuiltinTool
from perdure.activities.site import Site
from perdure.definitions import Agent


def of(site: Site, agent: Agent, compressed: bool = True) -> dict[str, BuiltinTool]:
    """`recall` is offered only once something has been left out of the context."""
    tools = teams.tools(site)
    tools += [tool for offer in extensions.hooks(site, agent, "tools") for tool in offer()]
    tools += [notes.ask_person] if agent.ask else []
    tools += [notes.note, notes.satisfy, notes.rebuild_context] if agent.notes else []
    tools += [recall.recall] if compressed else []
    return {tool.name: tool for tool in tools if tool.name not in agent.tools}
