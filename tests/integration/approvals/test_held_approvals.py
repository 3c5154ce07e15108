"""An `Approval` step holds until the effects after it: where the run has waited, it is checked again."""

import asyncio
import json
from collections import Counter

import pytest

from perdure import (
    Agent,
    Approval,
    Call,
    Choose,
    Each,
    Later,
    Parallel,
    Pipeline,
    Repeat,
    RunFailed,
    ToolError,
    Wait,
    step,
    tool,
)
from perdure.testing import eventually, reply
from tests.waiting import entries, has_status, open_request, open_requests


class Books:
    """A payee and a balance to read, and steps that pay whoever the payee is at the time."""

    def __init__(self):
        self.now, self.paid, self.reads = {"payee": "Acme", "balance": 100}, [], Counter()
        self.payee, self.balance = self.reading("payee"), self.reading("balance")

    def reading(self, name):
        def read():
            self.reads[name] += 1
            return self.now[name]

        return step(effect="read", name=name)(read)

    def transfer(self) -> str:
        self.paid.append(self.now["payee"])
        self.now["balance"] -= 10
        return "paid"

    def paying(self, name="pay", **options):
        return step(**{"effect": "once", "name": name} | options)(self.transfer)

    def pipeline(self, *steps, **options):
        sign_off = Approval("ok", over=["payee", "balance"])
        return Pipeline("p", steps=[self.payee, self.balance, sign_off, *steps], **options)


@pytest.fixture
def books():
    return Books()


async def approve_next(client, run, *earlier):
    request = await open_request(run, *earlier, timeout=20)
    await client.approve(request.id)
    return request


async def sleeping(run, count=1):
    """Once this many waits have begun."""

    async def begun():
        return len(await entries(run, "waiting")) >= count

    await eventually(begun)


def changed(request):
    return [(change["name"], change["was"], change["now"]) for change in request.changes]


def go():
    return Wait("go", event=bool)


LAYOUTS = {
    "sequence": lambda ok, pay: [ok, go(), pay],
    "approval in a choice": lambda ok, pay: [Choose("c", by=lambda: 1, cases={1: ok, 2: []}), go(), pay],
    "effect in a choice": lambda ok, pay: [ok, go(), Choose("c", by=lambda: 1, cases={1: pay})],
    "approval in each": lambda ok, pay: [Each("e", over=lambda: [0], steps=[ok]), go(), pay],
    "effect in each": lambda ok, pay: [ok, go(), Each("e", over=lambda: [0], steps=[pay])],
    "approval in a loop": lambda ok, pay: [Repeat("r", steps=[ok], limit=1), go(), pay],
    "all in a loop": lambda ok, pay: [Repeat("r", steps=[ok, go(), pay], limit=1)],
    "approval in a branch": lambda ok, pay: [Parallel(ok, go()), pay],
    "all in a branch": lambda ok, pay: [Parallel([ok, go(), pay], step(name="other")(lambda: 1))],
}


@pytest.mark.parametrize("layout", LAYOUTS)
async def test_a_payee_changed_during_a_wait_is_asked_about_again(harness, client, books, layout):
    steps = LAYOUTS[layout](Approval("ok", over=["payee"], roles=["finance"]), books.paying())
    async with harness.serve(Pipeline("p", steps=[books.payee, *steps])):
        run = await client.start("p")
        first = await approve_next(client, run)
        await eventually(lambda: entries(run, "used"))
        await sleeping(run)
        books.now["payee"] = "Mallory"
        await run.send("go", True)
        second = await open_request(run, first)
        assert (second.step, second.roles, books.paid) == (first.step, ["finance"], [])
        assert changed(second) == [("payee", "Acme", "Mallory")]
        await client.approve(second.id)
        await run.result(60)
    assert books.paid == ["Mallory"]


@pytest.mark.parametrize("local", [False, True], ids=["ordinary", "local"])
async def test_it_holds_for_an_agents_calls_and_a_rejection_ends_the_run(
    harness, client, model, books, local
):
    pay = tool(effect="idempotent", name="pay")(books.transfer)
    model.script = [reply.call("pay"), reply.call("ask_person", question="Again?"), reply.call("pay"), "done"]
    async with harness.serve(books.pipeline(Agent("a", tools=[pay], ask=True), local_activities=local)):
        run = await client.start("p")
        first = await approve_next(client, run)
        question = await open_request(run, first)
        books.now["payee"] = "Mallory"
        await client.resolve(question.id, happened="Yes.")
        second = await open_request(run, first, question)
        assert changed(second) == [("payee", "Acme", "Mallory"), ("balance", 100, 90)]
        await client.reject(second.id, by="cfo")
        with pytest.raises(RunFailed, match=r"ok was rejected.*cfo"):
            await run.result(60)
    assert books.paid == ["Acme"]


async def test_a_timer_is_a_wait(harness, client, books):
    @step
    def meanwhile() -> None:
        books.now["payee"] = "Mallory"

    async with harness.serve(books.pipeline(meanwhile, Wait("cooling_off", timeout=0.2), books.paying())):
        run = await client.start("p")
        second = await open_request(run, await approve_next(client, run))
    assert (changed(second), books.paid) == ([("payee", "Acme", "Mallory")], [])


async def test_a_run_with_no_wait_reads_and_writes_nothing_more(harness, client, books):
    async with harness.serve(books.pipeline(*(books.paying(f"pay{n}") for n in range(3)))):
        run = await client.start("p")
        await approve_next(client, run)
        await run.result(60)
    # Once as a step, and once when the approval is given.
    assert books.reads == {"payee": 2, "balance": 2}
    after = [entry.kind for entry in await run.ledger(after=(await entries(run, "done"))[0].seq)]
    assert after == ["intent", "completion", "write"] * 3 + ["ended"]


async def test_one_look_after_a_wait_serves_all_the_effects_that_follow(harness, client, books):
    async with harness.serve(books.pipeline(go(), *(books.paying(f"pay{n}") for n in range(3)))):
        run = await client.start("p")
        await approve_next(client, run)
        await sleeping(run)
        await run.send("go", True)
        await run.result(60)
    assert (books.reads, len(books.paid)) == ({"payee": 3, "balance": 3}, 3)


async def test_both_approvals_over_a_changed_value_are_asked_again_in_order(harness, client, books):
    others = [Approval("other", over=["balance"]), Approval("finance", over=["payee"])]
    steps = [books.payee, books.balance, Approval("buyer", over=["payee"]), *others, books.paying()]
    async with harness.serve(Pipeline("p", steps=steps)):
        run, asked = await client.start("p"), []
        for number in range(5):
            asked.append(await open_request(run, *asked, timeout=20))
            if number == 2:
                books.now["payee"] = "Mallory"
            assert books.paid == []
            await client.approve(asked[-1].id)
        await run.result(60)
    assert [request.step for request in asked] == ["buyer", "other", "finance", "buyer", "finance"]
    assert [changed(request) for request in asked[3:]] == [[("payee", "Acme", "Mallory")]] * 2


@pytest.mark.parametrize("outside_change", [False, True])
async def test_the_runs_own_effects_void_nothing_and_hide_nothing(harness, client, books, outside_change):
    async with harness.serve(books.pipeline(books.paying("deposit"), go(), books.paying())):
        run = await client.start("p")
        first = await approve_next(client, run)
        await sleeping(run)
        if outside_change:
            books.now["balance"] = 5
        await run.send("go", True)
        if outside_change:
            assert changed(await approve_next(client, run, first)) == [("balance", 90, 5)]
        await run.result(20)
    assert len(await entries(run, "request")) == 1 + outside_change


async def test_own_effects_void_nothing_across_passes_branches_items_and_gates(harness, client, books):
    def pause(name):
        return Wait(name, timeout=0.1)

    steps = [
        Repeat("monthly", steps=[books.paying("rent"), pause("month")], limit=2),
        Parallel(books.paying("early"), [pause("delay"), books.paying("late")]),
        Each("staff", over=lambda: [1, 2, 3, 4], steps=[pause("payday"), books.paying("wage")]),
        books.paying("bonus", approval=True),
    ]
    async with harness.serve(books.pipeline(*steps)):
        run = await client.start("p")
        first = await approve_next(client, run)
        assert (await approve_next(client, run, first)).step == "bonus"
        await run.result(20)
    assert (len(books.paid), len(await entries(run, "request"))) == (9, 2)


async def test_only_the_item_whose_value_changed_is_asked_about_again(harness, client):
    accounts, paid = {"a": "A1", "b": "B1", "c": "C1"}, []

    @step(effect="read")
    def account(item: str) -> str:
        return accounts[item]

    @step(effect="once")
    def pay(item: str) -> None:
        paid.append(accounts[item])

    body = [account, Approval("ok", over=["account"]), go(), pay]
    async with harness.serve(Pipeline("p", steps=[Each("e", over="input", steps=body, on_error="skip")])):
        run = await client.start("p", list(accounts))
        firsts = await open_requests(run, 3)
        for request in firsts:
            await client.approve(request.id)
        await sleeping(run, 3)
        accounts["b"] = "B2"
        await asyncio.gather(*(run.send(f"go[{index}]", True) for index in range(3)))
        again = await open_request(run, *firsts)
        assert (again.step, changed(again)) == ("ok[1]", [("account", "B1", "B2")])
        await client.reject(again.id)
        await run.result(60)
    assert sorted(paid) == ["A1", "C1"]


async def test_rejecting_an_approval_from_outside_an_each_ends_the_run_and_not_one_item(
    harness, client, books
):
    each = Each("e", over=lambda: [1, 2], steps=[books.paying()], on_error="skip")
    async with harness.serve(books.pipeline(go(), each)):
        run = await client.start("p")
        first = await approve_next(client, run)
        await sleeping(run)
        books.now["payee"] = "Mallory"
        await run.send("go", True)
        await client.reject((await open_request(run, first)).id)
        await has_status(run, "rejected")
    assert (books.paid, len(await entries(run, "request"))) == ([], 2)


async def test_a_draft_that_a_later_pass_replaced_is_not_asked_about_again(harness, client, books):
    loop = Repeat("r", steps=[books.payee, Approval("ok", over=["payee"]), go()], limit=2)
    async with harness.serve(Pipeline("p", steps=[loop, books.paying()])):
        run = await client.start("p")
        first = await approve_next(client, run)
        await sleeping(run)
        books.now["payee"] = "Globex"
        await run.send("go", True)
        second = await approve_next(client, run, first)
        await run.send("go", True)
        await run.result(20)
    assert (second.step, second.arguments, books.paid) == ("ok#1", {"payee": "Globex"}, ["Globex"])


@pytest.mark.parametrize("gated", [False, True], ids=["approval step", "gated call"])
@pytest.mark.parametrize("retry", ["by itself", "resolved", "of the run"])
async def test_it_holds_across_retries(harness, client, books, retry, gated):
    tries = []

    @step(effect="idempotent" if retry == "by itself" else "once", approval=gated)
    def pay(call: Call, payee: str) -> None:
        tries.append(call.key)
        if len(tries) == 1:
            books.now["payee"] = "Mallory"
            raise (ToolError if retry == "of the run" else ConnectionError)("The bank is closed.")
        books.transfer()

    async with harness.serve(Pipeline("p", steps=[books.payee, pay]) if gated else books.pipeline(pay)):
        run = await client.start("p")
        earlier = [await approve_next(client, run)]
        if retry == "resolved":
            earlier.append(await open_request(run, *earlier))
            await client.resolve(earlier[-1].id, retry=True)
        elif retry == "of the run":
            await has_status(run, "failed")
            await run.retry()
        again = await open_request(run, *earlier)
        assert (again.kind, again.step, len(tries)) == ("approval", earlier[0].step, 1)
        assert changed(again) == [("payee", "Acme", "Mallory")]
        await client.approve(again.id)
        await run.result(60)
    assert (books.paid, len(set(tries))) == (["Mallory"], 1)


async def test_a_gated_call_whose_retry_is_rejected_stays_in_doubt(harness, client, books):
    @step(effect="idempotent", approval=True)
    def pay(payee: str) -> None:
        books.now["payee"] = "Mallory"
        raise ConnectionError

    async with harness.serve(Pipeline("p", steps=[books.payee, pay])):
        run = await client.start("p")
        first = await approve_next(client, run)
        await client.reject((await open_request(run, first)).id)
        shown = await has_status(run, "rejected")
    assert [request.kind for request in shown.requests] == ["in_doubt"]


async def test_a_callback_is_a_wait(harness, client, books):
    keys = []

    @step(effect="idempotent")
    def reserve(call: Call) -> str | Later:
        keys.append(call.key)
        books.now["balance"] -= 1
        return Later()

    async with harness.serve(books.pipeline(reserve, books.paying())):
        run = await client.start("p")
        first = await approve_next(client, run)
        await sleeping(run)
        books.now["payee"] = "Mallory"
        await run.send(keys[0], "reserved")
        assert changed(await open_request(run, first))[0] == ("payee", "Acme", "Mallory")


async def test_a_new_policy_a_rollback_and_a_fork_each_bring_a_new_look(harness, client, books):
    other = client.for_tenant(harness.unique("other"))
    async with harness.serve(books.pipeline(go(), books.paying())):
        run = await other.start("p")
        first = await approve_next(other, run)
        await sleeping(run)
    async with harness.serve(books.pipeline(go(), books.paying(), policy="2")):
        await run.send("go", True)
        second = await open_request(run, first)
        assert changed(second) == [("policy", "1", "2")]
        fork = await run.fork("fork", effects=True)
        assert changed(await open_request(fork)) == changed(second)
        await fork.cancel()
        assert (await has_status(fork, "cancelled")).requests == []
        await run.rollback("go")
        await approve_next(other, run, first, second)
        await run.result(60)
        books.now["payee"] = "Mallory"
        await run.rollback("pay")
        assert ("payee", "Acme", "Mallory") in changed(await open_request(run))
    assert books.paid == ["Acme"]


KILLED_APP = """
import asyncio, json, os
from pathlib import Path
from perdure import Approval, Pipeline, step

WORLD = Path(os.environ["WORLD"])

@step(effect="read")
def payee() -> str:
    return json.loads(WORLD.read_text())

@step
async def slow() -> None:
    while os.environ.get("HANG"):
        await asyncio.sleep(0.05)

@step(effect="once")
def pay() -> str:
    return json.loads(WORLD.read_text())

paying = Pipeline("paying", steps=[payee, Approval("ok", over=["payee"]), slow, pay])
"""


async def test_a_crash_is_a_wait_and_the_new_request_outlives_another(harness, client, tmp_path):
    app, world = tmp_path / "killed.py", tmp_path / "world"
    app.write_text(KILLED_APP)
    world.write_text(json.dumps("Acme"))
    doomed = await harness.worker(app, env={"WORLD": str(world), "HANG": "1"})
    run = await client.start("paying")
    first = await approve_next(client, run)

    async def in_slow():
        return any(entry.step == "slow" for entry in await entries(run, "intent"))

    await eventually(in_slow)
    doomed.kill()
    world.write_text(json.dumps("Mallory"))
    worker = await harness.worker(app, env={"WORLD": str(world)})
    second = await open_request(run, first)
    assert changed(second) == [("payee", "Acme", "Mallory")]
    await worker.restart()
    await client.approve(second.id, wait=0)
    assert await run.result(60) == "Mallory"
    assert len(await entries(run, "request")) == 2
