"""The leases that say which host may run a VM, kept in PostgreSQL."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from perdure.store import Database, vms
from perdure.vmhost import Usage, Vm


@dataclass(frozen=True)
class StoredLeases:
    """Grants and checks a VM host's leases. Each lease has a token, which changes when it is acquired."""

    database: Database

    async def acquire(self, vm: Vm, host: str) -> int:
        return await vms.acquire(self.database, vm.tenant, vm.id, host)

    async def superseded(self, held: Sequence[tuple[Vm, int]]) -> Sequence[Vm]:
        """The VMs among `held` whose token is no longer the current one."""
        by_tenant: dict[str, list[str]] = defaultdict(list)
        for vm, _ in held:
            by_tenant[vm.tenant].append(vm.id)
        tokens = {tenant: await vms.tokens(self.database, tenant, ids) for tenant, ids in by_tenant.items()}
        return [vm for vm, token in held if tokens[vm.tenant].get(vm.id) != token]

    async def report(self, vm: Vm, token: int, usage: Usage) -> None:
        figures = (usage.local_bytes, usage.stored_bytes, usage.running_seconds)
        await vms.report(self.database, vm.tenant, vm.id, token, usage.tier, *figures)
