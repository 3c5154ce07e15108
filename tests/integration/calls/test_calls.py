"""Tool and model calls that fail, run long, or come malformed."""

import asyncio
import threading
import time
from email.utils import formatdate

import pytest
from pydantic import BaseModel

from perdure import (
    Agent,
    Call,
    Conflict,
    InvalidInput,
    Later,
    Model,
    Pipeline,
    RunFailed,
    ToolError,
    step,
    tool,
)
from perdure.messages.activities import HEARTBEAT_TIMEOUT
from perdure.testing import eventually, reply
from tests.waiting import entries, has_status, open_request


def then_report(first):
    """Gives one reply, then answers with the results of its calls."""
    return lambda request: reply.text(" | ".join(request.results)) if request.turn else first


def agent_with(*tools, **options):
    return Pipeline("calls", steps=[Agent("agent", tools=tools)], **options)


async def test_a_tool_that_outlasts_three_heartbeat_timeouts_runs_once(harness, client, model):
    began = []
    seconds = 3 * HEARTBEAT_TIMEOUT.total_seconds()

    @tool(effect="once")
    def slow_sync() -> str:
        began.append("sync")
        time.sleep(seconds)
        return "a"

    @tool(effect="idempotent")
    async def slow_async() -> str:
        began.append("async")
        await asyncio.sleep(seconds)
        return "b"

    model.script = then_report(reply.calls(reply.ToolCall("slow_sync"), reply.ToolCall("slow_async")))
    async with harness.serve(agent_with(slow_sync, slow_async)):
        assert await (await client.start("calls")).result(90) == "a | b"
    assert sorted(began) == ["async", "sync"]


@pytest.mark.parametrize("local", [False, True], ids=["ordinary", "local"])
async def test_retries_are_bounded_and_a_tool_error_is_heard_after_one_try(harness, client, model, local):
    tries = []

    @tool(effect="once")
    def refused(call: Call) -> str:
        tries.append(("refused", call.attempt))
        raise ToolError("The account is closed.")

    @tool(effect="read", retries=1)
    def broken(call: Call) -> str:
        tries.append(("broken", call.attempt))
        raise OSError("disk on fire")

    @tool(effect="idempotent", retries=2)
    def flaky(call: Call) -> str:
        tries.append((call.key, call.attempt))
        if call.attempt < 3:
            raise ConnectionError
        return "third time"

    model.script = then_report(reply.calls(*map(reply.ToolCall, ["refused", "broken", "flaky"])))
    async with harness.serve(agent_with(refused, broken, flaky, local_activities=local)):
        run = await client.start("calls")
        result = await run.result(60)
    assert result == "Error: The account is closed. | Error: OSError: disk on fire | third time"
    key = next(effect.key for effect in await run.effects() if effect.tool == "flaky")
    assert set(tries) == {("refused", 1), ("broken", 1), ("broken", 2), (key, 1), (key, 2), (key, 3)}
    assert len(tries) == 6


@pytest.mark.parametrize(
    ("options", "expected_tries"),
    [
        ({"effect": "once"}, 1),
        ({"effect": "once", "reconcile": lambda: None}, 1),
        ({"effect": "idempotent", "retries": 1}, 2),
        ({"effect": "idempotent", "retries": 5, "key_ttl": 0.001}, 1),
    ],
    ids=["once", "unsure reconcile", "out of retries", "past key_ttl"],
)
async def test_an_unexplained_error_is_in_doubt_even_after_cancelling(
    harness, client, model, options, expected_tries
):
    tries = []

    @tool(**options)
    def pay() -> str:
        tries.append(1)
        raise ConnectionResetError("reset by peer")

    model.script = then_report(reply.call("pay"))
    async with harness.serve(agent_with(pay)):
        run = await client.start("calls")
        doubt = await open_request(run)
        assert (doubt.kind, len(tries)) == ("in_doubt", expected_tries)
        assert "reset by peer" in doubt.why
        await run.cancel()
        shown = await has_status(run, "cancelled")
    assert [request.id for request in shown.requests] == [doubt.id]
    assert [effect.status for effect in shown.not_undone] == ["in_doubt"]
    await client.resolve(doubt.id, happened="paid")
    assert [(effect.status, effect.result) for effect in await run.effects()] == [("happened", "paid")]


async def test_after_a_timeout_absence_proves_nothing_and_the_late_result_settles_it(harness, client, model):
    finish, tries = threading.Event(), []

    def nothing_yet():
        raise ToolError("No such payment.")

    @tool(effect="once", timeout=0.2, reconcile=nothing_yet)
    def pay() -> str:
        tries.append(1)
        finish.wait(60)
        return "paid, slowly"

    model.script = then_report(reply.call("pay"))
    async with harness.serve(agent_with(pay)):
        run = await client.start("calls")
        assert "may still be under way" in (await open_request(run)).why
        finish.set()
        assert await run.result(60) == "paid, slowly"
    assert tries == [1]


async def test_a_resolution_that_does_not_fit_the_step_is_refused_and_the_request_stays_open(harness, client):
    class Receipt(BaseModel):
        reference: str

    @step(effect="once")
    def pay() -> Receipt:
        raise TimeoutError

    async with harness.serve(Pipeline("steps", steps=[pay])):
        run = await client.start("steps")
        first = await open_request(run)
        with pytest.raises(InvalidInput, match="reference: Field required"):
            await client.resolve(first.id, happened={"ref": "r-1"})
        await client.resolve(first.id, happened={"reference": "r-1"})
        assert await run.result(60) == {"reference": "r-1"}


async def test_the_model_is_retried_through_503_and_429(harness, client, model):
    times = []

    def script(request):
        times.append(time.time())
        return [
            reply.error(503),
            reply.error(429, headers={"Retry-After": "2"}),
            reply.error(429, headers={"Retry-After": formatdate(times[-1] + 3, usegmt=True)}),
            reply.Raw(200, b"<html>Gateway</html>"),
            reply.text("done"),
        ][len(times) - 1]

    model.script = script
    async with harness.serve(agent_with()):
        assert await (await client.start("calls")).result(60) == "done"
    assert times[2] - times[1] >= 2
    assert times[3] - times[2] >= 2
    assert len({str(request.body) for request in model.requests}) == 1


async def test_a_401_fails_at_once_and_retry_resumes_after_the_key_is_rotated(
    harness, client, model, monkeypatch
):
    sent = []

    @step(effect="once")
    def email() -> str:
        sent.append(1)
        return "sent"

    def script(request):
        good = request.headers["authorization"] == "Bearer new-key-1234"
        return reply.text("done") if good else reply.error(401, "Incorrect API key: old-key-1234")

    model.script = script
    monkeypatch.setenv("TEAM_KEY", "old-key-1234")
    pipeline = Pipeline("keyed", steps=[email, Agent("agent", model=Model(api_key_env="TEAM_KEY"))])
    async with harness.serve(pipeline):
        run = await client.start(pipeline)
        with pytest.raises(RunFailed, match=r"401.*TEAM_KEY") as failure:
            await run.result(60)
        assert "old-key-1234" not in str(failure.value)
        assert len(model.requests) == 1
        monkeypatch.setenv("TEAM_KEY", "new-key-1234")
        await run.retry()
        assert await run.result(60) == "done"
        with pytest.raises(Conflict, match="Only a failed run"):
            await run.retry()
    assert sent == [1]


async def test_an_unreachable_model_server_is_named(harness, client, model):
    with type(model)() as gone:
        address = gone.env["OPENAI_BASE_URL"]
    pipeline = Pipeline("lost", steps=[Agent("agent", model=Model(base_url=address, retries=1))])
    async with harness.serve(pipeline):
        with pytest.raises(RunFailed, match=r"model server at 127\.0\.0\.1:\d+ can't be reached"):
            await (await client.start(pipeline)).result(60)


async def test_empty_and_reused_call_ids_become_distinct_and_survive_a_restart(harness, client, model):
    keys = []

    @tool(effect="once", approval=lambda seat: seat == "last")
    def book(call: Call, seat: str) -> str:
        keys.append(call.key)
        return seat

    def booking(seat, call_id):
        return reply.ToolCall("book", {"seat": seat}, id=call_id)

    model.script = [
        reply.calls(booking("1A", ""), booking("1A", ""), booking("2B", "call_1")),
        reply.calls(booking("last", "call_1")),
        reply.text("done"),
    ]
    async with harness.serve(agent_with(book)):
        run = await client.start("calls")
        request = await open_request(run)
    async with harness.serve(agent_with(book)):
        await client.approve(request.id)
        await run.result(60)
    before, after = model.requests[1].messages, model.requests[2].messages
    assert after[: len(before)] == before
    assert len({message["tool_call_id"] for message in after if message["role"] == "tool"}) == 4
    assert len(set(keys)) == len(keys) == 4


async def test_malformed_calls_run_nothing_and_the_next_request_is_valid(harness, client, model):
    paid = []

    @tool(effect="once")
    def pay(cents: int) -> str:
        paid.append(cents)
        return "paid"

    bad = ['{"cents": 10', "[10]", '{"cents": "ten"}', '{"cents": 10, "tip": 1}']
    calls = [*(reply.ToolCall("pay", text) for text in bad), reply.ToolCall("refund")]
    model.script = then_report(reply.calls(*calls, finish_reason="tool_calls"))
    async with harness.serve(agent_with(pay)):
        run = await client.start("calls")
        results = (await run.result(60)).split(" | ")
    causes = ["not valid JSON", "JSON object", "cents: Input should be", "tip: Extra", "You have: pay"]
    assert all(cause in result for cause, result in zip(causes, results, strict=True))
    assert (paid, await run.effects()) == ([], [])


async def test_an_agent_that_never_answers_stops_at_max_turns(harness, client, model):
    @tool(effect="pure")
    def think() -> str:
        return "hm"

    model.script = lambda request: reply.call("think")
    async with harness.serve(Pipeline("loop", steps=[Agent("agent", tools=[think], max_turns=3)])):
        with pytest.raises(RunFailed, match="max_turns of 3"):
            await (await client.start("loop")).result(60)
    assert len(model.requests) == 3


async def test_cancelling_lets_an_effect_under_way_finish_and_starts_no_other(harness, client):
    finish, done = asyncio.Event(), []

    @step(effect="once")
    async def first() -> str:
        done.append("first")
        await finish.wait()
        return "ok"

    @step(effect="once")
    async def second() -> None:
        done.append("second")

    async with harness.serve(Pipeline("two", steps=[first, second])):
        run = await client.start("two")
        await eventually(lambda: done)
        await run.cancel()
        finish.set()
        shown = await has_status(run, "cancelled")
    assert done == ["first"]
    assert ([effect.status for effect in shown.not_undone], shown.requests) == (["happened"], [])
    assert len(await entries(run, "intent")) == 1


async def test_a_callback_that_comes_too_late_still_settles_the_doubt(harness, client):
    @step(effect="once")
    def transfer(call: Call) -> str | Later:
        return Later(timeout=0.1)

    async with harness.serve(Pipeline("steps", steps=[transfer])):
        run = await client.start("steps")
        doubt = await open_request(run)
        await run.send(doubt.key, "arrived")
        assert await run.result(60) == "arrived"
    assert (await client.request(doubt.id)).status == "void"
