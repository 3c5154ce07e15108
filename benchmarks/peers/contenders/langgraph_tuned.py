"""LangGraph at its leanest: plain dicts in its beta `DeltaChannel`, and no LangChain model or tools."""

from contextlib import AbstractAsyncContextManager
from functools import cache, partial
from typing import Annotated, Any, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.graph import END, START, StateGraph

from benchmarks.peers.contenders import Contender, chat, langgraph
from benchmarks.peers.contenders.chat import Message
from benchmarks.peers.workload import TOOLS, trim


def _adding(messages: list[Message]) -> dict[str, Any]:
    # Wrapped, or LangGraph would turn them into LangChain's message objects.
    return {"messages": {"added": messages}}


def _extend(trimmed: bool, history: list[Message], writes: list[dict[str, Any]]) -> list[Message]:
    for write in writes:
        history = [*history, *write["added"]]
        if trimmed and history[-1]["role"] == "tool":
            history = trim(history)
    return history


class Whole(TypedDict):
    messages: Annotated[list[Message], DeltaChannel(partial(_extend, False))]


class Trimmed(TypedDict):
    messages: Annotated[list[Message], DeltaChannel(partial(_extend, True))]


@cache
def _graph(tool_name: str, trimmed: bool) -> Any:
    async def ask(state: Any) -> dict[str, Any]:
        return _adding([await chat.ask(state["messages"], tool_name, tuned=True)])

    async def use(state: Any) -> dict[str, Any]:
        return _adding([await chat.use(call, TOOLS) for call in state["messages"][-1]["tool_calls"]])

    # A plain function would be sent to a thread.
    async def route(state: Any) -> Any:
        return "tools" if "tool_calls" in state["messages"][-1] else END

    graph = StateGraph(Trimmed if trimmed else Whole)
    graph.add_node("model", ask)
    graph.add_node("tools", use)
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", route)
    graph.add_edge("tools", "model")
    return graph.compile()


def serve(name: str) -> AbstractAsyncContextManager[Contender]:
    return langgraph.serve(name, _graph, _adding)
