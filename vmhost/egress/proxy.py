"""Serves one connection from a guest as an HTTP/1.1 proxy."""

import asyncio
import re
import socket
import ssl
from http import HTTPStatus

import h11

from perdure.logs import logger
from perdure.vmhost.egress import upstream
from perdure.vmhost.egress.authority import Authority
from perdure.vmhost.egress.gate import Gate, Request
from perdure.vmhost.egress.rules import DEFAULT_PORTS, Origin, Refused, split_authority

IDLE_SECONDS = 120
MAX_HEAD = 64 * 1024
MAX_METHOD = 32

_BROKEN_CONNECTION = (h11.ProtocolError, *upstream.FAILURES)
_ABSOLUTE = re.compile(r"(https?)://([^/?#]*)([^#]*).*", re.IGNORECASE)


async def serve(client: socket.socket, gate: Gate, authority: Authority, trust: ssl.SSLContext) -> None:
    reader = asyncio.StreamReader()
    # Only a protocol with a connection callback takes the server's side in start_tls.
    connected: asyncio.Future[asyncio.StreamWriter] = asyncio.Future()
    protocol = asyncio.StreamReaderProtocol(reader, lambda _, writer: connected.set_result(writer))
    transport, _ = await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, client)
    writer = await connected
    try:
        await _Connection(reader, writer, gate, authority, trust).run()
        writer.close()
        await writer.wait_closed()
    except _BROKEN_CONNECTION as error:
        # Either end may hang up or stall. The guest then sees the connection close, as on a network.
        logger.debug("An egress connection of VM %s ended with %s.", gate.guest.vm, type(error).__name__)
    finally:
        transport.abort()


class _Connection:
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        gate: Gate,
        authority: Authority,
        trust: ssl.SSLContext,
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._gate = gate
        self._authority = authority
        self._pool = upstream.open_pool(trust)
        self._http = h11.Connection(h11.SERVER, MAX_HEAD)
        self._connected_to: Origin | None = None

    async def run(self) -> None:
        async with self._pool:
            head = None
            try:
                while isinstance(head := await self._next_event(), h11.Request):
                    await self._answer(head)
                    if self._http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                        self._http.start_next_cycle()
                    elif self._http.our_state is not h11.IDLE:
                        break
            except h11.RemoteProtocolError as error:
                await self._refuse(Refused(error.error_status_hint, "the request is not valid HTTP"), False)
            except Refused as refusal:
                await self._refuse(refusal, isinstance(head, h11.Request) and head.method == b"HEAD")

    async def _answer(self, head: h11.Request) -> None:
        command = self._gate.count()
        method = head.method.decode()
        if len(method) > MAX_METHOD:
            raise Refused(400, "the method's name is too long")
        origin, target = self._locate(method, head.target.decode())
        request = Request(method, origin, target, list(head.headers.raw_items()), command)
        with request.body.file:
            try:
                if method == "CONNECT":
                    self._gate.allow.rule_for(origin)
                else:
                    self._gate.check(request)
                await self._read_body(request)
            except Refused as refusal:
                await self._gate.record_refusal(request, refusal)
                raise
            if method == "CONNECT":
                await self._accept_connect(origin)
            else:
                await self._relay(request)

    def _locate(self, method: str, target: str) -> tuple[Origin, str]:
        """Return a request's origin and path. The Host header is ignored."""
        if self._connected_to:
            if method == "CONNECT" or not target.startswith("/"):
                raise Refused(400, "after CONNECT, a request must name a path")
            return self._connected_to, target
        if method == "CONNECT":
            scheme = "http" if target.endswith(":80") else "https"
            return _origin(scheme, target), ""
        if match := _ABSOLUTE.fullmatch(target):
            scheme, authority, path = match.groups()
            return _origin(scheme.lower(), authority), path if path.startswith("/") else f"/{path}"
        raise Refused(400, "a request to a proxy must name a whole http or https URL")

    async def _read_body(self, request: Request) -> None:
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := await self._next_event(), h11.Data):
            request.body.add(event.data)

    async def _accept_connect(self, origin: Origin) -> None:
        """Answer a CONNECT as if we were the server, so that each request inside is checked and recorded."""
        await self._send(h11.Response(status_code=200, headers=[], reason=b"Connected"))
        if origin.scheme == "https":
            await self._writer.start_tls(self._authority.context_for(origin.host))
        self._connected_to = origin
        self._http = h11.Connection(h11.SERVER, MAX_HEAD)

    async def _relay(self, request: Request) -> None:
        async with self._gate.send(request, self._pool) as reply:
            await self._send(
                h11.Response(status_code=reply.status, headers=reply.headers, reason=reply.reason)
            )
            async for data in reply.body:
                if data:
                    await self._send(h11.Data(data))
            await self._send(h11.EndOfMessage())

    async def _refuse(self, refusal: Refused, head_only: bool) -> None:
        # Only at debug level, because nothing limits how many malformed requests a guest sends.
        logger.debug("The egress proxy answers VM %s itself, with %d.", self._gate.guest.vm, refusal.status)
        message = f"Perdure egress: {refusal}"
        body = f"{message}\n".encode()
        headers = [
            ("Content-Type", "text/plain"),
            ("Content-Length", str(len(body))),
            ("Connection", "close"),
        ]
        # Of a failed CONNECT, most clients show only the reason phrase.
        readable = message.isascii() and message.isprintable()
        reason = message if readable else HTTPStatus(refusal.status).phrase
        await self._send(h11.Response(status_code=refusal.status, headers=headers, reason=reason))
        if not head_only:
            await self._send(h11.Data(body))
        await self._send(h11.EndOfMessage())

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            async with asyncio.timeout(IDLE_SECONDS):
                self._http.receive_data(await self._reader.read(16 * 1024))
        return event

    async def _send(self, event: h11.Event) -> None:
        self._writer.write(self._http.send(event) or b"")
        await self._writer.drain()


def _origin(scheme: str, authority: str) -> Origin:
    try:
        host, port = split_authority(authority)
    except ValueError:
        raise Refused(400, "the URL's host or port is malformed") from None
    return Origin(scheme, host, port or DEFAULT_PORTS[scheme])
