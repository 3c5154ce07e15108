"""Hosted agents under real SIGKILLs, in each framework."""

import asyncio
import json
from pathlib import Path

import pytest

from perdure.testing import eventually
from tests.integration.hosted.office import PAYS
from tests.repairs import audited
from tests.waiting import entries, open_request

APP = Path(__file__).with_name("crash_app.py")
PAID = [["pay", "acme", 500]]


@pytest.fixture
def env(framework, tmp_path, model):
    model.script = PAYS
    (tmp_path / "paid").touch()
    root = str(Path(__file__).parents[3])
    return {"FRAMEWORK": framework, "PAYMENTS": str(tmp_path / "paid"), "PYTHONPATH": root}


def payments(env):
    return [json.loads(line) for line in Path(env["PAYMENTS"]).read_text().splitlines()]


async def test_a_kill_just_after_a_payment_puts_it_in_doubt_and_repeats_nothing(harness, client, model, env):
    worker = await harness.worker(APP, env=env | {"DIE_AT": "after_call pay"})
    run = await client.start("office", "Buy a desk.")
    await eventually(lambda: not worker.running)
    await harness.worker(APP, env=env)
    doubt = await open_request(run)
    assert (doubt.kind, doubt.tool, doubt.arguments) == ("in_doubt", "pay", {"vendor": "acme", "cents": 500})
    await client.resolve(doubt.id, happened="paid, says the bank")
    assert await run.result(60) == "paid, says the bank"
    assert payments(env) == PAID
    assert [request.turn for request in model.requests] == [0, 1, 2]
    await audited(client, run)


async def test_only_the_model_call_whose_reply_was_lost_is_made_again(harness, client, model, env):
    first = await harness.worker(APP, env=env | {"DIE_AT": "after_completion pay"})
    run = await client.start("office", "Buy a desk.")
    await eventually(lambda: not first.running)
    second = await harness.spawn(
        "worker", str(APP), env=env | {"DIE_AT": "after_model_reply clerk"}, ready_text=None
    )
    await eventually(lambda: not second.running, timeout=90)
    await harness.worker(APP, env=env)
    assert await run.result(60) == "paid 500"
    assert payments(env) == PAID
    assert [request.turn for request in model.requests] == [0, 1, 2, 2]
    assert len(await entries(run, "retry")) == 1
    await audited(client, run)


async def test_an_approval_survives_a_restart_of_everything(harness, client, model, env):
    env |= {"PAY": '{"approval": true}'}
    worker = await harness.worker(APP, env=env)
    run = await client.start("office", "Buy a desk.")
    request = await open_request(run)
    servers = (harness.stack.postgres, harness.stack.temporal)
    for each in (worker, *servers):
        each.kill()
    for each in servers:
        await each.start()
    await harness.worker(APP, env=env)
    await client.approve(request.id)
    assert await run.result(120) == "paid 500"
    assert payments(env) == PAID
    assert [request.turn for request in model.requests] == [0, 1, 2]
    await audited(client, run)


async def test_a_worker_that_is_stopped_hands_the_loop_over_between_two_calls(
    harness, client, model, env, gate
):
    async def answer(request):
        if request.turn == 1:
            await gate.passed()
        return PAYS(request)

    model.script = answer
    worker = await harness.worker(APP, env=env)
    run = await client.start("office", "Buy a desk.")
    await eventually(lambda: len(model.requests) == 2)
    stopping = asyncio.create_task(worker.stop())
    asyncio.get_running_loop().call_later(2, gate.set)
    await stopping
    assert payments(env) == []
    await harness.worker(APP, env=env)
    assert await run.result(60) == "paid 500"
    assert payments(env) == PAID and len(model.requests) == 3
