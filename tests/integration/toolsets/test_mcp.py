"""MCP tools against real SDK servers: over stdio, and over HTTP with consent, refresh and revocation."""

import base64
import re
import sys

import httpx2
import pytest
from mcp.client.oauth import issuer_hash
from mcp.shared.auth import OAuthClientInformationFull

from perdure import Agent, DefinitionError, Forbidden, InvalidInput, Mcp, NotFound, Pipeline
from perdure.testing import eventually, reply
from tests.holds import held_for
from tests.integration.toolsets import mcp_server
from tests.samples import PNG
from tests.searching import tables_holding
from tests.waiting import entries, open_request

BACK = "http://127.0.0.1/{issuer_hash}/callback"
ORDER = [reply.call("shop_order", item="tea"), lambda request: reply.text(request.results[-1])]


@pytest.fixture
async def acme(harness):
    return await harness.connect(tenant=harness.unique("acme"))


@pytest.fixture
async def shop():
    async with mcp_server.Shop().serving() as shop:
        yield shop


def using(server):
    return Pipeline("p", steps=[Agent("agent", tools=[server])])


async def answer_consent(address, user):
    """What a person's browser does. Returns where it is sent back to."""
    assert "code_challenge_method=S256" in address
    async with httpx2.AsyncClient() as browser:
        page = (await browser.get(address)).headers["location"]
        return (await browser.get(f"{page}&user={user}")).headers["location"]


async def consent(client, shop, user):
    address = await client.begin_consent(shop.url, redirect_uri=BACK, session="s")
    await client.finish_consent(await answer_consent(address, user), session="s")


async def test_a_stdio_servers_tools_are_ordinary_tools(harness, acme, model, tmp_path):
    crashes = tmp_path / "crashes"
    notes = Mcp(
        "notes",
        command=[sys.executable, mcp_server.__file__],
        env={"CRASHES": str(crashes)},
        secrets={"NOTES_KEY": "NOTES"},
        tools={
            "notes.add": {"name": "add", "approval": lambda text: text == "two"},
            "whoami": {"effect": "read"},
        },
    )
    model.script = [
        reply.call("add", text=5),
        reply.call("add", text="one", call=1),
        reply.call("add", text="two"),
        reply.call("notes_fail"),
        reply.call("notes_crash"),
        reply.call("notes_whoami"),
        "done",
    ]
    async with harness.serve(using(notes)):
        run = await acme.start("p")
        await held_for(run, "needs the secret NOTES")
        await acme.set_secret("NOTES", "a key for notes")
        approval = await open_request(run)
        assert (approval.tool, approval.arguments, approval.description) == (
            "add",
            {"text": "two"},
            "Add a note.",
        )
        await acme.approve(approval.id)
        doubt = await open_request(run, approval)
        assert (doubt.kind, doubt.tool) == ("in_doubt", "notes_crash")
        await acme.resolve(doubt.id, happened="it crashed")
        assert await run.result(120) == "done"

    invalid, one, two, failed, _, whoami = [request.results[-1] for request in model.requests[1:]]
    assert "$.text: 5 is not of type 'string'" in invalid
    assert (one, two, whoami) == ("1 notes", "2 notes", "[secret NOTES] False")
    assert failed.startswith("Error") and "out of paper" in failed
    assert crashes.read_text() == "x"
    effects = {e.facts["tool"]: e.facts["effect"] for e in await entries(run, "intent") if "tool" in e.facts}
    assert effects == {"add": "once", "notes_fail": "once", "notes_crash": "once", "notes_whoami": "read"}


@pytest.mark.parametrize("code", [-32602, -32601])
async def test_a_protocol_error_does_not_say_that_nothing_was_paid(harness, acme, model, tmp_path, code):
    payments = tmp_path / "payments"
    notes = Mcp("notes", command=[sys.executable, mcp_server.__file__], env={"PAYMENTS": str(payments)})
    model.script = [reply.call("notes_pay", code=code), reply.call("notes_pay", code=code), "done"]
    async with harness.serve(using(notes)):
        doubt = await open_request(await acme.start("p"))
    assert (doubt.kind, payments.read_text()) == ("in_doubt", "x")
    assert "address is invalid" in doubt.why


async def test_consent_refresh_and_revocation_for_each_tenant(harness, acme, model, shop):
    model.script = ORDER
    other = acme.for_tenant(harness.unique("other"))
    async with harness.serve(using(Mcp("shop", url=shop.url))):
        run = await acme.start("p")
        await held_for(run, f"perdure mcp login {shop.url} --tenant {acme.tenant}")
        login = await harness.spawn(
            "mcp", "login", shop.url, "--tenant", acme.tenant, ready_text="/authorize"
        )
        back = await answer_consent(re.search(r"http://\S+", login.output())[0], "ada")
        async with httpx2.AsyncClient() as browser:
            await browser.get(back)
        assert await run.result(60) == "Ordered tea for ada with [secret access token]"
        await eventually(lambda: "may now use" in login.output())

        theirs = await other.start("p")
        await held_for(theirs, "needs the consent")
        with pytest.raises(Forbidden, match="No consent"):
            await consent(other, shop, user="")
        await consent(other, shop, "bob")
        assert "for bob" in await theirs.result(60)

        shop.access.clear()
        for each in [await acme.start("p"), await acme.start("p")]:
            assert "for ada" in await each.result(60)
        assert shop.refreshes == 1

        assert await acme.consents() == {shop.url: "authorized"}
        assert await acme.revoke_consent(shop.url)
        assert {token.subject for token in shop.refresh.values()} == {"bob"}
        # A fork from before the call is no way back to the grant.
        fork = await run.fork("again", at="agent", effects=True)
        await acme.approve((await open_request(fork)).id)
        await held_for(fork, "needs the consent")

        shop.revoke("bob")
        await held_for(await other.start("p"), "needs the consent")
        assert await other.consents() == {shop.url: "expired"}

    assert [user for user, _ in shop.orders] == ["ada", "bob", "ada", "ada"]
    assert await tables_holding(harness.stack, shop.issued[-1]) == set()
    assert await tables_holding(harness.stack, shop.issued[3]) == set()
    assert not any(token in request.text for token in shop.issued for request in model.requests)


async def test_a_bearer_token_comes_from_the_tenants_secrets(harness, acme, model, shop):
    model.script = ORDER
    await acme.set_secret("SHOP", "not a real token")
    async with harness.serve(using(Mcp("shop", url=shop.url, token="SHOP", effect="idempotent"))):
        run = await acme.start("p")
        await held_for(run, "refuses the secret SHOP")
        await acme.set_secret("SHOP", shop.issue("a client", "eve").access_token)
        assert await run.result(60) == "Ordered tea for eve with [secret SHOP]"
    assert shop.keys == [
        entry.facts["key"] for entry in await entries(run, "intent") if "tool" in entry.facts
    ]


async def test_a_client_that_was_registered_by_hand_is_used_for_refresh_too(harness, acme, model, shop):
    model.script = ORDER
    back = BACK.format(issuer_hash=issuer_hash(shop.origin))
    known = {"client_id": "ours", "client_secret": "between the two of us"}
    shop.clients["ours"] = OAuthClientInformationFull(
        **known, redirect_uris=[back], scope="shop", token_endpoint_auth_method="client_secret_post"
    )
    address = await acme.begin_consent(shop.url, redirect_uri=BACK, session="s", issuer=shop.origin, **known)
    await acme.finish_consent(await answer_consent(address, "ada"), session="s")
    shop.access.clear()
    async with harness.serve(using(Mcp("shop", url=shop.url))):
        assert "for ada" in await (await acme.start("p")).result(60)
    assert (list(shop.clients), shop.refreshes) == (["ours"], 1)


async def test_a_server_that_is_missing_or_lacks_a_named_tool_holds_the_run(harness, acme, shop, tmp_path):
    await consent(acme, shop, "ada")
    missing = Pipeline("missing", steps=[Agent("a", tools=[Mcp("gone", command=[str(tmp_path / "none")])])])
    misspelt = using(Mcp("shop", url=shop.url, tools={"ordre": {"approval": True}}))
    async with harness.serve(missing, misspelt):
        await held_for(await acme.start(missing), "can't be started (FileNotFoundError)")
        await held_for(await acme.start(misspelt), "has no tool 'ordre'")


async def test_consent_is_bound_to_its_tenant_and_session(harness, acme, shop):
    back = await answer_consent(await acme.begin_consent(shop.url, redirect_uri=BACK, session="s"), "ada")
    for client, session in ((acme, "another"), (acme.for_tenant(harness.unique("other")), "s")):
        with pytest.raises(Forbidden):
            await client.finish_consent(back, session=session)
    assert await acme.finish_consent(back, session="s") == shop.url
    with pytest.raises(InvalidInput, match="issuer_hash"):
        await acme.begin_consent(shop.url, redirect_uri="http://127.0.0.1/callback", session="s")
    with pytest.raises(NotFound):
        await acme.revoke_consent(shop.url + "x")


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"url": "http://a.test/mcp", "command": ["x"]},
        {"command": "python server.py"},
        {"url": "ftp://a.test"},
        {"url": "https://user:password@a.test/mcp"},
        {"command": ["x"], "aproval": True},
        {"command": ["x"], "tools": {"t": {"effect": "safe"}}},
    ],
)
def test_a_bad_declaration_is_refused_at_import(given):
    with pytest.raises(DefinitionError):
        Mcp("server", **given)


async def test_structured_content_and_a_unicode_pattern(harness, client, model):
    calls = reply.calls(
        *(reply.ToolCall("notes_balance", {"owner": "Zoë", "blank": each}) for each in (False, True))
    )
    model.script = [calls, "done"]
    async with harness.serve(
        using(Mcp("notes", command=[sys.executable, mcp_server.__file__], only=["balance"]))
    ):
        await (await client.start("p")).result(60)
    assert model.requests[1].results == ['{"owner":"Zoë","cents":5}'] * 2
    owner = model.requests[0].body["tools"][0]["function"]["parameters"]["properties"]["owner"]
    assert "pattern" not in owner and r"^\p{L}+$" in owner["description"]


async def test_an_image_in_a_result_reaches_the_model(harness, client, model):
    model.script = [reply.call("notes_chart"), "done"]
    env = {"CHART": base64.b64encode(PNG).decode()}
    async with harness.serve(using(Mcp("notes", command=[sys.executable, mcp_server.__file__], env=env))):
        await (await client.start("p")).result(60)
    assert model.requests[1].files == [("image/png", PNG)]
    assert "Sales" in model.requests[1].results[0]
