"""`harness.skip` lets a user's test pass days of waiting."""

from datetime import timedelta

import pytest

from perdure import Approval, Conflict, Escalate, InvalidInput, Pipeline, Wait, step
from tests.waiting import open_request

DAY, HOUR = timedelta(days=1), timedelta(hours=1)


async def test_waits_end_in_turn_and_only_for_that_run(harness, client):
    done = []

    @step
    def between() -> None:
        done.append("between")

    steps = [Wait("cool_off", timeout=2 * DAY), between, Wait("answer", event=str, timeout=30 * DAY)]
    async with harness.serve(Pipeline("p", steps=steps)):
        run, other = await client.start("p"), await client.start("p")
        await harness.skip(run, 2 * DAY - HOUR)
        assert done == []
        await harness.skip(run, 30 * DAY)
        assert done == ["between"] and (await run.show()).status == "waiting"
        await harness.skip(run, 2 * HOUR)
        assert (await run.show()).status == "completed" and await run.result(0.5) is None
        await harness.skip(run, DAY)
        assert (await other.show()).status == "waiting" and done == ["between"]
        with pytest.raises(InvalidInput):
            await harness.skip(other, 3)


async def test_a_request_is_reminded_escalated_and_expired_at_its_times(harness, client):
    escalate = Escalate(after=DAY, roles=["cfo"])
    approval = Approval("ok", roles=["finance"], remind=20 * HOUR, escalate=escalate, expires=2 * DAY)
    async with harness.serve(Pipeline("p", steps=[approval])):
        escalated, expired = await client.start("p"), await client.start("p")
        await harness.skip(escalated, DAY + HOUR)
        await client.approve((await open_request(escalated)).id, by="dana", roles=["cfo"])
        await escalated.result(30)

        request = await open_request(expired)
        await harness.skip(expired, 3 * DAY)
        with pytest.raises(Conflict):
            await client.approve(request.id)
    asked, *later = [each for each in await expired.ledger() if each.position == "ok"]
    times = [(each.kind, round((each.at - asked.at) / HOUR)) for each in later]
    assert times == [("reminded", 20), ("escalated", 24), ("reminded", 40), ("expired", 48)]
    assert (await expired.show()).status == "rejected" and (await expired.audit()).faults == []
