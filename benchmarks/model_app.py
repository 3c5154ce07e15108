"""The app of `benchmarks.models`. It must load under an earlier release too."""

import dataclasses

import perdure
from perdure import Agent, Model, Pipeline, step, tool


@tool(effect="idempotent")
async def work(number: int) -> str:
    """Do one piece of work."""
    return f"{number:08}" * 256


@step
def source() -> str:
    return perdure.__file__


where = Pipeline("where", steps=[source])
turns = Pipeline("turns", local_activities=True, steps=[Agent("agent", tools=[work], max_turns=10_000)])

if "stream" in {each.name for each in dataclasses.fields(Model)}:
    streaming = Pipeline("streaming", steps=[Agent("writer", model=Model(stream=True))])
    priced = Pipeline(
        "priced",
        local_activities=True,
        steps=[Agent("agent", tools=[work], max_turns=10_000, model="gpt-4o-mini")],
    )
    capped = Pipeline(
        "capped",
        local_activities=True,
        max_cost=1000,
        steps=[Agent("agent", tools=[work], max_turns=10_000, model="gpt-4o-mini")],
    )
