"""Mistakes in a `Hosted` are refused when it is defined."""

import tomllib
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import agents
import pydantic_ai
import pytest
from langgraph.graph import MessagesState, StateGraph
from pydantic_ai.capabilities import WebSearch

from perdure import (
    Agent,
    Call,
    Constraint,
    DefinitionError,
    Hosted,
    Pipeline,
    Sandbox,
    SetupError,
    Team,
    tool,
)
from perdure.frameworks import FRAMEWORKS
from tests.frameworks import agent_of


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": {"pya": tool(effect="once", approval=True)}}, "has no tool 'pya'. It has: pay"),
        ({"tools": {"pay": "once"}}, r"unless it is tool\(...\)"),
        ({"tools": {"pay": tool}}, "must say what it does"),
        ({"tools": [tool(effect="once")]}, "a dict by name"),
        ({"tools": {"pay": tool(effect="once", name="other")}}, "no name="),
        (
            {"tools": {"pay": tool(effect="once", approval=True, editable=["sum"])}},
            "no field of: vendor, cents",
        ),
        ({"tools": {"pay": tool(effect="once", undo=lambda amount: None)}}, "takes 'amount'"),
        ({"prompt": "Go."}, "must be a function"),
        ({"price": 3}, "a Price"),
        ({"price": {"gpt": 3}}, "prices"),
    ],
)
def test_bad_options(framework, office, options, message):
    with pytest.raises(DefinitionError, match=message):
        Hosted("clerk", agent_of(framework, office.pay), **options)


def test_bad_places_in_a_pipeline(framework, office):
    clerk = Hosted("clerk", agent_of(framework, office.pay))
    with pytest.raises(DefinitionError, match="is hosted, so it can't take the tools"):
        Pipeline("office", steps=[Team("team", lead=clerk, workers=[Agent("worker")])])
    with pytest.raises(DefinitionError, match="names 'pya'"):
        Pipeline("office", steps=[clerk], constraints=[Constraint("No.", allows=bool_of, tools=["pya"])])
    with pytest.raises(DefinitionError, match="'earlier'"):
        Pipeline("office", steps=[Hosted("clerk", agent_of(framework), prompt=lambda earlier: earlier)])


def test_an_agent_with_unknown_tools_does_not_excuse_another_agents_constraint(harness):
    clerk = Hosted("clerk", agents.Agent("clerk", handoffs=[agents.handoff(agents.Agent("other"))]))

    def office(agent):
        rule = Constraint("No.", allows=bool_of, tools=["pya"], agent=agent)
        return Pipeline("office", steps=[clerk, Agent("own")], constraints=[rule])

    assert office("clerk") and office(None)
    with pytest.raises(DefinitionError, match="names 'pya'"):
        office("own")


def bool_of(cents):
    return bool(cents)


def test_other_things_are_no_agents(harness):
    graph = (
        StateGraph(MessagesState).add_node("model", lambda state: state).set_entry_point("model").compile()
    )
    with pytest.raises(DefinitionError, match="not another graph"):
        Hosted("clerk", graph)
    with pytest.raises(DefinitionError, match=r"takes an agent of Pydantic AI.*not Agent"):
        Hosted("clerk", Agent("own"))
    with pytest.raises(DefinitionError, match="unless it has a tool of its own"):
        Hosted("clerk", agent_of("langchain"), sandbox=Sandbox())
    with pytest.raises(SetupError, match="only in a tool"):
        Call.current()


def test_a_providers_tool_is_refused_unless_it_is_listed_as_harmless(framework):
    agent = {
        "pydantic_ai": lambda: pydantic_ai.Agent("test", capabilities=[WebSearch()]),
        "openai_agents": lambda: agent_of(framework, agents.WebSearchTool()),
        "langchain": lambda: agent_of(framework, {"type": "web_search"}),
    }[framework]()
    for tools in (
        {},
        {"web_search": tool(effect="once")},
        {"web_search": tool(effect="read", approval=True)},
    ):
        with pytest.raises(DefinitionError, match="provider runs its tool 'web_search'"):
            Hosted("clerk", agent, tools=tools)
    assert Hosted("clerk", agent, tools={"web_search": tool(effect="read")})


def test_a_tool_that_the_sdk_runs_itself_is_refused(harness):
    with pytest.raises(DefinitionError, match="runs a LocalShellTool itself"):
        Hosted("clerk", agent_of("openai_agents", agents.LocalShellTool(executor=str)))


@pytest.mark.parametrize("version", ["0.0.1", "99.0.0"])
def test_an_unsupported_version_is_named(framework, monkeypatch, version):
    agent = agent_of(framework)
    monkeypatch.setattr(metadata, "distributions", lambda name: [SimpleNamespace(version=version)])
    with pytest.raises(
        DefinitionError, match=f"but {version} is installed.*`{framework.replace('_', '-')}` extra"
    ):
        Hosted("clerk", agent)


def test_the_extras_have_the_versions_that_are_checked():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    for each in FRAMEWORKS.values():
        assert project["optional-dependencies"][each.adapter.replace("_", "-")] == [each.requirement]
