"""`perdure worker --isolate`: code that kills its process harms no other call."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from perdure import SetupError
from perdure.testing import eventually, reply
from tests.processes import alive
from tests.repairs import audited, ended, request_of, undone_as
from tests.waiting import entries

APP = Path(__file__).with_name("isolated_app.py")


@pytest.fixture
def start_worker(harness, tmp_path):
    env = {"UNRULY_WORLD": str(tmp_path), "PERDURE_SECRET_BANK": "open sesame"}
    return lambda *options: harness.worker(APP, *(options or ["--isolate"]), env=env)


@pytest.fixture
def pids(tmp_path):
    """The processes that have noted a name."""
    return lambda name: [int(pid) for file in tmp_path.glob(name) for pid in file.read_text().split()]


async def payment_under_way(client, pids):
    run = await client.start("paying")
    await eventually(lambda: pids(f"paid-{run.id}"))
    return run


def finish(tmp_path, run):
    (tmp_path / f"finish-{run.id}").touch()
    (tmp_path / "end").touch()


async def test_without_it_a_crash_puts_another_runs_payment_in_doubt(client, start_worker, pids):
    worker = await start_worker("--log-level", "info")
    payment = await payment_under_way(client, pids)
    await client.start("dying", "exit")
    await eventually(lambda: not worker.running)
    await start_worker()
    assert (await request_of(payment, "in_doubt")).tool == "pay"


async def test_a_crash_of_any_kind_harms_only_its_own_call(client, start_worker, pids, tmp_path):
    worker = await start_worker()
    payment = await payment_under_way(client, pids)
    for death, told in [("exit", "code 9"), ("segfault", "signal 11"), ("out of memory", "signal 9")]:
        checked, dying = await client.start("checking", death), await client.start("dying", death)
        assert told in (await request_of(checked, "check_failed")).why
        await request_of(dying, "in_doubt")
        assert told in (await entries(dying, "error"))[0].payload
    finish(tmp_path, payment)
    await payment.result(30)
    assert [effect.status for effect in await payment.effects()] == ["happened"]
    assert len(pids(f"paid-{payment.id}")) == 1
    assert not await entries(payment, "doubt")
    assert worker.running
    assert "The check 'dies_checking' was under way when its process exited" in worker.output()
    assert "in dies_paying" in worker.output(), "A segmentation fault names its line."
    await audited(client, payment, checked, dying)


async def test_values_files_progress_and_secrets_reach_the_process(client, start_worker):
    await start_worker()
    run = await client.start("typed")
    assert await run.result(30) == "[Decimal('10.10'), 'DE02', b'ten euros', Decimal('5.05')] [secret BANK]"


async def test_a_check_that_never_yields_is_killed_at_its_timeout(client, start_worker, pids):
    await start_worker()
    assert "timeout of 1 seconds" in (await request_of(await client.start("spinning"), "check_failed")).why
    await eventually(lambda: not alive(pids("spins")))


async def test_an_effect_past_its_timeout_is_not_killed_and_reports_late(client, start_worker, tmp_path):
    await start_worker()
    run = await client.start("slow")
    await request_of(run, "in_doubt")
    finish(tmp_path, run)
    assert await run.result(30) == "paid late"


async def test_calls_run_side_by_side_and_processes_are_reused(client, start_worker, model, pids):
    naps = reply.calls(*(reply.ToolCall("nap") for _ in range(3)))
    model.script = [naps, naps, "rested"]
    await start_worker()
    await (await client.start("napping")).result(30)
    first, second = (set(request.results) for request in model.requests[1:])
    assert len(first) > 1
    assert len(first | second) <= len(pids("entered")) <= 3


async def test_an_undo_runs_apart_too(client, start_worker, pids, tmp_path):
    await start_worker()
    run = await payment_under_way(client, pids)
    (tmp_path / f"finish-{run.id}").touch()
    await eventually(lambda: entries(run, "completion"))
    await run.cancel(undo=True)
    await undone_as(run, "done")
    assert (await ended(run)).status == "cancelled"
    [refunder] = pids(f"refunded-{run.id}")
    assert refunder in pids("entered")


def family(pid):
    """The worker, and the forker between it and the process `pid`."""
    forker = psutil.Process(pid).parent()
    return forker.ppid(), forker.pid


async def test_no_process_outlives_a_killed_worker(client, start_worker, pids):
    await start_worker()
    await payment_under_way(client, pids)
    worker, forker = family(pids("entered")[0])
    os.kill(worker, signal.SIGKILL)
    await eventually(lambda: not alive([forker, *pids("entered")]))


@pytest.mark.parametrize("cause", ["the group gets SIGTERM", "the forker dies"])
async def test_a_worker_that_stops_lets_a_payment_finish(client, start_worker, pids, tmp_path, cause):
    process = await start_worker()
    payment = await payment_under_way(client, pids)
    worker, forker = family(pids("entered")[0])
    if cause == "the forker dies":
        os.kill(forker, signal.SIGKILL)
    else:
        for pid in (worker, forker, *pids("entered")):
            os.kill(pid, signal.SIGTERM)
    await eventually(lambda: "Stopping" in process.output() or not alive([forker]))
    finish(tmp_path, payment)
    await eventually(lambda: not process.running)
    assert [effect.status for effect in await payment.effects()] == ["happened"]
    await eventually(lambda: sorted(pids("left")) == sorted(pids("entered")))
    assert ("Start the worker again" in process.output()) == (cause == "the forker dies")


async def test_a_lifespan_that_fails_stops_the_worker_from_starting(start_worker, tmp_path):
    (tmp_path / "no-lifespan").touch()
    with pytest.raises(SetupError, match="lifespan raised ConnectionError"):
        await start_worker()
