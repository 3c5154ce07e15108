"""`make test-live`: pipelines on a real model server. Not named test_*, so that `make test` leaves it out."""

import json
import os
import secrets

import pytest
from pydantic import BaseModel

from perdure import Agent, Model, Pipeline, tool

# Read before the harness replaces them with its scripted model's.
SHELL = dict(os.environ)
PATIENCE = 900


@pytest.fixture
def real_model(harness, monkeypatch):
    if not SHELL.get("PERDURE_MODEL") or not (SHELL.get("OPENAI_BASE_URL") or SHELL.get("OPENAI_API_KEY")):
        pytest.fail("Set PERDURE_MODEL, with OPENAI_BASE_URL or OPENAI_API_KEY.", pytrace=False)
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, SHELL.get(name, ""))
        if not SHELL.get(name):
            monkeypatch.delenv(name)
    return Model(SHELL["PERDURE_MODEL"], params=json.loads(SHELL.get("LIVE_PARAMS", "{}")), retries=2)


async def finish(harness, client, pipeline, given):
    """The result and the ledger. What the model and the tools said is printed, for pytest to show."""
    async with harness.serve(pipeline):
        run = await client.start(pipeline, given, id=harness.unique(pipeline.name))
        try:
            return await run.result(timeout=PATIENCE), await run.ledger()
        finally:
            for entry in await run.ledger():
                if entry.kind in ("completion", "error", "invalid", "rebuild", "compression", "failure"):
                    print(entry.seq, entry.kind, entry.facts, json.dumps(entry.payload)[:400])


async def test_the_model_calls_a_tool_and_answers_from_its_result(harness, client, real_model):
    # Too many to guess, so an answer that has it came through the tool.
    count, asked = 1000 + secrets.randbelow(9000), []

    @tool(effect="read")
    def count_stock(item: str) -> str:
        """Count the units of an item in stock."""
        asked.append(item)
        return f"There are {count} in stock."

    clerk = Agent(
        "clerk",
        instructions="Call count_stock once. Then say how many are in stock, in digits.",
        tools=[count_stock],
        model=real_model,
        max_turns=5,
    )
    pipeline = Pipeline("stock", input=str, steps=[clerk])
    answer, _ = await finish(harness, client, pipeline, "How many teapots are in stock?")
    assert asked, f"The model called no tool, and said: {answer}"
    assert str(count) in answer.replace(",", "")


async def test_a_typed_answer_fits_its_contract(harness, client, real_model):
    class Order(BaseModel):
        item: str
        quantity: int

    reader = Agent("reader", instructions="Extract the order.", writes=Order, model=real_model, max_turns=5)
    pipeline = Pipeline("order", input=str, steps=[reader])
    order, _ = await finish(harness, client, pipeline, "Please send 12 teapots.")
    assert (order.quantity, "teapot" in order.item.lower()) == (12, True)


async def test_a_prompt_that_the_server_refuses_as_too_long_is_rebuilt(harness, client, real_model):
    if not SHELL.get("LIVE_WINDOW"):
        pytest.skip("Set LIVE_WINDOW to the server's context size in tokens, if that is under 32,000.")
    # Perdure takes the window for 128,000 tokens, so only the server's refusal can shorten this.
    notes = "The shop sells teapots. " + "Nothing else was noted on that day. " * (
        int(SHELL["LIVE_WINDOW"]) // 7
    )
    reader = Agent("reader", instructions="Say in one line what the shop sells.", model=real_model)
    answer, ledger = await finish(harness, client, Pipeline("notes", input=str, steps=[reader]), notes)
    assert "overflow" in [entry.facts["reason"] for entry in ledger if entry.kind == "rebuild"]
    assert answer.strip()
