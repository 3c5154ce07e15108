"""Leads connections from a port on this machine's loopback to a port in a clone."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator

from pydantic import TypeAdapter, ValidationError

from perdure.client.looking.session import PIECE_BYTES, GuestError, Session, Stream
from perdure.errors import InvalidInput, NotFound, PerdureError, Unavailable
from perdure.logs import logger

# Each takes two threads in the guest. More wait for their turn.
_MOST_CONNECTIONS = 32


class VmPort:
    """An open port. Connections to 127.0.0.1 at `port` reach the guest."""

    def __init__(self, session: Session, port: int, checkpoint: int) -> None:
        self._session = session
        self.port = port
        self.checkpoint = checkpoint

    async def wait(self) -> None:
        """Wait for as long as the clone lives, and then raise `Unavailable`."""
        raise Unavailable(await asyncio.shield(self._session.ended))


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InvalidInput(f"Can't listen on 127.0.0.1:{port}: {error.strerror}.") from None


@contextlib.asynccontextmanager
async def forwarding(session: Session, listener: socket.socket, port: int) -> AsyncIterator[None]:
    try:
        ports = TypeAdapter(list[int]).validate_json(await session.ask("ports"))
    except ValidationError:
        raise GuestError("The guest sent a malformed list of ports.") from None
    if port not in ports:
        others = ", ".join(map(str, ports[:20])) or "none"
        raise NotFound(f"Nothing listened on the port {port} at that checkpoint. Open ports: {others}.")
    turns, tasks = asyncio.Semaphore(_MOST_CONNECTIONS), set[asyncio.Task[None]]()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async with turns:
                await _carry(await session.stream("connect", port=port), reader, writer)
        except PerdureError as error:
            logger.debug("A connection to the guest's port ended with %s.", type(error).__name__)
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.add(task := asyncio.create_task(serve(reader, writer)))
        task.add_done_callback(tasks.discard)

    server = await asyncio.start_server(accept, sock=listener)
    try:
        yield
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _carry(guest: Stream, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async def upload() -> None:
        # A server may answer and close before it has read everything. Its answer must still arrive.
        with contextlib.suppress(GuestError):
            while data := await reader.read(PIECE_BYTES):
                await guest.write(data)
            await guest.end_input()

    async def download() -> None:
        while data := await guest.read():
            writer.write(data)
            await writer.drain()
        writer.write_eof()

    try:
        async with asyncio.TaskGroup() as both:
            both.create_task(upload())
            both.create_task(download())
    except* (OSError, PerdureError):
        logger.debug("A connection to the guest's port was broken.")
    await guest.ask("close")
