"""The source of tenants' snapshot keys, which a host is given. The default keeps them in a folder."""

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Protocol

from blake3 import blake3


class Keys(Protocol):
    async def __call__(self, tenant: str, /) -> bytes:
        """Return the tenant's 32-byte key, the same every time."""


class LocalKeys:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def __call__(self, tenant: str, /) -> bytes:
        path = self._folder / blake3(tenant.encode()).hexdigest(16)
        if not path.exists():
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, buffering=0) as draft:
                draft.write(os.urandom(32))
                os.fsync(draft.fileno())
                # A link never replaces, so two hosts that race agree on one key.
                with contextlib.suppress(FileExistsError):
                    os.link(draft.name, path)
            folder = os.open(self._folder, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)
        return path.read_bytes()
