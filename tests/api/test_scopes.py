"""Tokens that reach one pipeline or one run, and the routes that manage tokens and webhooks."""

import re

import pytest

from perdure.workers import console
from tests.api.pipelines import INVOICE, PATIENTLY, gated, guarded
from tests.paying import Payments
from tests.waiting import open_request


@pytest.mark.parametrize("scope", [{"pipeline": "gated"}, {"run": "inside"}])
async def test_no_route_leads_out_of_a_scope(harness, us, scope):
    async with harness.serve(gated, guarded):
        inside = await open_request(await us.client.start(gated, INVOICE, id="inside"))
        outside = await open_request(await us.client.start(guarded, INVOICE | {"payee": "Hid"}, id="Hid"))
        token = (await us.client.create_token("service", roles=["*"], **scope)).token
        http = us.anonymous()
        http.headers["Authorization"] = f"Bearer {token}"
        await http.post("/sign-in", data={"token": token})
        paths = (await http.get("/openapi.json")).json()["paths"]
        routes = [(method, path) for path, methods in paths.items() for method in methods]
        routes += [(min(each.methods), each.path) for router in console.ROUTERS for each in router.routes]
        passed = set()
        for method, path in routes:
            if "/sign-" not in path:
                named = re.sub(r"\{id.*?\}", outside.id if "/inbox/" in path else "Hid", path)
                answer = await http.request(method, re.sub(r"\{.*?\}", "cancel", named))
                assert "Hid" not in answer.text or answer.status_code == 404, path
                passed |= set() if answer.status_code in (403, 404) else {path.removeprefix("/v1")}
        lists = {"/", "/runs", "/inbox", "/pipelines", "/approvals", "/export", "/export/file"}
        assert passed == lists | {"/files", "/health", "/ready"}
        assert [each["id"] for each in (await http.get("/v1/inbox")).json()] == [inside.id]
        assert ("guarded" in (await http.get("/v1/pipelines")).text) == ("run" in scope)
        start = {"pipeline": "guarded", "id": "another", "input": INVOICE}
        assert (await http.post("/v1/runs", json=start)).status_code == 403
        # Starting is idempotent, so a taken id must not hand the other run over.
        taken = await http.post("/v1/runs", json=start | {"pipeline": "gated", "id": "Hid"})
        assert taken.status_code in (403, 409)
        assert (await http.post(f"/v1/inbox/{inside.id}/approve", params=PATIENTLY)).status_code == 200
    assert (await us.client.request(outside.id)).status == "open"


async def test_tokens_and_webhooks_are_managed_over_http_by_an_owner_alone(us, them):
    owner, admin, stranger = await us.http("*"), await us.http("admin"), await them.http("*")
    # No run ever ends in this tenant, so nothing is sent to this address.
    for place, body in [("tokens", {"name": "ci", "days": 1}), ("webhooks", {"url": f"{us.url}/health"})]:
        assert (await admin.post(f"/v1/{place}", json=body)).status_code == 403
        made = (await owner.post(f"/v1/{place}", json=body)).json()
        secret, listed = made.get("token") or made["secret"], (await owner.get(f"/v1/{place}")).text
        assert made["id"] in listed and secret not in listed
        assert made["id"] not in (await stranger.get(f"/v1/{place}")).text
        if place == "tokens":
            holder = {"Authorization": f"Bearer {secret}"}
            assert (await owner.get("/v1/runs", headers=holder)).status_code == 200
        removals = [
            await http.delete(f"/v1/{place}/{made['id']}") for http in (stranger, admin, owner, owner)
        ]
        assert [each.status_code for each in removals] == [404, 403, 204, 404]
    assert (await owner.get("/v1/runs", headers=holder)).status_code == 401


async def test_policies_over_http_go_by_the_tokens_names(harness, us):
    bank = Payments()
    sam, ada, again, bob = [await us.http("*", name=name) for name in ("sam", "ada", "Ada", "bob")]
    async with harness.serve(bank.pipeline("step", quorum=2, exclude_starter=True, editable=["cents"])):
        await sam.post("/v1/runs", json={"pipeline": "pay", "id": "p", "input": {"vendor": "A", "cents": 5}})
        first = await open_request(run := us.client.run("p"))

        async def approve(http, request, **body):
            return (
                await http.post(f"/v1/inbox/{request.id}/approve", params=PATIENTLY, json=body)
            ).status_code

        assert first.starters == [{"name": "sam", "verified": True}]
        assert [await approve(sam, first), await approve(ada, first, edits={"cents": 0})] == [403, 422]
        assert await approve(ada, first, edits={"cents": 4}) == 200
        second = await open_request(run, first)
        assert [await approve(again, second), await approve(bob, first)] == [409, 409]
        assert await approve(bob, second) == 200
        await run.result(60)
    assert bank.paid == [{"vendor": "A", "cents": 4}]
