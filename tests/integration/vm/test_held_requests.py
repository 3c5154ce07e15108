"""A program's request that needs approval: its VM is parked in mid-command, and the request is sent once."""

import asyncio
import json
import threading

import pytest

from perdure import Agent, Approval, Command, Each, InvalidInput, NotFound, Pipeline, RunFailed, tool
from perdure.activities.calls import held_requests
from perdure.activities.vm.job_log import LedgerJobs
from perdure.store.ledger import workspaces
from perdure.testing import eventually, reply
from perdure.workers.vm import vm_worker
from tests.bank import Bank
from tests.processes import vmms
from tests.sandboxing import LONG, hosting, kill_vmms, losing_vm_when, shell, turns
from tests.waiting import entries, has_status, open_request, open_requests


@pytest.fixture
def bank():
    with Bank() as bank:
        yield bank
        bank.gate.set()


def paying(program, sandbox, **options):
    return Pipeline("p", steps=[Command("pay", program, sandbox=sandbox, **options)])


async def clean(run):
    assert not (await run.audit()).faults


async def test_an_approver_sees_the_request_and_the_changed_files_of_each_item(harness, bank):
    tenant = harness.unique("tenant")
    client, other = await harness.connect(tenant=tenant), await harness.connect()
    await client.set_secret("BANK", "token-123456")
    program = f"echo due > bill; {bank.pay('<b>')} -d @/inputs/item.json"
    steps = [Command("pay", program, sandbox=bank.sandbox(secret="BANK"))]
    async with hosting(
        harness, Pipeline("p", steps=[Each("each", over=lambda: [5, 6], steps=steps)])
    ) as host:
        run = await client.start("p")
        requests = await open_requests(run, 2, timeout=LONG)
        assert sorted(each.arguments["body"] for each in requests) == ["<b>&5", "<b>&6"]
        assert not bank.paid and not vmms(harness.stack.home)
        changed = await workspaces.changes((await run._open())[1], "pay[0]", requests[-1].seq)
        assert changed.complete and [(each.path, each.now) for each in changed.files] == [("bill", "due\n")]
        with pytest.raises(NotFound):
            await other.approve(requests[0].id)
        for request in requests:
            await client.approve(request.id)
        assert sorted(await run.result(LONG)) == ["receipt 1", "receipt 2"]
        assert {seen.headers["Authorization"] for seen in bank.seen} == {"Bearer token-123456"}
        assert "token-123456" not in json.dumps([entry.payload for entry in await run.ledger()])
        await clean(run)

        # Erasing a run whose request waits sends nothing, and leaves no snapshot.
        await client.erase(run.id)
        run = await client.start("p")
        await open_requests(run, 2, timeout=LONG)
        await run.cancel()
        await has_status(run, "cancelled")
        await client.erase(run.id)
        await eventually(lambda: _is_empty(host, tenant))
    assert len(bank.paid) == 2


async def _is_empty(host, tenant):
    return not await host.store.stored_bytes(tenant)


async def test_a_rejection_is_a_403_with_its_reason_and_a_retry_is_not_asked_about(
    harness, client, model, bank
):
    model.script = turns(shell(f"for try in 1 2; do {bank.pay()} -w '%{{http_code}}\\n'; done"))
    async with hosting(harness, Pipeline("p", steps=[Agent("agent", sandbox=bank.sandbox())])):
        run = await client.start("p")
        await client.reject((await open_request(run, timeout=LONG)).id, reason="Too dear", by="ann")
        assert await run.result(LONG) == "Perdure egress: Rejected by ann. Reason: Too dear\n403\n" * 2
    assert not bank.paid and len(await entries(run, "request")) == 1
    await clean(run)


async def test_a_quorum_approves_an_edit_and_a_predicate_spares_other_requests(harness, client, bank):
    sandbox = bank.sandbox(
        approval=lambda body: b"cents" in body, quorum=2, editable=["cents"], roles=["cfo"]
    )
    program = f"""{bank.pay("hello")}; {bank.pay('{"to": "x", "cents": 500}')}"""
    async with hosting(harness, paying(program, sandbox)):
        run = await client.start("p")
        asked = await open_request(run, timeout=LONG)
        assert (bank.paid, asked.roles) == (["hello"], ["cfo"])
        for edits in ({"cents": "many"}, {"to": "y"}, {"url": "http://x"}):
            with pytest.raises(InvalidInput):
                await client.approve(asked.id, by="ann", edits=edits)
        await client.approve(asked.id, by="ann", edits={"cents": 400})
        edited = await open_request(run, asked)
        assert bank.paid == ["hello"]
        await client.approve(edited.id, by="bob")
        assert await run.result(LONG) == "receipt 1receipt 2"
    assert bank.paid == ["hello", '{"to": "x", "cents": 400}']
    await clean(run)


async def test_a_lost_vm_and_a_client_that_retries_send_nothing_twice(harness, client, bank):
    impatient = f"curl -s --max-time 1 -d slow {bank.url}/slow"
    again = f"curl -s {bank.url}/open; {bank.pay('slow', '/slow')}"
    program = f"curl -s -d $$ {bank.url}/pay; {impatient} || {{ {again}; }}"
    bank.pages["/open"] = lambda request: request.answer(b"") or threading.Timer(1, bank.gate.set).start()
    async with hosting(harness, paying(program, bank.sandbox(approval=False))):
        with losing_vm_when(harness, lambda at: bank.paid):
            run = await client.start("p")
            assert await run.result(LONG) == "receipt 1receipt 2"
    assert len(bank.paid) == 2 and await entries(run, "rewound") and not await entries(run, "request")
    await clean(run)


async def test_an_approved_request_is_sent_though_its_vm_dies_just_before(harness, client, bank, monkeypatch):
    begin = LedgerJobs.begin

    async def lose_the_vm(log, request):
        if (due := await begin(log, request)) == "send":
            kill_vmms(harness)
            # The VM is back, and asks for the reply, before the request has left.
            await eventually(lambda: entries(run, "rewound"))
            await asyncio.sleep(2)
        return due

    monkeypatch.setattr(LedgerJobs, "begin", lose_the_vm)
    async with hosting(harness, paying(bank.pay(), bank.sandbox())):
        run = await client.start("p")
        await client.approve((await open_request(run, timeout=LONG)).id)
        assert await run.result(LONG) == "receipt 1"
    assert bank.paid == ["5"] and await entries(run, "rewound")
    await clean(run)


async def test_a_request_whose_host_dies_while_sending_is_in_doubt_and_not_sent_again(harness, client, bank):
    program = f"for try in 1 2; do {bank.pay(path='/slow')}; done"
    async with harness.serve(paying(program, bank.sandbox(approval=False))):
        host = await harness.vmhost(env={"PERDURE_VM_FOLDER": str(harness.stack.home / harness.unique("a"))})
        run = await client.start("p")
        await eventually(lambda: bank.paid, timeout=LONG)
        host.kill()
        async with vm_worker(harness.settings):
            assert (await run.result(LONG)).count("may have received the request") == 2
    assert len(bank.paid) == 1 and [each.kind for each in (await run.show()).requests] == ["in_doubt"]
    await clean(run)


async def test_forks_and_rollbacks_of_a_parked_command_ask_before_they_repeat(harness, client, bank):
    async with hosting(harness, paying(f"echo $RANDOM; {bank.pay()}", bank.sandbox())):
        run = await client.start("p")
        first = await open_request(run, timeout=LONG)
        fork = await run.fork(harness.unique("fork"), effects=True)
        rehearsal = await run.fork(harness.unique("rehearsal"))
        theirs = await open_request(fork, timeout=LONG)
        assert "rehearsal" in await rehearsal.result(LONG)
        await client.approve(first.id)
        number, receipt = (await run.result(LONG)).splitlines()
        assert receipt == "receipt 1"

        # The fork's approver did not know of that payment, so they are asked again.
        await client.approve(theirs.id)
        again = await open_request(fork, theirs)
        assert again.repeats["run"] == run.id
        await client.reject(again.id, reason="Paid")
        assert (await fork.result(LONG)).startswith(f"{number}\nPerdure egress: Rejected")

        await run.rollback(first.seq)
        repeat = await open_request(run, first, timeout=LONG)
        assert repeat.repeats and len(bank.paid) == 1
        await client.approve(repeat.id)
        assert await run.result(LONG) == f"{number}\nreceipt 2"
    for each in (run, fork, rehearsal):
        await clean(each)


async def test_a_retried_step_needs_consent_to_send_again_and_a_cancel_sends_nothing(harness, client, bank):
    async with hosting(harness, paying(f"{bank.pay()}; exit 1", bank.sandbox(approval=False))):
        run = await client.start("p")
        with pytest.raises(RunFailed):
            await run.result(LONG)
        await run.retry()
        assert (await open_request(run, timeout=LONG)).repeats
        await run.cancel()
        assert not (await has_status(run, "cancelled")).requests
    assert len(bank.paid) == 1 and not vmms(harness.stack.home)
    await clean(run)


async def test_an_approval_is_rechecked_if_no_host_was_there_to_use_it(
    harness, client, model, bank, monkeypatch
):
    prices = [5]

    @tool(effect="read")
    def price() -> int:
        return prices[-1]

    model.script = turns(reply.call("price"))
    steps = [
        Agent("quote", tools=[price]),
        Approval("ok", over=["quote"]),
        Command("pay", bank.pay(), sandbox=bank.sandbox()),
    ]
    async with harness.serve(Pipeline("p", steps=steps)):
        run = await client.start("p")
        async with vm_worker(harness.settings):
            await client.approve((step := await open_request(run)).id)
            held = await open_request(run, step, timeout=LONG)
        await client.approve(held.id)
        await eventually(lambda: entries(run, "cleared"))
        monkeypatch.setattr(held_requests, "FRESH_SECONDS", 2)
        await asyncio.sleep(2)
        prices.append(9)
        async with vm_worker(harness.settings):
            lapsed = await open_request(run, step, held, timeout=LONG)
    assert (lapsed.step, lapsed.changes[0]["now"]) == ("ok", 9) and not bank.paid
