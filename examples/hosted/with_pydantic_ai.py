"""A refund desk written for Pydantic AI, with an approval before each refund.

perdure dev examples/hosted/with_pydantic_ai.py
perdure start refund --id r-1 --input '"Order A-17 came broken."'
perdure inbox
"""

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from perdure import Hosted, Pipeline
from perdure.examples.hosted.script import MODEL, SERVER, lifespan
from perdure.examples.hosted.shop import INSTRUCTIONS, TOOLS, Outcome, find_order, refund

__all__ = ["lifespan", "refunds"]

agent = Agent(
    OpenAIChatModel(MODEL, provider=OpenAIProvider(**SERVER)),
    instructions=INSTRUCTIONS,
    tools=[find_order, refund],
    output_type=Outcome,
)

refunds = Pipeline("refund", input=str, steps=[Hosted("desk", agent, tools=TOOLS)])
