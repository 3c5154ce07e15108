"""Claim what only one stack can have at a time: a port or a folder."""

import asyncio
import contextlib
import fcntl
import os
import random
import socket
import time
from collections.abc import AsyncIterator
from pathlib import Path

from perdure.errors import SetupError

LOOPBACK = "127.0.0.1"

# Below the range that the kernel gives to outgoing connections, so that a port stays free while its
# service restarts.
_SPARE_PORTS = range(20000, 32000)


def listen(preferred: int | None = None) -> socket.socket:
    """Return a socket that listens on `preferred` if nothing else does, else on some other port."""
    spares = random.SystemRandom().sample(_SPARE_PORTS, 100)
    for port in filter(None, [preferred, *spares]):
        with contextlib.suppress(OSError):
            return socket.create_server((LOOPBACK, port))
    raise SetupError("Found no free port on the loopback interface.")


def free_port(preferred: int | None = None) -> int:
    """Return a free port, for a server that can't be handed a socket. Another process may take it first."""
    with listen(preferred) as listener:
        return int(listener.getsockname()[1])


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def try_lock(folder: Path) -> int | None:
    """Return a descriptor that locks `folder` until every copy of it is closed, or None if it is locked."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


async def lock(folder: Path, timeout: float, refusal: str) -> int:
    """Lock `folder`, giving the last holder `timeout` seconds to end."""
    deadline = time.monotonic() + timeout
    while (descriptor := try_lock(folder)) is None:
        if time.monotonic() > deadline:
            raise SetupError(refusal)
        await asyncio.sleep(0.05)
    return descriptor


@contextlib.asynccontextmanager
async def data_folder(folder: Path) -> AsyncIterator[int]:
    """Lock a server's data. The server inherits the lock, so getting it proves that the last one is gone."""
    folder.mkdir(mode=0o700, exist_ok=True)
    descriptor = await lock(folder, 20, f"Another server is still using {folder}. Stop it first.")
    try:
        yield descriptor
    finally:
        os.close(descriptor)
