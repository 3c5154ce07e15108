"""Leases say which host owns a VM. A host is given their store; the default works within one process."""

import time
from collections.abc import Sequence
from typing import Protocol

from perdure.vmhost.values import Usage, Vm


class Leases(Protocol):
    async def acquire(self, vm: Vm, host: str) -> int:
        """Make `host` the owner, and return a token that supersedes every earlier one for this VM."""

    async def superseded(self, held: Sequence[tuple[Vm, int]]) -> Sequence[Vm]:
        """Return the VMs whose token is no longer the newest. Asked before each call, and on a timer."""

    async def report(self, vm: Vm, token: int, usage: Usage) -> None:
        """Record a VM's tier and use. A superseded token must not change the tier."""


class LocalLeases:
    def __init__(self) -> None:
        self.tokens: dict[tuple[str, str], int] = {}
        self.usage: dict[tuple[str, str], Usage] = {}

    async def acquire(self, vm: Vm, host: str) -> int:
        # The clock keeps tokens rising over a restart.
        token = max(time.time_ns(), self.tokens.get((vm.tenant, vm.id), 0) + 1)
        self.tokens[vm.tenant, vm.id] = token
        return token

    async def superseded(self, held: Sequence[tuple[Vm, int]]) -> Sequence[Vm]:
        return [vm for vm, token in held if self.tokens.get((vm.tenant, vm.id), token) != token]

    async def report(self, vm: Vm, token: int, usage: Usage) -> None:
        if not await self.superseded([(vm, token)]):
            self.usage[vm.tenant, vm.id] = usage
