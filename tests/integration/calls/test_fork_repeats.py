"""A fork and its parent never both make a payment unless a person was shown the repeat."""

from perdure import Call, Pipeline, ToolError, step
from perdure.messages.signals import WAKE, Decision
from perdure.store.ledger import decisions, runs
from perdure.testing import eventually
from perdure.values import Stored
from tests.repairs import ended, request_of


def fails_once(log, error, **options):
    errors = [error]

    def pay(call: Call) -> str:
        if errors:
            raise errors.pop()
        log.append("pay")
        return "receipt"

    return Pipeline("order", steps=[step(effect="once", **options)(pay)])


async def ends_or_asks(run, *other_than):
    async def shown():
        now = await run.show()
        asked = [each for each in now.requests if each.id not in [known.id for known in other_than]]
        return now if asked or now.status not in ("running", "waiting") else None

    return await eventually(shown, timeout=40)


async def test_a_forks_approval_is_void_once_its_parent_has_paid_after_all(harness, client):
    log = []
    async with harness.serve(fails_once(log, ToolError("Declined."), approval=True)):
        parent = await client.start("order")
        first = await request_of(parent, "approval")
        await client.approve(first.id)
        await ended(parent)
        fork = await parent.fork(harness.unique("fork"), at="pay", effects=True)
        theirs = await request_of(fork, "approval")
        await parent.retry()
        await client.approve((await request_of(parent, "approval", first)).id)
        await parent.result(60)
        await client.approve(theirs.id)
        await ends_or_asks(fork, theirs)
        assert log == ["pay"]


async def test_a_fork_asks_before_it_repeats_a_payment_that_its_parent_is_to_retry(harness, client):
    log = []
    async with harness.serve(fails_once(log, RuntimeError("The connection broke."))):
        parent = await client.start("order")
        doubt = await request_of(parent, "in_doubt")
        # Straight to the ledger, so that the parent has not been woken yet.
        database = client._link.database
        run = await runs.find(database, client.tenant, parent.id)
        retry = Decision(id=doubt.id, decision="resolve", retry=True, by="ann")
        await decisions.record(run.ledger(database), retry, "signal", Stored(None))
        fork = await parent.fork(harness.unique("fork"), at="pay", effects=True)
        await ends_or_asks(fork)
        await client._link.ensure_workflow(run, signal=WAKE)
        await parent.result(60)
        assert log == ["pay"]


async def test_a_retried_run_asks_before_it_repeats_a_payment_that_its_fork_has_made(harness, client):
    log = []
    async with harness.serve(fails_once(log, ToolError("Declined."))):
        parent = await client.start("order")
        await ended(parent)
        fork = await parent.fork(harness.unique("fork"), at="pay", effects=True)
        await fork.result(60)
        await parent.retry()
        await ends_or_asks(parent)
        assert log == ["pay"]
