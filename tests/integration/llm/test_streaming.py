"""Replies reach readers as they are written, and no reader holds a run up."""

import asyncio
import json

import pytest

from perdure import Agent, Each, Model, NotFound, Pipeline
from perdure.testing import eventually, reply
from tests.repairs import ended

STREAMED = Model(stream=True)


def one_agent(model=STREAMED):
    return Pipeline("p", steps=[Agent("writer", model=model)])


def reading(run, **options):
    """A list that fills with the run's deltas, and the task that fills it."""
    deltas = []

    async def read():
        async for delta in run.stream(**options):
            deltas.append(delta)

    return deltas, asyncio.create_task(read())


def text(deltas, kind="text"):
    return "".join(delta.text for delta in deltas if delta.kind == kind)


async def drafts_of(client, run):
    async with client._database.session(run.tenant) as connection:
        return await connection.fetch("SELECT * FROM drafts WHERE run = $1", (await run._run()).uid)


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic", "gemini", "bedrock"])
async def test_text_arrives_before_the_reply_is_whole_even_for_a_late_reader(
    harness, client, model, gate, api
):
    model.script = [reply.text("One two \x00 three.").with_thinking("Let me count.").pausing(gate.passed)]
    async with harness.serve(one_agent(Model(api=api, stream=True))):
        run = await client.start("p")
        early, first = reading(run)
        await eventually(lambda: text(early) == "One two \x00 three.")
        late, second = reading(run, after=(await run.show()).entries)
        await eventually(lambda: text(late) == text(early))
        assert (await run.context("writer")).reply is None
        gate.set()
        await asyncio.wait_for(asyncio.gather(first, second), 30)

        async def cleared():
            return not await drafts_of(client, run)

        await eventually(cleared)
    for deltas in (early, late):
        assert text(deltas) == text(deltas, "done") == await run.result()
        assert text(deltas, "thinking") == "Let me count."
        assert len({(each.step, each.turn, each.attempt) for each in deltas}) == 1


async def test_a_retry_replaces_what_an_attempt_had_sent(harness, client, model, gate):
    answers = [reply.text("Wrong start").pausing(gate.passed).broken_off(), reply.text("Right.")]
    model.script = lambda request: answers.pop(0)
    async with harness.serve(one_agent()):
        run = await client.start("p")
        deltas, reader = reading(run)
        await eventually(lambda: text(deltas) == "Wrong start")
        gate.set()
        await asyncio.wait_for(reader, 30)
    first, second = sorted({each.attempt for each in deltas})
    assert [each.kind for each in deltas if each.attempt == first][-1] == "discarded"
    assert text(each for each in deltas if each.attempt == second) == await run.result() == "Right."


async def test_a_reader_that_stops_reading_slows_nothing_and_misses_nothing(harness, client, model, gate):
    long = "word " * 2000
    model.script = [reply.call("unknown").with_thinking("Wait.").pausing(gate.passed), long]
    async with harness.serve(one_agent()):
        run = await client.start("p")
        stream = run.stream()
        deltas = [await anext(stream)]
        gate.set()
        assert await run.result(60) == long
    deltas += [delta async for delta in stream]
    assert text(deltas) == long


async def test_a_model_that_does_not_stream_comes_in_one_piece_for_each_item(harness, client, model):
    model.script = lambda request: f"For {request.step}."
    async with harness.serve(
        Pipeline("p", input=list[int], steps=[Each("all", over="input", steps=[Agent("writer")])])
    ):
        run = await client.start("p", [1, 2])
        deltas = [delta async for delta in run.stream()]
    assert sorted((each.step, each.kind, each.text) for each in deltas) == [
        (f"writer[{index}]", kind, f"For writer[{index}].") for index in (0, 1) for kind in ("done", "text")
    ]
    assert not model.requests[0].stream


async def test_think_tags_that_are_split_between_chunks(harness, client, model, gate):
    pieces = [" <th", "ink>Not", " this.</thi", "nk>\n\nThis", " <think> one."]
    chunks = [{"choices": [{"delta": {"content": piece}}]} for piece in pieces] + [
        {"choices": [{"delta": {}, "finish_reason": "stop"}]}
    ]
    body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()
    model.script = [reply.Raw(200, body, {"content-type": "text/event-stream"})]
    async with harness.serve(one_agent()):
        run = await client.start("p")
        deltas = [delta async for delta in run.stream()]
    assert (text(deltas, "thinking"), text(deltas), await run.result()) == (
        "Not this.",
        *["This <think> one."] * 2,
    )


async def test_a_server_that_ignores_stream_or_refuses_its_options(harness, client, model):
    whole = reply.Raw(200, b'{"choices": [{"message": {"content": "Whole."}}]}')
    refusal = reply.Raw(422, b'{"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]}')
    model.script = lambda request: refusal if "stream_options" in request.body else whole
    async with harness.serve(one_agent()):
        assert await (await client.start("p")).result(30) == "Whole."


@pytest.mark.parametrize("ending", ["cancel", "rollback", "erase"])
async def test_a_draft_does_not_outlive_a_cancel_a_rollback_or_erasure(harness, client, model, gate, ending):
    answers = [reply.text("A private draft").pausing(gate.passed), reply.text("Again.")]
    model.script = lambda request: answers.pop(0)
    async with harness.serve(one_agent()):
        run = await client.start("p")
        deltas, reader = reading(run)
        await eventually(lambda: text(deltas) == "A private draft")
        with pytest.raises(NotFound):
            await anext(client.for_tenant(harness.unique("other")).run(run.id).stream())
        if ending == "erase":
            await client.erase(run.id)
            assert not await drafts_of(client, run)
        else:
            await (run.cancel() if ending == "cancel" else run.rollback("writer"))
            await ended(run)
        await asyncio.wait_for(reader, 30)
    assert [each.kind for each in deltas if each.attempt == deltas[0].attempt][-1] == "discarded"
    assert text(deltas, "done") == "Again." * (ending == "rollback")


async def test_the_cli_prints_text_as_it_comes_and_as_text(harness, client, model, gate):
    model.script = [reply.text("Red \x1b[31m alert").with_thinking("Quietly.").pausing(gate.passed)]
    async with harness.serve(one_agent()):
        run = await client.start("p")
        watching = await harness.spawn("watch", run.id, ready_text="alert")
        gate.set()
        await eventually(lambda: not watching.running)
    assert watching.output() == "\n--- writer, turn 0 ---\nRed \\x1b[31m alert\n"
    lines = (await harness.cli("watch", run.id, "--json")).stdout.splitlines()
    assert [json.loads(line)["kind"] for line in lines] == ["thinking", "text", "done"]
