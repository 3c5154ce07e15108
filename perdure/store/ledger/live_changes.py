"""Changes that a person makes to a run's own VM, in a live shell."""

from typing import Any

from perdure.errors import Conflict
from perdure.store.ledger import Ledger, kinds, runs
from perdure.store.ledger.entries import Entry, NewEntry, of_kind


async def require_safe(ledger: Ledger, checkpoint: Entry[kinds.VmState]) -> Entry[kinds.Parked]:
    """Return the VM's last entry, if it is parked at this checkpoint between commands. Else raise."""
    run, name = await runs.current(ledger), checkpoint.facts.sandbox
    if run.ended or run.cancelling:
        raise Conflict(f"The run is {'being cancelled' if run.cancelling else run.status}.")
    last = of_kind(await ledger.latest(f"vm:{name}", bodies=False), kinds.VmState)
    if not last or last[0].facts.snapshot != checkpoint.facts.snapshot:
        raise Conflict(f"Entry {checkpoint.seq} is not the latest checkpoint of the VM {name}.")
    if isinstance(last[0].facts, kinds.Released):
        raise Conflict(f"The run has finished with the VM {name}.")
    if last[0].facts.job:
        raise Conflict(f"The VM {name} is in the middle of a command.")
    if not isinstance(last[0].facts, kinds.Parked):
        raise Conflict(f"The VM {name} is in use. Only a parked VM can be changed.")
    if last[0].facts.vm:
        raise Conflict(f"The VM {name} belongs to a resident, and is only lent to the run.")
    return last[0].expect(kinds.Parked)


async def record(
    ledger: Ledger,
    look: Entry[kinds.Look],
    base: Entry[kinds.VmState],
    snapshot: str,
    workspace: str,
    changes: dict[str, Any] | None,
) -> Entry:
    """Make a snapshot the VM's checkpoint. Raises `Conflict` if the run has moved on since the look began."""
    async with ledger.locked() as ledger:
        last = await require_safe(ledger, base)
        if last.seq > look.seq:
            raise Conflict(f"The run has used the VM {last.facts.sandbox} meanwhile.")
        if (await runs.current(ledger)).epoch != look.epoch:
            raise Conflict("The run was rolled back meanwhile.")
        facts = last.facts.extend(
            kinds.Parked, snapshot=snapshot, workspace=workspace, seconds=None, look=look.seq
        )
        [entry] = await ledger.append(
            [NewEntry(facts, f"{facts.sandbox}@vm", changes or ..., topic=last.topic)]
        )
    return entry


async def edited(ledger: Ledger, sandbox: str, after: int) -> bool:
    """Whether a person has changed the content of a VM's /workspace since the entry `after`."""
    topic = f"vm:{sandbox}"
    for each in await ledger.select("topic = $2 AND seq > $3 AND facts ? 'look'", topic, after, bodies=False):
        tail = "ORDER BY topic DESC, seq DESC LIMIT 1"
        [before] = await ledger.select("topic = $2 AND seq < $3", topic, each.seq, bodies=False, tail=tail)
        if before.expect(kinds.VmState).facts.workspace != each.expect(kinds.Parked).facts.workspace:
            return True
    return False
