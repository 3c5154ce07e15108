"""A lead with workers, and a swarm of peers."""

import re

import pytest
from pydantic import BaseModel

from benchmarks.each import histories
from perdure import Agent, Each, Model, Pipeline, Repeat, Swarm, Team, tool
from perdure.client.temporal import connect_temporal
from perdure.testing import reply
from tests.waiting import entries, open_request


def delegate(*tasks, worker="worker"):
    return reply.call("delegate", tasks=[{"worker": worker, "task": task} for task in tasks])


def task_of(request):
    return re.search(r"## task.*\n(.*)", request.text)[1]


def last_result(request):
    return request.results[-1]


def team(**options):
    return Team("team", lead=Agent("lead"), workers=[Agent("worker", instructions="Does chores.")], **options)


async def test_a_lead_revises_its_plan_and_hears_of_failures_and_limits(harness, client, model):
    heard = []

    def lead(request):
        heard.extend(request.results)
        plan = [delegate("x", worker="nobody"), delegate("dust", "fly"), delegate("a", "b"), delegate("mop")]
        return [*plan, reply.call("open_result", task=2), "Done."][request.turn]

    def worker(request):
        return reply.error(400, "It can't fly.") if task_of(request) == "fly" else f"Did {task_of(request)}."

    model.script = {"lead": lead, "worker": worker}
    pipeline = Pipeline("chores", steps=[team(max_tasks=3)])
    async with harness.serve(pipeline):
        run = await client.start(pipeline)
        assert await run.result() == "Done."
    assert "no worker 'nobody'" in heard[0]
    assert "Did dust." in heard[1] and re.search("Task 2 .* FAILED: .*can't fly", heard[1])
    assert "limited to 3 tasks" in heard[2] and "Did mop." in heard[3] and "no result" in heard[4]
    state = await run.state()
    assert state["team.plan"].version == 2
    assert [each["task"] for each in state["team.plan"].value] == ["dust", "fly", "mop"]
    assert {"worker[1]", "worker[3]"} <= state["lead"].reads.keys()


async def test_a_lead_with_32_workers_of_20_kb_stays_in_its_window_and_quotes_any(harness, client, model):
    def report(number):
        return f"Report {number}. " + "filler " * 2900 + f"The code of region {number} is {number * 7919}."

    quotes = {}

    def lead(request):
        if request.turn == 0:
            return delegate(*(f"Survey region {number}." for number in range(1, 33)))
        if request.turn == 1:
            assert all(f"Report {number}." in request.results[0] for number in range(1, 33))
        else:
            quotes[request.turn - 1] = request.results[0]
        if request.turn <= 32:
            return reply.call("open_result", task=request.turn, offset=20_000)
        return reply.call("open_result", search="code of region 17 ") if request.turn == 33 else "Done."

    model.window = 8192
    model.script = {
        "lead": lead,
        "worker": lambda request: report(int(re.search(r"\d+", task_of(request))[0])),
    }
    small = Model(window=8192)
    big = Team(
        "team", lead=Agent("lead", model=small), workers=[Agent("worker", model=small)], concurrency=32
    )
    pipeline = Pipeline("survey", steps=[big], local_activities=True)
    async with harness.serve(pipeline):
        run = await client.start(pipeline)
        assert await run.result() == "Done."
    assert max(request.tokens for request in model.requests) < 8192
    assert await entries(run, "error") == []
    assert len(report(1)) > 20_000
    assert all(quotes[number] == report(number)[20_000:] for number in range(1, 33))
    assert f"is {17 * 7919}." in quotes[33]
    # The plan outlives the rebuilds.
    assert "Survey region 1." in model.requests[-1].text and "was rebuilt" in model.requests[-1].text


async def test_a_workers_own_summary_stands_for_a_long_result(harness, client, model):
    class Report(BaseModel):
        body: str
        summary: str

    answer = reply.json({"body": "x" * 9000, "summary": "All is well."})
    model.script = {"lead": [delegate("look"), last_result], "worker": [answer]}
    pipeline = Pipeline(
        "brief", steps=[Team("t", lead=Agent("lead"), workers=[Agent("worker", writes=Report)])]
    )
    async with harness.serve(pipeline):
        assert (await (await client.start(pipeline)).result()).endswith("All is well.")


async def test_a_worker_that_waits_for_approval_holds_no_other_up(harness, client, model):
    @tool(effect="once", approval=True)
    def pay() -> str:
        return "paid"

    def worker(request):
        return [reply.call("pay"), "Paid."][request.turn] if task_of(request) == "pay" else "Filed."

    model.script = {"lead": [delegate("pay", "file", "file again"), last_result], "worker": worker}
    office = Team("team", lead=Agent("lead"), workers=[Agent("worker", tools=[pay])], concurrency=2)
    pipeline = Pipeline("office", steps=[office])
    async with harness.serve(pipeline):
        run = await client.start(pipeline)
        request = await open_request(run)
        async for entry in run.follow():
            if entry.step == "team[3]" and entry.kind == "done":
                break
        await client.approve(request.id)
        assert re.findall(r": (\w+)\.", await run.result()) == ["Paid", "Filed", "Filed"]


async def test_a_team_and_a_swarm_go_on_through_continue_as_new(harness, client, model, monkeypatch):
    monkeypatch.setenv("PERDURE_HISTORY_EVENTS", "20")
    model.script = {
        "lead": [delegate(*"abcdefgh"), last_result],
        "worker": task_of,
        "triage": lambda request: (
            "Settled." if request.step == "triage#6" else reply.call("handoff_to_billing", cents=1)
        ),
        "billing": [reply.call("handoff_to_triage", note="Yours.")],
    }
    pipeline = Pipeline("long", steps=[team(concurrency=1), desk()])
    async with harness.serve(pipeline):
        run = await client.start(pipeline)
        assert await run.result() == "Settled."
    assert re.findall(r": (\w)", (await run.state())["team"].value) == list("abcdefgh")
    assert len(model.requests) == 2 + 8 + 7
    assert len(await histories(await connect_temporal(harness.settings), run.id)) > 2


class Refund(BaseModel):
    cents: int


def desk(**options):
    edges = {"triage": {"billing": Refund}, "billing": ["triage"]}
    return Swarm("desk", agents=[Agent("triage"), Agent("billing")], edges=edges, **options)


async def test_a_swarm_hands_over_typed_messages_with_the_mission_up_to_its_limit(harness, client, model):
    def triage(request):
        assert request.tools == ["handoff_to_billing"]
        if request.step == "triage#2":
            return [reply.call("handoff_to_billing", cents=1), last_result(request) if request.turn else ""][
                request.turn
            ]
        if request.turn == 0:
            return reply.call("handoff_to_billing", cents="lots")
        assert "cents" in request.results[0]
        return reply.call("handoff_to_billing", cents=500)

    model.script = {"triage": triage, "billing": [reply.call("handoff_to_triage", note="Not ours.")]}
    pipeline = Pipeline("support", constraints=["Never promise a date."], steps=[desk(max_handoffs=2)])
    async with harness.serve(pipeline):
        run = await client.start(pipeline, "I was charged twice.")
        assert "limit of 2 handoffs" in await run.result()
    [sent] = [request.text for request in model.requests if request.agent == "billing"]
    assert all(text in sent for text in ("charged twice", "Never promise a date.", '"cents":500'))
    assert [each["to"] for each in (await run.state())["desk.handoffs"].value] == ["billing", "triage"]


NESTED_SCRIPT = {
    "lead": [lambda request: delegate(f"chore of {request.step}"), last_result],
    "worker": lambda request: f"{request.step} did {task_of(request)}",
    "triage": [reply.call("handoff_to_billing", cents=5)],
    "billing": lambda request: f"{request.step} heard {request.text.count('cents')}",
}


@pytest.mark.parametrize(
    ("inner", "last"),
    [
        (team(max_tasks=1), "worker[{0}]#1[1] did chore of lead[{0}]#1"),
        (desk(max_handoffs=1), "billing[{0}]#1#1 heard 1"),
    ],
    ids=["team", "swarm"],
)
async def test_each_item_and_each_pass_starts_a_group_afresh(harness, client, model, inner, last):
    model.script = NESTED_SCRIPT
    twice = Repeat("twice", steps=[inner], limit=2)
    pipeline = Pipeline(
        "nested", steps=[Each("all", over=lambda: [0, 1], steps=[twice])], local_activities=True
    )
    async with harness.serve(pipeline):
        results = await (await client.start(pipeline)).result()
    assert [result.endswith(last.format(index)) for index, result in enumerate(results)] == [True, True], (
        results
    )


async def test_rollback_into_a_team_keeps_its_plan_and_into_a_swarm_its_handoff(harness, client, model):
    model.script = NESTED_SCRIPT | {"lead": [delegate("one", "two"), last_result]}
    pipeline = Pipeline("rewound", steps=[team(concurrency=1), desk()], local_activities=True)
    redone = {
        "billing": ["billing#1"],
        "triage": ["triage#0", "billing#1"],
        "worker[2]": ["worker[2]", "lead", "triage#0", "billing#1"],
    }
    async with harness.serve(pipeline):
        run = await client.start(pipeline)
        result = await run.result()
        for target, expected in redone.items():
            model.requests.clear()
            await run.rollback(target)
            assert await run.result() == result
            assert [request.step for request in model.requests] == expected
    state = await run.state()
    assert state["team.plan"].version == 1 and "worker[2] did two" in state["team"].value


async def test_a_search_of_all_results_may_find_none_or_several(harness, client, model):
    searches = [{"search": "nowhere"}, {"search": "did"}, {"search": "did", "offset": 5}]
    chores = [f"chore {number}" for number in range(7)]
    model.script = {
        "lead": [delegate(*chores), *(reply.call("open_result", **each) for each in searches), "Done."],
        "worker": lambda request: f"Did {task_of(request)}.",
    }
    async with harness.serve(Pipeline("chores", steps=[team()])):
        assert await (await client.start("chores")).result(60) == "Done."
    none, first, rest = [each.results[0] for each in model.requests if each.agent == "lead" and each.turn > 1]
    assert none == "Nothing holds that text."
    assert "offset=5" in first and "offset=" not in rest
    assert re.findall(r"Did (chore \d)", first + rest) == chores
