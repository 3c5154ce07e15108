"""The proxy and the guest's forwarder, joined directly, with real HTTP clients and servers."""

import asyncio
import gzip
import hashlib
import logging
import os
import ssl
import threading
from contextlib import ExitStack

import httpx2
import pytest

from perdure.errors import Forbidden, InvalidInput, Unavailable
from perdure.logs import about
from perdure.vmhost.egress import Egress, gate, parse_allow, upstream
from perdure.vmhost.egress.messages import mask_stream
from perdure.vmhost.egress.rules import Origin, Refused
from perdure.vmhost.guest import forwarder as wire
from tests.vmhost.outside import PUBLIC_CA, TOKEN, MemoryLog, Site, secrets


class Guest:
    def __init__(self, folder):
        self.log = MemoryLog()
        self.egress = Egress(self.log, secrets)
        self.command = "key-1"
        self.tunnel = None
        self.received = 0
        self._loop = asyncio.get_running_loop()
        self.forwarder = wire.Forwarder(self._to_host, str(folder / "ca.pem"))

    async def wake(self, *allow, seed=b"tenant key"):
        if self.tunnel:
            self.tunnel.close()
        guest = gate.Guest("vm-1", 1, command=lambda: self.command, snapshot=lambda: None, tenant="acme")
        self.tunnel = await self.egress.open(guest=guest, allow=allow, seed=seed, send=self._to_guest)

    def client(self):
        environment = self.forwarder.environment
        trust = ssl.create_default_context(cafile=environment["SSL_CERT_FILE"])
        trust.verify_flags |= ssl.VERIFY_X509_STRICT
        return httpx2.AsyncClient(proxy=environment["https_proxy"], verify=trust, trust_env=False, timeout=60)

    async def request(self, method, url, **options):
        async with self.client() as client:
            return await client.request(method, url, **options)

    async def dial(self):
        port = int(self.forwarder.environment["http_proxy"].rpartition(":")[2])
        return await asyncio.open_connection("127.0.0.1", port)

    async def raw(self, data):
        reader, writer = await self.dial()
        writer.write(data)
        writer.write_eof()
        reply = await asyncio.wait_for(reader.read(), 60)
        writer.close()
        return reply

    def _to_host(self, packet):
        self._loop.call_soon_threadsafe(self.tunnel.receive, packet)

    async def _to_guest(self, packet):
        self.received += len(packet)
        self.forwarder.receive(packet)


@pytest.fixture
async def guest(tmp_path, monkeypatch):
    (tmp_path / "public.pem").write_text(PUBLIC_CA.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "public.pem"))
    guest = Guest(tmp_path)
    yield guest
    guest.tunnel.close()
    await guest.egress.close()


@pytest.fixture
def serve():
    with ExitStack() as sites:
        yield lambda *args, **options: sites.enter_context(Site(*args, **options))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("tls", [False, True])
async def test_reads_pass_and_are_recorded(guest, serve, tls):
    big = os.urandom(3 * 2**20)
    site = serve({"/big?q=%20": big}, tls=tls)
    await guest.wake(site.host)
    async with guest.client() as client:
        assert (await client.get(f"{site.url}/big?q=%20")).content == big
        assert (await client.head(f"{site.url}/")).headers["Content-Length"] == "5"
    assert site.connections == 1
    assert guest.log.summary() == [
        ("record", "GET", f"{site.url}/big?q=%20", 200),
        ("record", "HEAD", f"{site.url}/", 200),
    ]
    assert {(request.vm, request.command) for _, request, _ in guest.log.entries} == {("vm-1", "key-1")}


async def test_an_unlisted_server_is_never_contacted(guest, serve):
    plain, secure = serve(), serve(tls=True)
    listed = serve({"/": lambda reply: reply.answer(b"", 302, {"Location": plain.url})})
    await guest.wake(listed.host)
    refused = await guest.request("GET", listed.url, follow_redirects=True)
    assert (refused.status_code, "not in this sandbox's allow list" in refused.text) == (403, True)
    with pytest.raises(httpx2.ProxyError, match="allow list"):
        await guest.request("GET", secure.url)
    assert (plain.connections, secure.connections) == (0, 0)
    assert [(r.method, o.sent) for _, r, o in guest.log.entries[1:]] == [("GET", False), ("CONNECT", False)]


async def test_headers_cannot_change_the_host_or_method(guest, serve):
    site = serve(tls=True)
    await guest.wake(site.host)
    headers = {
        "Host": "other.test",
        "X-HTTP-Method-Override": "DELETE",
        "X_Forwarded_Host": "x",
        "Accept": "a/b",
    }
    await guest.request("GET", site.url, headers=headers)
    seen = site.seen[0].headers
    assert (seen.get_all("Host"), seen["Accept"]) == ([site.host], "a/b")
    assert "X-HTTP-Method-Override" not in seen
    assert "X_Forwarded_Host" not in seen


async def test_other_methods_are_opt_in(guest, serve):
    site = serve(tls=True)
    await guest.wake({"host": site.host, "methods": ["post"]})
    assert (await guest.request("DELETE", site.url)).status_code == 403
    assert (await guest.request("GET", site.url, content=b"smuggled")).status_code == 400
    assert site.connections == 0


async def test_an_effect_is_sent_between_its_intent_and_its_completion(guest, serve):
    logged_on_arrival = []

    def pay(reply):
        logged_on_arrival.extend(guest.log.summary())
        reply.answer(b"paid", 201)

    async def in_chunks():
        yield body[:1000]
        yield body[1000:]

    site = serve({"/pay": pay}, tls=True)
    body = os.urandom(2**20)
    await guest.wake({"host": site.host, "methods": ["POST"]})
    assert (await guest.request("POST", f"{site.url}/pay", content=in_chunks())).text == "paid"
    assert site.seen[0].body == body
    assert logged_on_arrival == [("intent", "POST", f"{site.url}/pay", None)]
    (_, intent, _), (kind, completed, outcome) = guest.log.entries
    assert (kind, completed, outcome.status) == ("completion", intent, 201)
    assert intent.body_sha256 == hashlib.sha256(body).hexdigest()


@pytest.mark.parametrize(
    ("failure", "status", "says"),
    [(Forbidden("the run was cancelled"), 403, "run was cancelled"), (Unavailable("down"), 503, "recorded")],
)
async def test_without_an_intent_nothing_is_sent(guest, serve, failure, status, says):
    site = serve()
    await guest.wake({"host": site.host, "methods": ["POST"]})
    guest.log.failure = failure
    reply = await guest.request("POST", site.url, content=b"x")
    assert (reply.status_code, says in reply.text, site.connections) == (status, True, 0)


async def test_a_read_that_cannot_be_recorded_is_withheld(guest, serve):
    site = serve()
    await guest.wake(site.host)
    guest.log.failure = Unavailable("down")
    assert (await guest.request("GET", site.url)).status_code == 503


async def test_an_unanswered_effect_is_in_doubt_and_an_unsent_one_is_not(guest, serve, monkeypatch):
    silent = serve({"/": lambda reply: setattr(reply, "close_connection", True)})
    untrusted = serve(tls=True)
    monkeypatch.delenv("SSL_CERT_FILE")
    await guest.wake(*({"host": site.host, "methods": ["POST"]} for site in (silent, untrusted)))
    assert "may have received" in (await guest.request("POST", silent.url)).text
    assert "CERTIFICATE_VERIFY_FAILED" in (await guest.request("POST", untrusted.url)).text
    outcomes = [outcome for kind, _, outcome in guest.log.entries if kind == "completion"]
    assert [(outcome.status, outcome.sent) for outcome in outcomes] == [(None, True), (None, False)]
    assert (len(silent.seen), untrusted.seen) == (1, [])


async def test_an_effect_is_not_sent_if_its_vm_stops_while_its_intent_waits(guest, serve, monkeypatch):
    site, intend = serve(), guest.log.intend

    async def outlived(request):
        await guest.wake(site.host)
        await intend(request)

    await guest.wake({"host": site.host, "methods": ["POST"]})
    monkeypatch.setattr(guest.log, "intend", outlived)
    with pytest.raises(httpx2.TransportError):
        await guest.request("POST", site.url)
    await until(lambda: len(guest.log.entries) == 2)
    kind, _, outcome = guest.log.entries[1]
    assert (kind, outcome.sent, site.connections) == ("completion", False, 0)


async def test_an_effect_under_way_is_completed_after_its_vm_stops(guest, serve):
    release = threading.Event()
    site = serve({"/": lambda reply: (release.wait(60), reply.answer(b"late"))})
    await guest.wake({"host": site.host, "methods": ["POST"]})
    call = asyncio.create_task(guest.request("POST", site.url))
    await until(lambda: site.seen)
    await guest.wake(site.host)
    with pytest.raises(httpx2.TransportError):
        await call
    release.set()
    await until(lambda: len(guest.log.entries) == 2)
    assert guest.log.summary()[1] == ("completion", "POST", f"{site.url}/", 200)


async def test_the_server_gets_a_credential_that_the_guest_never_sees(guest, serve):
    def echo(reply):
        reply.answer(str(reply.headers).encode(), headers={"X-Echo": reply.headers["X-Key"]})

    def squeeze(reply):
        reply.answer(gzip.compress(TOKEN.encode()), headers={"Content-Encoding": "gzip"})

    site, other = serve({"/": echo, "/gzip": squeeze}, tls=True), serve()
    await guest.wake({"host": site.host, "secret": "TOKEN", "header": "X-Key", "prefix": "Key "}, other.host)
    reply = await guest.request("GET", site.url, headers={"x-key": "the guest's own"})
    assert site.seen[0].headers.get_all("X-Key") == [f"Key {TOKEN}"]
    assert reply.headers["X-Echo"] == "Key " + "*" * len(TOKEN)
    assert f"X-Key: Key {'*' * len(TOKEN)}" in reply.text
    assert (await guest.request("GET", f"{site.url}/gzip")).status_code == 502
    await guest.request("GET", other.url)
    assert TOKEN not in f"{other.seen[0].headers} {guest.log.entries} {guest.forwarder.environment}"


async def test_a_credential_is_masked_wherever_the_reply_is_split():
    async def chunks(*parts):
        for part in parts:
            yield part

    text = b"ab abab abc ab"
    for cut in range(len(text)):
        masked = [part async for part in mask_stream(chunks(text[:cut], text[cut:]), b"abc")]
        assert b"".join(masked) == b"ab abab *** ab"


async def test_a_missing_secret_is_named(guest, serve):
    site = serve()
    await guest.wake({"host": site.host, "secret": "ABSENT"})
    assert "secret ABSENT is not available" in (await guest.request("GET", site.url)).text
    assert site.connections == 0


async def test_a_name_cannot_be_pointed_at_the_vm_host(guest, serve, monkeypatch):
    async def resolve(host, port):
        return ["127.0.0.1"]

    site = serve()
    monkeypatch.setattr(upstream, "resolve", resolve)
    await guest.wake(f"rebound.test:{site.port}", f"localhost:{site.port}")
    assert "loopback" in (await guest.request("GET", f"http://rebound.test:{site.port}")).text
    assert site.connections == 0
    assert (await guest.request("GET", f"http://localhost:{site.port}")).text == "hello"
    assert guest.forwarder.environment["no_proxy"] == "127.0.0.1"


async def test_a_loaded_ca_works_on_another_host_but_not_for_another_tenant(guest, serve):
    site = serve(tls=True)
    await guest.wake(site.host)
    async with guest.client() as before_the_move, guest.client() as other:
        guest.tunnel.close()
        guest.egress = Egress(guest.log, secrets)
        await guest.wake(site.host)
        assert (await before_the_move.get(site.url)).text == "hello"
        await guest.wake(site.host, seed=b"another tenant")
        with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            await other.get(site.url)


async def test_more_clients_than_streams_take_turns(guest, serve):
    site = serve()
    await guest.wake(site.host)
    request = f"GET {site.url} HTTP/1.0\r\n\r\n".encode()
    replies = await asyncio.gather(*(guest.raw(request) for _ in range(3 * wire.MAX_STREAMS)))
    assert all(reply.endswith(b"hello") for reply in replies)


async def test_a_client_that_does_not_read_stalls_only_itself(guest, serve):
    site = serve({"/big": bytes(64 * 2**20)})
    await guest.wake(site.host)
    _, stalled = await guest.dial()
    stalled.write(f"GET {site.url}/big HTTP/1.0\r\n\r\n".encode())
    await until(lambda: guest.received > 2**17)
    for _ in range(10):
        assert (await guest.request("GET", site.url)).text == "hello"
    assert guest.received < 16 * 2**20
    stalled.transport.abort()


@pytest.mark.parametrize(
    ("request_text", "status"),
    [
        ("\x16\x03\x01 not HTTP\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: {host}\r\n\r\n", 400),
        ("GET ftp://{host}/ HTTP/1.0\r\n\r\n", 400),
        ("GET http://user@{host}/ HTTP/1.0\r\n\r\n", 400),
        ("GET http://{host}0000/ HTTP/1.0\r\n\r\n", 400),
        ("GET http://{host}/" + "a" * 9000 + " HTTP/1.0\r\n\r\n", 414),
        ("GET http://{host}/ HTTP/1.0\r\nBig: " + "a" * 200_000 + "\r\n\r\n", 431),
        ("POST http://{host}/ HTTP/1.0\r\nContent-Length: 300000\r\n\r\n" + "a" * 300_000, 413),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_a_bad_request_is_refused(guest, serve, monkeypatch, request_text, status):
    monkeypatch.setattr(gate, "MAX_BODY", 100_000)
    site = serve()
    await guest.wake({"host": site.host, "methods": ["POST"]})
    reply = await guest.raw(request_text.format(host=site.host).encode())
    assert reply.startswith(b"HTTP/1.1 %d Perdure egress: " % status)
    assert site.connections == 0


async def test_each_command_has_a_budget_of_requests(guest, serve, monkeypatch):
    monkeypatch.setattr(gate, "MAX_REQUESTS", 2)
    site = serve()
    await guest.wake(site.host)
    statuses = []
    for guest.command in ("key-1", None, None, "key-2"):
        statuses.append((await guest.request("GET", site.url)).status_code)
    assert statuses == [200, 200, 429, 200]
    assert [request.command for _, request, _ in guest.log.entries] == ["key-1", None, "key-2"]


async def test_a_guest_that_breaks_the_packet_rules_gains_nothing(guest, serve):
    site = serve()
    await guest.wake(site.host)
    tasks_before = len(asyncio.all_tasks())
    numbers = range(1000, 3000)
    for junk in (b"", b"\x02", wire.packet(99, 1), wire.packet(wire.DATA, 1, bytes(2**20))):
        guest.tunnel.receive(junk)
    for number in numbers:
        guest.tunnel.receive(wire.packet(wire.OPEN, number))
    assert len(asyncio.all_tasks()) - tasks_before == 2 * wire.MAX_STREAMS
    for number in numbers:
        for _ in range(wire.WINDOW + 2):
            guest.tunnel.receive(wire.packet(wire.DATA, number, b"past the window"))
    await until(lambda: len(asyncio.all_tasks()) <= tasks_before)
    assert (await guest.request("GET", site.url)).text == "hello"


def test_an_entry_covers_exactly_its_host_and_ports():
    allow = parse_allow([{"host": "Bücher.test."}, {"host": "api.test:8443", "secret": "TOKEN"}])
    for origin in (("https", "xn--bcher-kva.test", 443), ("http", "xn--bcher-kva.test", 80)):
        assert allow.permit("GET", Origin(*origin)).secret is None
    assert allow.permit("GET", Origin("https", "api.test", 8443)).secret == "TOKEN"
    for origin in (
        ("https", "sub.xn--bcher-kva.test", 443),
        ("https", "xn--bcher-kva.test", 8443),
        ("https", "api.test", 443),
        ("http", "api.test", 8443),
    ):
        with pytest.raises(Refused):
            allow.permit("GET", Origin(*origin))


@pytest.mark.parametrize(
    "entries",
    [
        *([{"host": host}] for host in ("", "https://a.test", "a.test/x", "*.a.test", "a.test:0", "a b", 5)),
        [{"host": "a.test", "methods": "POST"}],
        [{"host": "a.test", "methods": ["TRACE"]}],
        [{"host": "a.test", "method": ["POST"]}],
        [{"host": "a.test", "header": "X: y"}],
        [{"host": "a.test", "prefix": "a\r\n"}],
        [{"host": "a.test"}, {"host": "A.test", "methods": ["POST"]}],
    ],
    ids=str,
)
def test_a_malformed_allow_list_is_refused(entries):
    with pytest.raises(InvalidInput, match="allow"):
        parse_allow(entries)


async def test_a_refusal_is_logged_with_its_tenant_and_without_its_url(guest, serve, caplog):
    caplog.set_level(logging.DEBUG, "perdure")
    site = serve({})
    await guest.wake()
    # Packets arrive in the context of the call that woke the VM.
    guest.tunnel.receive = about(run="an earlier run", position="long past")(guest.tunnel.receive)
    reply = await guest.raw(f"GET http://{site.host}/private HTTP/1.1\r\nHost: x\r\n\r\n".encode())
    assert reply.startswith(b"HTTP/1.1 403")
    [record] = [each for each in caplog.records if "is refused with 403" in each.message]
    assert (record.tenant, record.run, record.position) == ("acme", None, None)
    assert "private" not in caplog.text
