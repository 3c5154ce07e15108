"""Retries, doubts and refusals are logged with their tenant, run and position, and with no payload."""

import logging

from perdure import Agent, Pipeline, step, tool
from perdure.client.temporal import connect_temporal
from perdure.messages.positions import workflow_id
from perdure.testing import eventually, reply
from tests.repairs import request_of

PRIVATE = "DE89-3704-0044"


async def test_a_troubled_run_is_logged_by_place_and_without_its_values(harness, model, caplog):
    tries = []

    @step(effect="idempotent", retries=1)
    def reserve(input: str) -> str:
        tries.append(input)
        if len(tries) == 1:
            raise OSError(input)
        return input

    @tool(effect="once")
    def pay(account: str) -> str:
        raise OSError(account)

    model.script = [reply.call(PRIVATE), reply.call("pay", account=PRIVATE), PRIVATE]
    tenant = harness.unique("acme")
    client = await harness.connect(tenant=tenant)
    caplog.set_level(logging.DEBUG, "perdure")
    async with harness.serve(Pipeline("order", input=str, steps=[reserve, Agent("clerk", tools=[pay])])):
        run = await client.start("order", PRIVATE)
        doubt = await request_of(run, "in_doubt")
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(workflow_id(tenant, run.id))
        await workflow.signal("aprove", {"id": doubt.id, "reason": PRIVATE})

        async def refused():
            return (await run.show()).refused

        await eventually(refused)
        await client.resolve(doubt.id, happened=PRIVATE)
        assert await run.result(60) == PRIVATE

    records = [each for each in caplog.records if each.name.startswith("perdure")]
    assert [each.getMessage() for each in records if PRIVATE in each.getMessage()] == []
    own = [
        (each.position, each.getMessage()) for each in records if (each.tenant, each.run) == (tenant, run.id)
    ]
    for position, words in [
        ("reserve", "tried again"),
        ("clerk:0.0", "unknown"),
        ("clerk:1.0", "in doubt"),
        (None, "refused"),
    ]:
        assert any(at == position and words in message for at, message in own), (position, words, own)
