"""The host's end of the packets that `guest/forwarder.py` defines: each stream becomes a socket."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from perdure.errors import PerdureError
from perdure.logs import logger
from perdure.vmhost.guest.forwarder import (
    ACK,
    DATA,
    END,
    HEADER,
    HOLD,
    MAX_DATA,
    MAX_STREAMS,
    OPEN,
    RESET,
    WINDOW,
    packet,
)

Send = Callable[[bytes], Awaitable[None]]
# Takes a stream's socket and the payload of its OPEN. Returns the id of a request that it holds, if any.
Serve = Callable[[socket.socket, bytes], Awaitable[str | None]]
Spawn = Callable[[Coroutine[Any, Any, None]], None]


class Tunnel:
    """Carries one guest's connections for as long as one connection to its agent lasts.

    A guest that breaks the rules of the protocol loses the packet or the stream. It can make the host hold
    no more than a window of data for each of a fixed number of streams.
    """

    def __init__(self, send: Send, serve: Serve, spawn: Spawn) -> None:
        self.closed = False
        self.requests_under_way = 0
        self._send = send
        self._serve = serve
        self._spawn = spawn
        self._streams: dict[int, _Stream] = {}

    def receive(self, data: bytes) -> None:
        """Take one packet from the guest. Never blocks or raises."""
        if self.closed or not HEADER.size <= len(data) <= HEADER.size + MAX_DATA:
            return
        kind, number = HEADER.unpack_from(data)
        if stream := self._streams.get(number):
            stream.receive(kind, data[HEADER.size :])
        # Twice the guest's own limit, for streams that it opened just before this tunnel began.
        elif kind == OPEN and len(self._streams) < 2 * MAX_STREAMS:
            self._streams[number] = _Stream(number, self._send_if_open)
            self._spawn(self._run(number, data[HEADER.size :]))

    def close(self) -> None:
        """Drop every stream. A request that was already sent is still awaited and recorded."""
        self.closed = True
        for stream in self._streams.values():
            stream.reset()

    async def _run(self, number: int, opening: bytes) -> None:
        try:
            if held := await self._streams[number].run(self._serve, opening):
                await self._send_if_open(packet(HOLD, number, held.encode()))
        except Exception:
            logger.exception("An egress connection failed")
        finally:
            await self._send_if_open(packet(END, number))
            del self._streams[number]

    async def _send_if_open(self, data: bytes) -> None:
        if self.closed:
            return
        try:
            await self._send(data)
        except (OSError, PerdureError) as error:
            logger.debug("An egress tunnel closes, after %s.", type(error).__name__)
            self.close()


class _Stream:
    def __init__(self, number: int, send: Send) -> None:
        self._number = number
        self._send = send
        self._inbox: asyncio.Queue[bytes | None] = asyncio.Queue(WINDOW + 1)
        self._unacknowledged = 0
        self._acknowledged = asyncio.Event()
        self._was_reset = False
        self._socket: socket.socket | None = None

    def receive(self, kind: int, payload: bytes) -> None:
        if kind in (DATA, END):
            try:
                self._inbox.put_nowait(payload if kind == DATA else None)
            except asyncio.QueueFull:
                self.reset()
        elif kind == ACK and self._unacknowledged:
            self._unacknowledged -= 1
            self._acknowledged.set()
        elif kind == RESET:
            self.reset()

    def reset(self) -> None:
        self._was_reset = True
        self._acknowledged.set()
        self._shut(socket.SHUT_RDWR)

    async def run(self, serve: Serve, opening: bytes) -> str | None:
        if self._was_reset:
            return None
        # A real socket lets asyncio do the TLS and the back-pressure.
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        self._socket = ours
        with ours:
            async with asyncio.TaskGroup() as tasks:
                upload = tasks.create_task(self._upload(ours))
                tasks.create_task(self._download(ours, then=upload.cancel))
                return await serve(theirs, opening)

    async def _upload(self, ours: socket.socket) -> None:
        while (data := await self._inbox.get()) is not None:
            with suppress(OSError):
                await asyncio.get_running_loop().sock_sendall(ours, data)
            await self._send(packet(ACK, self._number))
        self._shut(socket.SHUT_WR)

    async def _download(self, ours: socket.socket, then: Callable[[], object]) -> None:
        with suppress(OSError):
            while data := await asyncio.get_running_loop().sock_recv(ours, MAX_DATA):
                while self._unacknowledged >= WINDOW and not self._was_reset:
                    self._acknowledged.clear()
                    await self._acknowledged.wait()
                if not self._was_reset:
                    self._unacknowledged += 1
                    await self._send(packet(DATA, self._number, data))
        then()

    def _shut(self, how: int) -> None:
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(how)
