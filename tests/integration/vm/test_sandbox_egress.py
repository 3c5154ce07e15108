"""A guest's HTTP requests inside runs: each is in the ledger, and no loss of a VM sends one twice."""

import asyncio
import json
import threading
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from perdure import Agent, Allow, Approval, Pipeline, Sandbox, Unavailable, Wait, step, tool
from perdure.activities.vm import egress
from perdure.activities.vm.leases import StoredLeases
from perdure.store import Database, outages, vms
from perdure.store.ledger import Ledger
from perdure.testing import eventually, reply
from tests.processes import vmms
from tests.sandboxing import LONG, hosting, kill_vmms, losing_vm, shell, turns
from tests.vmhost.outside import Site
from tests.waiting import entries, open_request, open_requests


class Shop(Site):
    """`/gate` answers once `gate` is set, which lets a test choose when a guest goes on."""

    def __init__(self):
        super().__init__({"/gate": lambda request: self.gate.wait(LONG) and request.answer(b"")})
        self.gate = threading.Event()
        self.sandbox = Sandbox(allow=[Allow(self.host, methods=["POST"])], timeout=LONG)
        self.wait = f"until curl -sf {self.url}/gate; do sleep 0.2; done"
        self.order = f"curl -s -d laptops {self.url}/orders"

    @property
    def orders(self):
        return sum(seen.method == "POST" for seen in self.seen)

    async def reached(self, path):
        await eventually(lambda: any(seen.path == path for seen in self.seen), timeout=LONG)


@pytest.fixture
def shop():
    with Shop() as shop:
        yield shop
        shop.gate.set()


def order_later(shop):
    """Leaves a process that orders once the gate opens, which is after this command's checkpoint."""
    return shell(f"({shop.wait}; {shop.order} >/tmp/reply; mv /tmp/reply reply; curl {shop.url}/done) &")


READ_REPLY = shell("until [ -e reply ]; do sleep 0.2; done; cat reply")


@tool(effect="once", approval=True)
def sign() -> None: ...


async def test_a_guests_requests_are_in_the_ledger_and_a_post_is_not_repeated(
    harness, client, model, shop, monkeypatch
):
    monkeypatch.setenv("PERDURE_SECRET_SHOP", "token-123456")
    post = shell(shop.order)
    model.script = turns(shell(f"curl -s {shop.url}/prices; env"), post, shell("true"), shell("true"))
    sandbox = Sandbox(allow=[Allow(shop.host, methods=["POST"], secret="SHOP")])
    async with hosting(harness, Pipeline("p", steps=[Agent("agent", sandbox=sandbox)])):
        with losing_vm(harness, turn=1):
            run = await client.start("p")
            await run.result(LONG)
        assert model.requests[-1].text.count(f"so do not repeat them: POST {shop.url}/orders") == 1
        assert [(effect.tool, effect.status) for effect in await run.effects()] == [("HTTP POST", "happened")]
        assert [entry.payload["url"] for entry in await entries(run, "egress")] == [f"{shop.url}/prices"]

        model.script = turns(post)
        assert [effect.tool for effect in await run.rollback("agent")] == ["HTTP POST"]
        assert "still stands" in await run.result(LONG)
    assert [(seen.path, seen.headers["Authorization"]) for seen in shop.seen] == [
        ("/prices", "Bearer token-123456"),
        ("/orders", "Bearer token-123456"),
    ]
    assert "token-123456" not in json.dumps([entry.payload for entry in await run.ledger()])


async def test_a_background_process_that_is_rewound_repeats_no_post_without_consent(
    harness, client, model, shop
):
    @tool(effect="once")
    async def meanwhile() -> None:
        shop.gate.set()
        await shop.reached("/done")
        kill_vmms(harness)
        await eventually(lambda: not vmms(harness.stack.home))

    again = shell(shop.order)
    model.script = turns(order_later(shop), reply.call("meanwhile"), READ_REPLY, reply.call("sign"), again)
    agent = Agent("agent", tools=[meanwhile, sign], sandbox=shop.sandbox)
    async with hosting(harness, Pipeline("p", steps=[agent])):
        run = await client.start("p")
        await eventually(lambda: len(model.requests) > 3, timeout=LONG)
        assert shop.orders == 1
        asked = await open_requests(run, 2)
        for request in asked:
            await client.approve(request.id)
        assert await run.result(LONG) == "hello"
    after_the_loss = model.requests[3]
    assert "still stands. A person is being asked." in after_the_loss.results[-1]
    assert f"so do not repeat them: POST {shop.url}/orders" in after_the_loss.text
    assert (asked[0].tool, asked[0].arguments["url"]) == ("HTTP POST", f"{shop.url}/orders")
    assert shop.orders == 2
    refusals = [entry.payload for entry in await entries(run, "egress") if entry.payload["method"] == "POST"]
    assert [refusal["sent"] for refusal in refusals] == [False]


async def test_a_post_that_a_snapshot_holds_is_not_taken_for_lost(harness, client, model, shop):
    @tool(effect="once")
    async def meanwhile() -> None:
        shop.gate.set()
        await shop.reached("/done")

    model.script = turns(order_later(shop), reply.call("meanwhile"), reply.call("sign"), shell(shop.order))
    agent = Agent("agent", tools=[meanwhile, sign], sandbox=shop.sandbox)
    async with hosting(harness, Pipeline("p", steps=[agent])):
        run = await client.start("p")
        request = await open_request(run, timeout=LONG)
        await eventually(lambda: entries(run, "parked"), timeout=LONG)
        await client.approve(request.id)
        assert await run.result(LONG) == "hello"
    assert (shop.orders, await entries(run, "rewound")) == (2, [])


async def test_a_command_whose_vmm_dies_runs_again_only_if_it_had_sent_no_post(harness, client, model, shop):
    def stall(name):
        return f"curl -s {shop.url}/{name}; {shop.wait}; echo finished"

    async def lose_vm_at(path):
        await shop.reached(path)
        kill_vmms(harness)

    model.script = turns(shell(f"{shop.order}; {stall('first')}"), shell(stall("second")))
    async with hosting(harness, Pipeline("p", steps=[Agent("agent", sandbox=shop.sandbox)])):
        run = await client.start("p")
        await lose_vm_at("/first")
        await eventually(lambda: entries(run, "rewound"), timeout=60)
        await lose_vm_at("/second")
        shop.gate.set()
        await run.result(LONG)
    ordered, harmless = model.requests[1].results[0], model.requests[2].results[-1]
    assert "It was not run again" in ordered
    assert f"POST {shop.url}/orders" in ordered
    assert "it ran again from the last checkpoint" in harmless
    assert harmless.endswith("finished\n")
    assert shop.orders == 1
    assert sum(len(entry.facts["commands"]) for entry in await entries(run, "rewound")) == 2


async def test_a_post_under_way_when_its_host_is_killed_is_in_doubt_and_not_sent_again(
    harness, client, model, shop
):
    shop.pages["/orders"] = shop.pages["/gate"]
    model.script = turns(shell(shop.order), shell(shop.order))
    folder = harness.stack.home / harness.unique("doomed")
    doomed = await harness.vmhost(env={"PERDURE_VM_FOLDER": str(folder)})
    async with harness.serve(Pipeline("p", steps=[Agent("agent", sandbox=shop.sandbox)])):
        run = await client.start("p")
        await shop.reached("/orders")
        doomed.kill()
        await harness.vmhost()
        assert "still stands" in await run.result(LONG)
    assert f"POST {shop.url}/orders (no answer was recorded)" in model.requests[1].results[0]
    assert shop.orders == 1
    assert [(request.kind, request.tool) for request in (await run.show()).requests] == [
        ("in_doubt", "HTTP POST")
    ]


async def test_a_guest_whose_lease_has_passed_on_sends_nothing(harness, client, model, shop, monkeypatch):
    async def unnoticed(self, held):
        return []

    model.script = turns(shell(f"{shop.wait}; {shop.order}; curl -s {shop.url}/done"))
    database = await Database.connect(harness.settings.database_url)
    async with hosting(harness, Pipeline("p", steps=[Agent("agent", sandbox=shop.sandbox)])) as host:
        run = await client.start("p")
        await shop.reached("/gate")
        [machine] = [each for each in await client.vms() if each.run == run.id]
        with monkeypatch.context() as patch:
            patch.setattr(StoredLeases, "superseded", unnoticed)
            # Under the host's own name, as when it has started the VM anew.
            await vms.acquire(database, "default", machine.id, host.config.name)
            shop.gate.set()
            await shop.reached("/done")
            assert shop.orders == 0
        await run.result(LONG)
    await database.close()
    assert shop.orders == 1
    assert any("superseded" in str(entry.payload["error"]) for entry in await entries(run, "egress"))


@pytest.mark.parametrize("killed_at", ["/gate", "/prices", "/orders"])
async def test_a_guests_requests_wait_out_a_restart_of_postgresql(
    harness, client, model, shop, killed_at, monkeypatch
):
    """The kill comes before an intent, before a GET's record, or between a POST and its completion."""
    postgres, retries = harness.stack.postgres, []

    async def pause(seconds):
        retries.append(seconds)
        await asyncio.sleep(seconds)

    for module in (egress, outages):
        monkeypatch.setattr(module, "asyncio", SimpleNamespace(sleep=pause))

    def answer(request):
        if request.path == killed_at:
            postgres.kill()
        request.answer(f"{request.path} ".encode())

    shop.pages.update(dict.fromkeys(("/gate", "/prices", "/orders"), answer))
    # The guest does not wait for `/gate`, so its POST comes while the database is down.
    model.script = turns(
        shell(f"curl -s {shop.url}/prices; curl -s -m 1 {shop.url}/gate >/dev/null; {shop.order}")
    )
    async with hosting(harness, Pipeline("p", steps=[Agent("agent", sandbox=shop.sandbox)])):
        run = await client.start("p")
        try:
            await eventually(lambda: not postgres.running and len(retries) >= 12, timeout=LONG)
        finally:
            await postgres.restart()
        assert (await run.result(LONG)).split() == ["/prices", "/orders"]
    assert shop.orders == 1
    assert [(effect.tool, effect.status) for effect in await run.effects()] == [("HTTP POST", "happened")]
    assert len(await entries(run, "egress")) == 2


async def test_a_request_whose_commit_was_not_acknowledged_is_recorded_and_sent_once(
    harness, client, model, shop, monkeypatch
):
    locked, cut = Ledger.locked, set()

    @asynccontextmanager
    async def unacknowledged(self):
        async with locked(self) as ledger:
            yield ledger
        if not self.connection:
            made = {entry.seq for entry in await self.select("position LIKE '%@http:%'")}
            if made - cut:
                cut.update(made)
                raise Unavailable("The connection was lost.")

    model.script = turns(shell(f"curl -s {shop.url}/prices >/dev/null; {shop.order}"))
    async with hosting(harness, Pipeline("p", steps=[Agent("agent", sandbox=shop.sandbox)])):
        monkeypatch.setattr(Ledger, "locked", unacknowledged)
        run = await client.start("p")
        assert await run.result(LONG) == "hello"
    recorded = [entry for entry in await run.ledger() if "@http:" in entry.position]
    assert [entry.kind for entry in recorded] == ["egress", "intent", "completion"]
    assert (shop.orders, cut) == (1, {entry.seq for entry in recorded})


async def test_no_command_that_can_post_runs_on_an_approval_that_has_lapsed(harness, client, model, shop):
    world = {"vendor": "Acme"}

    @step(effect="read")
    def vendor() -> str:
        return world["vendor"]

    model.script = turns(shell(shop.order))
    steps = [
        vendor,
        Approval("ok", over=["vendor"]),
        Wait("go", event=bool),
        Agent("a", sandbox=shop.sandbox),
    ]
    async with hosting(harness, Pipeline("p", steps=steps)):
        run = await client.start("p")
        first = await open_request(run)
        await client.approve(first.id)
        await eventually(lambda: entries(run, "waiting"))
        world["vendor"] = "Mallory"
        await run.send("go", True)
        second = await open_request(run, first, timeout=LONG)
        assert (second.changes[0]["now"], shop.orders) == ("Mallory", 0)
        await client.approve(second.id)
        assert (await run.result(LONG), shop.orders) == ("hello", 1)
