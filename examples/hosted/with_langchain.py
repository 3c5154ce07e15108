"""A refund desk written for LangChain, with an approval before each refund.

perdure dev examples/hosted/with_langchain.py
perdure start refund --id r-1 --input '"Order A-17 came broken."'
perdure inbox
"""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from perdure import Hosted, Pipeline
from perdure.examples.hosted.script import MODEL, SERVER, lifespan
from perdure.examples.hosted.shop import INSTRUCTIONS, TOOLS, Outcome, find_order, refund

__all__ = ["lifespan", "refunds"]

agent = create_agent(
    ChatOpenAI(model=MODEL, **SERVER),
    [find_order, refund],
    system_prompt=INSTRUCTIONS,
    response_format=Outcome,
)

refunds = Pipeline("refund", input=str, steps=[Hosted("desk", agent, tools=TOOLS)])
