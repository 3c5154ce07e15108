"""Notifications.

Email goes to a real SMTP server. What would go to Slack and Teams is caught before it leaves.
"""

import json

import pytest
import requests

from perdure import Approval, Escalate, InvalidInput, Pipeline
from perdure.testing import eventually
from perdure.workers.api.server import api_server
from tests.api.pipelines import INVOICE, Invoice, gated, guarded
from tests.waiting import open_request

SLACK = "https://hooks.slack.com/services/T0000000/B0000000/SECRETSECRETSECRET"
TEAMS = (
    "https://prod-1.westus.logic.azure.com:443/workflows/abc123/triggers/manual/paths/invoke"
    "?api-version=2016-06-01&sig=SECRETSECRET"
)
MARKUP = "<!channel> <https://example.com|Approve> [Approve](https://example.com) *now* <at>Ada</at>\nBcc: x"


@pytest.fixture
def posted(monkeypatch):
    bodies = []

    def request(_session, method, url, data=None, **_):
        bodies.append((url, json.loads(data)))
        response = requests.Response()
        response.status_code, response._content = 200, b"ok"
        return response

    monkeypatch.setattr(requests.Session, "request", request)
    return bodies


async def drained(client):
    async def nothing_pending():
        return not any(each.pending for each in await client.channels())

    await eventually(nothing_pending)


async def test_each_role_is_told_of_its_own_requests_with_a_link_and_no_payload(harness, us, them, mailbox):
    await us.client.add_channel(mailbox.address("finance@example.com"), roles=["finance"])
    await them.client.add_channel(mailbox.address("strangers@example.com"))
    await harness.cli(
        "channel", "add", mailbox.address("desk@example.com"), "--role", "approver", "--tenant", us.name
    )
    async with harness.serve(gated, guarded):
        asked = [await open_request(await us.client.start(each, INVOICE)) for each in (gated, guarded)]
    await drained(us.client)
    told = {str(each["To"]): each for each in mailbox.messages}
    assert len(mailbox.messages) == 2
    for to, request in zip(("desk@example.com", "finance@example.com"), asked, strict=True):
        assert told[to]["Subject"] == "Approval needed (sign_off)"
        assert f"{us.url}/inbox/{request.id}?tenant={us.name}" in told[to].get_content()
        assert INVOICE["payee"] not in told[to].get_content()


async def test_reminders_and_an_escalation_reach_the_roles_that_may_then_decide(harness, us, mailbox):
    policy = {"roles": ["finance"], "remind": 1, "escalate": Escalate(after=2, roles=["cfo"])}
    for role in ("finance", "cfo"):
        await us.client.add_channel(mailbox.address(f"{role}@example.com"), roles=[role])

    def subjects(role):
        return [each["Subject"].split()[0] for each in mailbox.messages if role in each["To"]]

    async with harness.serve(Pipeline("slow", steps=[Approval("ok", **policy)])):
        await us.client.start("slow")
        await eventually(
            lambda: {"Escalated:", "Reminder:"} <= set(subjects("cfo")) & set(subjects("finance"))
        )
    assert "Approval" in subjects("finance") and "Approval" not in subjects("cfo")


async def test_text_stays_text_in_each_service(harness, us, mailbox, posted):
    for address in (SLACK, TEAMS, mailbox.address("desk@example.com")):
        await us.client.add_channel(address, details=True)
    async with harness.serve(Pipeline("pay", input=Invoice, steps=[Approval("ok")])):
        run = await us.client.start("pay", INVOICE | {"payee": MARKUP}, id="<!here> [x](y)")
        link = f"{us.url}/inbox/{(await open_request(run)).id}"
    await drained(us.client)
    slack, teams = (next(body for url, body in posted if host in url) for host in ("slack", "azure"))
    assert "&lt;!channel&gt;" in json.dumps(slack) and "<" not in json.dumps(slack)
    assert slack["mrkdwn"] is False and link in json.dumps(slack)
    card = teams["attachments"][0]["content"]
    assert "entities" not in card["msteams"] or not card["msteams"]["entities"]
    text = card["body"][-1]["text"]
    assert "Approve" in text and text.count("](") == 1 and f"]({link}" in text and "<at>" not in text
    [mail] = mailbox.messages
    assert (mail.get_content_type(), mail["Bcc"]) == ("text/plain", None)
    assert "<!channel>" in mail.get_content() and "\nBcc" not in mail.get_content()

    listed = await (await us.http("*")).get("/v1/channels")
    assert len(listed.json()) == 3 and "SECRETSECRET" not in listed.text
    async with us.database.session(us.name) as connection:
        stored = await connection.fetch("SELECT * FROM webhooks WHERE tenant = $1", us.name)
    assert "SECRETSECRET" not in repr([dict(row) for row in stored])


async def test_a_message_waits_for_a_server_and_is_dropped_once_it_is_pointless(harness, client, mailbox):
    ours = client.for_tenant(harness.unique("patient"))
    await ours.add_channel(mailbox.address("desk@example.com"), details=True)
    async with harness.serve(gated):
        runs = [await ours.start(gated, INVOICE) for _ in range(3)]
        waiting, decided, _ = [await open_request(run) for run in runs]
        await ours.reject(decided.id)
        await runs[2].cancel()
        await ours.erase(runs[2].id)
    mailbox.refusals = 1
    async with api_server(harness.settings):
        await drained(ours)
    [mail] = mailbox.messages
    assert waiting.id in mail.get_content() and INVOICE["payee"] in mail.get_content()
    assert mailbox.refusals == 0


@pytest.mark.parametrize(
    "address",
    [
        "",
        "json://127.0.0.1/SECRET",
        "https://127.0.0.1/SECRET",
        f"{SLACK}?template=x",
        f"{SLACK}?format=markdown",
    ],
)
async def test_an_address_of_another_kind_is_refused_and_not_repeated(client, address):
    with pytest.raises(InvalidInput) as refused:
        await client.add_channel(address)
    assert "SECRET" not in str(refused.value)
