"""A fork without effects is marked as a rehearsal wherever it shows, and tells nobody."""

from perdure import Approval, Pipeline, step
from tests.waiting import open_request


def buying(paid):
    @step(effect="once")
    def pay(input: int) -> None:
        paid.append(input)

    return Pipeline("buy", input=int, steps=[Approval("ok"), pay])


async def test_a_rehearsal_is_marked_and_notifies_nobody(harness, client):
    # With no API server, nothing is sent: each notification stays in the outbox.
    tenant = client.for_tenant(harness.unique("rehearsing"))
    await tenant.add_webhook("http://127.0.0.1/hook")
    async with harness.serve(buying([])):
        parent = await tenant.start("buy", 5)
        real = await open_request(parent)
        rehearsal = await parent.fork("rehearsal", values={"input": 7})
        request = await open_request(rehearsal)
        printed = await harness.cli("inbox", "--tenant", tenant.tenant)
        await tenant.approve(request.id)
        await rehearsal.result(60)
    [webhook] = await tenant.webhooks()
    await tenant.remove_webhook(webhook.id)
    assert webhook.pending == 1
    assert (real.rehearsal, request.rehearsal) == (False, True)
    assert {run.id: run.rehearsal for run in await tenant.runs()} == {parent.id: False, "rehearsal": True}
    assert ["(rehearsal)" in line for line in printed.stdout.splitlines() if "req_" in line] == [False, True]


async def test_the_console_marks_a_rehearsal_and_a_request_that_a_fork_shares(harness, us):
    console = await us.signed_in("approver")
    async with harness.serve(buying([])):
        parent = await us.client.start("buy", 5)
        real = await open_request(parent)
        request = await open_request(await parent.fork("trial", values={"input": 7}))
        for page in (f"/inbox/{request.id}", "/runs/trial"):
            assert "This is a rehearsal" in (await console.get(page)).text
        page = (await console.get(f"/inbox/{real.id}")).text
        assert "This is a rehearsal" not in page and "No changes or warnings" in page
        await parent.fork("corrected-order", values={"input": 9}, effects=True)
        page = (await console.get(f"/inbox/{real.id}")).text
    assert "corrected-order" in page.partition("<article")[2] and "No changes or warnings" not in page


async def test_an_approval_given_in_a_rehearsal_releases_no_real_effect(harness, client):
    paid = []
    async with harness.serve(buying(paid)):
        parent = await client.start("buy", 5)
        await open_request(parent)
        rehearsal = await parent.fork(harness.unique("rehearsal"), values={"input": 99_999})
        await client.approve((await open_request(rehearsal)).id)
        await rehearsal.result(60)
        real = await rehearsal.fork(harness.unique("real"), at="pay", effects=True)
        again = await open_request(real)
        assert (again.step, again.rehearsal, paid) == ("ok", False, [])
        await client.approve(again.id)
        await real.result(60)
    assert paid == [99_999]
