"""Starting, following and deciding over HTTP."""

import asyncio
import json
from urllib.parse import quote

import pytest

from perdure import Approval, Forbidden, Pipeline, step
from perdure.store.api import tokens
from tests.api.pipelines import ALL, INVOICE, PATIENTLY, direct, doubtful, gated, patient
from tests.waiting import entries, has_status, open_request


def code(response):
    return response.status_code, response.json()["error"]["code"]


async def read_events(response):
    event = {}
    async for line in response.aiter_lines():
        name, _, value = line.partition(": ")
        if name:
            event[name] = json.loads(value) if name == "data" else value
        elif event:
            yield event
            event = {}


async def test_start_approve_and_read_the_result(harness, us):
    service = await us.http("starter")
    approver = await us.http("approver", name="finance@example.com")
    start = {"pipeline": "gated", "id": "po/2026/7 ü%2F?", "input": INVOICE}
    async with harness.serve(*ALL):
        first = await service.post("/v1/runs", json=start)
        again = await service.post("/v1/runs", json=start)
        assert (first.status_code, again.status_code) == (201, 200)
        assert first.json()["uid"] == again.json()["uid"]
        other_input = start | {"input": INVOICE | {"cents": 1}}
        assert code(await service.post("/v1/runs", json=other_input)) == (409, "conflict")
        assert code(await service.post("/v1/runs", json={"pipeline": "nope"})) == (404, "not_found")
        unfit = await service.post("/v1/runs", json={"pipeline": "gated", "input": {"payee": "x"}})
        assert code(unfit) == (422, "invalid_input") and "cents" in unfit.text

        run = us.client.run(start["id"])
        request = await open_request(run)
        assert (await approver.get("/v1/inbox")).json() == [request.model_dump(mode="json")]
        decide = f"/v1/inbox/{request.id}"
        assert (await approver.get(f"{decide}/approve")).status_code == 405
        assert code(await approver.post(f"{decide}/approve", json={"by": "the-boss"})) == (
            422,
            "invalid_input",
        )
        approved = await approver.post(f"{decide}/approve", params=PATIENTLY)
        assert (approved.status_code, approved.json()) == (200, {"run": run.id, "recorded": True})
        assert code(await approver.post(f"{decide}/reject")) == (409, "conflict")
        await run.result()

    place = first.headers["Location"]
    shown = (await service.get(place)).json()
    assert (shown["id"], shown["status"], shown["result"]) == (run.id, "completed", "paid 434700")
    [decision] = await entries(run, "decision")
    assert (decision.payload["by"], decision.facts["vouched"]) == ("finance@example.com", True)
    assert set((await service.get(f"{place}/state", params={"at": request.seq})).json()) == {"input"}
    why = (await service.get(f"{place}/why", params={"partition": "pay"})).json()
    assert [source["value"] for source in why["sources"]] == [INVOICE]


async def test_a_decision_is_accepted_while_no_worker_is_up(harness, us):
    http = await us.http("approver")
    async with harness.serve(gated):
        run = await us.client.start(gated, INVOICE)
        request = await open_request(run)
    held = await http.post(f"/v1/inbox/{request.id}/approve", params={"wait": 0.2})
    assert (held.status_code, held.json()["recorded"]) == (202, False)
    assert (await http.get(f"/v1/inbox/{request.id}")).json()["status"] == "open"
    async with harness.serve(gated):
        assert await run.result() == "paid 434700"


async def test_of_racing_decisions_one_stands(harness, us):
    http = await us.http("approver")
    async with harness.serve(gated):
        run = await us.client.start(gated, INVOICE)
        request = await open_request(run)
        posts = [
            http.post(f"/v1/inbox/{request.id}/{way}", params=PATIENTLY) for way in ["approve", "reject"] * 2
        ]
        assert sorted(each.status_code for each in await asyncio.gather(*posts)) == [200, 409, 409, 409]
    assert len(await entries(run, "decision")) == 1


async def test_events_resolutions_and_cancelling(harness, us):
    http = await us.http("*")
    async with harness.serve(*ALL):
        waiting = await us.client.start(patient, INVOICE, id="waiting")
        event = {"name": "delivery", "value": "at the door"}
        assert (await http.post("/v1/runs/waiting/events", json=event, params=PATIENTLY)).status_code == 200
        assert await waiting.result() == "at the door"
        assert code(await http.post("/v1/runs/waiting/events", json=event)) == (409, "conflict")

        doubted = await us.client.start(doubtful, INVOICE)
        decide = f"/v1/inbox/{(await open_request(doubted)).id}"
        assert code(await http.post(f"{decide}/approve")) == (422, "invalid_input")
        assert code(await http.post(f"{decide}/resolve", json={})) == (422, "invalid_input")
        assert (await http.post(f"{decide}/resolve", json={"happened": "sent"}, params=PATIENTLY)).is_success
        assert await doubted.result() == "sent"

        unwanted = await us.client.start(gated, INVOICE, id="unwanted")
        assert (await http.post("/v1/runs/unwanted/cancel")).status_code == 200
        await has_status(unwanted, "cancelled")
        assert code(await http.post("/v1/runs/unwanted/retry")) == (409, "conflict")


async def test_lists_come_in_pages(harness, us):
    http = await us.http("viewer")
    async with harness.serve(*ALL):
        for name in ("a/1", "b", "c"):
            await open_request(await us.client.start(gated, INVOICE, id=name))

    async def everything(path, field):
        found, following = [], f"{path}?limit=2"
        while following:
            response = await http.get(following)
            assert len(response.json()) <= 2
            found += [item[field] for item in response.json()]
            following = response.links.get("next", {}).get("url")
        return found

    assert await everything("/v1/runs", "id") == ["c", "b", "a/1"]
    assert await everything("/v1/inbox", "run") == ["a/1", "b", "c"]
    assert await everything("/v1/pipelines", "name") == sorted(each.name for each in ALL)
    assert await everything("/v1/runs/a%2F1/ledger", "seq") == [
        each.seq for each in await us.client.run("a/1").ledger()
    ]
    assert code(await http.get("/v1/runs?limit=1001")) == (422, "invalid_input")


async def test_a_stream_follows_a_run_and_resumes(harness, us):
    http = await us.http("viewer")
    assert code(await http.get("/v1/runs/followed/stream")) == (404, "not_found")
    assert code(await http.get("/v1/runs/followed/stream?after=-1")) == (422, "invalid_input")
    async with harness.serve(gated):
        run = await us.client.start(gated, INVOICE, id="followed")
        events = []
        async with http.stream("GET", "/v1/runs/followed/stream") as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            assert response.headers["cache-control"] == "no-store"
            assert response.headers["x-accel-buffering"] == "no"
            async for event in read_events(response):
                events.append(event)
                # The run can end only if this entry was sent while it was under way.
                if event["data"].get("kind") == "request":
                    await us.client.approve(event["data"]["facts"]["request"])
    *written, end = events
    assert [int(event["id"]) for event in written] == [entry.seq for entry in await run.ledger()]
    assert (end["event"], end["data"]["result"]) == ("end", "paid 434700")
    resumed = {"Last-Event-ID": written[-3]["id"]}
    async with http.stream("GET", "/v1/runs/followed/stream", headers=resumed) as response:
        assert [event async for event in read_events(response)] == events[-3:]


async def test_a_stream_ends_with_its_token(us):
    http = await us.http("viewer")
    await us.client.start(direct, INVOICE, id="unserved")
    async with http.stream("GET", "/v1/runs/unserved/stream") as response:
        [token] = await tokens.of_tenant(us.database, us.name)
        await tokens.revoke(us.database, us.name, token.id)
        events = [event async for event in read_events(response)]
    assert events[-1]["data"]["error"]["code"] == "unauthenticated"


async def test_any_stored_text_reads_back(harness, us):
    awkward = "nul \x00, half \ud83d, line\nbreak"

    @step
    def echo(input: dict) -> dict:
        return input

    http, console = await us.http("*"), await us.signed_in("viewer")
    given = {"key \x00": [awkward]}
    async with harness.serve(Pipeline("echo", input=dict, steps=[echo])):
        body = json.dumps({"pipeline": "echo", "id": "a/b", "input": given})
        assert (await http.post("/v1/runs", content=body)).status_code == 201
        await us.client.run("a/b").result()
    place = f"/runs/{quote('a/b', safe='')}"
    assert (await http.get(f"/v1{place}")).json()["result"] == given
    for part in ("/ledger", "/state", "/why?partition=echo", "/stream"):
        assert json.dumps(given, separators=(",", ":")) in (await http.get(f"/v1{place}{part}")).text
    for part in ("", "/state", "/lineage", "/entries?seq=1"):
        assert r"nul \x00, half \ud83d" in (await console.get(place + part)).text
    for field in ("pipeline", "id", awkward):
        refused = await http.post("/v1/runs", content=json.dumps({"pipeline": "echo", field: awkward}))
        assert refused.status_code in (404, 422)


async def test_a_pipeline_for_the_api_alone_takes_no_claimed_role_from_the_client(harness, us):
    @step(effect="once")
    def pay() -> None:
        raise ConnectionError

    http = await us.http("finance", "approver")
    steps = [Approval("ok", roles=["finance"]), pay]
    async with harness.serve(Pipeline("strict", steps=steps, decisions="api")):
        run = await us.client.start("strict")
        request = await open_request(run)
        for roles in (None, ["finance"]):
            with pytest.raises(Forbidden, match="only through the HTTP API"):
                await us.client.approve(request.id, roles=roles, wait=60)
        assert (await http.post(f"/v1/inbox/{request.id}/approve", params=PATIENTLY)).status_code == 200
        doubt = await open_request(run, request)
        await run.cancel()
        await has_status(run, "cancelled")
    # Once the run has ended, no worker looks at a decision.
    with pytest.raises(Forbidden, match="only through the HTTP API"):
        await us.client.reject(doubt.id)
    assert (await http.post(f"/v1/inbox/{doubt.id}/reject")).status_code == 200
