"""Histories in which a local activity outlasts its workflow task's heartbeat must replay as they ran.

Where the task before it issued no command, the SDK replays the heartbeat's two tasks as one.
"""

import asyncio

from temporalio.worker import Replayer

from perdure import Parallel, Pipeline, Wait, step
from perdure.activities.runs import opening, signals
from perdure.activities.steps import wait
from perdure.client.temporal import connect_temporal
from perdure.messages.activities import WORKFLOW_TASK_TIMEOUT
from perdure.testing import eventually
from perdure.workflows.pipeline import AnyPipeline
from tests.waiting import entries

# The SDK completes a workflow task early, and asks for another, at four fifths of its timeout.
PAST_A_HEARTBEAT = WORKFLOW_TASK_TIMEOUT.total_seconds() * 0.85


@step
def after() -> str:
    return "done"


@step
async def slower() -> str:
    await asyncio.sleep(1)
    return "late"


def delayed(function, *seconds):
    """Delay each call in turn by one of `seconds`."""
    left = list(seconds)

    async def slow(*arguments):
        await asyncio.sleep(left.pop(0) if left else 0)
        return await function(*arguments)

    return slow


async def replay_failures(harness, run_id):
    """Replay each execution of a run's workflow."""
    temporal = await connect_temporal(harness.settings)
    failures, execution = [], None
    while execution != "":
        history = await temporal.get_workflow_handle(run_id, run_id=execution).fetch_history()
        replayer = Replayer(workflows=[AnyPipeline])
        failures.append(
            (await replayer.replay_workflow(history, raise_on_replay_failure=False)).replay_failure
        )
        execution = history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return [failure for failure in failures if failure]


async def has_written(run, name):
    return [entry for entry in await entries(run, "write") if entry.step == name]


async def test_a_wake_up_that_closely_follows_a_wait(harness, client, monkeypatch):
    pipeline = Pipeline(
        "p", steps=[Parallel(slower, [Wait("one", event=int), Wait("two", event=int)]), after]
    )
    monkeypatch.setattr(signals, "deliver", delayed(signals.deliver, PAST_A_HEARTBEAT, 0.5))
    async with harness.serve(pipeline):
        run = await client.start("p")
        await eventually(lambda: has_written(run, "slower"))
        await asyncio.sleep(0.5)
    await run.send("one", 1, wait=0)
    await run.send("two", 2, wait=0)
    async with harness.serve(pipeline):
        assert await run.result(60) == "done"
    assert await replay_failures(harness, run.id) == []


async def test_a_history_that_reaches_its_limit_at_the_heartbeat(harness, client, monkeypatch):
    open_run, await_event = opening.open_run, wait.await_event
    slowed = set()

    async def open_with_a_limit(runtime, message):
        limit = int(message["workflow_id"].partition("-")[0])
        return (await open_run(runtime, message)).replace(history_events=limit)

    async def slow_at_first(ctx, *arguments):
        if ctx.ledger.run not in slowed:
            slowed.add(ctx.ledger.run)
            await asyncio.sleep(PAST_A_HEARTBEAT)
        return await await_event(ctx, *arguments)

    monkeypatch.setattr("perdure.workflows.pipeline._EVENTS_FOR_EACH_BRANCH", 0)
    monkeypatch.setattr(opening, "open_run", open_with_a_limit)
    monkeypatch.setattr(wait, "await_event", slow_at_first)
    before = [step(name=f"before{n}")(lambda: 1) for n in range(3)]
    async with harness.serve(
        Pipeline("p", steps=[*before[1:], Parallel(before[0], slower), Wait("nap", timeout=0.01), after])
    ):
        runs = [await client.start("p", id=harness.unique(str(limit))) for limit in range(24, 36, 2)]
        assert [await run.result(60) for run in runs] == ["done"] * len(runs)
    assert [failure for run in runs for failure in await replay_failures(harness, run.id)] == []
