"""A step that is woken in the very workflow task that interrupts it must still stop."""

import pytest

from perdure import Approval, Pipeline, Wait
from perdure.client.temporal import connect_temporal
from perdure.messages.signals import WAKE
from perdure.testing import eventually
from tests.repairs import ended


@pytest.mark.parametrize("sleeper", [Wait("go", event=bool, timeout=3600), Approval("go", expires=3600)])
@pytest.mark.parametrize("repair", ["cancel", "rollback"])
async def test_a_repair_and_a_wake_up_that_arrive_together(harness, client, bank, sleeper, repair):
    pipeline = Pipeline("order", steps=[bank.pay(), sleeper])
    async with harness.serve(pipeline):
        run = await client.start("order")
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)

        async def has_timer():
            history = await workflow.fetch_history()
            return any(event.HasField("timer_started_event_attributes") for event in history.events)

        await eventually(has_timer)
    await workflow.signal(WAKE)
    await (run.cancel(undo=True) if repair == "cancel" else run.rollback("pay", undo=True))
    async with harness.serve(pipeline):
        if repair == "cancel":
            assert (await ended(run)).status == "cancelled"
        await bank.has_done("pay", "refund", *["pay"] * (repair == "rollback"))
