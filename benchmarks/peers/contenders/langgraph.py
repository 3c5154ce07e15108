"""LangGraph: a model node and a `ToolNode` over `MessagesState`, checkpointed before each next step."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

from langchain_core.messages import RemoveMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks.peers.contenders import Contender
from benchmarks.peers.workload import INSTRUCTIONS, MAX_TURNS, MODEL, TOOLS, Job, trim

Build = Callable[[str, bool], Any]
# From messages, the update that adds them to the state.
Adding = Callable[[list[dict[str, Any]]], dict[str, Any]]


@cache
def _graph(tool_name: str, trimmed: bool) -> Any:
    tools = [tool(TOOLS[tool_name])]
    model = ChatOpenAI(model=MODEL, use_responses_api=False).bind_tools(tools)

    # Trimming here, and not in a node before this one, spares a checkpoint each turn.
    async def ask(state: MessagesState) -> dict[str, Any]:
        history = state["messages"]
        kept = trim(history) if trimmed else history
        dropped = [RemoveMessage(id=str(message.id)) for message in history[1 : 1 + len(history) - len(kept)]]
        return {"messages": [*dropped, await model.ainvoke([SystemMessage(INSTRUCTIONS), *kept])]}

    graph = StateGraph(MessagesState)
    graph.add_node("model", ask)
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile()


def _adding(messages: list[dict[str, Any]]) -> dict[str, Any]:
    return {"messages": messages}


class LangGraph:
    def __init__(self, build: Build, adding: Adding, pool: Any) -> None:
        self._build = build
        self._adding = adding
        self._pool = pool

    async def run(self, job: Job) -> str:
        return await self._invoke(job, self._adding([{"role": "user", "content": job.brief}]))

    async def recover(self, job: Job) -> str:
        return await self._invoke(job, None)

    async def _invoke(self, job: Job, given: dict[str, Any] | None) -> str:
        # A saver holds a lock while it writes, so runs that shared one would commit in turn.
        graph = self._build(job.tool, job.trimmed).copy({"checkpointer": AsyncPostgresSaver(self._pool)})
        config = {"configurable": {"thread_id": job.id}, "recursion_limit": MAX_TURNS}
        last = (await graph.ainvoke(given, config, durability="sync"))["messages"][-1]
        return str(last["content"] if isinstance(last, dict) else last.content)


@asynccontextmanager
async def serve(name: str, build: Build = _graph, adding: Adding = _adding) -> AsyncIterator[Contender]:
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    url = os.environ["BENCH_DATABASE_URL"]
    async with AsyncConnectionPool(url, max_size=20, kwargs=options, open=False) as pool:
        await AsyncPostgresSaver(pool).setup()
        yield LangGraph(build, adding, pool)
