"""Where a value came from, schema migrations for runs in flight, and clocks."""

import asyncio

import asyncpg
import pytest
from pydantic import BaseModel
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from perdure import Agent, Approval, InvalidInput, NotFound, Pipeline, Repeat, RunFailed, check, step, tool
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually, reply
from perdure.workers.devstack.postgres import ADMIN
from tests.waiting import entries, open_request


@tool(effect="read")
async def price(item: str) -> int:
    """The list price."""
    return 40


@check
def under_100(bid: int) -> bool:
    return bid < 100


async def test_why_traces_a_value_and_finds_the_first_version_that_fails(harness, client, model):
    bids = iter([50, 120, 90, 130, 80])
    model.script = {
        "research": [reply.call("price", item="pen"), "40"],
        "aside": [reply.call("price", item="ink"), "1"],
        "bid": lambda request: str(next(bids)),
    }
    steps = [
        Agent("research", tools=[price], writes=int),
        Agent("aside", tools=[price]),
        Approval("unrelated", over=["aside"]),
        Approval("vetted", over=["research"]),
        Repeat("rounds", steps=[Agent("bid", reads=["research"], writes=int)], limit=5, on_limit="continue"),
        under_100,
    ]
    pipeline = Pipeline("auction", policy="2026-q1", steps=steps, local_activities=True)
    async with harness.serve(pipeline):
        run = await client.start(pipeline, "pen")
        first = await open_request(run)
        await client.approve(first.id, by="al")
        await client.approve((await open_request(run, first)).id, by="bo")
        assert await run.result(60) == 80

    why = await run.why("bid", check="under_100")
    assert [version.value for version in why.versions] == [50, 120, 90, 130, 80]
    assert (why.first_failure.version, why.first_failure.value) == (2, 120)
    assert [source.partition for source in why.sources] == ["input", "research"]
    assert [(c["tool"], c["arguments"], c["result"]) for c in why.calls] == [("price", {"item": "pen"}, 40)]
    # The read itself, and the one made again for the approval.
    assert [(each["arguments"], each["result"]) for each in why.observations] == [({"item": "pen"}, 40)] * 2
    assert [decision["by"] for decision in why.decisions] == ["bo"]
    assert why.policies == ["2026-q1"]
    with pytest.raises(NotFound, match="These have: input, research"):
        await run.why("bidd")
    with pytest.raises(NotFound, match="It has: under_100"):
        await run.why("bid", check="other")
    with pytest.raises(InvalidInput, match="does not read 'aside'"):
        await run.why("aside", check="under_100")


async def test_contracts_come_from_what_a_worker_has_served(harness):
    async with harness.serve(counting([])):
        schema = (await harness.cli("contracts")).json()
    assert (schema["title"], schema["properties"]["counter"]["type"]) == ("count", "string")


class Dollars(BaseModel):
    dollars: int


class Cents(BaseModel):
    cents: int


def ordering(kind, **options):
    @step
    def total(quote: kind) -> dict:
        return quote.model_dump()

    @check
    def cheap(quote: kind) -> bool:
        return "cents" not in kind.model_fields or quote.cents <= 500

    steps = [Agent("quote", writes=kind), cheap, Approval("pause", over=["input"]), total]
    return Pipeline("order", steps=[*steps, Agent("mail", reads=["quote"])], **options)


async def test_a_run_in_flight_waits_for_a_migration_and_then_reads_through_it(harness, client, model):
    model.script = {"quote": [reply.json({"dollars": 7})], "mail": ["sent"]}
    async with harness.serve(ordering(Dollars)):
        run = await client.start("order", "go")
        request = await open_request(run)

    async def waits_for(text):
        return any(text in reason for reason in (await run.show()).waiting_for)

    async with harness.serve(ordering(Cents)):
        await client.approve(request.id)
        await eventually(lambda: waits_for("Add Pipeline(migrations="))
    broken = ordering(Cents, migrations={"quote": [lambda old: old["missing"]]})
    async with harness.serve(broken):
        await eventually(lambda: waits_for("Migration 1 of 'quote' raised KeyError"))
    migrated = ordering(Cents, migrations={"quote": [lambda old: {"cents": old["dollars"] * 100}]})
    async with harness.serve(migrated):
        await run.result(60)
        model.script["quote"] = [reply.json({"cents": 3})]
        fresh = await client.start("order", "go")
        await client.approve((await open_request(fresh)).id)
        await fresh.result(60)

    state, fresh_state = await run.state(), await fresh.state()
    assert (state["quote"].value, state["quote"].schema_version) == ({"dollars": 7}, 1)
    assert state["total"].value == {"cents": 700} and '{"cents":700}' in model.requests[1].text
    assert (fresh_state["total"].value, fresh_state["quote"].schema_version) == ({"cents": 3}, 2)
    assert (await run.why("quote", check="cheap", pipeline=migrated)).first_failure.version == 1
    with pytest.raises(InvalidInput, match="can't be migrated"):
        await run.why("quote", check="cheap", pipeline=broken)


def counting(calls):
    @tool(effect="pure")
    async def count(n: int) -> int:
        """Count."""
        calls.append(n)
        return n

    return Pipeline("count", steps=[Agent("counter", tools=[count], ask=True)])


async def restore_backup(stack, run_id, head):
    """Leave a run as a backup taken at entry `head` would. Only the server's administrator can."""
    admin = await asyncpg.connect(stack.postgres.url(ADMIN))
    try:
        await admin.execute("SET session_replication_role = replica")
        uid = await admin.fetchval(
            "UPDATE perdure.runs SET head = $2 WHERE id = $1 RETURNING uid", run_id, head
        )
        await admin.execute("DELETE FROM perdure.ledger WHERE run = $1 AND seq > $2", uid, head)
    finally:
        await admin.close()


@pytest.mark.parametrize("decision", ["approve", "reject"])
async def test_an_agent_ahead_of_the_ledger_raises_a_conflict(harness, client, model, stack, decision):
    calls, restored = [], []

    async def script(request):
        while request.turn == 3 and not restored:
            await asyncio.sleep(0.01)
        return reply.call("count", n=request.turn) if request.turn < 4 else "done"

    model.script = script
    async with harness.serve(counting(calls)):
        run = await client.start("count", "go")
        await eventually(lambda: len(model.requests) == 4)
        await restore_backup(stack, run.id, (await entries(run, "completion"))[1].seq)
        restored.append(True)
        conflict = await open_request(run)
        assert conflict.kind == "conflict" and "restored from a backup" in conflict.why
        assert calls == [0, 1, 2]
        await getattr(client, decision)(conflict.id)
        if decision == "approve":
            assert await run.result(60) == "done"
            assert calls == [0, 1, 2, 1, 2, 3]
        else:
            with pytest.raises(RunFailed, match="conflict was rejected"):
                await run.result(60)


async def test_a_workflow_that_another_has_overtaken_raises_a_conflict(harness, client, model):
    calls = []
    pause = reply.call("ask_person", question="Go on?")
    model.script = [reply.call("count", n=0), pause, reply.call("count", n=1), pause, "done"]
    temporal = await connect_temporal(harness.settings)
    async with harness.serve(counting(calls)):
        run = await client.start("count", "go")
        first = await open_request(run)
        old = await temporal.get_workflow_handle(run.id).fetch_history()
        await temporal.get_workflow_handle(run.id).terminate()
        await run.retry()
        await client.resolve(first.id, happened="yes")
        second = await open_request(run, first)

        await temporal.get_workflow_handle(run.id).terminate()
        started = next(e for e in old.events if e.HasField("activity_task_completed_event_attributes"))
        tasks = [e.event_id for e in old.events if e.HasField("workflow_task_completed_event_attributes")]
        await temporal.workflow_service.reset_workflow_execution(
            ResetWorkflowExecutionRequest(
                namespace=temporal.namespace,
                workflow_execution=WorkflowExecution(workflow_id=run.id, run_id=old.run_id),
                workflow_task_finish_event_id=next(n for n in tasks if n > started.event_id),
                request_id=run.id,
                reason="test",
            )
        )
        conflict = await open_request(run, first, second)
        assert conflict.kind == "conflict" and "another workflow took the run over" in conflict.why
        await client.approve(conflict.id)
        await client.resolve(second.id, happened="yes")
        assert await run.result(60) == "done"
    assert calls == [0, 1] and len(model.requests) == 5


async def test_an_empty_policy_and_version_are_labels_like_any_other(harness, client):
    @step
    def total() -> int:
        return 3

    async with harness.serve(Pipeline("sum", steps=[total], policy="", version="")):
        run = await client.start("sum")
        await run.result(60)
    written = (await run.state())["total"]
    assert (written.value, written.policy, written.agent_version) == (3, "", "")
