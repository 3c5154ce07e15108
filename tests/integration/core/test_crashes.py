"""Workers that die or freeze between an effect and its record."""

import json
import re
import signal
from pathlib import Path

import pytest

from perdure import InvalidInput
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually, reply
from tests.integration.core.crash_app import World
from tests.waiting import entries, open_request

APP = Path(__file__).with_name("crash_app.py")


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


@pytest.fixture(autouse=True)
def script(model):
    """Calls the tools that the run's input lists, one a turn, and answers with what they gave."""

    def answer(request):
        wanted = json.loads(re.search(r"\[.*?\]", request.messages[1]["content"])[0])
        if request.turn < len(wanted):
            return reply.call(wanted[request.turn])
        return reply.text(" | ".join(m["content"] for m in request.messages if m["role"] == "tool"))

    model.script = answer


async def test_a_kill_between_an_effect_and_its_record_repeats_nothing(harness, client, world):
    doomed = await harness.worker(APP, env=world.env | {"CRASH_HANG": "1"})

    async def start(tool, pipeline="ordinary"):
        return await client.start(pipeline, [tool])

    keyed, keyed_local = await start("pay_with_key"), await start("pay_with_key", "local")
    happened, retried, denied = [await start("pay_without_key") for _ in range(3)]
    keyless_local = await start("pay_without_key", "local")
    reconciled, not_sent, exporting = (
        await start("pay_then_crash"),
        await start("crash_then_pay"),
        await start("export"),
    )
    nested = await client.start("nested")
    approval = await open_request(nested)
    paying = [keyed, keyed_local, happened, retried, denied, keyless_local, reconciled]
    await eventually(lambda: all(world.done(run) for run in paying) and len(world.done(exporting)) == 2)
    await eventually(world.flag(f"began-{not_sent.id}").exists)
    doomed.kill()
    await harness.worker(APP, env=world.env)

    for run in (keyed, keyed_local):
        assert await run.result(90) == "paid"
        first, second = world.effects(run.id)
        assert first["key"] == second["key"]

    doubts = [await open_request(run) for run in (happened, retried, denied, keyless_local)]
    assert {(doubt.kind, doubt.tool) for doubt in doubts} == {("in_doubt", "pay_without_key")}
    assert all(world.done(run) == ["pay"] for run in (happened, retried, denied, keyless_local))
    with pytest.raises(InvalidInput, match="Resolve or reject"):
        await client.approve(doubts[0].id)
    workflow = (await connect_temporal(harness.settings)).get_workflow_handle(happened.id)
    await workflow.signal("resolve", {"id": doubts[0].id, "happened": "seen on the statement"})
    await client.resolve(doubts[1].id, retry=True)
    await client.reject(doubts[2].id, by="ops", reason="It bounced.")
    await client.resolve(doubts[3].id, happened="seen in the app")
    assert (await happened.result(90), world.done(happened)) == ("seen on the statement", ["pay"])
    assert (await retried.result(90), world.done(retried)) == ("paid", ["pay", "pay"])
    assert "It bounced." in await denied.result(90)
    assert (await keyless_local.result(90), world.done(keyless_local)) == ("seen in the app", ["pay"])

    assert (await reconciled.result(90), world.done(reconciled)) == ("found at the bank", ["pay"])
    assert (await not_sent.result(90), world.done(not_sent)) == ("paid", ["pay"])
    assert await exporting.result(90) == "[0,1,2,3]"
    assert world.done(exporting) == ["page 0", "page 1", "page 2", "page 3"]

    await client.approve(approval.id)
    assert (await nested.result(90), world.done(nested)) == ("sent", ["email"])


async def test_a_frozen_worker_is_fenced_and_its_late_results_count(harness, client, world):
    frozen = await harness.worker(APP, env=world.env | {"CRASH_HANG": "1", "CRASH_FREEZE": "send_receipt"})
    keyed = await client.start("ordinary", ["pay_with_key", "send_receipt"])
    unresolved = await client.start("ordinary", ["pay_without_key", "send_receipt"])
    contradicted = await client.start("ordinary", ["pay_without_key", "pay_with_key"])
    await eventually(lambda: all(world.done(run) for run in (keyed, unresolved, contradicted)))
    # This one freezes the worker, after its intent and before its call.
    unsent = await client.start("ordinary", ["send_receipt"])
    await eventually(world.flag("frozen").exists)
    await harness.worker(APP, env=world.env)

    assert await keyed.result(90) == "paid | sent"
    await client.resolve((await open_request(unsent)).id, retry=True)
    assert await unsent.result(90) == "sent"
    doubt = await open_request(unresolved)
    await client.reject((await open_request(contradicted)).id, reason="I see no payment.")
    await contradicted.result(90)

    world.flag("go").touch()
    frozen.send(signal.SIGCONT)
    assert await unresolved.result(90) == "paid | sent"
    assert (await client.request(doubt.id)).status == "void"
    conflict = await eventually(lambda: conflicts(contradicted))
    assert "said that this call had not happened" in conflict[0].why
    await client.approve(conflict[0].id)
    await eventually(lambda: entries(keyed, "late"))
    await frozen.stop()

    assert world.done(unsent) == ["receipt"]
    assert world.done(unresolved) == ["pay", "receipt"]
    assert world.done(keyed).count("receipt") == 1
    assert len({each["key"] for each in world.effects(keyed.id) if each["what"] == "pay"}) == 1


async def conflicts(run):
    return [request for request in (await run.show()).requests if request.kind == "conflict"]
