"""The memory that a host gives to hot VMs. When it is full, work waits in line and is never overcommitted."""

import asyncio
from collections.abc import Awaitable, Callable

from perdure.errors import SetupError


class MemoryBudget:
    def __init__(self, total_mib: int, evict: Callable[[], Awaitable[bool]]) -> None:
        """`evict` parks one idle VM, and says whether there was one."""
        self.total_mib = total_mib
        self._evict = evict
        self._held: dict[object, int] = {}
        self._queue = asyncio.Lock()
        self._changed = asyncio.Event()

    @property
    def used_mib(self) -> int:
        return sum(self._held.values())

    def check(self, mib: int) -> None:
        if mib > self.total_mib:
            raise SetupError(
                f"The sandbox asks for {mib} MiB of memory, and this host has {self.total_mib} MiB for all "
                "its VMs. Ask for less, or raise the host's memory_mib."
            )

    async def reserve(self, holder: object, mib: int) -> None:
        self.check(mib)
        async with self._queue:
            while self.used_mib + mib > self.total_mib:
                self._changed.clear()
                if not await self._evict():
                    await self._changed.wait()
            self._held[holder] = mib

    def free(self, holder: object) -> None:
        self._held.pop(holder, None)
        self.wake_waiters()

    def wake_waiters(self) -> None:
        """Have a waiting `reserve` try again. Call it when a VM becomes idle, and so can be evicted."""
        self._changed.set()
