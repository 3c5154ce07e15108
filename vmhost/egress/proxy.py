"""Serves one connection from a guest as an HTTP/1.1 proxy."""

import asyncio
import re
import socket
import ssl
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from http import HTTPStatus

import h11
from pydantic import BaseModel, Field, ValidationError

from perdure.logs import logger
from perdure.vmhost.egress import upstream
from perdure.vmhost.egress.authority import Authority
from perdure.vmhost.egress.gate import Gate, Reply, Request
from perdure.vmhost.egress.job_gate import MODEL, Held, JobGate
from perdure.vmhost.egress.rules import DEFAULT_PORTS, READ_METHODS, Origin, Refused, split_authority
from perdure.vmhost.guest.forwarder import HELD_ID, MODEL_PATH

IDLE_SECONDS = 120
MAX_HEAD = 64 * 1024
MAX_METHOD = 32

_BROKEN_CONNECTION = (h11.ProtocolError, *upstream.FAILURES)
_ABSOLUTE = re.compile(r"(https?)://([^/?#]*)([^#]*).*", re.IGNORECASE)
# A client reaches the guest's proxy port directly, or asks the proxy for its own address.
_MODEL_CALL = re.compile(rf"(?:http://127\.0\.0\.1:\d+)?{re.escape(MODEL_PATH)}(/.*)")


class _Opening(BaseModel):
    """What the guest says of a new stream. `guest/forwarder.py` explains the fields."""

    tls: str | None = None
    held: str | None = Field(default=None, pattern=HELD_ID)


@dataclass(frozen=True)
class Proxy:
    """Serves the connections of one guest. `under_way` is entered for as long as a request is relayed."""

    gate: Gate
    jobs: JobGate | None
    authority: Authority
    trust: ssl.SSLContext
    under_way: Callable[[], AbstractContextManager[None]]

    async def serve(self, client: socket.socket, opening: bytes) -> str | None:
        """Serve one connection. If it ends at a request that is held, return that request's id."""
        reader = asyncio.StreamReader()
        # Only a protocol with a connection callback takes the server's side in start_tls.
        connected: asyncio.Future[asyncio.StreamWriter] = asyncio.Future()
        protocol = asyncio.StreamReaderProtocol(reader, lambda _, writer: connected.set_result(writer))
        transport, _ = await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, client)
        writer = await connected
        try:
            await _Connection(reader, writer, self).run(_Opening.model_validate_json(opening or b"{}"))
            writer.close()
            await writer.wait_closed()
        except Held as held:
            return held.id
        except (ValidationError, *_BROKEN_CONNECTION) as error:
            # Either end may hang up or stall. The guest then sees the connection close, as on a network.
            logger.debug(
                "An egress connection of VM %s ended with %s.", self.gate.guest.vm, type(error).__name__
            )
        finally:
            transport.abort()
        return None


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, proxy: Proxy) -> None:
        self._reader = reader
        self._writer = writer
        self._proxy = proxy
        self._gate = proxy.gate
        self._pool = upstream.open_pool(proxy.trust)
        self._http = h11.Connection(h11.SERVER, MAX_HEAD)
        self._connected_to: Origin | None = None

    @property
    def _jobs(self) -> JobGate | None:
        """The gate for a job's requests, if one runs. A TLS session that ends here can't outlast a park."""
        can_hold = self._gate.guest.in_job() and not self._writer.get_extra_info("ssl_object")
        return self._proxy.jobs if can_hold else None

    async def run(self, opening: _Opening) -> None:
        async with self._pool:
            head = None
            try:
                if opening.held:
                    await self._answer_held(opening.held)
                    return
                self._connected_to = _origin("https", opening.tls) if opening.tls else None
                while isinstance(head := await self._next_event(), h11.Request):
                    with self._proxy.under_way():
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
        to_model = None if self._connected_to else _MODEL_CALL.fullmatch(head.target.decode())
        origin, target = (MODEL, to_model[1]) if to_model else self._locate(method, head.target.decode())
        request = Request(method, origin, target, list(head.headers.raw_items()), command)
        with request.body.file:
            try:
                if method == "CONNECT":
                    self._gate.allow.rule_for(origin)
                elif not (to_model and self._jobs):
                    self._gate.check(request)
                await self._read_body(request)
            except Refused as refusal:
                await self._gate.record_refusal(request, refusal)
                raise
            if method == "CONNECT":
                await self._accept_connect(origin)
            elif to_model and self._jobs:
                await self._relay(self._jobs.call_model(request, self._pool))
            elif method not in READ_METHODS and self._jobs:
                await self._jobs.hold(request)
            else:
                await self._relay(self._gate.send(request, self._pool))

    async def _answer_held(self, id: str) -> None:
        # The request was read on an earlier connection, and h11 answers only one that it has seen.
        self._http.receive_data(b"POST / HTTP/1.1\r\nHost: held\r\nConnection: close\r\n\r\n")
        self._http.next_event()
        self._gate.count()
        if self._jobs is None:
            raise Refused(403, "the command that made the request has ended")
        with self._proxy.under_way():
            await self._relay(self._jobs.release(id, self._pool, gone=self._reader.at_eof))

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
            await self._writer.start_tls(self._proxy.authority.context_for(origin.host))
        self._connected_to = origin
        self._http = h11.Connection(h11.SERVER, MAX_HEAD)

    async def _relay(self, sending: AbstractAsyncContextManager[Reply]) -> None:
        async with sending as reply:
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
