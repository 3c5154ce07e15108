"""Tokens, roles, tenants and the limits on a body."""

import json
import logging
import re
from datetime import timedelta

from perdure.store.api import tokens
from perdure.workers import console
from tests.api.pipelines import ALL, INVOICE, PATIENTLY, gated, guarded
from tests.waiting import entries, open_request

START = {"pipeline": "gated", "id": "po-7", "input": INVOICE}


async def operations(http):
    paths = (await http.get("/openapi.json")).json()["paths"]
    return [(method, path) for path, methods in paths.items() for method in methods]


async def test_only_health_and_sign_in_are_open(us):
    viewer, nobody = await us.http("viewer"), us.anonymous()
    expired = await us.http("*", lifetime=timedelta(seconds=-1))
    forged = us.anonymous()
    forged.headers["Authorization"] = f"Bearer pdt.{us.name}.{'0' * 64}"
    # A console session is no API token, or another site could use it.
    cookie_only = await us.signed_in("*")
    routes = [each for each in await operations(viewer) if each[1] not in ("/health", "/ready")]
    assert len(routes) > 15
    for method, path in [*routes, ("get", "/openapi.json")]:
        for http in (nobody, expired, forged, cookie_only):
            response = await http.request(method, re.sub(r"\{\w+\}", "1", path), content="not JSON")
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer"), path

    pages = [route for router in console.ROUTERS for route in router.routes if "/sign-in" not in route.path]
    for route in pages:
        response = await nobody.request(min(route.methods), re.sub(r"\{.*?\}", "1", route.path))
        assert response.headers["Location"].startswith("/sign-in?"), route.path
    assert (await nobody.get("/health")).status_code == 200
    assert (await nobody.get("/sign-in")).status_code == 200


async def test_each_change_needs_its_role(harness, us):
    names = ("viewer", "starter", "approver", "admin", "finance")
    holder = {role: await us.http(role) for role in names}

    async def refused(path, *roles, body=None):
        return [(await holder[role].post(path, json=body)).status_code for role in roles] == [403] * len(
            roles
        )

    async with harness.serve(*ALL):
        assert await refused("/v1/runs", "viewer", "approver", "finance", body=START)
        assert await us.client.runs() == []
        plain, special = (
            await us.client.start(gated, INVOICE, id="po-7"),
            await us.client.start(guarded, INVOICE),
        )
        assert await refused("/v1/runs/po-7/events", "viewer", "approver", body={"name": "x"})
        for action in ("cancel", "retry"):
            assert await refused(f"/v1/runs/po-7/{action}", "viewer", "starter", "approver")
        for run, role in ((plain, "approver"), (special, "finance")):
            decide = f"/v1/inbox/{(await open_request(run)).id}"
            for way in ("approve", "reject"):
                assert await refused(f"{decide}/{way}", *(name for name in names if name != role))
            assert await entries(run, "decision") == []
            assert (await holder[role].post(f"{decide}/approve", params=PATIENTLY)).status_code == 200
            assert await run.result() == "paid 434700"


async def test_another_tenant_sees_and_changes_nothing(harness, us, them):
    async with harness.serve(gated):
        run = await us.client.start(gated, INVOICE, id="po-7")
        request = await open_request(run)
    stranger, visitor = await them.http("*"), await them.signed_in("*")
    assert (await stranger.get("/v1/runs")).json() == (await stranger.get("/v1/inbox")).json() == []
    bodies = {"events": {"name": "x"}, "resolve": {"retry": True}, "max_cost": {"max_cost": "9"}}
    for method, path in await operations(stranger):
        if "{id}" in path:
            url = path.format(id=request.id if "inbox" in path else "po-7", sha256="0" * 64)
            body = bodies.get(path.rpartition("/")[2])
            response = await stranger.request(method, f"{url}?partition=input&agent=a", json=body)
            assert response.status_code == 404, path
    for path in ("/runs/po-7", "/runs/po-7/state", f"/inbox/{request.id}"):
        assert (await visitor.get(path)).status_code == 404

    relabelled = stranger.headers["Authorization"].replace(them.name, us.name)
    assert (await stranger.get("/v1/runs", headers={"Authorization": relabelled})).status_code == 401
    assert (await run.show()).requests == [request]


async def test_bodies_past_a_limit_or_malformed_are_refused(us):
    http = await us.http("starter")

    async def with_no_length():
        for _ in range(5):
            yield b" " * 2**20

    def nested(depth):
        return '{"pipeline": "gated", "input": ' + "[" * depth + "]" * depth + "}"

    for content, status, cause in [
        (json.dumps(START | {"input": "x" * 4 * 2**20}), 413, "larger than 4194304 bytes"),
        (with_no_length(), 413, "larger than"),
        (nested(101), 400, "more than 100 levels"),
        (nested(200_000), 400, "too deeply"),
        ('{"pipeline": "gated", "input": NaN}', 400, "not a finite number"),
        ('{"pipeline": "gated", "id": "a", "id": "b"}', 400, "appears twice"),
        ('{"pipeline": "café"}'.encode("latin-1"), 400, "not UTF-8"),
        ('{"pipeline": "gated", "imput": 1}', 422, "imput"),
        ('{"pipeline": "gated", "id": ".."}', 422, "No URL"),
        ("", 422, "required"),
    ]:
        response = await http.post("/v1/runs", content=content)
        assert response.status_code == status and cause in response.json()["error"]["message"]
    assert await us.client.runs() == []

    as_notepad_saves_it = json.dumps(START, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert (await http.post("/v1/runs", content=as_notepad_saves_it)).json()["input"] == INVOICE
    assert (await http.post("/v1/runs", content=nested(99))).status_code == 201


async def test_tokens_are_stored_hashed_and_can_be_revoked(harness, us):
    create = ("token", "create", "Zoë", "--role", "starter", "--role", "finance", "--tenant", us.name)
    made = (await harness.cli(*create, "--json")).json()
    assert (made["name"], made["roles"]) == ("Zoë", ["starter", "finance"])
    http = us.anonymous()
    await http.post("/sign-in", data={"token": made["token"]})
    http.headers["Authorization"] = f"Bearer {made['token']}"
    assert [(await http.get(path)).status_code for path in ("/v1/runs", "/runs")] == [200, 200]

    async with us.database.session(us.name) as connection:
        stored = await connection.fetchval("SELECT t::text || s::text FROM api_tokens t, console_sessions s")
    for secret in (made["token"], http.cookies["perdure_session"]):
        assert secret[-64:] not in stored

    assert (await harness.cli("token", "revoke", made["id"], "--tenant", us.name)).code == 0
    assert [(await http.get(path)).status_code for path in ("/v1/runs", "/runs")] == [401, 303]
    assert await tokens.of_tenant(us.database, us.name) == []


async def test_a_refusal_is_logged_without_the_callers_text(us, caplog):
    caplog.set_level(logging.DEBUG, "perdure")
    http = await us.http("viewer")
    await http.post("/v1/runs/po-7/cancel")
    await http.get("/v1/runs/two%0Alines")
    await (await us.http("starter")).post("/v1/runs", json={"pipeline": "gated", "private words": 1})
    await us.anonymous().get("/v1/runs/po-7", headers={"Authorization": "Bearer private"})
    await (await us.signed_in("viewer")).get("/runs/po-8")
    refusals = [each for each in caplog.records if "is answered with" in each.message]
    assert [(each.tenant, each.run, each.args[1]) for each in refusals] == [
        (us.name, "po-7", 403),
        (us.name, None, 422),
        (us.name, None, 422),
        (None, None, 401),
        (us.name, "po-8", 404),
    ]
    assert "private" not in caplog.text
