"""Runs that outlive their code, their workflow, or the client that was steering them."""

import pytest
from temporalio.client import WorkflowExecutionStatus

from perdure import Agent, Approval, Call, Pipeline, RunFailed, step, tool
from perdure.client.temporal import connect_temporal
from perdure.definitions import App
from perdure.store import Database
from perdure.store.ledger import rollback, runs
from perdure.store.ledger.starters import Person
from perdure.testing import eventually, reply
from perdure.workers import janitor
from perdure.workers.agent import agent_worker
from tests.waiting import entries, has_status, open_request


def saying(name, text):
    return step(name=name)(lambda: text)


async def test_a_waiting_run_keeps_its_plan_and_runs_the_new_code(harness, client):
    old = Pipeline("p", steps=[Approval("ok"), saying("greet", "old")])
    new = Pipeline("p", version="2", steps=[saying("extra", "x"), Approval("ok"), saying("greet", "new")])
    async with harness.serve(old):
        run = await client.start("p")
        request = await open_request(run)
    async with harness.serve(new):
        await client.approve(request.id)
        assert await run.result(60) == "new"
    state = await run.state()
    assert (list(state), state["greet"].agent_version) == (["input", "greet"], "2")


async def test_a_run_that_new_code_cannot_serve_waits_and_says_why(harness, client):
    old = Pipeline("p", steps=[Approval("ok"), saying("greet", "hello")])
    async with harness.serve(old):
        run = await client.start("p")
        request = await open_request(run)
    async with harness.serve(Pipeline("p", steps=[Approval("ok"), saying("salute", "hello")])):
        await client.approve(request.id)
        await eventually(lambda: entries(run, "blocked"))
        shown = await run.show()
        assert shown.status == "waiting"
        assert "no longer has the step 'greet'" in shown.waiting_for[0]
    async with harness.serve(old):
        assert await run.result(60) == "hello"


async def test_arguments_that_a_deploy_has_changed_void_the_approval(harness, client, model):
    paid = []

    @tool(effect="once", approval=True, name="pay")
    def in_dollars(cents: int) -> None:
        paid.append("USD")

    @tool(effect="once", approval=True, name="pay")
    def in_euros(cents: int, currency: str = "EUR") -> None:
        paid.append(currency)

    model.script = lambda request: (
        reply.text(request.results[0]) if request.turn else reply.call("pay", cents=5)
    )
    async with harness.serve(Pipeline("p", steps=[Agent("agent", tools=[in_dollars])])):
        run = await client.start("p")
        request = await open_request(run)
    async with harness.serve(Pipeline("p", steps=[Agent("agent", tools=[in_euros])])):
        await client.approve(request.id)
        assert '"currency":"EUR"' in await run.result(60)
    assert paid == []


async def test_a_retry_with_other_arguments_than_the_intent_halts(harness, client, model):
    tries = []

    def version(effect, **fields):
        def plain(cents: int) -> None:
            tries.append(effect)
            raise ConnectionError

        def with_currency(cents: int, currency: str = "EUR") -> None:
            tries.append("changed")

        pay = tool(effect=effect, name="pay", retries=0)(with_currency if fields else plain)
        return Pipeline("p", steps=[Agent("agent", tools=[pay])])

    model.script = lambda request: reply.text("done") if request.turn else reply.call("pay", cents=5)
    async with harness.serve(version("once")):
        run = await client.start("p")
        doubt = await open_request(run)
    async with harness.serve(version("once", currency=True)):
        await client.resolve(doubt.id, retry=True)
        with pytest.raises(RunFailed, match="differ from those of its intent"):
            await run.result(60)
    assert tries == ["once"]


@pytest.mark.parametrize("local", [False, True], ids=["ordinary", "local"])
async def test_a_reset_repeats_no_effect_and_reuses_no_approval(harness, client, model, local):
    paid = []

    @tool(effect="once", approval=True)
    def pay(call: Call, cents: int) -> str:
        paid.append(cents)
        return "paid"

    model.script = [reply.call("pay", cents=10), reply.call("pay", cents=10), reply.text("done")]
    temporal = await connect_temporal(harness.settings)

    async def reset(run):
        before = (await temporal.get_workflow_handle(run.id).describe()).run_id
        arguments = ("-w", run.id, "--type", "FirstWorkflowTask", "--reason", "test")
        finished = await harness.temporal("workflow", "reset", *arguments)
        assert finished.code == 0, finished.stderr
        workflow = temporal.get_workflow_handle(run.id)
        assert (await workflow.describe()).run_id != before
        return workflow

    async with harness.serve(Pipeline("p", steps=[Agent("agent", tools=[pay])], local_activities=local)):
        run = await client.start("p")
        first = await open_request(run)
        await client.approve(first.id)
        second = await open_request(run, first)
        workflow = await reset(run)

        async def waits_again():
            return [each["id"] for each in (await workflow.query("status"))["requests"]] == [second.id]

        await eventually(waits_again)
        assert paid == [10]
        await client.approve(second.id)
        assert await run.result(60) == "done"
        assert await (await reset(run)).result() == "done"
    assert (paid, len(model.requests)) == ([10, 10], 3)


async def test_a_terminated_workflow_is_explained_and_retry_replaces_it(harness, client):
    async with harness.serve(Pipeline("p", steps=[Approval("ok"), saying("greet", "hello")])):
        run = await client.start("p")
        request = await open_request(run)
        await (await connect_temporal(harness.settings)).get_workflow_handle(run.id).terminate()

        async def explained():
            return any("perdure retry" in reason for reason in (await run.show()).waiting_for)

        await eventually(explained)
        await run.retry()
        await client.approve(request.id)
        assert await run.result(60) == "hello"


async def test_cancelling_from_temporal_closes_the_run_and_its_requests(harness, client):
    async with harness.serve(Pipeline("p", steps=[Approval("ok")])):
        run = await client.start("p")
        request = await open_request(run)
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)
        await workflow.cancel()
        await has_status(run, "cancelled")

        async def closed():
            return (await workflow.describe()).status == WorkflowExecutionStatus.CANCELED

        await eventually(closed)
    assert (await client.request(request.id)).status == "void"


async def test_a_change_that_never_reached_temporal_is_found(harness, client):
    """The client dies after its commit, so only the store is called here."""
    pipeline = Pipeline("p", steps=[saying("greet", "hello"), Approval("ok")])
    database = await Database.connect(harness.settings.database_url)
    async with agent_worker(App([pipeline]), harness.settings) as runtime:
        waiting, rolled_back = await client.start("p"), await client.start("p")
        await open_request(waiting)
        request = await open_request(rolled_back)
        # A sweep reads a waiting run once, and must still find it after its next entry.
        assert await janitor.sweep(runtime, quiet_seconds=0) == []
        async with database.session("default") as connection:
            query = "SELECT id FROM runs WHERE task_queue = $1 AND asleep"
            assert len(await connection.fetch(query, harness.task_queue)) == 2
        found = await runs.find(database, "default", rolled_back.id)
        await rollback.rollback(found.ledger(database), 0, False, Person("ops"))
        unsent = await runs.create(
            database, "default", harness.unique("unsent"), "p", harness.task_queue, None
        )
        told = set()

        async def both_told():
            told.update(await janitor.sweep(runtime, quiet_seconds=0))
            return told == {rolled_back.id, unsent.id}

        await eventually(both_told)
        await open_request(rolled_back, request)
        await open_request(client.run(unsent.id))
    await database.close()
