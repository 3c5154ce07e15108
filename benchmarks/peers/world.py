"""The outside world, in a process of its own: a model with no latency, and a bank that takes no key.

The model picks its reply from the request alone: the brief says how many calls to make, and the last
result says how many were made. It searches the bytes and does not parse them, so that a long prompt
costs it next to nothing.
"""

import asyncio
import contextlib
import json
import os
import re
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.peers import control
from benchmarks.peers.workload import MODEL, record
from perdure.testing.request import BYTES_PER_TOKEN, find_fault
from perdure.workers.devstack.claims import LOOPBACK

_BRIEF = re.compile(rb"Job (\w+): call (\w+) (\d+) times\.")
_RESULT = re.compile(rb"Record (\d+) holds ")
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


@dataclass
class ReadResult:
    """One job. The lists have an item for each request."""

    turns: list[int] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    last: bytes = b""
    payments: int = 0
    paid: asyncio.Event = field(default_factory=asyncio.Event)
    reached: defaultdict[int, asyncio.Event] = field(default_factory=lambda: defaultdict(asyncio.Event))


class World:
    def __init__(self) -> None:
        self._jobs: defaultdict[str, ReadResult] = defaultdict(ReadResult)

    async def model(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while length := _LENGTH.search(await reader.readuntil(b"\r\n\r\n")):
                reply = json.dumps(self._complete(await reader.readexactly(int(length[1])))).encode()
                writer.write(_HEAD % len(reply) + reply)

    async def bank(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        seen = self._jobs[(await reader.readline()).decode().strip()]
        seen.payments += 1
        seen.paid.set()
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            if seen.payments == 1:
                # The first receipt is held back until the payer is dead, so no kill comes too late.
                await reader.read()
            else:
                writer.write(b"paid\n")

    async def reach(self, job: str, turn: int) -> None:
        await self._jobs[job].reached[turn].wait()

    async def first_payment(self, job: str) -> None:
        await self._jobs[job].paid.wait()

    async def account(self, job: str) -> dict[str, Any]:
        """What the job has asked so far, and what a real server would say against its last request."""
        seen = self._jobs[job]
        fault = find_fault(json.loads(seen.last)) if seen.last else "It made no request."
        if not fault and seen.turns[-1] and record(seen.turns[-1]) not in str(json.loads(seen.last)):
            fault = "The last result was not sent whole."
        lists = {"turns": seen.turns, "times": seen.times, "sizes": seen.sizes}
        return lists | {"payments": seen.payments, "fault": fault}

    def _complete(self, body: bytes) -> dict[str, Any]:
        brief = _BRIEF.search(body)
        assert brief, "The request has lost its brief."
        job, tool, wanted = brief[1].decode(), brief[2].decode(), int(brief[3])
        result = _RESULT.match(body, max(body.rfind(b"Record "), 0))
        turn = int(result[1]) if result else 0
        seen = self._jobs[job]
        seen.turns.append(turn)
        seen.times.append(time.perf_counter())
        seen.sizes.append(len(body))
        seen.last = body
        seen.reached[turn].set()
        message: dict[str, Any] = {"role": "assistant", "content": brief[0].decode()}
        if turn < wanted:
            arguments = json.dumps({"order": job} if tool == "pay" else {"n": turn + 1})
            function = {"name": tool, "arguments": arguments}
            call = {"id": f"call_{turn}", "type": "function", "function": function}
            message |= {"content": None, "tool_calls": [call]}
        tokens = len(body) // BYTES_PER_TOKEN
        reason = "tool_calls" if turn < wanted else "stop"
        return {
            "id": f"chatcmpl-{job}-{len(seen.turns)}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": MODEL,
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20},
        }


async def main(socket: Path, port: int) -> None:
    world = World()
    async with (
        await asyncio.start_server(world.model, LOOPBACK, port, limit=2**22),
        await asyncio.start_unix_server(world.bank, os.environ["BENCH_BANK"]),
    ):
        await control.answer(socket, world)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2])))
