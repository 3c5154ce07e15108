"""Checks each of a guest's HTTP requests against its allow list, sends it, and has it recorded."""

import hashlib
import tempfile
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import httpcore2

from perdure.errors import PerdureError, Unavailable
from perdure.logs import logger
from perdure.vmhost.egress import messages, upstream
from perdure.vmhost.egress.log import EgressLog, EgressRequest, Outcome
from perdure.vmhost.egress.messages import Headers
from perdure.vmhost.egress.rules import READ_METHODS, AllowList, Origin, Refused, Rule

Secrets = Callable[[str, str], Awaitable[str]]

MAX_BODY = 16 * 2**20
MAX_REQUESTS = 10_000  # from the start of one command to the start of the next
MAX_URL = 8192

_STOPPED = "the VM stopped before the request was sent"
_CANNOT_WAIT = "this request needs an approval, so its connection must be opened while a command runs"


class Body:
    """A request's body. It is read whole before the intent, so that the intent can name its hash."""

    def __init__(self) -> None:
        self.size = 0
        self.hash = hashlib.sha256()
        self.file = tempfile.SpooledTemporaryFile(256 * 1024)  # noqa: SIM115 (the connection closes it)

    def add(self, data: bytes) -> None:
        self.size += len(data)
        if self.size > MAX_BODY:
            raise Refused(413, f"a request's body is limited to {MAX_BODY // 2**20} MiB")
        self.hash.update(data)
        self.file.write(data)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self.file.seek(0)
        while data := self.file.read(64 * 1024):
            yield data


@dataclass
class Request:
    method: str
    origin: Origin
    target: str
    headers: Headers
    command: str | None
    body: Body = field(default_factory=Body)


@dataclass
class Reply:
    status: int
    reason: bytes
    headers: Headers
    body: AsyncIterator[bytes]


@dataclass(frozen=True)
class Guest:
    """The running VM that a tunnel serves. `EgressRequest` explains the fields; `tenant` is for the log."""

    vm: str
    token: int
    command: Callable[[], str | None]
    snapshot: Callable[[], str | None]
    tenant: str | None = None
    in_job: Callable[[], bool] = lambda: False


@dataclass
class Gate:
    """Checks, sends and records the requests of one guest."""

    guest: Guest
    allow: AllowList
    log: EgressLog
    secrets: Secrets
    is_closed: Callable[[], bool]
    _counted_for: str | None = None
    _count: int = 0

    def count(self) -> str | None:
        """Count a request, which bounds what a guest can add to the log. Returns the command under way."""
        command = self.guest.command()
        if command not in (None, self._counted_for):
            self._counted_for, self._count = command, 0
        self._count += 1
        if self._count > MAX_REQUESTS:
            raise Refused(429, f"a command may make at most {MAX_REQUESTS} requests")
        return command

    def check(self, request: Request) -> Rule:
        if len(request.target) > MAX_URL:
            raise Refused(414, f"a URL is limited to {MAX_URL} characters")
        if request.method in READ_METHODS and request.body.size:
            raise Refused(400, f"a {request.method} request can't have a body")
        return self.allow.permit(request.method, request.origin)

    async def record_refusal(self, request: Request, refusal: Refused) -> None:
        # The URL and the method are the guest's text, so they go only to the ledger.
        logger.info("An egress request of VM %s is refused with %d.", self.guest.vm, refusal.status)
        await self.commit(self.log.record(self.entry(request), Outcome(error=str(refusal), sent=False)))

    @asynccontextmanager
    async def send(self, request: Request, pool: httpcore2.AsyncConnectionPool) -> AsyncIterator[Reply]:
        """Yield the server's reply once it is recorded, or raise `Refused`."""
        try:
            rule = self.check(request)
            if rule.approval and request.method not in READ_METHODS:
                raise Refused(403, _CANNOT_WAIT)
            secret = await self.secret(rule)
            if self.is_closed():
                raise Refused(503, _STOPPED)
        except Refused as refusal:
            await self.record_refusal(request, refusal)
            raise
        entry, finish = self.entry(request), self.log.record
        if request.method not in READ_METHODS:
            await self._intend(entry)
            finish = self.log.complete
        # The intent may have waited long for the database.
        if self.is_closed():
            await self.commit(finish(entry, Outcome(error=_STOPPED, sent=False)))
            raise Refused(503, _STOPPED)
        async with self.call(outgoing(request, rule, secret), pool, secret, partial(finish, entry)) as reply:
            recorded = await self.commit(finish(entry, Outcome(reply.status)))
            # An effect's reply goes through regardless, since an error would invite a repeat.
            if not recorded and request.method in READ_METHODS:
                raise Refused(503, "the request could not be recorded, so its reply is withheld")
            yield reply

    @asynccontextmanager
    async def call(
        self,
        request: httpcore2.Request,
        pool: httpcore2.AsyncConnectionPool,
        secret: bytes | None,
        failed: Callable[[Outcome], Awaitable[None]],
    ) -> AsyncIterator[Reply]:
        """Send a request, and yield its reply without the secret. Without one, `failed` is told why."""
        try:
            response = await pool.handle_async_request(request)
        except upstream.FAILURES as error:
            # A protocol error quotes what the server sent.
            cause = messages.mask((str(error) or type(error).__name__).encode(), secret).decode()[:500]
            sent = not isinstance(error, upstream.NEVER_SENT)
            logger.info("An egress request of VM %s failed with %s.", self.guest.vm, type(error).__name__)
            await self.commit(failed(Outcome(error=cause, sent=sent)))
            what_happened = (
                "may have received the request, but did not answer" if sent else "can't be reached"
            )
            authority = dict(request.headers)[b"Host"].decode()
            raise Refused(502, f"{authority} {what_happened}: {cause}") from error
        try:
            if secret and messages.is_compressed(response.headers):
                logger.info("A compressed reply to VM %s is withheld: it may hold a secret.", self.guest.vm)
                await self.commit(failed(Outcome(response.status)))
                raise Refused(502, f"the server's {response.status} reply is withheld: it is compressed")
            reason = messages.mask(response.extensions.get("reason_phrase", b""), secret)
            headers = messages.response_headers(response.headers, secret)
            body = messages.mask_stream(response.aiter_stream(), secret)
            yield Reply(response.status, reason, headers, body)
        finally:
            await response.aclose()

    async def _intend(self, entry: EgressRequest) -> None:
        try:
            await self.log.intend(entry)
        except Exception as error:
            if isinstance(error, PerdureError) and not isinstance(error, Unavailable):
                logger.info("An egress request of VM %s is refused: %s.", self.guest.vm, error.code)
                await self.commit(self.log.record(entry, Outcome(error=str(error), sent=False)))
                raise Refused(403, f"the request was not sent: {error}") from error
            logger.exception("Could not record an egress intent of VM %s", self.guest.vm)
            raise Refused(503, "the request was not sent, because it could not be recorded") from error

    async def commit(self, write: Awaitable[None]) -> bool:
        try:
            await write
        except Exception:
            logger.exception("Could not record an egress request of VM %s", self.guest.vm)
            return False
        return True

    async def secret(self, rule: Rule) -> bytes | None:
        if rule.secret is None:
            return None
        try:
            # A secret read from a file often ends in a newline.
            value = (await self.secrets(self.guest.vm, rule.secret)).strip()
        except Exception as error:
            logger.warning("VM %s needs the secret %s: %s", self.guest.vm, rule.secret, error)
            raise Refused(503, f"the secret {rule.secret} is not available") from error
        if not (value and value.isascii() and value.isprintable()):
            raise Refused(503, f"the secret {rule.secret} is not one line of ASCII, as a header must be")
        return value.encode()

    def entry(self, request: Request) -> EgressRequest:
        return EgressRequest(
            id=str(uuid.uuid4()),
            vm=self.guest.vm,
            command=request.command,
            method=request.method,
            url=f"{request.origin}{request.target[:MAX_URL]}",
            body_bytes=request.body.size,
            body_sha256=request.body.hash.hexdigest(),
            token=self.guest.token,
            snapshot=self.guest.snapshot(),
        )


def outgoing(request: Request, rule: Rule, secret: bytes | None) -> httpcore2.Request:
    origin = request.origin
    size = None if request.method in READ_METHODS else request.body.size
    headers = messages.request_headers(request.headers, origin.authority, size)
    if secret:
        headers = messages.with_credential(headers, rule.header, rule.prefix.lstrip().encode() + secret)
    url = httpcore2.URL(scheme=origin.scheme, host=origin.host, port=origin.port, target=request.target)
    return httpcore2.Request(
        request.method, url, headers=headers, content=request.body, extensions={"timeout": upstream.TIMEOUTS}
    )
