"""User code that hangs, exits, kills its worker or blocks the event loop."""

import asyncio
from pathlib import Path

import pytest
from temporalio.api.enums.v1 import PendingActivityState

from perdure import Agent, Choose, Constraint, Pipeline, RunFailed, check, step, tool
from perdure.client.temporal import connect_temporal
from perdure.store.ledger import tries
from perdure.testing import eventually, reply
from tests.waiting import entries, open_request

APP = Path(__file__).with_name("unruly_app.py")


@pytest.fixture
def env(tmp_path):
    return {"UNRULY_WORLD": str(tmp_path)}


def times(path):
    return len(path.read_text().splitlines()) if path.exists() else 0


async def reasons(run, containing):
    return [reason for reason in (await run.show()).waiting_for if containing in reason]


async def test_a_check_that_hangs_is_shown_and_then_fails(harness, client):
    @check(timeout=8)
    async def hangs() -> bool:
        await asyncio.Event().wait()

    async with harness.serve(Pipeline("p", steps=[hangs])):
        run = await client.start("p")
        [reason] = await eventually(lambda: reasons(run, "The check 'hangs'"))
        assert "its timeout is 8 s. This is try 1 of 3." in reason
        request = await open_request(run)
        assert (request.kind, request.why) == (
            "check_failed",
            "It did not finish within its timeout of 8 seconds.",
        )
        assert not await reasons(run, "hangs")
        await client.approve(request.id)
        await run.result(60)


async def test_a_check_that_exits_fails_and_its_worker_lives(harness, client, env):
    worker = await harness.worker(APP, env=env)
    request = await open_request(await client.start("exiting"), timeout=30)
    assert (request.kind, request.why) == ("check_failed", "SystemExit: 3")
    assert worker.running


async def test_a_check_that_kills_its_worker_is_tried_three_times_and_spares_payments(
    harness, client, env, tmp_path
):
    worker = await harness.worker(APP, env=env)
    run = await client.start("killing")
    workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)
    await eventually(lambda: not worker.running)
    payments = []

    async def check_is_waiting_or_has_struck(attempt):
        [pending] = (await workflow.describe()).raw_description.pending_activities
        started = pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        beaten = pending.last_heartbeat_time.ToSeconds() > pending.last_started_time.ToSeconds()
        return not worker.running or (started and beaten and pending.attempt >= attempt)

    for number in (2, 3):
        payments.append(await client.start("paying"))
        worker = await harness.spawn("worker", str(APP), env=env, ready_text=None)
        await eventually(lambda number=number: check_is_waiting_or_has_struck(number))
        for payment in payments:
            (tmp_path / f"finish-{payment.id}").touch()
        await eventually(lambda worker=worker: not worker.running)
        assert await reasons(run, f"try {number} of 3, because a worker stopped while running it")

    await harness.worker(APP, env=env)
    request = await open_request(run, timeout=30)
    assert request.kind == "check_failed"
    assert "It was begun 3 times, and each time its worker stopped" in request.why
    assert times(tmp_path / "kills") == 3
    for payment in payments:
        assert await payment.result(30) == "paid"
        assert times(tmp_path / f"paid-{payment.id}") == 1


@pytest.mark.parametrize("meanwhile", ["the first worker thaws", "postgres crashes"])
async def test_a_lost_try_stays_counted(harness, client, env, tmp_path, meanwhile):
    first = await harness.worker(APP, env=env)
    run = await client.start("lingering")
    await eventually(lambda: times(tmp_path / "lingers") == 1)
    first.freeze()
    await harness.worker(APP, env=env)
    await eventually(lambda: times(tmp_path / "lingers") == 2)
    if meanwhile == "postgres crashes":
        # A commit that waits for the disk takes the earlier ones along.
        await client.set_limits(open_runs=None)
        harness.stack.postgres.kill()
        await harness.stack.postgres.start()
    else:
        first.thaw()
        await eventually(lambda: times(tmp_path / "stopped") == 1)
        await first.stop()
    # A busy machine may lose a further try, but the count never starts again.
    [reason] = await reasons((await harness.connect()).run(run.id), "The check 'lingers'")
    assert "because a worker stopped" in reason
    first.kill()


async def test_selectors_and_predicates_are_given_up_on_too(harness, client, model, monkeypatch):
    """Each would cost three more workers, so here the count of lost tries is made up."""
    called = []

    async def all_lost(ledger, use, timeout):
        return tries.MAX_TRIES

    @step
    def only() -> None: ...

    @tool(effect="pure")
    def add(amount: int) -> int:
        """Add."""
        return amount

    rule = Constraint("Keep it small.", allows=lambda amount: called.append("predicate") or True)
    choice = Choose("pick", by=lambda: called.append("selector") or "one", cases={"one": only})
    model.script = lambda request: (
        reply.text(request.messages[-1]["content"]) if request.turn else reply.call("add", amount=1)
    )
    ruled = Pipeline("ruled", steps=[Agent("agent", tools=[add])], constraints=[rule])
    async with harness.serve(Pipeline("choosing", steps=[choice]), ruled):
        with monkeypatch.context() as patch:
            patch.setattr(tries, "lost", all_lost)
            choosing = await client.start("choosing")
            with pytest.raises(RunFailed, match=r"steers pick failed\. It was begun 3 times"):
                await choosing.result(60)
            assert "Its predicate failed: It was begun 3 times" in await (await client.start("ruled")).result(
                60
            )
        assert called == []
        await choosing.retry()
        await choosing.result(60)
        assert called == ["selector"]


async def test_counts_that_hangs_makes_the_whole_result_count(harness, client):
    readings = iter(range(100))

    async def never(result):
        await asyncio.Event().wait()

    @step(effect="read", counts=never, timeout=1)
    def price() -> int:
        return next(readings)

    @step(effect="idempotent", approval=True)
    def buy(price: int) -> None: ...

    async with harness.serve(Pipeline("p", steps=[price, buy])):
        run = await client.start("p")
        request = await open_request(run)
        await client.approve(request.id)
        await eventually(lambda: entries(run, "void"))
        assert (await client.request(request.id)).status == "void"


async def test_a_blocked_event_loop_harms_no_other_run_and_is_logged(harness, client, env, tmp_path):
    blocked = await harness.worker(APP, env=env)
    payment, blocking = await client.start("paying"), await client.start("blocking", "a private input")
    await eventually(lambda: times(tmp_path / f"paid-{payment.id}") and times(tmp_path / "blocks"))
    await harness.worker(APP, env=env)
    (tmp_path / "block").touch()

    assert await blocking.result(45) == "unblocked"
    assert times(tmp_path / "blocks") == 1
    (tmp_path / f"finish-{payment.id}").touch()
    assert await payment.result(60) == "paid"
    assert not await entries(payment, "doubt")
    log = blocked.output()
    assert f"The step 'blocks', at blocks of the run {blocking.id!r}, has blocked the event loop" in log
    assert "time.sleep(BLOCK_SECONDS)" in log
    assert "a private input" not in log
