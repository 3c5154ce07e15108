"""How a worker talks to the harness: one line of JSON each way, over a Unix socket."""

import asyncio
import json
import os
import socket

SOCKET = "CHAOS_SOCKET"
# Variables that break the workers on purpose, to show that the judge can fail a campaign.
REPEAT_CALLS, DROP_REFUNDS = "CHAOS_REPEAT_CALLS", "CHAOS_DROP_REFUNDS"


def ask(topic, **body):
    """Blocks. On an event loop's thread, that holds the whole worker where it stands."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ[SOCKET])
        connection.sendall(_question(topic, body))
        with connection.makefile("rb") as answer:
            return json.loads(answer.readline())


async def ask_async(topic, **body):
    reader, writer = await asyncio.open_unix_connection(os.environ[SOCKET])
    try:
        writer.write(_question(topic, body))
        return json.loads(await reader.readline())
    finally:
        writer.close()


def _question(topic, body):
    return json.dumps({"topic": topic, "pid": os.getpid(), **body}).encode() + b"\n"


async def serve(path, handlers):
    """Each handler gets the asker's pid, and the rest of the question by name."""

    async def answer(reader, writer):
        try:
            if line := await reader.readline():
                question = json.loads(line)
                result = await handlers[question.pop("topic")](**question)
                writer.write(json.dumps(result).encode() + b"\n")
        except asyncio.CancelledError:
            # The harness is ending. Python 3.11 would print a traceback for each question left open.
            pass
        finally:
            writer.close()

    return await asyncio.start_unix_server(answer, path, backlog=1024)
