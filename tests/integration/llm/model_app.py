"""One paying agent for each API, for workers that are killed. Its payments go to the file in PAYMENTS."""

import os
from pathlib import Path

from perdure import Agent, Call, Model, Pipeline, Price, tool


@tool(effect="once")
def pay(cents: int, call: Call) -> str:
    """Pay."""
    with Path(os.environ["PAYMENTS"]).open("a") as file:
        file.write(f"{call.run} {cents}\n")
    return "paid"


def paying(api):
    model = Model("m", api=api, stream=True, price=Price(input="1", output="1"))
    return Pipeline(api, max_cost="1", steps=[Agent("clerk", model=model, tools=[pay])])


chat, responses, anthropic, gemini, bedrock = map(
    paying, ["chat", "responses", "anthropic", "gemini", "bedrock"]
)
