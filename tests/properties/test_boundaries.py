"""For any type and value, at each boundary of a run: equal, or refused by name before any effect."""

import copy
import json
from collections import Counter

import pytest
from pydantic import TypeAdapter

from perdure import Agent, Call, Each, InvalidInput, Later, Pipeline, RunFailed, Wait, check, step, tool
from perdure.testing import eventually, reply
from tests.properties.seeded import on_the_stack
from tests.properties.typed_values import CASES, SECRET, UNSTORABLE, described
from tests.waiting import has_status, open_request

BOUNDARIES = {"input", "partition", "item", "check", "event", "callback", "resolution", "reconcile"}
BOUNDARIES |= {"predicate", "effect", "undo's argument", "undo's result", "tool's result"}


def crossing(case, got, keys):
    """Takes the case's value over every boundary, and notes what arrives."""
    kind = case.kind

    def fresh():
        return copy.deepcopy(case.value)

    def note(**arrived):
        got.extend((name, described(value)) for name, value in arrived.items())
        return True

    @step
    def made() -> kind:
        return fresh()

    @step
    def listed(made: kind) -> list[kind]:
        return [made]

    @step
    def line(item: kind) -> None:
        note(item=item)

    @check
    def looked_at(made: kind) -> bool:
        return note(check=made)

    @step(effect="idempotent")
    def later(call: Call) -> kind | Later:
        keys.append(call.key)
        return Later()

    def lose():
        raise ConnectionError

    lose.__annotations__["return"] = kind

    def undo(made, result):
        note(**{"undo's argument": made, "undo's result": result})

    @step(effect="once", approval=lambda made: note(predicate=made), undo=undo)
    def act(input: kind, made: kind, event: kind, later: kind, resolved: kind, reconciled: kind) -> kind:
        note(input=input, partition=made, effect=made, event=event)
        note(callback=later, resolution=resolved, reconcile=reconciled)
        return made

    @tool(effect="once", undo=lambda result: note(**{"tool's result": result}))
    def fetch() -> kind:
        return fresh()

    steps = [
        made,
        listed,
        Each("lines", over="listed", steps=[line]),
        looked_at,
        Wait("event", event=kind),
        later,
    ]
    steps.append(step(effect="once", name="resolved")(lose))
    steps.append(step(effect="once", name="reconciled", reconcile=fresh)(lose))
    return Pipeline("p", input=kind, output="act", steps=[*steps, Agent("agent", tools=[fetch]), act])


async def test_a_value_arrives_as_it_left_at_every_boundary(harness, client, model):
    tried = Counter()

    async def arrives(case):
        got, keys, expected = [], [], described(case.value)
        model.script = [reply.call("fetch"), "done"]
        pipeline = crossing(case, got, keys)
        async with harness.serve(pipeline):
            run = await client.start(pipeline, copy.deepcopy(case.value))
            await run.send("event", copy.deepcopy(case.value))
            await run.send((await eventually(lambda: keys, timeout=20))[0], copy.deepcopy(case.value))
            asked = []
            # A reconcile hook that returns None leaves the call to a person too.
            while (request := await open_request(run, *asked, timeout=20)).kind == "in_doubt":
                await client.resolve(request.id, happened=copy.deepcopy(case.value))
                asked.append(request)
            await client.approve(request.id)
            assert described(await run.result(20)) == expected
            await run.cancel(undo=True)
            await has_status(run, "cancelled")
        assert {name for name, _ in got} == BOUNDARIES
        assert [name for name, arrived in got if arrived != expected] == []
        # The approver saw one and the same value, whichever way it came.
        assert len({json.dumps(each) for each in request.arguments.values()}) == 1
        assert SECRET not in repr(await run.ledger()) + "".join(each.text for each in model.requests)

    async def is_refused(case):
        effects = []

        @step
        def made() -> case.kind:
            return case.value

        steps = [made, step(effect="once", name="act")(lambda: effects.append(1))]
        async with harness.serve(Pipeline("p", steps=steps)):
            with pytest.raises(InvalidInput, match=UNSTORABLE):
                await client.start("p", case.value)
            with pytest.raises(RunFailed, match=UNSTORABLE):
                await (await client.start("p")).result(20)
        assert effects == []

    async def holds(case):
        tried[case.storable] += 1
        await (arrives if case.storable else is_refused)(case)

    await on_the_stack(CASES, 25, holds)
    assert tried[True] >= 15


async def test_what_a_model_writes_is_validated_once_and_a_checkpoint_comes_back(harness, client, model):
    tried = []

    async def holds(case):
        adapter = TypeAdapter(case.kind)
        try:
            text = adapter.dump_json(case.value, by_alias=True, warnings=False).decode()
            expected = described(adapter.validate_json(text))
            # One with a counter for a default is never the same twice.
            if described(adapter.validate_json(text)) != expected or case.kind is str:
                return
        except (ValueError, TypeError):
            return
        got = []

        @tool(effect="idempotent", approval=True)
        def take(call: Call, value: case.kind) -> None:
            got.append(described(value))
            if call.attempt == 1:
                call.checkpoint(value)
                raise ConnectionError
            resumed.append(described(call.resumed))

        @step
        def read(agent: case.kind) -> None:
            got.append(described(agent))

        resumed = []
        model.script = [reply.calls(reply.ToolCall("take", f'{{"value": {text}}}')), text]
        async with harness.serve(Pipeline("p", steps=[Agent("agent", tools=[take], writes=case.kind), read])):
            run = await client.start("p")
            await client.approve((await open_request(run, timeout=20)).id)
            await run.result(20)
        assert got == [expected] * 3
        # No type declares a checkpoint, so the user's own classes in it become JSON, and `show` says so.
        assert resumed == [expected] or (await run.show()).lost
        tried.append(case)

    await on_the_stack(CASES, 25, holds)
    assert len(tried) >= 8
