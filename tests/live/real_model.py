"""`make test-live`: pipelines on a real model server. Not named test_*, so that `make test` leaves it out."""

import json
import os
import secrets
from dataclasses import replace

import pytest
from pydantic import BaseModel

from perdure import Agent, Model, Pipeline, tool
from perdure.messages.models import VARIABLES

# Read before the harness replaces them with its scripted model's.
SHELL = dict(os.environ)
PATIENCE = 900


@pytest.fixture
def real_model(harness, monkeypatch):
    api = SHELL.get("PERDURE_MODEL_API") or "chat"
    if not SHELL.get("PERDURE_MODEL") or not any(map(SHELL.get, VARIABLES[api])):
        pytest.fail(f"Set PERDURE_MODEL, with {' or '.join(VARIABLES[api])}.", pytrace=False)
    for name in VARIABLES[api]:
        monkeypatch.setenv(name, SHELL.get(name, ""))
        if not SHELL.get(name):
            monkeypatch.delenv(name)
    params = json.loads(SHELL.get("LIVE_PARAMS", "{}"))
    return Model(SHELL["PERDURE_MODEL"], api=api, params=params, retries=2)


async def finish(harness, client, pipeline, given, deltas=None):
    """The result and the ledger. What the model and the tools said is printed, for pytest to show."""
    async with harness.serve(pipeline):
        run = await client.start(pipeline, given, id=harness.unique(pipeline.name))
        try:
            if deltas is not None:
                deltas += [each async for each in run.stream()]
            return await run.result(timeout=PATIENCE), await run.ledger()
        finally:
            for entry in await run.ledger():
                if entry.kind in ("completion", "error", "invalid", "rebuild", "compression", "failure"):
                    print(entry.seq, entry.kind, entry.facts, json.dumps(entry.payload)[:400])


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
async def test_the_model_calls_a_tool_and_answers_from_its_result(harness, client, real_model, stream):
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
        model=replace(real_model, stream=stream),
        max_turns=5,
    )
    pipeline = Pipeline("stock", input=str, steps=[clerk])
    deltas = []
    answer, _ = await finish(harness, client, pipeline, "How many teapots are in stock?", deltas)
    assert asked, f"The model called no tool, and said: {answer}"
    assert str(count) in answer.replace(",", "")
    pieces = [each.text for each in deltas if (each.kind, each.attempt) == ("text", deltas[-1].attempt)]
    print("The answer came as", pieces)
    assert "".join(pieces) == answer
    assert (len(pieces) > 1) == stream


async def test_a_typed_answer_fits_its_contract(harness, client, real_model):
    class Order(BaseModel):
        item: str
        quantity: int

    # Where no format is enforced, a small model copies the schema unless it is shown an answer.
    instructions = 'Extract the order. For "Send 3 mugs", reply {"item": "mugs", "quantity": 3}.'
    reader = Agent("reader", instructions=instructions, writes=Order, model=real_model, max_turns=5)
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
