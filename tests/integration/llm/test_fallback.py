"""An agent with a list of models."""

import pytest

from perdure import Agent, Model, Pipeline, RunFailed, tool
from perdure.testing import reply
from tests.repairs import audited
from tests.waiting import entries, open_request


@tool(effect="once", approval=True)
def pay() -> str:
    """Pay."""
    return "paid"


def pipeline(*models, **options):
    return Pipeline("p", steps=[Agent("clerk", model=list(models), tools=[pay], **options)])


def asked(model):
    return [(request.turn, request.model) for request in model.requests]


async def test_the_next_model_answers_when_one_is_out_of_retries(harness, client, model):
    def script(request):
        if request.model == "first" and request.turn:
            return reply.error(529, headers={"Retry-After": "0.1"})
        return reply.call("pay").with_thinking("Hmm.") if request.turn < 2 else request.model

    model.script = script
    app = pipeline(Model("first", api="anthropic", retries=1), Model("second", api="gemini"))
    async with harness.serve(app):
        run = await client.start("p")
        await client.approve((first := await open_request(run)).id)
        second = await open_request(run, first)
    async with harness.serve(app):
        await client.approve(second.id)
        assert await run.result(60) == "second"
    assert asked(model) == [(0, "first"), (1, "first"), (1, "first"), (1, "second"), (2, "second")]
    replies = [entry.facts for entry in await entries(run, "completion") if "tokens" in entry.facts]
    assert [(each["model"], each["api"]) for each in replies] == [
        ("first", "anthropic"),
        *[("second", "gemini")] * 2,
    ]
    assert [entry.facts.get("fallback") for entry in await entries(run, "error")] == [None, 1]
    assert ((await run.context("clerk", 1)).rebuilt, model.faults) == ("fallback", [])
    await audited(client, run)


@pytest.mark.parametrize(
    "failure", [reply.error(401), reply.error(404), reply.error(429, headers={"Retry-After": "3600"})]
)
async def test_a_failure_that_no_retry_would_mend_falls_back_at_once(harness, client, model, failure):
    model.script = lambda request: failure if request.model == "first" else "Here."
    async with harness.serve(pipeline("first", "second")):
        assert await (await client.start("p")).result(30) == "Here."
    assert asked(model) == [(0, "first"), (0, "second")]


async def test_each_model_gets_one_chance_a_turn_and_a_retry_starts_from_the_first(harness, client, model):
    working = {0: "second"}
    model.script = lambda request: (
        reply.error(404, f"No {request.model}.") if working.get(request.turn) != request.model
        else "Done." if request.turn else reply.call("unknown")
    )  # fmt: skip
    async with harness.serve(pipeline("first", "second", "third")):
        run = await client.start("p")
        with pytest.raises(RunFailed, match="No third"):
            await run.result(60)
        assert asked(model)[2:] == [(1, "second"), (1, "first"), (1, "third")]
        working[1] = "first"
        await run.retry()
        assert await run.result(60) == "Done."
    assert asked(model)[5:] == [(1, "first")]


async def test_a_mission_that_does_not_fit_goes_to_a_model_with_a_larger_window(harness, client, model):
    model.script = ["Fits."]
    async with harness.serve(
        pipeline(Model("small", window=1000), Model("large"), instructions="Be good. " * 1000)
    ):
        assert await (await client.start("p")).result(30) == "Fits."
    assert asked(model) == [(0, "large")]


async def test_a_model_that_was_too_small_is_not_come_back_to(harness, client, model):
    model.script = lambda request: reply.error(404, "No large.")
    app = pipeline(Model("small", window=1000), Model("large"), instructions="Be good. " * 1000)
    async with harness.serve(app):
        run = await client.start("p")
        with pytest.raises(RunFailed, match="No large"):
            await run.result(10)
    assert asked(model) == [(0, "large")]
    assert [(e.facts["model"], e.facts.get("fallback")) for e in await entries(run, "error")] == [
        ("small", 1),
        ("large", None),
    ]
    await audited(client, run)
