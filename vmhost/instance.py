"""One running VM: its VMM process and the connection to its agent."""

import asyncio
import contextlib
import json
import os
import time
from collections.abc import AsyncIterator, Awaitable
from dataclasses import replace
from pathlib import Path
from typing import Any

from perdure.vmhost import blocks
from perdure.vmhost.channel import Channel, Reply, read_changes
from perdure.vmhost.drivers.base import DISK, SNAPSHOT_FILES, Vmm
from perdure.vmhost.egress import Tunnel
from perdure.vmhost.errors import VmLost
from perdure.vmhost.guest.files import BLOCK
from perdure.vmhost.guest.frames import Header
from perdure.vmhost.operations import (
    MAX_COMMAND_BYTES,
    Job,
    Operation,
    ReadFile,
    Result,
    Shell,
    WriteBlocks,
    WriteFile,
)
from perdure.vmhost.snapshots import sparse
from perdure.vmhost.threads import in_thread

# Limits for a guest that has stopped answering. They are long, since a crowded host slows every guest.
_START_SECONDS = 300.0
_REPLY_SECONDS = 60.0
_HASH_SECONDS = 900.0
_PIECE_BYTES = 512 * 1024
_LONGEST_PATH = 4096
_CLOCK_SLACK_SECONDS = 0.25
_WATCH_SECONDS = 0.25
_HELD_GRACE_SECONDS = 2.0
# Longer than the proxy waits for a server.
_ANSWER_SECONDS = 600.0
_MOST_RECENT_BYTES = 16 * 1024


class Instance:
    """A running VM. When a method raises VmLost, the process has been ended."""

    def __init__(self, vmm: Vmm, timeout_factor: float) -> None:
        self.vmm = vmm
        self.tunnel: Tunnel | None = None
        # The key of the job that runs. After a snapshot it stays frozen until a `Job` names it, and any other
        # command kills it.
        self.job: str | None = None
        self._timeout_factor = timeout_factor
        self._channel: Channel | None = None
        self._awake = asyncio.Event()
        self._started = False

    @classmethod
    async def start(cls, launch: Awaitable[Vmm], timeout_factor: float, refresh: bool = True) -> "Instance":
        try:
            instance = cls(await asyncio.wait_for(launch, _START_SECONDS * timeout_factor), timeout_factor)
        except TimeoutError:
            raise VmLost("The VMM did not start in time.") from None
        try:
            await instance._connect(refresh)
        except BaseException:
            await instance.kill()
            raise
        instance._started = True
        return instance

    async def perform(self, nonce: str, operation: Operation) -> Result:
        if isinstance(operation, Shell):
            self.job = None
            return await self._shell(nonce, operation)
        if isinstance(operation, Job):
            return await self._job(operation)
        if len(operation.path) > _LONGEST_PATH:
            return Result(1, b"File name too long")
        started = time.monotonic()
        if isinstance(operation, WriteBlocks):
            error, data = await self._write_blocks(operation), b""
        else:
            error, data = await (
                self._read(operation) if isinstance(operation, ReadFile) else self._write(operation)
            )
        seconds = time.monotonic() - started
        if error is not None:
            return Result(1, f"{operation.path}: {error}".encode(errors="replace"), seconds=seconds)
        limit = operation.limit if isinstance(operation, ReadFile) else 0
        return Result(0, data[:limit], truncated=len(data) > limit, seconds=seconds)

    async def interrupt(self) -> None:
        if self._channel and self._awake.is_set():
            async with self._within(_REPLY_SECONDS):
                await self._channel.send({"op": "interrupt"})

    async def connect_frozen(self) -> None:
        """Connect to a restored guest's agent, and leave its processes frozen as the snapshot has them."""
        async with self._within(_START_SECONDS):
            self._channel = Channel(await self.vmm.connect(), self._on_packet)

    async def look(self, header: Header, body: bytes = b"") -> tuple[Reply, bytes]:
        """Make a request of `guest/looking.py`. Any number may be under way, and none has a time limit."""
        if self._channel is None:
            raise VmLost("The VM stopped.")
        return await self._channel.request({**header, "op": "look"}, body)

    async def send_packet(self, packet: bytes) -> None:
        """Send an egress packet. It waits during a snapshot, which would cut it in two or lose it."""
        while not self._awake.is_set():
            await self._awake.wait()
        if self._channel:
            await self._channel.send({"op": "egress"}, packet)

    async def pause(self) -> tuple[str, dict[str, Any] | None]:
        """Leave a snapshot's files in the VM's folder, and return /workspace's hash and changed files."""
        hashed = await self._hash_workspace()
        await self._save()
        return hashed

    async def pause_at_once(self, folder: Path) -> tuple[str, dict[str, Any] | None]:
        """As `pause`, but end the VM. The guest's clock stops first, so a job's timeouts lose no time.

        Only the guest can hash /workspace. So it runs on after the snapshot, frozen, on files that are then
        thrown away.
        """
        self._awake.clear()
        await self._request({"op": "freeze"})
        await self._save()
        aside = {folder / name: folder / f"{name}.aside" for name in SNAPSHOT_FILES}
        try:
            for path, copy in aside.items():
                await in_thread(sparse.copy, path, copy)
            async with self._within(_START_SECONDS):
                await self.vmm.resume()
                self._channel = Channel(await self.vmm.connect(), self._on_packet)
            hashed = await self._hash_workspace()
        finally:
            await self.kill()
        for path, copy in aside.items():
            copy.replace(path)
        return hashed

    async def _hash_workspace(self) -> tuple[str, dict[str, Any] | None]:
        self._awake.clear()
        reply, changes = await self._request({"op": "settle"}, seconds=_HASH_SECONDS)
        async with self._within(_REPLY_SECONDS):
            if not reply.workspace:
                raise VmLost(f"The VM could not hash /workspace: {reply.error!r}")
        return reply.workspace, read_changes(changes)

    async def _save(self) -> None:
        await self._disconnect()
        async with self._within(_HASH_SECONDS):
            await self.vmm.save()

    async def resume(self) -> None:
        async with self._within(_REPLY_SECONDS):
            await self.vmm.resume()
        await self._connect(refresh=True)

    async def kill(self) -> None:
        if self.tunnel:
            self.tunnel.close()
        await self.vmm.kill()
        await self._disconnect()

    async def _connect(self, refresh: bool) -> None:
        async with self._within(_START_SECONDS):
            self._channel = Channel(await self.vmm.connect(), self._on_packet)
        if refresh:
            sent = time.time()
            header = {"op": "resume", "time": time.time_ns()}
            reply, _ = await self._request(header, os.urandom(64), _START_SECONDS)
            if reply.error is not None:
                await self.kill()
                raise VmLost(f"The VM could not set its clock and seed: {reply.error!r}")
            # If the guest was slow to wake, the time that we sent is stale by that much.
            if time.time() - sent > _CLOCK_SLACK_SECONDS:
                await self._request({"op": "clock", "time": time.time_ns()})
        else:
            await self._channel.send({"op": "thaw", "id": ""})
        self._awake.set()

    async def _disconnect(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            await channel.close()

    def _on_packet(self, packet: bytes) -> None:
        if self.tunnel:
            self.tunnel.receive(packet)

    async def _shell(self, nonce: str, shell: Shell) -> Result:
        seconds = shell.timeout / self._timeout_factor + _REPLY_SECONDS
        reply, output = await self._start({"op": "run", "key": nonce}, shell, seconds)
        result = _result(reply, output[: shell.output_limit])
        return replace(result, truncated=True) if len(output) > len(result.output) else result

    async def _start(self, header: Header, shell: Shell, seconds: float) -> tuple[Reply, bytes]:
        body = f"{json.dumps(dict(shell.env))}\n{shell.command}".encode(errors="replace")
        if len(body) > MAX_COMMAND_BYTES:
            return Reply(exit_code=126), b"The command is longer than %d bytes." % MAX_COMMAND_BYTES
        return await self._request(
            header | {"timeout": shell.timeout, "limit": shell.output_limit}, body, seconds
        )

    async def _job(self, job: Job) -> Result:
        """Watch a job until it ends, or until its VM is to be snapshotted."""
        self.job = job.key
        if job.start:
            header = {"op": "start_job", "key": job.key, "model_variables": list(job.model_variables)}
            reply, output = await self._start(header, job.start, _REPLY_SECONDS)
            if reply.error is not None or reply.exit_code:
                self.job = None
                return _result(reply, output)
        began, printed = time.monotonic(), job.printed
        due = began + job.seconds
        watch = {"op": "watch_job", "key": job.key, "wait": _WATCH_SECONDS, "release": list(job.release)}
        while True:
            reply, output = await self._request(watch | {"offset": printed})
            if not reply.running:
                self.job = None
                return _result(reply, output)
            watch["release"], printed, now = [], reply.printed, time.monotonic()
            if output and job.on_output:
                await job.on_output(output[-_MOST_RECENT_BYTES:])
            due = min(due, now) if reply.held else due
            # A restore breaks the requests that are under way, so they are given a while to end.
            grace = _HELD_GRACE_SECONDS if reply.held else job.seconds
            busy = self.tunnel and self.tunnel.requests_under_way
            if now >= due + (_ANSWER_SECONDS if reply.answering else grace if busy else 0):
                return Result(0, b"", seconds=now - began, printed=printed, running=True, held=reply.held)

    async def _read(self, read: ReadFile) -> tuple[str | None, bytes]:
        """Return an error or None, and the file up to one byte past the limit, to show if there is more."""
        data = bytearray()
        while length := min(_PIECE_BYTES, read.limit + 1 - len(data)):
            header = {"op": "read", "path": read.path, "offset": len(data), "length": length}
            reply, piece = await self._request(header)
            data += piece[:length]
            if reply.error is not None or len(piece) < length:
                return reply.error, bytes(data)
        return None, bytes(data)

    async def _write(self, write: WriteFile) -> tuple[str | None, bytes]:
        for offset in range(0, len(write.data) or 1, _PIECE_BYTES):
            header = {"op": "write", "path": write.path, "offset": offset}
            reply, _ = await self._request(header, write.data[offset : offset + _PIECE_BYTES])
            if reply.error is not None:
                return reply.error, b""
        return None, b""

    async def _write_blocks(self, write: WriteBlocks) -> str | None:
        data = write.data + bytes(-len(write.data) % BLOCK)
        reply, extents = await self._request({"op": "allocate", "path": write.path, "size": len(data)})
        if reply.error is None:
            async with self._within(_REPLY_SECONDS):
                await in_thread(blocks.fill, self.vmm.folder / DISK, extents, data)
        return reply.error

    async def _request(
        self, header: Header, body: bytes = b"", seconds: float = _REPLY_SECONDS
    ) -> tuple[Reply, bytes]:
        async with self._within(seconds):
            if self._channel is None:
                raise VmLost("The VM stopped.")
            return await self._channel.request(header, body)

    @contextlib.asynccontextmanager
    async def _within(self, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds * self._timeout_factor):
                yield
        except (TimeoutError, VmLost) as error:
            await self.kill()
            cause = str(error) or f"The VM did not answer for {seconds * self._timeout_factor:.0f} s."
            sentences = filter(None, [cause, self.vmm.exit_reason(), self._console_hint()])
            raise VmLost(" ".join(sentences)) from error

    def _console_hint(self) -> str:
        """Return what an error may say of the console. Once commands have run, it may hold tenants' data."""
        console = self.vmm.process.console()
        if not self._started:
            return f"Its console ended with {console[-3000:]!r}"
        return "Its kernel panicked: see its logs." if "Kernel panic" in console else ""


def _result(reply: Reply, output: bytes) -> Result:
    if reply.error is not None:
        return Result(126, f"The command could not start: {reply.error}".encode(errors="replace"))
    cut = reply.printed, reply.saved, reply.saved_bytes
    return Result(reply.exit_code, output, reply.truncated, reply.timed_out, reply.seconds, *cut)
