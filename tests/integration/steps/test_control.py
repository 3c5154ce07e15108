"""Parallel, Each, Choose, Repeat, Wait and Later, alone and nested."""

import asyncio
import time
from collections import Counter
from functools import partial

import pytest
from pydantic import BaseModel

from benchmarks.each import histories
from perdure import (
    Agent,
    Approval,
    Call,
    Choose,
    Each,
    InvalidInput,
    Later,
    NotFound,
    Parallel,
    Pipeline,
    Repeat,
    RunFailed,
    ToolError,
    Wait,
    step,
    tool,
)
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually, reply
from tests.waiting import entries, has_status, open_request, open_requests


async def start(harness, pipeline, input=None):
    client = await harness.connect()
    return await client.start(pipeline, input, id=harness.unique(pipeline.name))


@step
def double(item: int) -> int:
    if item < 0:
        raise ToolError("negative")
    return item * 2


async def test_each_keeps_order_and_its_concurrency_limit(harness):
    running, most = set(), 0

    @step
    async def slow(item: int) -> int:
        nonlocal most
        running.add(item)
        most = max(most, len(running))
        # The first item ends last, and only if the others go on beside it.
        await eventually(lambda: most == 3 and (item or (len(running) == 1 and 7 in ended)))
        running.remove(item)
        ended.add(item)
        return item * 10

    ended = set()
    pipeline = Pipeline(
        "ordered", input=list[int], steps=[Each("all", over="input", steps=[slow], concurrency=3)]
    )
    async with harness.serve(pipeline):
        assert await (await start(harness, pipeline, list(range(8)))).result() == list(range(0, 80, 10))
        assert await (await (await harness.connect()).start(pipeline, [])).result() == []
    assert most == 3


async def test_everything_nests(harness):
    @step
    def grown(cell: int, grown: int = 0) -> int:
        return grown + cell

    @step
    def zero(cell: int) -> int:
        return 0

    @step
    def size(row: list[int]) -> int:
        return len(row)

    @step
    def summary(cells: list[int], size: int) -> list[int]:
        return [sum(cells), size]

    grow = Repeat("grow", steps=[grown], until=lambda grown: grown >= 6, limit=6)
    route = Choose("route", by=lambda cell: cell > 0, cases={True: grow, False: zero})
    inner = Each("cells", over="row", item="cell", steps=[route])
    rows = Each("rows", over="input", item="row", steps=[Parallel(inner, size), summary])
    pipeline = Pipeline("nested", input=list[list[int]], steps=[rows])
    async with harness.serve(pipeline):
        run = await start(harness, pipeline, [[4, 0], [], [5, 7, 3]])
        assert await run.result() == [[8, 2], [0, 0], [23, 3]]
    assert (await run.state())["grown[2][2]"].version == 2


async def test_an_items_agent_is_sent_its_own_item_and_lineage_only(harness, model):
    class Job(BaseModel):
        question: str
        papers: list[str]

    model.script = lambda request: f"on {request.step}"
    first = Each("read", over="input.papers", item="paper", steps=[Agent("reader")])
    second = Each("rate", over="read", steps=[Agent("rater")])
    pipeline = Pipeline("papers", input=Job, steps=[first, second])
    async with harness.serve(pipeline):
        run = await start(harness, pipeline, {"question": "Why?", "papers": ["alpha", "beta"]})
        assert await run.result() == ["on rater[0]", "on rater[1]"]
    [sent] = [request.text for request in model.requests if request.step == "reader[1]"]
    assert "Why?" in sent and "beta" in sent and "alpha" not in sent
    assert list((await run.state())["rate.item[1]"].reads) == ["reader[1]"]


async def test_a_failed_item_fails_the_run_and_a_retry_redoes_only_what_is_left(harness):
    calls, broken = Counter(), {2}

    @step
    def work(item: int) -> int:
        calls[item] += 1
        if item in broken:
            raise ToolError("out of stock")
        return item

    pipeline = Pipeline(
        "strict", input=list[int], steps=[Each("all", over="input", steps=[work], concurrency=1)]
    )
    async with harness.serve(pipeline):
        run = await start(harness, pipeline, [0, 1, 2, 3])
        with pytest.raises(RunFailed, match=r"work\[2\].*out of stock"):
            await run.result()
        broken.clear()
        await run.retry()
        assert await run.result() == [0, 1, 2, 3]
    assert calls == {0: 1, 1: 1, 2: 2, 3: 1}


async def test_a_skipped_item_gives_none_and_leaves_nothing_waiting(harness, client):
    failing = Parallel(
        Approval("ok", over=["item"]), [Wait("go", event=bool), double], Wait("nap", event=int)
    )
    each = Each("all", over="input", steps=[failing], on_error="skip")
    pipeline = Pipeline("lenient", input=list[int], steps=[each, Approval("end")])
    async with harness.serve(pipeline):
        run = await start(harness, pipeline, [1, -1, 3])
        asked = {request.step: request for request in await open_requests(run, 3)}
        await client.reject(asked["ok[2]"].id, by="finance", reason="Too dear.")
        await client.approve(asked["ok[0]"].id)
        for name, value in {"go[0]": True, "go[1]": True, "nap[0]": 7}.items():
            await run.send(name, value)
        end = await open_request(run, *asked.values())
        shown = await run.show()
        assert ([request.step for request in shown.requests], shown.waiting_for) == (["end"], [])
        await client.approve(end.id)
        assert await run.result() == [7, None, None]
    why = {entry.step: entry.payload for entry in await entries(run, "done") if entry.facts.get("failed")}
    assert "negative" in why["all[1]"] and "By finance. Too dear." in why["all[2]"]


async def test_a_spent_budget_fails_the_run_and_skips_no_item(harness, model):
    model.script = ["Done."]
    each = Each("all", over=lambda: [0, 1, 2], steps=[Agent("a")], concurrency=1, on_error="skip")
    pipeline = Pipeline("thrifty", steps=[each], max_turns=1)
    async with harness.serve(pipeline):
        run = await start(harness, pipeline)
        with pytest.raises(RunFailed, match="its max_turns is 1"):
            await run.result()
        pipeline.max_turns = 3
        await run.retry()
        assert await run.result() == ["Done."] * 3


async def test_a_function_that_steers_wrongly_fails_the_run_with_the_cause(harness):
    def numbers(input) -> list[int]:
        return [1, "two"]

    cases = {
        "chose none of its cases.*'maybe'": Choose("c", by=lambda: "maybe", cases={"yes": []}),
        "ZeroDivisionError": Choose("c", by=lambda: 1 / 0, cases={"yes": []}),
        "not a list": Each("e", over=lambda: 5, steps=[double]),
        "Item 1 of e does not fit": Each("e", over=numbers, steps=[double]),
        "20001 items, and the limit is 20000": Each("e", over=lambda: [0] * 20_001, steps=[double]),
        "limit of 2 passes": Repeat("r", steps=[step(name="s")(lambda: 1)], until=lambda: False, limit=2),
    }
    pipelines = [Pipeline(f"wrong{n}", steps=[each]) for n, each in enumerate(cases.values())]
    async with harness.serve(*pipelines):
        client = await harness.connect()
        for cause, run in zip(cases, [await client.start(each) for each in pipelines], strict=True):
            with pytest.raises(RunFailed, match=cause):
                await run.result()


async def test_an_approval_in_one_branch_leaves_the_others_running(harness, client):
    other = [Wait("go", event=list[int]), Each("all", over="go", steps=[double])]
    pipeline = Pipeline("beside", steps=[Parallel(Approval("ok"), other)])
    async with harness.serve(pipeline):
        run = await start(harness, pipeline)
        request = await open_request(run)
        await run.send("go", [1, 2])

        async def other_branch_is_done():
            return "all" in await run.state()

        await eventually(other_branch_is_done)
        assert [each.id for each in (await run.show()).requests] == [request.id]
        await client.approve(request.id)
        assert await run.result() == [2, 4]


async def test_events_are_typed_and_kept_when_early_and_timers_fire(harness, client):
    class Delivery(BaseModel):
        boxes: int

    @step
    def both(delivery: Delivery, never: str | None) -> list:
        return [delivery.boxes, never]

    waits = [
        Wait("nap", timeout=0.2),
        Wait("never", event=str, timeout=0.2),
        Wait("delivery", event=Delivery),
    ]
    pipeline = Pipeline("events", steps=[Approval("hold"), *waits, both])
    async with harness.serve(pipeline):
        run = await start(harness, pipeline)
        request = await open_request(run)
        with pytest.raises(InvalidInput, match="boxes"):
            await run.send("delivery", {"boxes": "many"})
        with pytest.raises(NotFound, match="never, delivery"):
            await run.send("delivry", {"boxes": 1})
        await run.send("delivery", {"boxes": 3}, id="d-1")
        await run.send("delivery", {"boxes": 4}, id="d-1")
        await client.approve(request.id)
        assert await run.result() == [3, None]
    began, ended = [entry.at for entry in await run.ledger() if entry.step == "nap"][::3]
    assert (ended - began).total_seconds() >= 0.2


async def test_a_call_finishes_through_its_callback(harness, model, client):
    keys = {}

    @tool(effect="once")
    async def render(call: Call) -> str | Later:
        """Start a job, which calls back before this has even returned."""
        await client.run(call.run).send(call.key, "film.mp4")
        return Later()

    @step(effect="idempotent")
    def publish(call: Call, director: str) -> int | Later:
        keys[call.key] = director
        return Later(timeout=3600)

    model.script = [reply.call("render"), lambda request: request.results[0]]
    pipeline = Pipeline("film", steps=[Agent("director", tools=[render]), publish])
    async with harness.serve(pipeline):
        run = await start(harness, pipeline)
        [key] = await eventually(lambda: list(keys))
        assert "callback" in (await has_status(run, "waiting")).waiting_for[0]
        with pytest.raises(InvalidInput, match="does not fit"):
            await run.send(key, "not a number")
        await run.send(key, 42)
        assert await run.result() == 42
    assert keys == {key: "film.mp4"}


async def test_an_effect_whose_callback_never_comes_is_in_doubt(harness, client):
    @step(effect="once")
    def ship(call: Call) -> str | Later:
        return Later(timeout=0.1)

    pipeline = Pipeline("silent", steps=[ship])
    async with harness.serve(pipeline):
        run = await start(harness, pipeline)
        request = await open_request(run)
        assert request.kind == "in_doubt" and "callback" in request.why
        await client.resolve(request.id, happened="shipped")
        assert await run.result() == "shipped"


async def test_fifty_signals_across_continue_as_new_are_each_handled_once(harness, monkeypatch):
    monkeypatch.setenv("PERDURE_HISTORY_EVENTS", "20")

    @step
    def seen(tick: int, seen: list[int] = ()) -> list[int]:
        return [*seen, tick]

    async def recorded(run, count):
        return len(await entries(run, "event")) >= count

    loop = Repeat("loop", steps=[Wait("tick", event=int), seen], limit=50)
    pipeline = Pipeline("ticks", steps=[loop], local_activities=True)
    async with harness.serve(pipeline):
        run = await start(harness, pipeline)
        handle = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)
        for number in range(50):
            await handle.signal("event", {"name": "tick", "value": number})
            # A few signals ahead of the ledger, so that some are in flight at each continue-as-new.
            await eventually(partial(recorded, run, number - 3), interval=0.01)
        assert await run.result() == list(range(50))
    assert len(await entries(run, "event")) == 50
    signalled = [
        history
        for history in await histories(await connect_temporal(harness.settings), run.id)
        if any(event.HasField("workflow_execution_signaled_event_attributes") for event in history.events)
    ]
    assert len(signalled) > 1


@pytest.mark.parametrize("local", [False, True])
async def test_a_loop_that_passes_the_history_limit_rolls_over(harness, monkeypatch, local):
    monkeypatch.setenv("PERDURE_HISTORY_EVENTS", "20")
    keys, passes = [], 80 if local else 20

    @step(effect="idempotent")
    def count(call: Call, count: int = 0) -> int:
        keys.append(call.key)
        # Local activities enter the history only when their workflow task ends, after 4 seconds.
        time.sleep(0.08 * local)
        return count + 1

    pipeline = Pipeline("long", steps=[Repeat("loop", steps=[count], limit=passes)], local_activities=local)
    async with harness.serve(pipeline):
        run = await start(harness, pipeline)
        assert await run.result() == passes
    assert len(keys) == len(set(keys)) == passes
    assert len(await histories(await connect_temporal(harness.settings), run.id)) > 1


async def test_rollback_into_the_middle_redoes_only_what_came_after(harness):
    calls = []

    def counted(name):
        @step(name=name)
        def work(call: Call) -> int:
            calls.append(name)
            return len(calls)

        return work

    pipeline = Pipeline(
        "rewound",
        local_activities=True,
        steps=[
            Parallel([counted("a"), Wait("go", event=int), counted("b")], counted("c")),
            Each("each", over=lambda: [0, 1, 2], steps=[counted("d")], concurrency=1),
            Choose("route", by=lambda: calls.append("by"), cases={None: [counted("e"), counted("f")]}),
            Repeat("loop", steps=[counted("g")], limit=3),
        ],
    )
    redone = {"g#1": "g g", "f": "f g g g", "d[2]": "d by e f g g g", "go": "b d d d by e f g g g"}
    async with harness.serve(pipeline):
        run = await start(harness, pipeline)
        await eventually(lambda: "c" in calls)
        await run.send("go", 1)
        await run.result()
        for target, expected in redone.items():
            calls.clear()
            await run.rollback(target)
            assert await run.result() == len(calls)
            assert [name for name in calls if name != "c"] == expected.split()
    # The event outlives the rollback, and is taken again.
    assert (await run.state())["go"].version == 2


async def test_cancelling_reaches_every_child(harness, model):
    started, stopped = set(), set()

    @step(effect="read")
    async def hang(item: int) -> None:
        started.add(item)
        try:
            await asyncio.Event().wait()
        finally:
            stopped.add(item)

    inner = Each("inner", over="row", steps=[hang])
    branches = Parallel(
        Each("outer", over="input", item="row", steps=[inner]), Approval("ok"), Wait("w", event=int)
    )
    pipeline = Pipeline("doomed", input=list[list[int]], steps=[branches])
    async with harness.serve(pipeline):
        run = await start(harness, pipeline, [[1, 2], [3, 4]])
        await open_request(run)
        await eventually(lambda: len(started) == 4)
        await run.cancel()
        shown = await has_status(run, "cancelled")
        await eventually(lambda: stopped == started)
    assert (shown.requests, shown.waiting_for) == ([], [])
