"""The proxy's handling of a job's effects and model calls.

An effect is not sent when it arrives. It is stored, and the guest keeps its client waiting. Once a snapshot
has the waiting client, the guest asks for the answer, from this host or a later one. So wherever the VM is
restored, its program is either before the request, or waiting for an answer that is on record.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import NoReturn, TypeVar
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

import httpcore2

from perdure.errors import PerdureError
from perdure.logs import logger
from perdure.vmhost.egress import messages, upstream
from perdure.vmhost.egress.gate import MAX_BODY, Gate, Reply, Request, outgoing
from perdure.vmhost.egress.job_log import JobLog, WholeReply, WholeRequest
from perdure.vmhost.egress.log import Outcome
from perdure.vmhost.egress.rules import DEFAULT_PORTS, Origin, Refused

T = TypeVar("T")
# A lock for each VM and held request. A retry has the same id, as does a VM that was lost and restored. The
# first is sent, and the second waits for its reply.
Turns = WeakValueDictionary[tuple[str, str], asyncio.Lock]

# Stands for the model's server, whose address the guest does not know.
MODEL = Origin("http", "model.invalid", 80)
# A reply that takes longer than this to come whole is passed on as it comes, and is not kept.
_WHOLE_REPLY_SECONDS = 10.0


class Held(Exception):
    """The request with this id gets no answer yet. The guest is to keep its client waiting."""

    def __init__(self, id: str) -> None:
        self.id = id


class JobGate:
    """Holds and releases the requests of one guest's jobs."""

    def __init__(self, gate: Gate, log: JobLog, turns: Turns) -> None:
        self._gate, self._log, self._turns = gate, log, turns

    async def hold(self, request: Request) -> NoReturn:
        raise Held(await self._logged(self._log.hold(self._gate.entry(request), self._whole(request))))

    @asynccontextmanager
    async def release(
        self, id: str, pool: httpcore2.AsyncConnectionPool, gone: Callable[[], bool]
    ) -> AsyncIterator[Reply]:
        """Yield the answer to a held request. `gone` says whether its client has stopped waiting."""
        request = self._restored(await self._logged(self._log.held(self._gate.guest.vm, id)))
        with request.body.file:
            if request.origin == MODEL:
                async with self.call_model(request, pool) as reply:
                    yield reply
                return
            entry = replace(self._gate.entry(request), id=id)
            rule = self._gate.check(request)
            secret = await self._gate.secret(rule)
            async with self._turns.setdefault((entry.vm, id), asyncio.Lock()):
                due = await self._logged(self._log.begin(entry))
                if due == "hold":
                    raise Held(id)
                if isinstance(due, WholeReply):
                    if not gone():
                        await self._gate.commit(self._log.delivered(entry))
                    yield Reply(due.status, b"", due.headers, _chained([due.body]))
                    return
                # It is sent even if the VM has stopped since, because a snapshot waits for the reply.
                finish = partial(self._log.finish, entry)
                async with self._gate.call(outgoing(request, rule, secret), pool, secret, finish) as reply:
                    body, rest = await _read_ahead(reply.body)
                    try:
                        kept = None if rest else WholeReply(reply.status, reply.headers, body)
                        await self._gate.commit(finish(Outcome(reply.status), kept))
                        if kept and not gone():
                            await self._gate.commit(self._log.delivered(entry))
                        yield replace(reply, body=_chained([body], rest, reply.body))
                        if rest:
                            await self._gate.commit(self._log.delivered(entry))
                    finally:
                        if rest:
                            rest.cancel()
                            await asyncio.gather(rest, return_exceptions=True)

    @asynccontextmanager
    async def call_model(self, request: Request, pool: httpcore2.AsyncConnectionPool) -> AsyncIterator[Reply]:
        """Yield the model's reply, which is passed on as it comes. The call is held if it must wait."""
        call = await self._logged(self._log.model_call(self._gate.entry(request), self._whole(request)))
        if call is None:
            await self.hold(request)
        origin, target = _split(call.url)
        headers = messages.request_headers(call.headers, origin.authority, len(call.body))
        sent = httpcore2.Request(
            "POST",
            httpcore2.URL(scheme=origin.scheme, host=origin.host, port=origin.port, target=target),
            headers=[*messages.without(headers, {b"accept-encoding"}), (b"Accept-Encoding", b"identity")],
            content=call.body,
            extensions={"timeout": upstream.MODEL_TIMEOUTS},
        )
        async with self._gate.call(sent, pool, call.key.encode() if call.key else None, call.finish) as reply:
            recorded = False

            async def metered() -> AsyncIterator[bytes]:
                nonlocal recorded
                async for data in reply.body:
                    call.on_data(data)
                    yield data
                recorded = await self._gate.commit(call.finish(Outcome(reply.status)))

            try:
                # With no length, the client sees the end only once the cost is recorded.
                yield Reply(
                    reply.status,
                    reply.reason,
                    messages.without(reply.headers, {b"content-length"}),
                    metered(),
                )
            finally:
                if not recorded:
                    # The model goes on writing for a client that has left, and that is paid for too.
                    with suppress(*upstream.FAILURES):
                        async for data in reply.body:
                            call.on_data(data)
                    await self._gate.commit(call.finish(Outcome(reply.status)))

    def _whole(self, request: Request) -> WholeRequest:
        request.body.file.seek(0)
        headers, body = messages.passed_on(request.headers), request.body.file.read()
        if request.origin == MODEL:
            return WholeRequest(request.method, request.target, headers, body, None)
        rule = self._gate.check(request)
        headers = messages.without(headers, {rule.header.encode()} if rule.secret else set())
        url = f"{request.origin}{request.target}"
        return WholeRequest(request.method, url, headers, body, rule.name, rule.approval)

    def _restored(self, whole: WholeRequest) -> Request:
        origin, target = _split(whole.url) if whole.rule else (MODEL, whole.url)
        request = Request(whole.method, origin, target, whole.headers, self._gate.guest.command())
        request.body.add(whole.body)
        return request

    async def _logged(self, work: Awaitable[T]) -> T:
        try:
            return await work
        except PerdureError as error:
            logger.warning("A request of VM %s could not be recorded: %s", self._gate.guest.vm, error)
            raise Refused(503, "the request was not sent, because it could not be recorded") from error


def _split(url: str) -> tuple[Origin, str]:
    parts = urlsplit(url)
    origin = Origin(parts.scheme, parts.hostname or "", parts.port or DEFAULT_PORTS[parts.scheme])
    return origin, url.removeprefix(f"{parts.scheme}://{parts.netloc}")


async def _read_ahead(body: AsyncIterator[bytes]) -> "tuple[bytes, asyncio.Future[bytes | None] | None]":
    """Read a reply's body. If it is too large, too slow or breaks off, also return its next piece."""
    read = bytearray()
    deadline = asyncio.get_running_loop().time() + _WHOLE_REPLY_SECONDS
    while True:
        piece = asyncio.ensure_future(anext(body, None))
        await asyncio.wait([piece], timeout=deadline - asyncio.get_running_loop().time())
        if not piece.done() or piece.exception() or len(read) > MAX_BODY:
            return bytes(read), piece
        if (data := piece.result()) is None:
            return bytes(read), None
        read += data


async def _chained(
    first: Iterable[bytes],
    piece: Awaitable[bytes | None] | None = None,
    rest: AsyncIterator[bytes] | None = None,
) -> AsyncIterator[bytes]:
    for data in first:
        yield data
    if piece and rest:
        yield await piece or b""
        async for data in rest:
            yield data
