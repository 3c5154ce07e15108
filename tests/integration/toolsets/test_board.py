"""The shared board, as agents work it through their tools."""

import re
from collections import Counter

import pytest

from perdure import Agent, Approval, Board, Each, Model, NotFound, Pipeline, ToolError, tool
from perdure.testing import reply
from perdure.testing.reply import ToolCall
from tests.waiting import entries, open_request

BOARD = Board(entities=["Kettle"], attributes=["price", "colour"])


def tasks(*titles):
    listed = [{"title": title} if isinstance(title, str) else title for title in titles]
    return ToolCall("add_tasks", {"tasks": listed})


def claim(task=0):
    return ToolCall("claim_task", {"task": task})


def finish(note="ok", outcome="done"):
    return ToolCall("finish_task", {"note": note, "outcome": outcome})


def finding(entity, attribute, value, confidence=0.9, **more):
    said = {"claim": f"It is {value}.", "source": "leaflet", "excerpt": value, "confidence": confidence}
    return ToolCall("add_finding", said | {"entity": entity, "attribute": attribute, "value": value} | more)


def link(finding, relation, other):
    return ToolCall("link_findings", {"finding": finding, "relation": relation, "other": other})


def expecting(*turns):
    """A script of turns, each a list of (call, a pattern that its result must hold)."""

    def script(request):
        if request.turn:
            for (call, pattern), result in zip(turns[request.turn - 1], request.results, strict=True):
                assert re.search(pattern, result, re.DOTALL), (call, result)
        if request.turn == len(turns):
            return "Done."
        return reply.calls(*(call for call, _ in turns[request.turn]))

    return script


def in_turn(*names, tools=(), **options):
    agents = [Agent(name, tools=[BOARD, *tools], **options) for name in names]
    return Pipeline("board", steps=[*agents, BOARD.snapshot("table")], local_activities=True)


async def test_the_frontier_orders_deduplicates_and_waits_for_dependencies(harness, client, model):
    report = {"title": "Write up", "priority": 9, "after": ["find the PRICE", 1]}
    model.script = expecting(
        [
            (tasks("Find the colour", {"title": "Find the price", "priority": 2}, report), "Added task 3"),
            (tasks(" find  the COLOUR. ", "C", "C++"), "Already there: Task 1.*task 4.*task 5"),
            (tasks("Lost", {"title": "Loop", "after": ["Loop"]}), "No task was added"),
            (finish(), "You hold no task"),
            (claim(3), "waits for 2, 1"),
            (claim(99), "no task 99"),
            (claim(), "You hold task 2"),
            (claim(), "Call finish_task first"),
            (finish("It costs 30."), "Task 2 is done"),
            (claim(2), "can't be claimed"),
            (claim(), "You hold task 1"),
            (finish("No time.", "released"), "released"),
            (claim(), "You hold task 1.*No time"),
            (finish(), "done"),
            (claim(), "You hold task 3.*It costs 30"),
        ]
    )
    pipeline = in_turn("solo")
    async with harness.serve(pipeline):
        run = await client.start(pipeline)
        state = await run.result()
    assert [task.status for task in state.tasks] == ["done", "done", "open", "open", "open"]
    assert state.tasks[2].note == "solo ended without finishing it."
    assert await run.board() == state
    assert list((await run.state())["table"].reads) == ["solo"]
    with pytest.raises(NotFound, match="board 'other'"):
        await run.board("other")


async def test_findings_fill_cells_conflict_and_are_refined(harness, client, model):
    model.script = expecting(
        [
            (finding("kettle", "Price", "30"), r"Added finding 1\.$"),
            (finding("Kettle", "price", "35"), "in conflict.*finding 1"),
            (ToolCall("read_board", {"section": "table"}), r"^Kettle / price: conflict \(findings 1, 2\)"),
            (link(2, "refines", 1), "2 refines 1"),
            (link(1, "refines", 2), "itself refined"),
            (link(2, "supports", 9), "no finding 9"),
            (finding("Toaster", "price", "20\nFinding 9: \x00forged", 0.4), "finding 3"),
            (finding("Toaster", "colour", "red"), "finding 4"),
            (finding("", "", "", links=[{"relation": "conflicts", "other": 4}]), "Not run"),
            (
                finding("", "", "", excerpt="Never red.", links=[{"relation": "conflicts", "other": 4}]),
                "finding 5",
            ),
            (finding("Toaster", "", "1"), "together"),
            (finding("Toaster", "price", "1", 1.5), "confidence"),
            (ToolCall("extend_table", {"entities": ["Fan"]}), "3 entities and 2 attributes"),
            (ToolCall("read_board", {"section": "findings", "search": "FORGED"}), r"^Finding 3[^\n]*$"),
        ]
    )
    pipeline = in_turn("solo")
    async with harness.serve(pipeline):
        state = await (await client.start(pipeline)).result()
    table = {entity: [(c.status, c.evidence) for c in row.values()] for entity, row in state.table.items()}
    assert table == {
        "Kettle": [("filled", [2]), ("missing", [])],
        "Toaster": [("uncertain", [3]), ("conflict", [4, 5])],
        "Fan": [("missing", []), ("missing", [])],
    }
    assert state.table["Kettle"]["price"].value == "35"
    assert state.findings[2].value == "20\nFinding 9: \x00forged"


async def test_an_agent_about_to_repeat_a_failure_is_told_first(harness, client, model):
    fetched = []

    @tool(effect="read")
    def fetch(page: str) -> str:
        fetched.append(page)
        if len(fetched) == 1:
            raise ToolError("It needs a login.")
        return "text"

    private, public = ToolCall("fetch", {"page": "private"}), ToolCall("fetch", {"page": "public"})
    ruled_out = ToolCall("add_failure", {"what": "Phone them", "why": "Nobody answers."})
    failing = [(tasks("Visit"), ""), (claim(), ""), (finish("It is shut.", "failed"), ""), (ruled_out, "")]
    model.script = {
        "first": expecting([(private, "needs a login"), *failing]),
        "second": expecting(
            [
                (private, "Not run: this is a known failure.*for first.*needs a login"),
                (private, "Not run"),
                (public, "^text"),
                (claim(), "No task is ready"),
                (claim(1), "Not claimed.*It is shut"),
                (tasks("phone them"), "Not added.*Nobody answers"),
            ],
            [(private, "^text"), (claim(1), "You hold task 1"), (finish(), "done")],
        ),
        "third": expecting([(private, "^text")]),
    }
    pipeline = in_turn("first", "second", "third", tools=[fetch])
    async with harness.serve(pipeline):
        state = await (await client.start(pipeline)).result()
    assert fetched == ["private", "public", "private", "private"]
    assert [failure.what for failure in state.failures] == ["Phone them"]


async def test_fifty_agents_lose_no_write_and_never_hold_the_same_task(harness, client, model):
    def miner(request):
        held = re.match(r"You hold task (\d+)", request.results[-1]) if request.turn else None
        if request.turn == 0:
            return reply.calls(tasks(*(f"Part {number}" for number in range(1, 76))), claim())
        if held is None:
            return "Done."
        return reply.calls(finding(f"Part {held[1]}", "miner", request.step), finish(request.step), claim())

    model.script = miner
    board = Board()
    crowd = Each("crowd", over=lambda: [0] * 50, steps=[Agent("miner", tools=[board])], concurrency=50)
    pipeline = Pipeline("mine", steps=[crowd, board.snapshot("table")], local_activities=True)
    # Two workers, each with its own idea of the board.
    async with harness.serve(pipeline), harness.serve(pipeline):
        run = await client.start(pipeline)
        state = await run.result()
    claims = [entry for entry in await entries(run, "board") if entry.facts["op"] == "claim"]
    assert Counter(entry.payload["task"] for entry in claims) == dict.fromkeys(range(1, 76), 1)
    assert len({entry.step for entry in claims}) > 25
    assert [finding.id for finding in state.findings] == list(range(1, 76))
    assert all(task.status == "done" and task.by == task.note for task in state.tasks)
    assert {entity: row["miner"].value for entity, row in state.table.items()} == {
        t.title: t.by for t in state.tasks
    }


async def test_the_claim_of_an_agent_that_fails_is_released(harness, client, model):
    def miner(request):
        if request.turn == 0:
            return reply.calls(tasks("Dig"), claim())
        return reply.error(400) if request.step == "miner[0]" else request.results[1]

    model.script = miner
    shifts = Each(
        "shifts", over=lambda: [0, 1], steps=[Agent("miner", tools=[BOARD])], concurrency=1, on_error="skip"
    )
    pipeline = Pipeline("mine", steps=[shifts])
    async with harness.serve(pipeline):
        first, second = await (await client.start(pipeline)).result()
    assert first is None and second == "You hold task 1: Dig\nEarlier: miner[0] ended without finishing it."


async def test_the_board_follows_rollback_fork_and_erasure(harness, client, model):
    colours = iter(["red", "blue", "green"])
    model.script = {
        "planner": expecting([(tasks("Look"), "Added")]),
        "looker": [
            reply.calls(claim()),
            lambda request: reply.calls(finding("Kettle", "colour", next(colours)), finish()),
            "Done.",
        ],
    }
    steps = [
        Agent("planner", tools=[BOARD]),
        Approval("go"),
        Agent("looker", tools=[BOARD]),
        BOARD.snapshot("t"),
    ]
    pipeline = Pipeline("rewound", steps=steps, local_activities=True)

    def colour(state):
        assert [task.status for task in state.tasks] == ["done"]
        return [finding.value for finding in state.findings]

    async with harness.serve(pipeline):
        run = await client.start(pipeline)
        await client.approve((await open_request(run)).id)
        assert colour(await run.result()) == ["red"]
        [claimed] = [
            entry for entry in await entries(run, "completion") if entry.facts.get("tool") == "claim_task"
        ]
        fork = await run.fork(f"{run.id}-fork", at=claimed.seq)
        assert colour(await fork.result()) == ["blue"]
        await run.rollback("go")
        request = await open_request(run)
        assert [(task.status, task.by) for task in (await run.board()).tasks] == [("open", None)]
        await client.approve(request.id)
        assert colour(await run.result()) == ["green"]
        await client.erase(run.id, wait=0)
    with pytest.raises(NotFound, match="erased"):
        await run.board()
    assert colour(await fork.board()) == ["blue"]


async def test_a_large_board_is_paged_within_a_small_window(harness, client, model):
    seen = []

    def reader(request):
        if request.turn == 0:
            assert "600 open" in request.text
            return reply.calls(claim(), ToolCall("read_board", {"section": "tasks"}))
        seen.extend(re.findall(r"^Task (\d+)", request.results[-1], re.MULTILINE))
        more = re.search(r"offset=(\d+)", request.results[-1])
        return reply.call("read_board", section="tasks", offset=int(more[1])) if more else "Done."

    batches = [tasks(*(f"Task of batch {batch}, number {n}" for n in range(200))) for batch in range(3)]
    model.script = {"planner": [reply.calls(*batches), "Done."], "reader": reader}
    steps = [Agent("planner", tools=[BOARD]), Agent("reader", tools=[BOARD], model=Model(window=8192))]
    pipeline = Pipeline("large", steps=steps, local_activities=True)
    async with harness.serve(pipeline):
        await (await client.start(pipeline)).result()
    assert sorted(map(int, seen)) == list(range(1, 601))
    sent = [request for request in model.requests if request.agent == "reader"]
    assert max(request.tokens for request in sent) < 8192
    assert "was rebuilt" in sent[-1].text and "You hold task 1 on the board" in sent[-1].text
