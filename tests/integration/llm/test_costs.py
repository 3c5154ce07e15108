"""What model calls cost, and the caps of runs and tenants. Most calls here cost one dollar."""

import asyncio
from datetime import date
from decimal import Decimal

import pytest

from perdure import (
    Agent,
    Conflict,
    DefinitionError,
    Each,
    InvalidInput,
    Model,
    Pipeline,
    Price,
    RunFailed,
    Team,
)
from perdure.testing import eventually, reply
from tests.repairs import audited, ended
from tests.waiting import entries

# A reply of 1,000 tokens costs a dollar, and the prompt is free.
DOLLAR = Model("m", price=Price(input=0, output=1000), params={"max_tokens": 1000})


def turns(count):
    return lambda request: (
        reply.call("again") if request.turn < count - 1 else reply.text("Done.")
    ).with_usage(100, 1000)


def capped(max_cost, model=DOLLAR):
    return Pipeline("p", max_cost=max_cost, steps=[Agent("clerk", model=model)])


async def waiting_for(run, text):
    async def found():
        return [reason for reason in (await run.show()).waiting_for if text in reason]

    return (await eventually(found))[0]


@pytest.fixture
def acme(harness, client):
    return client.for_tenant(harness.unique("acme"))


async def test_cost_for_each_call_agent_run_and_tenant(harness, client, acme, model):
    priced = Model("ours", price=Price(input="3", output="15", cached="0.3"))
    broken = [reply.text("Hal", finish_reason="error").with_usage(1000, 0)]
    model.script = lambda request: (
        broken.pop() if broken else reply.text("Hi.").with_usage(10_000, 2000, cached=8000, thinking=1500)
    )
    steps = [
        Agent("declared", model=priced),
        Agent("published", model="gpt-4o-mini"),
        Agent("unknown", model="home-made"),
    ]
    async with harness.serve(Pipeline("p", steps=steps)):
        run = await acme.start("p")
        await run.result(60)
    cost = await run.cost()
    assert [(each.model, each.cost, each.unpriced_calls) for each in cost.calls] == [
        ("ours", Decimal("0.003"), 0),
        ("ours", Decimal("0.0384"), 0),
        ("gpt-4o-mini", Decimal("0.0021"), 0),
        ("home-made", 0, 1),
    ]
    assert {name: each.shown for name, each in cost.agents.items()} == {
        "declared": "$0.0414",
        "published": "$0.0021",
        "unknown": "unknown",
    }
    assert (cost.total.shown, cost.total.cached_tokens, cost.total.thinking_tokens) == (
        "at least $0.0435",
        24_000,
        4500,
    )
    tenant = await acme.cost()
    assert tenant.total == tenant.pipelines["p"] == cost.total
    assert tenant.models == cost.models
    assert (await acme.cost(until=date(2020, 1, 1))).total.calls == 0
    assert (await client.for_tenant(harness.unique("other")).cost()).total.calls == 0

    printed = await harness.cli("cost", run.id, "--calls", "--tenant", acme.tenant)
    assert "at least $0.0435" in printed.stdout and "declared, turn 0, ours" in printed.stdout
    assert (await harness.cli("cost", "--json", "--tenant", acme.tenant)).json()["total"]["cost"] == "0.0435"


async def test_a_run_waits_at_its_cap_and_goes_on_when_it_is_given_more(harness, client, model):
    model.script = turns(6)
    async with harness.serve(capped("2")):
        run = await client.start("p")
        assert "spent $2.00, and its max_cost is $2.00" in await waiting_for(run, "max_cost")
    async with harness.serve(capped("2")):
        with pytest.raises(InvalidInput, match=r"may spend \$2.00 already"):
            await run.raise_max_cost("1")
        assert (await harness.cli("cost", run.id, "--max-cost", "3.5", "--by", "cfo", "--json")).json()[
            "max_cost"
        ] == "3.5"
        await waiting_for(run, "spent $4.00, and its max_cost is $3.50")
        assert len(model.requests) == 4
    async with harness.serve(capped("10")):
        assert await run.result(60) == "Done."
    assert (await run.cost()).total.cost == len(model.requests) == 6
    assert (await entries(run, "cap_raised"))[0].payload == {"by": "cfo"}
    with pytest.raises(Conflict):
        await run.raise_max_cost("20")
    await audited(client, run)


async def test_the_cap_holds_across_branches_that_start_together(harness, client, model):
    async def slowly(request):
        await asyncio.sleep(0.3)
        return turns(1)(request)

    model.script = slowly
    each = Each("all", over="input", steps=[Agent("clerk", model=DOLLAR)], concurrency=12)
    async with harness.serve(Pipeline("p", input=list[int], max_cost="3", steps=[each])):
        run = await client.start("p", list(range(12)))
        await waiting_for(run, "spent $3.00")
        assert len(model.requests) == 3
        await run.raise_max_cost(12)
        assert len(await run.result(60)) == 12
    assert (await run.cost()).agents["clerk"].cost == 12


async def test_the_cap_holds_across_a_team(harness, client, model):
    def script(request):
        delegating = reply.call("delegate", tasks=[{"worker": "member", "task": "Work."}])
        return (delegating if request.agent == "lead" else reply.text("Worked.")).with_usage(100, 1000)

    model.script = script
    team = Team("team", lead=Agent("lead", model=DOLLAR), workers=[Agent("member", model=DOLLAR)])
    async with harness.serve(Pipeline("p", max_cost=3, steps=[team])):
        run = await client.start("p")
        await waiting_for(run, "spent $3.00")
        await run.cancel()
        assert (await ended(run)).status == "cancelled"
    assert {name: each.cost for name, each in (await run.cost()).agents.items()} == {"lead": 2, "member": 1}


async def test_a_rollback_gives_nothing_back_and_a_fork_starts_from_nothing(harness, acme, model):
    model.script = turns(3)
    async with harness.serve(capped("1")):
        run = await acme.start("p")
        await waiting_for(run, "spent $1.00")
        await run.raise_max_cost("2")
        await waiting_for(run, "spent $2.00")
        fork = await run.fork(harness.unique("fork"), at="clerk")
        await run.rollback("clerk")
        await waiting_for(fork, "spent $1.00, and its max_cost is $1.00")
        await waiting_for(run, "spent $2.00, and its max_cost is $2.00")
    assert (await acme.cost()).total.cost == len(model.requests) == 3


async def test_a_tenants_cap_holds_across_runs_and_erasure(harness, client, acme, model):
    model.script = turns(1)
    async with harness.serve(capped(None)):
        first = await acme.start("p")
        await first.result(60)
        assert (await harness.cli("tenant", "set", acme.tenant, "--cost-per-day", "3", "--json")).json()[
            "usage"
        ]["cost_today"] == "1"
        await acme.erase(first.id)
        runs = await asyncio.gather(*(acme.start("p") for _ in range(5)))

        async def settled():
            shown = [await run.show() for run in runs]
            held = sum("has spent its $3.00 for today" in str(each.waiting_for) for each in shown)
            return (sum(each.status == "completed" for each in shown), held) == (2, 3)

        await eventually(settled)
        assert (await acme.usage()).cost_today == len(model.requests) == 3
        await (await client.start("p")).result(60)
        await acme.set_limits(cost_per_day=None)
        await asyncio.gather(*(run.result(60) for run in runs))
        await acme.erase_tenant(confirm=acme.tenant)
    assert (await acme.cost()).total.calls == 0


async def test_a_server_that_counts_nothing_is_not_free(harness, client, model):
    model.script = [reply.text("word " * 600).with_usage(0, 0)]
    async with harness.serve(capped("5")):
        run = await client.start("p")
        await run.result(60)
    [call] = (await run.cost()).calls
    assert (call.estimated, call.cost) == (True, 1)


async def test_a_cap_over_a_model_with_no_price_is_refused(harness, acme, model):
    with pytest.raises(DefinitionError, match="price of the model 'home-made' is not known"):
        capped("1", [DOLLAR, "home-made"])
    capped("1", Model("claude-sonnet-4-5", api="anthropic"))
    await acme.set_limits(cost_per_day="1")
    async with harness.serve(capped("1", None), Pipeline("uncapped", steps=[Agent("clerk")])):
        for name, whose in (("p", "The pipeline has a max_cost"), ("uncapped", "has a cost_per_day")):
            with pytest.raises(
                RunFailed, match=f"{whose}, but the price of the model 'scripted' is not known"
            ):
                await (await acme.start(name)).result(60)
    assert model.requests == []


@pytest.mark.parametrize("amount", ["$3", "1,50", "-1", "nan", "1e99", True, [1]])
def test_an_amount_that_is_not_dollars_is_refused(amount):
    with pytest.raises(DefinitionError, match="max_cost takes dollars"):
        capped(amount)
    with pytest.raises(DefinitionError, match="Price: cached takes dollars"):
        Price(input=1, output=1, cached=amount)
