"""Company sign-in, through an OpenID Connect provider on loopback."""

import json
import re
from operator import attrgetter

import httpx2
import pytest
from authlib.oauth2.rfc6749 import OAuth2Request
from oidc_provider_mock import User, run_server_in_thread
from oidc_provider_mock._app import OpenIDCode
from playwright.async_api import expect

from perdure import SetupError
from perdure.workers.api.server import api_server
from tests.api.browsing import fits, lacks, press, says
from tests.api.https_proxy import https_proxy
from tests.paying import INVOICE, Payments
from tests.repairs import audited
from tests.waiting import entries

PEOPLE = {
    "ada": {"groups": ["Finance"]},
    "bob": {"groups": ["Finance", "Auditors"]},
    "sam": {"groups": ["Finance"]},
    "eve": {"groups": ["Sales"]},
    "mal": {"groups": ["Finance"], "email": "ada@example.com", "email_verified": False},
}


@pytest.fixture
def mended_mock(monkeypatch):
    """The mock's last release for Python 3.11 goes by names that authlib's server side has since changed."""
    if hasattr(OpenIDCode, "get_jwt_config"):
        for owner, name, value in [
            (OAuth2Request, "redirect_uri", property(attrgetter("payload.redirect_uri"))),
            (OAuth2Request, "data", property(attrgetter("payload.data"))),
            (OpenIDCode, "get_client_claims", lambda self, _: {"iss": self.get_jwt_config(None)["iss"]}),
            (OpenIDCode, "resolve_client_private_key", lambda self, _: self.get_jwt_config(None)["key"]),
        ]:
            monkeypatch.setattr(owner, name, value, raising=False)


@pytest.fixture
def company(harness, monkeypatch, mended_mock):
    """Two tenants, to which the provider's groups give roles."""
    ours, other = harness.unique("acme"), harness.unique("other")
    users = [User(sub=name, claims={"email": f"{name}@example.com"} | own) for name, own in PEOPLE.items()]
    groups = {"Finance": {ours: ["finance"]}, "Auditors": {other: ["viewer"]}}
    with run_server_in_thread(user_claims=users, require_nonce=True) as provider:
        for name, value in {
            "no_proxy": "*",
            "PERDURE_OIDC_ISSUER": f"http://localhost:{provider.server_port}",
            "PERDURE_OIDC_CLIENT_ID": "perdure",
            "PERDURE_OIDC_CLIENT_SECRET": "secret",
            "PERDURE_OIDC_GROUPS": json.dumps(groups),
        }.items():
            monkeypatch.setenv(name, value)
        yield ours, other


async def test_from_an_email_to_a_payment_with_an_edit_and_a_quorum(
    harness, client, model, company, mailbox, page, tmp_path
):
    ours, bank = client.for_tenant(company[0]), Payments(model)
    await ours.add_channel(mailbox.address("finance@example.com"), roles=["finance"])
    policy = {"quorum": 2, "exclude_starter": True, "editable": ["cents"], "amount": "cents"}

    async def follow_link(number, name):
        await page.context.clear_cookies()
        await page.goto(re.search(r"https://\S+", (await mailbox.has(number))[number - 1].get_content())[0])
        await fits(page, "company-sign-in")
        await page.get_by_role("link", name="Sign in with your company account").click()
        await press(page, name)
        await says(page, f"Recorded as {name}@example.com")

    async with (
        https_proxy(tmp_path) as proxy,
        api_server(harness.settings.model_copy(update={"api_url": proxy.url})) as proxy.backend,
        harness.serve(bank.pipeline("tool", roles=["finance"], **policy)),
    ):
        run = await ours.start("pay", INVOICE, by="billing", on_behalf_of="Sam@example.com")
        await follow_link(1, "ada")
        [cookie] = await page.context.cookies(proxy.url)
        assert cookie["secure"] and cookie["httpOnly"] and page.url.startswith(proxy.url)
        await page.get_by_label("Cents").fill("900")
        await press(page, "Approve")
        await says(page, "Confirm: approve with these changes", "10.00", "9.00")
        await press(page, "Confirm")
        await says(page, "1 of 2 approvals", "You have approved this.")

        await follow_link(2, "sam")
        await says(page, "You started this run, so you can't approve it.")
        await expect(page.get_by_role("button", name="Approve")).to_have_count(0)
        await fits(page, "starter")
        # The missing button is not what stops him.
        await page.get_by_role("button", name="Reject").evaluate("button => button.value = 'approve'")
        await press(page, "Reject")
        await says(page.get_by_role("alert"), "not recorded", "started the run")
        assert bank.paid == []

        await follow_link(2, "bob")
        await says(page, "Edited by an approver", "by ada@example.com")
        await fits(page, "quorum")
        await press(page, "Approve")
        await says(page, "Approved by bob@example.com", "Done under this decision")
        await lacks(page, "(claimed)")
        await run.result(60)
        await press(page, f"Switch to {company[1]}")
        await says(page, "All clear")
    assert bank.paid == [INVOICE | {"cents": 900}]
    votes = (await ours.request((await entries(run, "decision"))[0].facts["request"])).votes
    assert [(each.by, each.verified) for each in votes] == [
        ("ada@example.com", True),
        ("bob@example.com", True),
    ]
    await audited(ours, run)


async def test_who_is_not_let_in(harness, company):
    async with (
        api_server(harness.settings) as url,
        httpx2.AsyncClient(base_url=url) as http,
        httpx2.AsyncClient(base_url=url) as elsewhere,
    ):

        async def callback(**form):
            asking = (await http.get("/sign-in/company", params={"next": "//example.com"})).headers[
                "Location"
            ]
            assert "code_challenge_method=S256" in asking
            return (await http.post(asking, data=form)).headers["Location"]

        for form, why in [
            ({"sub": "eve"}, "none of your groups has access"),
            ({"sub": "mal"}, "has not verified the address"),
            ({"action": "deny"}, "id not let you in|another browser"),
        ]:
            refused = await http.get(await callback(**form))
            assert refused.status_code == 403 and re.search(why, refused.text)

        # A code that is brought to another browser, or to another attempt, signs nobody in.
        one, other = await callback(sub="ada"), await callback(sub="ada")
        assert (await elsewhere.get(one)).status_code == 403
        swapped = httpx2.URL(other).copy_set_param("code", httpx2.URL(one).params["code"])
        assert (await http.get(swapped)).status_code == 403
        assert "perdure_session" not in {*http.cookies, *elsewhere.cookies}

        assert (await http.get(await callback(sub="ada"))).headers["Location"] == "/inbox"
        linked = await http.get("/inbox", params={"tenant": company[1]})
        assert linked.status_code == 409 and "Sign in again" in linked.text
        csrf = re.search(r'name="csrf" value="(\w+)"', linked.text)[1]
        assert (await http.post("/switch", data={"csrf": csrf, "to": company[1]})).status_code == 403


@pytest.mark.parametrize(
    ("name", "value"), [("GROUPS", ""), ("GROUPS", "finance"), ("GROUPS", '{"a": {"No Tenant": []}}')]
)
async def test_settings_that_cannot_work_stop_the_server(harness, company, monkeypatch, name, value):
    monkeypatch.setenv(f"PERDURE_OIDC_{name}", value)
    with pytest.raises(SetupError, match=f"PERDURE_OIDC_{name}"):
        async with api_server(harness.settings):
            pass
