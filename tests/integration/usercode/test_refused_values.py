"""A resolution or an event that does not fit its type is refused, and the run goes on."""

import json

import pytest
from pydantic import BaseModel, field_validator

from perdure import (
    Agent,
    InvalidInput,
    Pipeline,
    ToolError,
    Wait,
    step,
    tool,
)
from perdure.client.temporal import connect_temporal
from perdure.testing import reply
from tests.waiting import entries, has_status, open_request


class Receipt(BaseModel):
    reference: str


@pytest.mark.parametrize("ended", [False, True], ids=["waiting", "cancelled"])
@pytest.mark.parametrize("as_tool", [False, True], ids=["step", "tool"])
async def test_a_resolution_of_the_wrong_shape_is_refused(harness, client, model, as_tool, ended):
    def pay() -> Receipt:
        raise ConnectionError

    model.script = [reply.call("pay"), lambda request: json.dumps(json.loads(request.results[0]))]
    paying = Agent("a", tools=[tool(effect="once")(pay)]) if as_tool else step(effect="once")(pay)
    async with harness.serve(Pipeline("p", steps=[paying])):
        run = await client.start("p")
        doubt = await open_request(run)
        if ended:
            await run.cancel()
            await has_status(run, "cancelled")
        with pytest.raises(InvalidInput, match=r'"properties":\{"reference":\{"type":"string"\}\}'):
            await client.resolve(doubt.id, happened={"ref": 7}, wait=60)
        assert (await client.request(doubt.id)).status == "open"
        await client.resolve(doubt.id, happened={"reference": "R7"}, wait=60)
        await has_status(run, "cancelled" if ended else "completed")
    assert [effect.result for effect in await run.effects()] == [{"reference": "R7"}]


@pytest.mark.parametrize("error", [TypeError, KeyError, ToolError, SystemExit])
async def test_an_event_that_breaks_its_validator_is_refused_and_jams_nothing(harness, client, error):
    class Delivery(BaseModel):
        boxes: int

        @field_validator("boxes")
        @classmethod
        def counted(cls, boxes):
            if boxes < 0:
                raise error("no such count")
            return boxes

    async with harness.serve(Pipeline("p", steps=[Wait("delivery", event=Delivery)])):
        run = await client.start("p")
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)
        await workflow.signal("event", {"name": "delivery", "value": {"boxes": -1}})
        await workflow.signal("event", {"name": "delivery", "value": {"boxes": 3}})
        assert await run.result(20) == {"boxes": 3}
    [refusal] = await entries(run, "refused")
    assert "no such count" in refusal.payload["reason"]
