"""How the runner calls the processes that it starts: a line of JSON each way, on a Unix socket."""

import asyncio
import json
import traceback
from pathlib import Path
from typing import Any

READY = "Ready"


class CallFailed(Exception):
    pass


async def answer(socket: Path, target: object) -> None:
    """Serve the methods of `target` until the process is ended."""

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        method, arguments = json.loads(await reader.readline())
        try:
            outcome = {"value": await getattr(target, method)(**arguments)}
        except Exception as error:
            traceback.print_exc()
            outcome = {"error": f"{error!r}, from {error.__cause__!r}" if error.__cause__ else repr(error)}
        writer.write(json.dumps(outcome).encode())
        writer.close()

    async with await asyncio.start_unix_server(handle, socket) as server:
        print(READY, flush=True)
        await server.serve_forever()


async def call(socket: Path, method: str, **arguments: Any) -> Any:
    reader, writer = await asyncio.open_unix_connection(socket)
    try:
        writer.write(json.dumps([method, arguments]).encode() + b"\n")
        outcome = json.loads(await reader.read() or '{"error": "its process ended"}')
    finally:
        writer.close()
    if "error" in outcome:
        raise CallFailed(f"{socket.stem}: {outcome['error']}")
    return outcome["value"]
