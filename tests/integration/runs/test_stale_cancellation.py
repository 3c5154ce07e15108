"""A cancellation that Temporal delivers after the run has been rolled back."""

from perdure import Approval, Pipeline, step
from perdure.client.temporal import connect_temporal
from perdure.messages.signals import CANCELLED_IN
from tests.waiting import has_status, open_request


@step
def draft() -> str:
    return "text"


async def test_it_does_not_end_the_run_that_has_begun_again(harness, client):
    async with harness.serve(Pipeline("p", steps=[draft, Approval("ok", over=["draft"])])):
        run = await client.start("p")
        first = await open_request(run)
        await run.rollback("draft")
        second = await open_request(run, first)
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)
        await workflow.cancel(reason=f"{CANCELLED_IN}0")
        await client.approve(second.id)
        await run.result(60)
        assert (await run.show()).status == "completed"

        # Temporal takes only one cancellation for an execution, so the next must not rely on that.
        run = await client.start("p")
        first = await open_request(run)
        await run.rollback("draft")
        await open_request(run, first)
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)
        await workflow.cancel(reason=f"{CANCELLED_IN}0")
        await run.cancel()
        await has_status(run, "cancelled")
