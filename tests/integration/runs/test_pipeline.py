"""A pipeline from start to result: agents, steps, checks, approvals, and starting twice."""

import asyncio
import json

import pytest
from pydantic import BaseModel
from temporalio.client import WorkflowFailureError, WorkflowUpdateFailedError

from perdure import (
    Agent,
    Approval,
    Call,
    Conflict,
    InvalidInput,
    NotFound,
    Pipeline,
    RunFailed,
    check,
    step,
    tool,
)
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually, reply
from tests.waiting import entries, open_request


class Request(BaseModel):
    item: str
    quantity: int = 1


class Vendor(BaseModel):
    name: str
    cents: int


class Receipt(BaseModel):
    reference: str


def procurement(payments, **options):
    @tool(effect="read")
    async def vendors(item: str) -> list[Vendor]:
        """List vendors."""
        return [Vendor(name="Acme", cents=500)]

    @tool(effect="idempotent", approval=True)
    def pay(call: Call, vendor: str, cents: int) -> Receipt:
        """Pay a vendor."""
        payments.append((call.key, vendor, cents))
        return Receipt(reference="r-1")

    @check
    def affordable(vendor: Vendor) -> bool:
        return vendor.cents < 1000

    @step
    def order(input: Request, vendor: Vendor) -> int:
        return input.quantity * vendor.cents

    return Pipeline(
        "procurement",
        input=Request,
        constraints=["Never spend more than $5,000."],
        steps=[
            Agent("vendor", instructions="Choose.", writes=Vendor, tools=[vendors]),
            affordable,
            order,
            Approval("sign_off", over=["order"]),
            Agent("payment", instructions="Pay.", reads=["order"], writes=Receipt, tools=[pay]),
        ],
        **options,
    )


SCRIPT = {
    "vendor": [reply.call("vendors", item="laptops"), reply.json({"name": "Acme", "cents": 500})],
    "payment": [reply.call("pay", vendor="Acme", cents=1000), reply.json({"reference": "r-1"})],
}


@step
def echo(input):
    return input


ECHO = Pipeline("echo", steps=[echo])


@pytest.mark.parametrize("local", [False, True], ids=["ordinary", "local"])
async def test_a_run_pays_once_after_both_approvals(harness, client, model, local):
    payments = []
    model.script = SCRIPT
    pipeline = procurement(payments, local_activities=local)
    async with harness.serve(pipeline):
        run = await client.start(pipeline, Request(item="laptops", quantity=2), id=harness.unique("po"))
        sign_off = await open_request(run)
        assert (sign_off.kind, sign_off.arguments) == ("approval", {"order": 1000})
        assert (await run.show()).status == "waiting"
        assert (await client.approve(sign_off.id, by="finance")).recorded

        payment = await open_request(run, sign_off)
        assert (payment.tool, payment.arguments) == ("pay", {"vendor": "Acme", "cents": 1000})
        assert payments == []
        await client.approve(payment.id)
        assert await run.result(60) == Receipt(reference="r-1")

    assert [payment[1:] for payment in payments] == [("Acme", 1000)]
    assert all("Never spend more than $5,000." in request.text for request in model.requests)
    assert "written by order" in model.requests[-1].text
    state = await run.state()
    assert list(state) == ["input", "vendor", "order", "payment"]
    vendor = state["vendor"]
    assert (vendor.agent, vendor.agent_version, vendor.prior_version, vendor.policy) == (
        "vendor",
        "1",
        None,
        "1",
    )
    assert state["order"].reads == {"input": state["input"].seq, "vendor": vendor.seq}
    assert list(await run.state(at=vendor.seq)) == ["input", "vendor"]
    ledger = await run.ledger()
    assert [entry.seq for entry in ledger] == list(range(1, len(ledger) + 1))


async def test_temporal_holds_no_prompt_or_tool_result(harness, client, model):
    @tool(effect="read", retries=1)
    def look() -> str:
        raise RuntimeError("error-marker")

    @tool(effect="read")
    def find(text: str) -> str:
        return "result-marker"

    calls = [reply.ToolCall("look"), reply.ToolCall("find", {"text": "argument-marker"})]
    model.script = [reply.calls(*calls, reply.ToolCall("name-marker")), reply.text("done")]
    pipeline = Pipeline("quiet", steps=[Agent("a", instructions="prompt-marker", tools=[look, find])])
    async with harness.serve(pipeline):
        run = await client.start(pipeline, id=harness.unique("quiet"))
        assert await run.result(60) == "done"
    history = await (await connect_temporal(harness.settings)).get_workflow_handle(run.id).fetch_history()
    assert b"-marker" not in b"".join(event.SerializeToString() for event in history.events)
    assert "error-marker" in model.requests[-1].text


async def test_parallel_tool_calls_run_at_once_and_answer_in_order(harness, client, model):
    meeting, finished = asyncio.Barrier(3), []

    @tool(effect="pure", timeout=30, retries=0)
    async def meet(number: int) -> int:
        await meeting.wait()
        await eventually(lambda: len(finished) == 2 - number)
        finished.append(number)
        return number

    calls = reply.calls(*(reply.ToolCall("meet", {"number": number}) for number in range(3)))
    model.script = lambda request: reply.text(",".join(request.results)) if request.turn else calls
    pipeline = Pipeline("meeting", steps=[Agent("a", tools=[meet])])
    async with harness.serve(pipeline):
        assert await (await client.start(pipeline)).result(60) == "0,1,2"


async def test_the_same_id_gives_the_same_run_and_other_input_is_refused(harness, client):
    run_id = harness.unique("twice")
    temporal = await connect_temporal(harness.settings)
    async with harness.serve(ECHO):
        runs = await asyncio.gather(*(client.start("echo", {"a": 1, "b": 2}, id=run_id) for _ in range(5)))
        assert await runs[0].result(60) == {"a": 1, "b": 2}
        length = len(await runs[0].ledger())
        assert await (await client.start("echo", {"b": 2, "a": 1}, id=run_id)).result(60) == {"a": 1, "b": 2}
        with pytest.raises(Conflict, match="other input"):
            await client.start("echo", {"a": True, "b": 2}, id=run_id)

        # Temporal lets a finished id start again, and the ledger answers for it.
        await temporal.get_workflow_handle(run_id).result()
        again = {"id": run_id, "task_queue": harness.task_queue}
        assert await temporal.execute_workflow("echo", {"a": 1, "b": 2}, **again) == {"a": 1, "b": 2}
        with pytest.raises(WorkflowFailureError) as refusal:
            await temporal.execute_workflow("echo", {"a": 2}, **again)
        assert "other input" in str(refusal.value.cause)
    assert len(await entries(runs[0], "write")) == 2
    assert len(await runs[0].ledger()) <= length + 1


async def test_a_refused_start_does_not_use_the_id_up(harness, client, model):
    model.script = SCRIPT
    run_id = harness.unique("po")
    temporal = await connect_temporal(harness.settings)
    async with harness.serve(procurement([])):
        with pytest.raises(InvalidInput, match="'item' is a required property"):
            await client.start("procurement", {}, id=run_id)
        with pytest.raises(NotFound, match="It has: procurement"):
            await client.start("procurment", {"item": "x"}, id=run_id)
        with pytest.raises(WorkflowFailureError) as refusal:
            await temporal.execute_workflow("procurement", {}, id=run_id, task_queue=harness.task_queue)
        assert "item: Field required" in str(refusal.value.cause)
        run = await client.start("procurement", {"item": "laptops"}, id=run_id)
        await client.reject((await open_request(run)).id, by="finance", reason="Not this quarter.")
        with pytest.raises(RunFailed, match="Not this quarter") as ended:
            await run.result(60)
    assert ended.value.status == "rejected"


@pytest.mark.parametrize("through", ["client", "temporal"])
async def test_a_run_cancelled_before_it_began_stays_cancelled(harness, client, through):
    """A start from Temporal opens the run just as a workflow task that is tried again does."""
    paid = []
    pipeline = Pipeline("paying", steps=[step(name="pay")(lambda: paid.append(1))])
    temporal = await connect_temporal(harness.settings)
    run = await client.start(pipeline, {"a": 1})
    await run.cancel()
    async with harness.serve(pipeline):
        with pytest.raises(WorkflowFailureError):
            await temporal.get_workflow_handle(run.id).result()
        if through == "client":
            await client.start(pipeline, {"a": 1}, id=run.id)
        else:
            with pytest.raises(WorkflowFailureError):
                await temporal.execute_workflow("paying", {"a": 1}, id=run.id, task_queue=harness.task_queue)
        with pytest.raises(RunFailed) as ended:
            await run.result(60)
        with pytest.raises(Conflict, match="other input"):
            await client.start(pipeline, {"a": 2}, id=run.id)
    assert (ended.value.status, paid) == ("cancelled", [])


async def test_the_decide_update_answers_and_the_status_query_lists_refusals(harness, client):
    pipeline = Pipeline("gated", steps=[echo, Approval("ok", over=["echo"])])
    async with harness.serve(pipeline):
        run = await client.start(pipeline, 7, id=harness.unique("gated"))
        request = await open_request(run)
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)
        for name, body in [("approve", "yes"), ("approve", {"by": "x"}), ("aprove", {"id": request.id})]:
            await workflow.signal(name, body)
        with pytest.raises(WorkflowUpdateFailedError) as refusal:
            await workflow.execute_update("decide", {"id": "req_0", "decision": "approve"})
        assert "no request 'req_0'" in str(refusal.value.cause)

        status = await workflow.query("status")
        assert status["status"] == "waiting"
        assert status["requests"] == [{"id": request.id, "kind": "approval", "step": "ok"}]
        reasons = [each["reason"] for each in status["refused"]]
        for reason, cause in zip(
            reasons, ["one JSON object", "id: Field required", "aprove", "req_0"], strict=True
        ):
            assert cause in reason
        assert [each["reason"] for each in (await run.show()).refused] == reasons

        answer = await workflow.execute_update(
            "decide", {"id": request.id, "decision": "approve", "by": "cfo"}
        )
        assert answer == {"recorded": True}
        assert await run.result(60) == 7


async def test_json_that_nests_too_deep_is_refused_and_stalls_nothing(harness, client):
    deep = json.loads("[" * 400 + "]" * 400)
    pipeline = Pipeline("gated", steps=[echo, Approval("ok", over=["echo"])])
    temporal = await connect_temporal(harness.settings)
    async with harness.serve(pipeline):
        with pytest.raises(InvalidInput, match="100 levels"):
            await client.start(pipeline, deep)
        with pytest.raises(WorkflowFailureError) as refusal:
            await temporal.execute_workflow(
                "gated", deep, id=harness.unique("deep"), task_queue=harness.task_queue
            )
        assert "100 levels" in str(refusal.value.cause)

        run = await client.start(pipeline, 7)
        request = await open_request(run)
        for body in ({"id": request.id, "reason": deep}, {"id": "\ud800", "\ud800": 1}):
            await temporal.get_workflow_handle(run.id).signal("approve", body)
        await client.approve(request.id)
        assert await run.result(60) == 7
    assert len((await run.show()).refused) == 2


async def test_an_invalid_answer_goes_back_a_bounded_number_of_times(harness, client, model):
    pipeline = Pipeline("typed", steps=[Agent("vendor", writes=Vendor)])
    fenced = reply.text('Here:\n```json\n{"name": "Acme", "cents": 5}\n```')
    async with harness.serve(pipeline):
        model.script = [reply.text("Acme"), reply.json({"name": "Acme"}), fenced]
        assert await (await client.start(pipeline)).result(60) == Vendor(name="Acme", cents=5)
        assert "cents: Field required" in model.requests[-1].text

        model.script = lambda request: reply.text("No.")
        with pytest.raises(RunFailed, match="4 answers in a row"):
            await (await client.start(pipeline)).result(60)


async def test_any_text_reads_back_unchanged(harness, client, model):
    text = "nul \0, half \ud83d, line \u2028, é 😀, 'quotes\" \\u0000 $1 %s"

    @tool(effect="pure")
    def repeat(words: str) -> str:
        return words

    answer = {"choices": [{"message": {"role": "assistant", "content": text}}]}
    model.script = [
        reply.calls(reply.ToolCall("repeat", json.dumps({"words": text}))),
        reply.Raw(200, json.dumps(answer).encode()),
    ]
    pipeline = Pipeline("text", steps=[Agent("a", tools=[repeat]), Approval("ok", over=["a"])])
    async with harness.serve(pipeline):
        run = await client.start(pipeline, {"text": text})
        request = await open_request(run)
        await client.approve(request.id, by="Zoë", reason="nul \0")
        assert await run.result(60) == text
    assert request.arguments == {"a": text}
    assert (await run.show()).input == {"text": text}
    assert text in [entry.payload for entry in await entries(run, "completion")]


async def test_large_input_and_results_cross_temporal_by_reference(harness, client):
    large = "x" * 3_000_000
    async with harness.serve(ECHO):
        assert await (await client.start(ECHO, large)).result(60) == large
        with pytest.raises(InvalidInput, match="limit"):
            await client.start(ECHO, large * 12)


async def test_tenants_share_ids_but_not_runs(harness, client):
    acme = client.for_tenant(harness.unique("acme"))
    run_id = harness.unique("same")
    pipeline = Pipeline("gated", steps=[echo, Approval("ok", over=["echo"])])
    async with harness.serve(pipeline):
        ours, theirs = await client.start(pipeline, 1, id=run_id), await acme.start(pipeline, 2, id=run_id)
        request = await open_request(theirs)
        assert [each.id for each in await acme.inbox()] == [request.id]
        with pytest.raises(NotFound):
            await client.approve(request.id)
        await acme.approve(request.id)
        assert await theirs.result(60) == 2
        assert (await open_request(ours)).arguments == {"echo": 1}


async def test_a_run_with_no_worker_says_so_and_starts_when_one_comes(harness, client):
    run = await client.start("echo", "late")

    async def explained():
        return any(harness.task_queue in reason for reason in (await run.show()).waiting_for)

    await eventually(explained)
    async with harness.serve(ECHO):
        assert await run.result(60) == "late"
