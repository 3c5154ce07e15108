"""The same clerk in each framework, with the model at OPENAI_BASE_URL."""

from collections.abc import Callable
from typing import Any

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel

from benchmarks.peers.workload import INSTRUCTIONS, MAX_TURNS, MODEL, file_record

NO_LIMITS = pydantic_ai.UsageLimits(request_limit=None)
NO_TRACES = agents.RunConfig(tracing_disabled=True)


def of_pydantic_ai(tool: Callable[..., Any] = file_record, **options: Any) -> Any:
    return pydantic_ai.Agent(OpenAIChatModel(MODEL), instructions=INSTRUCTIONS, tools=[tool], **options)


def of_openai_agents(tool: Callable[..., Any] = file_record) -> Any:
    model = agents.OpenAIChatCompletionsModel(MODEL, AsyncOpenAI())
    return agents.Agent("clerk", instructions=INSTRUCTIONS, model=model, tools=[agents.function_tool(tool)])


def of_langchain(**options: Any) -> Any:
    return create_agent(ChatOpenAI(model=MODEL), [file_record], system_prompt=INSTRUCTIONS, **options)


async def run_pydantic_ai(agent: Any, brief: str) -> str:
    return str((await agent.run(brief, usage_limits=NO_LIMITS)).output)


async def run_openai_agents(agent: Any, brief: str, runner: Any = agents.Runner) -> str:
    return str((await runner.run(agent, brief, max_turns=MAX_TURNS, run_config=NO_TRACES)).final_output)


async def run_langchain(agent: Any, brief: str, **options: Any) -> str:
    state = await agent.ainvoke({"messages": [brief]}, {"configurable": {"thread_id": brief}}, **options)
    return str(state["messages"][-1].text)
