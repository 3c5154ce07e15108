"""Walks one run's ledger. Memory does not grow with the ledger: each page looks up what it needs."""

from collections.abc import AsyncIterator, Iterator

from perdure.store.audit import approvals, calls
from perdure.store.audit.faults import Fault
from perdure.store.database import Database
from perdure.store.ledger import Ledger, effects, runs
from perdure.store.ledger.entries import RUN, Entry

_PAGE = 1000


async def faults_of(database: Database, run: runs.Run) -> AsyncIterator[Fault]:
    """Yield the faults in a run's entries up to `run.head`. The run may be under way, or erased."""
    ledger = Ledger(database, run.tenant, run.uid, run.key or effects.NO_KEY)
    started = await ledger.select("position = $2 AND kind = 'started'", RUN)
    passed = approvals.PassedApprovals(started[0].payload if started else None)
    after = 0
    while after < run.head:
        # Read each page from one snapshot, or a run that moves on meanwhile could seem to contradict itself.
        async with ledger.snapshot() as view:
            page = [entry for entry in await view.page(after, _PAGE, bodies=False) if entry.seq <= run.head]
            # What a fork has inherited is audited in the run that made it.
            own = [entry for entry in page if entry.seq > run.inherited]
            found = [*_gaps(page, after, run.head), *passed.follow(page, run.inherited)]
            found += await approvals.faults(view, own)
            found += await calls.faults(view, own)
        for fault in sorted(found, key=lambda fault: fault.seq):
            yield fault
        after = page[-1].seq if page else run.head


def _gaps(page: list[Entry], after: int, head: int) -> Iterator[Fault]:
    for seq in [entry.seq for entry in page] or [head + 1]:
        if seq != after + 1:
            missing = f"Entry {seq - 1} is" if seq == after + 2 else f"Entries {after + 1} to {seq - 1} are"
            yield Fault(after + 1, "gapless", f"{missing} missing.")
        after = seq
