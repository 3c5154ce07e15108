"""A refund desk written for the OpenAI Agents SDK, with an approval before each refund.

perdure dev examples/hosted/with_openai_agents.py
perdure start refund --id r-1 --input '"Order A-17 came broken."'
perdure inbox
"""

from agents import Agent, OpenAIChatCompletionsModel, function_tool
from openai import AsyncOpenAI

from perdure import Hosted, Pipeline
from perdure.examples.hosted.script import MODEL, SERVER, lifespan
from perdure.examples.hosted.shop import INSTRUCTIONS, TOOLS, Outcome, find_order, refund

__all__ = ["lifespan", "refunds"]

agent = Agent(
    "desk",
    model=OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(**SERVER)),
    instructions=INSTRUCTIONS,
    tools=[function_tool(find_order), function_tool(refund)],
    output_type=Outcome,
)

refunds = Pipeline("refund", input=str, steps=[Hosted("desk", agent, tools=TOOLS)])
