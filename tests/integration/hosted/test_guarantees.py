"""Approvals, doubt, undo, forks and tenants, for a hosted agent of each framework."""

import asyncio

import pytest

from perdure import (
    Approval,
    Constraint,
    Hosted,
    InvalidInput,
    NotFound,
    Pipeline,
    RunFailed,
    ToolError,
    step,
    tool,
)
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually, reply
from tests.frameworks import agent_of
from tests.integration.hosted.office import PAYS
from tests.repairs import audited, ended, undone_as
from tests.sandboxing import turns
from tests.waiting import entries, has_status, open_request, open_requests

PAID = ["pay", "acme", 500]


@pytest.fixture(autouse=True)
def script(model):
    model.script = PAYS


@pytest.mark.parametrize("local", [False, True])
async def test_each_call_is_a_position_and_an_unlisted_tool_is_once(
    harness, client, framework, office, local
):
    async with harness.serve(Pipeline("office", steps=[office.hosted(framework)], local_activities=local)):
        run = await client.start("office", "Buy a desk.")
        assert await run.result(60) == "paid 500"
    intents = [(each.position, each.facts.get("effect")) for each in await entries(run, "intent")]
    assert intents == [
        ("clerk:0", None), ("clerk:0.0", "read"), ("clerk:1", None), ("clerk:1.0", "once"), ("clerk:2", None),
    ]  # fmt: skip
    [effect] = await run.effects()
    assert (effect.arguments, effect.result, [effect.key]) == (
        {"vendor": "acme", "cents": 500},
        "paid 500",
        office.keys,
    )
    await audited(client, run)


async def test_the_pass_that_makes_an_approved_call_goes_on_to_the_end(harness, client, framework, office):
    paid_at_each_pass = []

    def prompt(input: str) -> str:
        paid_at_each_pass.append(bool(office.log))
        return input

    agent = agent_of(framework, office.lookup, office.pay)
    tools = {"lookup": tool(effect="read"), "pay": tool(effect="once", approval=True)}
    async with harness.serve(Pipeline("office", steps=[Hosted("clerk", agent, prompt=prompt, tools=tools)])):
        run = await client.start("office", "Buy a desk.")
        request = await open_request(run)
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)

        async def asleep():
            return request.id in str(await workflow.query("status"))

        await eventually(asleep)
        await client.approve(request.id)
        assert await run.result(60) == "paid 500"
    # One pass opens the request, and one follows the approval.
    assert (office.log, paid_at_each_pass) == ([PAID], [False, False])
    await audited(client, run)


async def test_a_waiting_agent_holds_no_activity_and_a_changed_read_voids_its_approval(
    harness, client, model, framework, office
):
    model.script = turns(
        reply.call("lookup", item="desk"), *[reply.call("pay", vendor="acme", cents=500)] * 2
    )
    async with harness.serve(office.pipeline(framework, approval=True)):
        run = await client.start("office", "Buy a desk.")
        request = await open_request(run)
        workflow = (await connect_temporal(harness.settings)).get_workflow_handle(run.id)

        async def asleep():
            busy = (await workflow.describe()).raw_description.pending_activities
            return not busy and not [t for t in asyncio.all_tasks() if t.get_name().startswith("The loop of")]

        await eventually(asleep)
        office.price = 900
        await client.approve(request.id)
        again = await open_request(run, request)
        assert (
            office.log == [] and "void" in model.requests[-1].results[0] and "900" in model.requests[-1].text
        )
        await client.approve(again.id)
        assert await run.result(60) == "paid 500"
    assert office.log == [PAID] and len(model.requests) == 4
    await audited(client, run)


async def test_a_later_approval_rechecks_the_reads_of_an_agent_that_has_finished(
    harness, client, model, framework, office
):
    @step(effect="once")
    def order(clerk: str) -> str:
        office.log.append("order")
        return "ordered"

    model.script = turns(reply.call("lookup", item="desk"), reply.call("lookup", item="lamp"))
    steps = [office.hosted(framework), Approval("sign_off", over=["clerk"]), order]
    async with harness.serve(Pipeline("office", steps=steps)):
        run = await client.start("office", "Price a desk.")
        request = await open_request(run)
        office.price = 900
        await client.approve(request.id)
        again = await open_request(run, request)
        assert (office.log, office.lookups) == ([], 4)
        await client.approve(again.id)
        assert await run.result(60) == "ordered"
    assert len(model.requests) == 3
    await audited(client, run)


async def test_an_edit_is_validated_is_what_runs_and_is_told(harness, client, model, framework, office):
    async with harness.serve(office.pipeline(framework, approval=True, quorum=2, editable=["cents"])):
        run = await client.start("office", "Buy a desk.")
        request = await open_request(run)
        with pytest.raises(InvalidInput, match="cents"):
            await client.approve(request.id, by="ada", edits={"cents": "lots"})
        await client.approve(request.id, by="ada", edits={"cents": 450})
        edited = await open_request(run, request)
        assert office.log == []
        await client.approve(edited.id, by="bob")
        assert await run.result(60) == "paid 450"
    assert office.log == [["pay", "acme", 450]]
    assert "changing cents from 500 to 450" in model.requests[-1].text
    await audited(client, run)


@pytest.mark.parametrize("approve", [True, False])
async def test_the_frameworks_own_mark_becomes_a_request(harness, client, framework, office, approve):
    agent = agent_of(framework, office.lookup, office.pay, marked=["pay"])
    async with harness.serve(Pipeline("office", steps=[office.hosted(framework, agent)])):
        run = await client.start("office", "Buy a desk.")
        request = await open_request(run)
        assert (request.kind, request.tool, office.log) == ("approval", "pay", [])
        await (client.approve(request.id) if approve else client.reject(request.id, reason="Too dear."))
        assert ("paid 500" if approve else "Too dear.") in await run.result(60)
    assert office.log == [PAID] * approve
    await audited(client, run)


async def test_parallel_calls_take_their_positions_from_the_reply_and_wait_apart(
    harness, client, model, framework
):
    paid, first_is_done = [], asyncio.Event()

    async def lookup(item: str) -> str:
        await first_is_done.wait() if item == "slow" else first_is_done.set()
        return item

    async def pay(cents: int) -> str:
        paid.append(cents)
        return f"paid {cents}"

    asked = [
        ("lookup", {"item": "slow"}),
        ("pay", {"cents": 1}),
        ("lookup", {"item": "quick"}),
        ("pay", {"cents": 2}),
    ]
    model.script = [reply.calls(*(reply.ToolCall(*each) for each in asked)), lambda r: " ".join(r.results)]
    tools = {"lookup": tool(effect="pure"), "pay": tool(effect="once", approval=True)}
    clerk = Hosted("clerk", agent_of(framework, lookup, pay), tools=tools)
    async with harness.serve(Pipeline("office", steps=[clerk])):
        run = await client.start("office", "Pay.")
        one, two = sorted(await open_requests(run, 2), key=lambda request: request.arguments["cents"])
        await client.approve(two.id)
        await eventually(lambda: paid == [2])
        await client.approve(one.id)
        assert await run.result(60) == "slow paid 1 quick paid 2"
    results = {each.position: each.payload for each in await entries(run, "completion")}
    assert [results[f"clerk:0.{n}"] for n in range(4)] == ["slow", "paid 1", "quick", "paid 2"]
    await audited(client, run)


@pytest.mark.parametrize("error", [ConnectionError("reset"), ValueError("after paying")])
async def test_a_payment_that_raises_is_in_doubt_and_the_model_never_hears(
    harness, client, model, framework, office, error
):
    async def pay(vendor: str, cents: int) -> str:
        office.log.append(PAID)
        raise error

    def reconcile(vendor: str, call) -> str:
        assert call.key
        return f"found at {vendor}"

    clerk = office.hosted(framework, agent_of(framework, office.lookup, pay), pay={"reconcile": reconcile})
    async with harness.serve(Pipeline("office", steps=[clerk])):
        run = await client.start("office", "Buy a desk.")
        assert await run.result(60) == "found at acme"
    assert office.log == [PAID] and len(await entries(run, "doubt")) == 1
    await audited(client, run)


async def test_a_refusal_and_bad_arguments_go_to_the_model_and_leave_no_doubt(
    harness, client, model, framework
):
    async def pay(cents: int) -> str:
        raise ToolError("The account is frozen.")

    model.script = turns(reply.call("pay", cents="lots"), reply.call("pay", cents=5))
    async with harness.serve(Pipeline("office", steps=[Hosted("clerk", agent_of(framework, pay))])):
        run = await client.start("office", "Pay.")
        assert "The account is frozen." in await run.result(60)
    assert {effect.status for effect in await run.effects()} == {"not_happened"}
    await audited(client, run)


async def test_a_rollback_with_undo_refunds_and_one_without_asks_before_paying_again(
    harness, client, model, framework, office
):
    async with harness.serve(office.pipeline(framework, undo=office.refund)):
        run = await client.start("office", "Buy a desk.")
        await run.result(60)
        await run.rollback("clerk", undo=True)
        await undone_as(run, "done", None)
        assert await run.result(60) == "paid 500"
        assert office.log == [PAID, ["refund", 500, "paid 500"], PAID]

        looked_up = [e for e in await entries(run, "completion") if e.position == "clerk:0.0"][-1]
        await run.rollback(looked_up.seq)
        repeat = await open_request(run)
        await client.reject(repeat.id)
        assert "The earlier call still stands" in await run.result(60)
    assert len(office.log) == 3
    assert [request.turn for request in model.requests] == [0, 1, 2, 0, 1, 2, 1, 2]
    await audited(client, run)


async def test_a_cancel_during_a_payment_lets_it_finish_and_refunds_it(harness, client, framework, office):
    began, go = asyncio.Event(), asyncio.Event()

    async def pay(vendor: str, cents: int) -> str:
        began.set()
        await go.wait()
        return office.pay(vendor, cents)

    clerk = office.hosted(framework, agent_of(framework, office.lookup, pay), pay={"undo": office.refund})
    async with harness.serve(Pipeline("office", steps=[clerk])):
        run = await client.start("office", "Buy a desk.")
        await began.wait()
        await run.cancel(undo=True)
        go.set()
        await undone_as(run, "done")
        assert (await ended(run)).status == "cancelled"
    assert office.log == [PAID, ["refund", 500, "paid 500"]]
    await audited(client, run)


async def test_a_fork_goes_on_from_the_record_and_a_rehearsal_pays_nothing(
    harness, client, model, framework, office
):
    async with harness.serve(office.pipeline(framework)):
        run = await client.start("office", "Buy a desk.")
        await run.result(60)
        asked = next(e for e in await entries(run, "completion") if e.position == "clerk:1")
        rehearsal = await run.fork(harness.unique("rehearsal"), at=asked.seq)
        assert await rehearsal.result(60) == "paid 500"
        real = await run.fork(harness.unique("real"), at=asked.seq, effects=True)
        repeat = await open_request(real)
        assert (office.log, office.lookups) == ([PAID], 1)
        await client.approve(repeat.id)
        await real.result(60)
    assert office.log == [PAID, PAID]
    assert [request.turn for request in model.requests] == [0, 1, 2, 2, 2]
    await audited(client, run, rehearsal, real)


async def test_constraints_are_in_the_prompt_and_block_calls(harness, client, model, framework, office):
    cheap = Constraint("Pay at most 100.", allows=lambda cents: cents <= 100, tools=["pay"])
    async with harness.serve(Pipeline("office", steps=[office.hosted(framework)], constraints=[cheap])):
        assert "would break the constraint" in await (await client.start("office", "Buy a desk.")).result(60)
    assert office.log == [] and all("Pay at most 100." in each.text for each in model.requests)


async def test_a_reply_that_missed_a_persons_constraint_is_not_used(
    harness, client, model, framework, office, gate
):
    async def answer(request):
        if "Pay nobody." in request.text:
            return "Nobody was paid."
        await gate.passed()
        return reply.call("pay", vendor="acme", cents=500)

    model.script = answer
    async with harness.serve(office.pipeline(framework)):
        run = await client.start("office", "Buy a desk.")
        await eventually(lambda: model.requests)
        await run.constrain("Pay nobody.")
        gate.set()
        assert await run.result(60) == "Nobody was paid."
    assert office.log == []
    await audited(client, run)


async def test_a_tenants_policy_holds_and_erasure_leaves_no_content(harness, client, framework, office):
    theirs, strict = client.for_tenant(harness.unique("theirs")), client.for_tenant(harness.unique("strict"))
    await theirs.set_limits(deny_tools=["pay"])
    await strict.set_limits(own_model_key=True)
    async with harness.serve(office.pipeline(framework)):
        run = await theirs.start("office", "Buy a desk.")
        assert "forbids pay" in await run.result(60)
        with pytest.raises(NotFound):
            await client.run(run.id).show()
        held = await strict.start("office", "Buy a desk.")
        assert "key of its own" in (await has_status(held, "waiting")).waiting_for[0]
        await theirs.erase(run.id)
    assert office.log == []
    async with theirs._link.database.session(theirs.tenant) as connection:
        assert not await connection.fetchval("SELECT count(*) FROM payloads")
        facts = await connection.fetchval("SELECT string_agg(facts::text, ' ') FROM ledger")
        assert "lookup" in facts and "desk" not in facts


async def test_max_turns_fails_the_run(harness, client, framework, office):
    async with harness.serve(Pipeline("office", steps=[office.hosted(framework, max_turns=1)])):
        with pytest.raises(RunFailed, match="max_turns of 1"):
            await (await client.start("office", "Buy a desk.")).result(60)
