"""A client's side of one look: it waits for a VM host to take it, and then makes requests of the clone."""

import asyncio
import contextlib
import itertools
import secrets
import time
from collections.abc import AsyncIterator, Awaitable
from typing import Any

from perdure.client.link import ticks
from perdure.errors import PerdureError, Unavailable, error_from_code
from perdure.store import Database
from perdure.store.ledger import looks
from perdure.store.ledger.looks import Look
from perdure.store.ledger.relay import KeyPair, Message, Relay
from perdure.store.notifications import Listener

PIECE_BYTES = 256 * 1024
CLAIM_SECONDS = 10.0
_LEAVE_SECONDS = 10.0
_ENDED = "The clone is gone: its VM host has stopped, it was idle for too long, or the run was erased."


class GuestError(PerdureError):
    """The guest refused a request. The message is the guest's text."""


class Session:
    """Any number of requests may be under way. Once the clone is gone, each raises `Unavailable`."""

    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Message]] = {}
        # Its result is the reason.
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def start(self, checkpoint: int) -> None:
        """Restore the clone from a checkpoint that the look's ledger entry names."""
        await self._call({"op": "start", "checkpoint": checkpoint})

    async def save(self) -> int:
        """Make the clone its VM's checkpoint, and return the new entry's number."""
        return int((await self._call({"op": "save"}))[0]["seq"])

    async def ask(self, do: str, body: bytes = b"", **fields: Any) -> bytes:
        """Make a request of `vmhost/guest/looking.py`. The answer is untrusted, and has at most 1 MiB."""
        reply, answer = await self._call({"op": "guest", "request": {"do": do, **fields}}, body)
        if reply["guest_error"] is not None:
            raise GuestError(f"The guest says: {reply['guest_error']}")
        return answer

    async def stream(self, do: str, body: bytes = b"", **fields: Any) -> "Stream":
        """Open one of the guest's streams: a shell, a connection or a tree of files."""
        stream = Stream(self, f"look-{secrets.token_hex(8)}")
        await stream.ask(do, body, **fields)
        return stream

    async def _call(self, header: dict[str, Any], body: bytes = b"") -> Message:
        id = next(self._ids)
        answer = self._waiting[id] = asyncio.get_running_loop().create_future()
        try:
            await self._relay.send(header | {"id": id}, body)
            either: list[asyncio.Future[Any]] = [answer, self.ended]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._waiting[id]
        if not answer.done():
            raise Unavailable(self.ended.result())
        reply, content = answer.result()
        if "error" in reply:
            raise error_from_code(reply["code"], reply["error"])
        return reply, content

    async def _receive(self) -> None:
        async with contextlib.aclosing(self._relay.messages()) as messages:
            async for reply, content in messages:
                if answer := self._waiting.get(reply["id"]):
                    answer.set_result((reply, content))

    async def _end_after(self, work: Awaitable[None]) -> None:
        reason = _ENDED
        try:
            await work
        except PerdureError as error:
            reason = str(error)
        finally:
            if not self.ended.done():
                self.ended.set_result(reason)


class Stream:
    """Bytes to and from something in the guest."""

    def __init__(self, session: Session, name: str) -> None:
        self._session, self._name = session, name

    async def ask(self, do: str, body: bytes = b"", **fields: Any) -> bytes:
        return await self._session.ask(do, body, stream=self._name, **fields)

    async def read(self, *, errors: bool = False) -> bytes:
        """Return the next bytes, or none at the end. With `errors`, they are a shell's standard error."""
        return await self.ask("read", errors=errors)

    async def write(self, data: bytes) -> None:
        for offset in range(0, len(data), PIECE_BYTES):
            await self.ask("write", data[offset : offset + PIECE_BYTES])

    async def end_input(self) -> None:
        await self.ask("write")


@contextlib.asynccontextmanager
async def joined(database: Database, look: Look, keys: KeyPair) -> AsyncIterator[Session]:
    """Yield a session once a VM host has taken the look. Leaving waits until the clone is gone."""
    try:
        key = keys.shared_with(await _host_key(database, look))
        relay = Relay(database, Listener(database.direct_url, looks.CHANNEL), look, "client", key)
        session = Session(relay)
        receiving = asyncio.create_task(session._end_after(session._receive()))
        watching = asyncio.create_task(session._end_after(_watch(database, look)))
        try:
            yield session
        finally:
            try:
                with contextlib.suppress(Unavailable):
                    await relay.send({"op": "leave"})
                    async for _ in ticks(0 if session.ended.done() else _LEAVE_SECONDS):
                        if not await looks.beat(database, look, "client"):
                            break
            finally:
                receiving.cancel()
                watching.cancel()
                await asyncio.wait([receiving, watching])
    finally:
        with contextlib.suppress(Unavailable):
            await looks.remove(database, look)


async def _host_key(database: Database, look: Look) -> bytes:
    deadline = time.monotonic() + CLAIM_SECONDS
    async for _ in ticks(None):
        now = await looks.beat(database, look, "client")
        if now is None or now.host_is_silent:
            break
        if now.host_key:
            return now.host_key
        if now.host:
            # It may take long to fetch the template, and then find that it can't wake it.
            deadline = time.monotonic() + CLAIM_SECONDS
        elif time.monotonic() > deadline:
            raise Unavailable(
                f"No VM host can wake this checkpoint. {now.problem}"
                if now.problem
                else "No VM worker has answered. Start `perdure vmhost`."
            )
    raise Unavailable(_ENDED)


async def _watch(database: Database, look: Look) -> None:
    """Return once the host has ended the look, or has died."""
    while (now := await looks.beat(database, look, "client")) and not now.host_is_silent:
        await asyncio.sleep(looks.BEAT_SECONDS)
