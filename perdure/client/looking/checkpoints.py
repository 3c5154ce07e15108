"""Finds a VM's checkpoints in its run's ledger."""

from perdure.client.looking.records import VmCheckpoint
from perdure.errors import InvalidInput, NotFound
from perdure.store.ledger import Ledger, kinds, runs
from perdure.store.ledger.entries import Entry, of_kind

Saved = Entry[kinds.VmState]


async def listed(ledger: Ledger, sandbox: str | None) -> list[VmCheckpoint]:
    """List the checkpoints of one VM, or of all the run's, that have not been rolled back."""
    found: list[tuple[Saved, int]] = []
    for name in await _names(ledger, sandbox):
        found += await _history(ledger, name)
    intents = {each.seq: each for each in await ledger.numbered([intent for _, intent in found if intent])}
    return [
        VmCheckpoint(
            seq=entry.seq,
            at=entry.at,
            sandbox=entry.facts.sandbox,
            after=_cause(entry, intents.get(intent)),
            workspace=entry.facts.workspace,
        )
        for entry, intent in sorted(found, key=lambda pair: pair[0].seq)
    ]


async def up_to(ledger: Ledger, sandbox: str | None, at: int | None) -> list[Saved]:
    """Return a VM's checkpoints up to the entry `at`, rolled back or not. There is at least one."""
    if at is not None:
        head = (await runs.current(ledger)).head
        if not 0 < at <= head:
            raise InvalidInput(f"There is no entry {at}: the ledger goes from 1 to {head}.")
        named = of_kind(await ledger.numbered([at], bodies=False), kinds.VmState)
        sandbox = sandbox or next((entry.facts.sandbox for entry in named), None)
        ledger = await ledger.history_of(at)
    names = await _names(ledger, sandbox)
    if len(names) > 1:
        raise InvalidInput(f"The run has several VMs. Name one of these sandboxes: {', '.join(names)}.")
    if not names:
        raise NotFound("The run has started no VM.")
    found = [entry for entry, _ in await _history(ledger, names[0]) if at is None or entry.seq <= at]
    if not found:
        raise NotFound(f"The VM {names[0]} has no checkpoint {'yet' if at is None else f'by entry {at}'}.")
    return found


def before_last(history: list[Saved]) -> int:
    """Return the entry of the checkpoint before the last, or 0. Parking that changed no file is no step."""
    *earlier, last = history
    while earlier and last.kind == "parked" and earlier[-1].facts.workspace == last.facts.workspace:
        last = earlier.pop()
    return earlier[-1].seq if earlier else 0


async def _names(ledger: Ledger, sandbox: str | None) -> list[str]:
    names = sorted(entry.facts.sandbox for entry in await ledger.machines())
    if sandbox is not None and sandbox not in names:
        raise NotFound(f"The run has no VM {sandbox[:100]!r}. It has: {', '.join(names) or 'none'}.")
    return names if sandbox is None else [sandbox]


async def _history(ledger: Ledger, sandbox: str) -> list[tuple[Saved, int]]:
    """Return each entry that names a new snapshot, with the intent of the command before it, or 0."""
    found, snapshot, intent = [], None, 0
    for entry in of_kind(await ledger.about(f"vm:{sandbox}", bodies=False), kinds.VmState):
        if entry.facts.snapshot not in (None, snapshot):
            found.append((entry, intent))
        snapshot = entry.facts.snapshot
        intent = entry.facts.intent if isinstance(entry.facts, kinds.CommandCompletion) else 0
    return found


def _cause(entry: Saved, intent: Entry | None) -> str:
    if intent:
        given = intent.payload if isinstance(intent.payload, dict) else {}
        return f"{intent.subject} {given.get('command') or given.get('path') or ''}".strip()[:200]
    if entry.facts.job:
        return f"part of a command of {entry.step}"
    if isinstance(entry.facts, kinds.Parked):
        return "a live shell" if entry.facts.look else "parking"
    return f"the step {entry.step}"
