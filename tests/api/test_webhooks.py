"""Notifications, sent to a receiver that each test starts on loopback."""

import base64
import hashlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from perdure import InvalidInput
from perdure.testing import eventually
from perdure.workers.api.server import api_server
from tests.api.pipelines import INVOICE, direct, gated
from tests.waiting import open_request

HANG = None


class Receiver(ThreadingHTTPServer):
    """Gives each of `answers` once, and 200 from then on."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.answers, self.received, self.closed = [], [], threading.Event()

    async def has(self, count):
        await eventually(lambda: len(self.received) >= count)
        return self.received


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        answer = self.server.answers.pop(0) if self.server.answers else 200
        self.server.received.append((self.headers, self.rfile.read(int(self.headers["content-length"]))))
        if answer is HANG:
            self.server.closed.wait()
            return
        self.send_response(answer)
        self.send_header("Location", "/elsewhere")
        self.send_header("Set-Cookie", "session=first")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.05]).start()
        yield receiver
        receiver.closed.set()
        receiver.shutdown()


async def backlog_is(client, pending, failed):
    async def reached():
        [webhook] = await client.webhooks()
        return (webhook.pending, webhook.failed) == (pending, failed) and webhook

    return await eventually(reached)


async def test_a_request_and_an_end_are_announced_and_signed(harness, receiver, us, them):
    added = (await harness.cli("webhook", "add", receiver.url, "--tenant", us.name, "--json")).json()
    async with harness.serve(gated, direct):
        await (await them.client.start(direct, INVOICE)).result()
        run = await us.client.start(gated, INVOICE, id="po/7")
        request = await open_request(run)
        opened = json.loads((await receiver.has(1))[0][1])
        assert (opened["type"], opened["data"]["request"]) == ("request.opened", request.id)

        link = await (await us.signed_in("approver")).get(opened["data"]["url"])
        assert "Example Computers" in link.text
        assert (await us.client.request(request.id)).status == "open"
        await us.client.reject(request.id)
        ended = json.loads((await receiver.has(2))[1][1])
    assert ended["type"] == "run.ended"
    assert (ended["data"]["status"], ended["data"]["url"]) == ("rejected", f"{us.url}/runs/po%2F7")

    await backlog_is(us.client, 0, 0)
    assert len(receiver.received) == 2
    key = base64.b64decode(added["secret"].removeprefix("whsec_"))
    for headers, body in receiver.received:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.{body.decode()}"
        expected = base64.b64encode(hmac.new(key, signed.encode(), hashlib.sha256).digest()).decode()
        assert headers["webhook-signature"] == f"v1,{expected}"
        assert b"Example Computers" not in body


async def test_a_cookie_from_one_tenants_receiver_is_not_sent_for_another(harness, receiver, us, them):
    async with harness.serve(direct):
        for tenant in (us, them):
            await tenant.client.add_webhook(receiver.url, events=["run.ended"])
            await (await tenant.client.start(direct, INVOICE)).result()
            await backlog_is(tenant.client, 0, 0)
    assert [headers["cookie"] for headers, _ in receiver.received] == [None, None]


async def test_a_message_outlives_having_no_server_and_a_kill_in_mid_send(harness, client, receiver):
    ours = client.for_tenant(harness.unique("durable"))
    await ours.add_webhook(receiver.url, events=["run.ended"])
    async with harness.serve(direct):
        await (await ours.start(direct, INVOICE)).result()

    receiver.answers = [HANG]
    doomed = await harness.spawn("serve", "--port", "0", env={"PERDURE_WEBHOOK_TIMEOUT_SECONDS": "2"})
    await receiver.has(1)
    doomed.kill()
    async with api_server(harness.settings):
        await backlog_is(ours, 0, 0)
    assert len(receiver.received) >= 2
    assert len({headers["webhook-id"] for headers, _ in receiver.received}) == 1


async def test_a_message_that_keeps_failing_is_kept(harness, client, receiver, monkeypatch, caplog):
    monkeypatch.setenv("PERDURE_WEBHOOK_ATTEMPTS", "2")
    tenant = harness.unique("failing")
    ours = client.for_tenant(tenant)
    webhook = (await ours.add_webhook(receiver.url, events=["run.ended"])).id
    receiver.answers = [503, 307]
    async with api_server(harness.settings), harness.serve(direct):
        run = await ours.start(direct, INVOICE)
        stuck = await backlog_is(ours, 0, 1)
        assert (stuck.last_error, len(receiver.received)) == ("the receiver answered 307", 2)
        assert await ours.retry_webhook(webhook) == 1
        await backlog_is(ours, 0, 0)
    assert len({body for _, body in await receiver.has(3)}) == 1
    assert {(each.tenant, each.run) for each in caplog.records if webhook in each.message} == {
        (tenant, run.id)
    }


@pytest.mark.parametrize(
    "url", ["", "127.0.0.1/hook", "ftp://127.0.0.1/", "http://", "http://127.0.0.1:99999/"]
)
async def test_a_url_that_could_never_work_is_refused(client, url):
    with pytest.raises(InvalidInput):
        await client.add_webhook(url)
