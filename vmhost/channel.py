"""Requests to a guest's agent. Whatever comes back is untrusted: bounded, and checked before use."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from perdure.vmhost.drivers.base import Stream
from perdure.vmhost.errors import VmLost
from perdure.vmhost.guest import frames
from perdure.vmhost.guest.forwarder import HELD_ID, MAX_STREAMS
from perdure.vmhost.operations import MAX_OUTPUT_BYTES


class Reply(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    error: str | None = Field(default=None, max_length=4096)
    exit_code: int = Field(default=0, ge=0, le=255)
    truncated: bool = False
    timed_out: bool = False
    seconds: float = Field(default=0.0, ge=0)
    printed: int = Field(default=0, ge=0, lt=2**62)
    saved: str = Field(default="", pattern=r"^[\w/.-]{0,100}$")
    saved_bytes: int = Field(default=0, ge=0, lt=2**62)
    running: bool = False
    held: list[Annotated[str, Field(pattern=HELD_ID)]] = Field(default=[], max_length=MAX_STREAMS)
    answering: bool = False
    workspace: str = Field(default="", pattern=r"^[0-9a-f]{64}$")


class _ChangedFile(BaseModel):
    path: str = Field(max_length=500)
    change: Literal["added", "changed", "removed"]
    text: str | None = Field(default=None, max_length=16 * 1024)


class _Changes(BaseModel):
    since: str = Field(max_length=64)
    files: list[_ChangedFile] = Field(max_length=200)
    more: int = Field(ge=0, lt=2**31)


def read_changes(body: bytes) -> dict[str, Any] | None:
    """Return a guest's list of changed files. None if it is malformed, or an older guest sent none."""
    try:
        return _Changes.model_validate_json(body[: 2**20]).model_dump(exclude_none=True)
    except ValidationError:
        return None


class Channel:
    """One connection to a guest's agent. It matches replies to requests, and passes on egress packets."""

    def __init__(self, stream: Stream, on_packet: Callable[[bytes], None]) -> None:
        self._reader, self._writer = stream
        self._on_packet = on_packet
        self._waiting: dict[str, asyncio.Future[tuple[frames.Header, bytes]]] = {}
        self._listener = asyncio.create_task(self._listen())

    async def request(self, header: frames.Header, body: bytes = b"") -> tuple[Reply, bytes]:
        # Random, since a restored guest may still answer a request of an earlier host.
        request = secrets.token_hex(8)
        answer = self._waiting[request] = asyncio.get_running_loop().create_future()
        try:
            await self.send({**header, "id": request}, body)
            await asyncio.wait([answer, self._listener], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._waiting[request]
        if not answer.done():
            raise VmLost("The VM stopped.")
        fields, content = answer.result()
        try:
            return Reply.model_validate(fields), content
        except ValidationError:
            raise VmLost("The VM sent a malformed reply.") from None

    async def send(self, header: frames.Header, body: bytes = b"") -> None:
        """Send a frame. A broken connection raises nothing here: `request` notices that the stream ended."""
        if not self._writer.is_closing():
            self._writer.write(frames.encode(header, body))
            with contextlib.suppress(OSError):
                await self._writer.drain()

    async def close(self) -> None:
        self._writer.transport.abort()
        await asyncio.wait([self._listener])

    async def _listen(self) -> None:
        decoder = frames.Decoder(MAX_OUTPUT_BYTES)
        with contextlib.suppress(OSError):
            while data := await self._reader.read(65536):
                for header, body in decoder.feed(data):
                    answer = self._waiting.get(str(header.get("id")))
                    if header.get("op") == "egress":
                        self._on_packet(body)
                    elif answer and not answer.done():
                        answer.set_result((header, body))
                # A read from a full buffer doesn't yield, and one guest must not hold the loop.
                await asyncio.sleep(0)
