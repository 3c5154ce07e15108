"""Rollback, fork and compensation tell the truth about what has happened outside."""

import asyncio

import pytest

from perdure import (
    Agent,
    Approval,
    Call,
    Choose,
    Conflict,
    InvalidInput,
    NotFound,
    Pipeline,
    RunFailed,
    ToolError,
    check,
    step,
    tool,
)
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually, reply
from tests.waiting import entries, has_status, open_request


def trip(log, last=None, **options):
    """Books a flight, a hotel and a car. The hotel can't be undone."""

    def cancel(call: Call, result: str) -> None:
        log.append((f"cancel {result}", call.key))

    @step
    def budget(input: int) -> int:
        return input

    @step(effect="once", undo=cancel)
    def flight(call: Call, budget: int) -> str:
        log.append((f"flight {budget}", call.key))
        return "F1"

    @step(effect="once")
    def hotel(call: Call) -> str:
        log.append(("hotel", call.key))
        return "H1"

    @step(effect="idempotent", undo=cancel)
    def car(call: Call) -> str:
        log.append(("car", call.key))
        return "C1"

    return Pipeline(
        "trip", input=int, steps=[budget, flight, hotel, car, last or Approval("ok", over=["car"])], **options
    )


def done(log):
    return [what for what, _ in log]


async def test_going_forward_again_repeats_no_effect_without_consent(harness, client):
    log = []
    async with harness.serve(trip(log)):
        run = await client.start("trip", 100)
        sign_off = await open_request(run)
        standing = await run.rollback("hotel")
        assert [effect.tool for effect in standing] == ["hotel", "car"]
        assert (await client.request(sign_off.id)).status == "void"

        hotel = await open_request(run, sign_off)
        assert (hotel.tool, hotel.repeats["result"]) == ("hotel", "H1")
        assert list(await run.state()) == ["input", "budget", "flight"]
        await client.reject(hotel.id, reason="Keep the booking.")
        car = await open_request(run, sign_off, hotel)
        await client.approve(car.id)
        await client.approve((await open_request(run, sign_off, hotel, car)).id)
        assert await run.result(60) == "C1"
    assert done(log) == ["flight 100", "hotel", "car", "car"]
    assert len({key for _, key in log}) == 4
    state = await run.state()
    assert (state["hotel"].value, state["hotel"].version, state["hotel"].prior_version) == ("H1", 2, None)


async def test_rollback_with_undo_runs_hooks_newest_first_and_lists_the_rest(harness, client):
    log = []
    async with harness.serve(trip(log)):
        run = await client.start("trip", 100)
        sign_off = await open_request(run)
        await client.approve(sign_off.id)
        await run.result(60)
        await run.rollback("flight", undo=True)
        consent = await open_request(run, sign_off)
        shown = await run.show()
    assert consent.tool == "hotel"
    assert done(log) == ["flight 100", "hotel", "car", "cancel C1", "cancel F1", "flight 100"]
    assert len({key for _, key in log}) == 6
    assert [(each.tool, each.undo, each.undo_note) for each in shown.not_undone] == [
        ("hotel", "impossible", "It has no undo hook.")
    ]


async def test_cancelling_undoes_only_when_asked(harness, client):
    log = []
    async with harness.serve(trip(log)):
        run = await client.start("trip", 100)
        await open_request(run)
        await run.cancel()
        shown = await has_status(run, "cancelled")
        assert (len(log), len(shown.not_undone), shown.requests) == (3, 3, [])
        await run.cancel(undo=True)
        shown = await has_status(run, "cancelled")
        assert done(log)[3:] == ["cancel C1", "cancel F1"]
        assert [effect.tool for effect in shown.not_undone] == ["hotel"]
        with pytest.raises(Conflict, match="was undone"):
            await run.rollback("car")


async def test_a_rollback_lifts_a_cancellation_that_is_still_winding_down(harness, client):
    undoing, rolled_back = asyncio.Event(), asyncio.Event()

    async def refund():
        undoing.set()
        await rolled_back.wait()

    @step(effect="idempotent", undo=refund)
    def deposit() -> str:
        return "paid"

    async with harness.serve(Pipeline("buy", steps=[Approval("first"), deposit, Approval("last")])):
        run = await client.start("buy")
        first = await open_request(run)
        await client.approve(first.id)
        last = await open_request(run, first)
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)
        execution = (await workflow.describe()).run_id
        await run.cancel(undo=True)
        # The hook keeps open the execution that Temporal has cancelled, which can't be uncancelled.
        await eventually(undoing.is_set)
        await run.rollback("first")
        rolled_back.set()
        again = await open_request(run, first, last)
        assert (again.step, (await workflow.describe()).run_id) == ("first", execution)
        await client.reject(again.id)
        await has_status(run, "rejected")


async def test_a_rollback_lifts_a_cancellation_that_no_worker_has_seen(harness, client):
    pipeline = Pipeline("buy", steps=[Approval("ok")])
    async with harness.serve(pipeline):
        run = await client.start("buy")
        sign_off = await open_request(run)
    await run.cancel()
    await run.rollback("ok")
    async with harness.serve(pipeline):
        await open_request(run, sign_off)
        await run.cancel()
        await has_status(run, "cancelled")


@pytest.mark.parametrize("opted_in", [False, True])
async def test_a_failure_undoes_only_if_the_pipeline_opts_in(harness, client, opted_in):
    log = []

    @step
    def visa() -> None:
        raise ToolError("Refused.")

    async with harness.serve(trip(log, visa, undo_on_failure=opted_in)):
        run = await client.start("trip", 100)
        with pytest.raises(RunFailed, match="Refused"):
            await run.result(60)
        assert done(log)[3:] == ["cancel C1", "cancel F1"] * opted_in
        if opted_in:
            with pytest.raises(Conflict, match="Roll the run back"):
                await run.retry()


async def test_an_undo_hook_that_fails_is_listed_or_in_doubt(harness, client):
    def refuse():
        raise ToolError("Non-refundable.")

    def vanish():
        raise ConnectionError

    @step(effect="once", undo=refuse)
    def ticket() -> None: ...

    @step(effect="once", undo=vanish)
    def deposit() -> None: ...

    async with harness.serve(Pipeline("buy", steps=[ticket, deposit, Approval("ok")])):
        run = await client.start("buy")
        sign_off = await open_request(run)
        await run.cancel(undo=True)
        doubt = await open_request(run, sign_off)
        assert (doubt.kind, doubt.tool) == ("in_doubt", "undo deposit")
        await client.resolve(doubt.id, happened=None)
        shown = await has_status(run, "cancelled")
    assert [(e.tool, e.undo, e.undo_note) for e in shown.not_undone] == [
        ("ticket", "failed", "Error: Non-refundable.")
    ]


async def test_a_fork_with_a_corrected_value_fires_no_effect_unless_asked(harness, client):
    log = []
    async with harness.serve(trip(log)):
        parent = await client.start("trip", 100)
        await client.approve((await open_request(parent)).id)
        await parent.result(60)
        before = await parent.ledger()

        rehearsal = await parent.fork(harness.unique("dry"), values={"budget": 80})
        stand_in = await open_request(rehearsal)
        assert (stand_in.kind, stand_in.arguments) == ("stand_in", {"budget": 80})
        await client.resolve(stand_in.id, happened="F2")
        await client.approve((await open_request(rehearsal, stand_in)).id)
        await rehearsal.result(60)
        values = {name: version.value for name, version in (await rehearsal.state()).items()}
        assert values == {"input": 100, "budget": 80, "flight": "F2", "hotel": "H1", "car": "C1"}
        assert len(log) == 3

        real = await parent.fork(harness.unique("real"), values={"budget": 80}, effects=True)
        consent = await open_request(real)
        assert consent.repeats["arguments"] == {"budget": 100}
        await client.approve(consent.id)
        await open_request(real, consent)
        assert (done(log)[3:], len({key for _, key in log})) == (["flight 80"], 4)
        await real.cancel(undo=True)
        await has_status(real, "cancelled")
        assert done(log)[4:] == ["cancel F1"]

        with pytest.raises(InvalidInput, match="budget"):
            await parent.fork(harness.unique("bad"), values={"budget": "lots"})
        with pytest.raises(Conflict, match="approved the old value"):
            await parent.fork(harness.unique("bad"), at=len(before), values={"car": "C2"})
        with pytest.raises(NotFound, match="has not reached"):
            await parent.rollback("boat")
    assert await parent.ledger() == before
    assert (await rehearsal.show()).forked_from == parent.id


async def test_a_run_can_be_forked_at_any_entry(harness, client, model):
    sent = []

    @tool(effect="once")
    def email(to: str) -> str:
        sent.append(to)
        return f"sent to {to}"

    @check
    def answered(agent: str) -> bool:
        return bool(agent)

    both = reply.calls(reply.ToolCall("email", {"to": "a"}), reply.ToolCall("email", {"to": "b"}))
    model.script = lambda request: reply.text(", ".join(request.results)) if request.turn else both
    async with harness.serve(Pipeline("mail", steps=[Agent("agent", tools=[email]), answered])):
        parent = await client.start("mail")
        result = await parent.result(60)
        forks = [
            await parent.fork(f"{parent.id}-{entry.seq}", at=entry.seq) for entry in await parent.ledger()
        ]
        assert {await fork.result(90) for fork in forks} == {result}
    assert sorted(sent) == ["a", "b"]


async def test_a_rolled_back_effect_stays_in_the_agents_context(harness, client, model):
    @tool(effect="once")
    def email(to: str) -> str:
        return "message 7"

    def script(request):
        if "still stands" in request.text:
            return reply.text("already sent")
        return reply.text("sent") if request.turn else reply.call("email", to="vendor")

    model.script = script
    async with harness.serve(Pipeline("mail", steps=[Agent("agent", tools=[email])])):
        run = await client.start("mail")
        assert await run.result(60) == "sent"
        await run.rollback("agent")
        assert await run.result(60) == "already sent"
    assert 'email({"to":"vendor"}) -> "message 7"' in model.requests[-1].text


async def test_rolling_back_past_a_clean_up_voids_the_scan_and_nothing_is_released(harness, client):
    released, cleaning = [], iter([True, False])

    @step
    def repo() -> list[str]:
        return ["main.py"] if next(cleaning) else ["main.py", "secret.key"]

    @check
    def scan(repo: list[str]) -> bool:
        return "secret.key" not in repo

    @step(effect="once", approval=True)
    def release(repo: list[str]) -> None:
        released.append(repo)

    async with harness.serve(Pipeline("ship", steps=[repo, scan, release])):
        run = await client.start("ship")
        approval = await open_request(run)
        await run.rollback("repo")
        with pytest.raises(Conflict, match="void"):
            await client.approve(approval.id)
        assert (await open_request(run, approval)).kind == "check_failed"
    verdicts = await entries(run, "verdict")
    assert [(verdict.facts["passed"], verdict.undone) for verdict in verdicts] == [
        (True, True),
        (False, False),
    ]
    assert released == []


async def test_a_call_under_way_at_a_rollback_is_in_doubt_until_its_result_comes(harness, client):
    finish, calls = asyncio.Event(), []

    @step(effect="once")
    async def pay() -> str:
        calls.append(1)
        await finish.wait()
        return "paid"

    async with harness.serve(Pipeline("slow", steps=[pay])):
        run = await client.start("slow")
        await eventually(lambda: calls)
        [effect] = await run.rollback(0)
        doubt = await open_request(run)
        assert (effect.status, doubt.kind) == ("in_doubt", "in_doubt")
        finish.set()
        consent = await open_request(run, doubt)
        assert (consent.repeats["status"], (await client.request(doubt.id)).status) == ("happened", "void")
        await client.reject(consent.id)
        assert await run.result(60) == "paid"
    assert calls == [1]


async def test_a_run_that_is_undoing_its_failure_cannot_be_nudged_forward(harness, client):
    tries = []

    def refund():
        raise ConnectionError

    @step(effect="once", undo=refund)
    def pay() -> None: ...

    def choose():
        tries.append(1)
        return "ship" if len(tries) > 1 else "unknown"

    steps = [pay, Choose("route", by=choose, cases={"ship": step(name="ship")(lambda: None)})]
    async with harness.serve(Pipeline("buy", steps=steps, undo_on_failure=True)):
        run = await client.start("buy")
        doubt = await open_request(run)
        await (await connect_temporal(harness.settings)).get_workflow_handle(run.id).terminate()
        await run.retry()
        await client.resolve(doubt.id, happened=None, wait=60)
        assert "none of its cases" in (await has_status(run, "failed")).error
    assert (tries, [effect.undo for effect in await run.effects()]) == ([1], ["done"])
