"""Callbacks that come by the API or the CLI while PostgreSQL is down."""

import asyncio
import contextlib
from datetime import timedelta

import pytest
from pydantic import BaseModel, SecretStr

from perdure import Agent, Call, Later, Pipeline, step, tool
from perdure.client.temporal import connect_temporal
from perdure.messages.positions import workflow_id
from perdure.store.api import tokens
from perdure.testing import eventually, reply
from perdure.workers.api import server as api
from tests.waiting import entries


class Card(BaseModel):
    pin: SecretStr
    note: str = ""


@pytest.fixture
def keys():
    return []


@pytest.fixture
def issuing(keys):
    def issue(call: Call) -> Card | Later:
        keys.append(call.key)
        return Later()

    return issue


@pytest.fixture
def refreshed(monkeypatch):
    """Waits until the server has copied the tokens as they stand. Name it before `us`."""
    copies, refresh = [], tokens.KnownTokens.refresh

    async def counted(self, database):
        await refresh(self, database)
        copies.append(self)

    monkeypatch.setattr(tokens.KnownTokens, "refresh", counted)
    monkeypatch.setattr(api, "_REFRESH_SECONDS", 0.1)

    async def wait():
        enough = len(copies) + 2
        await eventually(lambda: len(copies) >= enough, timeout=150)

    return wait


@contextlib.asynccontextmanager
async def outage(harness):
    harness.stack.postgres.kill()
    try:
        yield
    finally:
        await harness.stack.postgres.start()


async def waiting(client, pipeline):
    run = await client.start(pipeline)
    await eventually(lambda: entries(run, "waiting"))
    return run


async def history_of(harness, run):
    handle = (await connect_temporal(harness.settings)).get_workflow_handle(workflow_id(run.tenant, run.id))
    return b"".join(event.SerializeToString() for event in (await handle.fetch_history()).events)


async def test_the_api_takes_a_callback_from_a_live_token_and_no_other(
    refreshed, harness, us, them, keys, issuing
):
    @step
    def use(issue: Card) -> str:
        return f"{issue.pin.get_secret_value()[::-1]} {len(issue.note)}"

    good, reader, theirs = await us.http("starter"), await us.http(), await them.http("starter")
    revoked = await us.http("starter", name="gone")
    [gone] = [each for each in await tokens.of_tenant(us.database, us.name) if each.name == "gone"]
    await refreshed()
    await tokens.revoke(us.database, us.name, gone.id)
    async with harness.serve(Pipeline("p", steps=[step(effect="once")(issuing), use])):
        run = await waiting(us.client, "p")
        expired = await us.http("starter", lifetime=timedelta(seconds=2))
        await refreshed()
        path, body = (
            f"/v1/runs/{run.id}/events",
            {"name": keys[0], "value": {"pin": "hunter2", "note": "x" * 500_000}},
        )
        async with outage(harness):
            await asyncio.sleep(2)
            refused = [await http.post(path, json=body) for http in (reader, theirs, revoked, expired)]
            assert [each.status_code for each in refused] == [403, 503, 503, 503]
            assert (await good.get(f"/v1/runs/{run.id}")).status_code == 503
            too_large = body | {"value": {"pin": "1", "note": "x" * 2_000_000}}
            assert (await good.post(path, json=too_large)).status_code == 503
            assert (await good.post(path, json=body)).status_code == 202
        assert await run.result(60) == "2retnuh 500000"
    assert b"hunter2" not in await history_of(harness, run)
    assert len(await entries(run, "event")) == 1
    assert "hunter2" not in str(await run.ledger())


async def test_the_cli_leaves_a_tools_callback_with_temporal(harness, client, model, keys, issuing):
    model.script = [reply.call("issue"), "issued"]
    async with harness.serve(Pipeline("p", steps=[Agent("clerk", tools=[tool(effect="once")(issuing)])])):
        run = await waiting(client, "p")
        async with outage(harness):
            sent = await harness.cli("event", run.id, keys[0], "--value", '{"pin": "hunter2"}', "--json")
        assert sent.json()["recorded"] is False
        assert await run.result(60) == "issued"
    assert b"hunter2" not in await history_of(harness, run)
    assert "hunter2" not in str(await run.ledger()) + model.requests[-1].text


async def test_a_callback_sealed_with_another_key_is_refused_and_jams_nothing(harness, client, keys, issuing):
    async with harness.serve(Pipeline("p", steps=[step(effect="once")(issuing)])):
        run = await waiting(client, "p")
        async with outage(harness):
            other_key = {"PERDURE_MASTER_KEY": "A" * 43 + "="}
            assert (
                await harness.cli("event", run.id, keys[0], "--value", '{"pin": "1"}', env=other_key)
            ).code == 0
        [refusal] = await eventually(lambda: entries(run, "refused"), timeout=60)
        assert "PERDURE_MASTER_KEY does not open it" in refusal.payload["reason"]
        await run.send(keys[0], {"pin": "2"})
        await run.result(60)
