"""Audits one run, or all of a tenant's."""

from collections.abc import AsyncIterator
from datetime import datetime

from pydantic import BaseModel

from perdure.store import Database, restores
from perdure.store.audit.walk import faults_of
from perdure.store.ledger import runs

# An audit stops here, so that a ledger which is wrong throughout can't fill the memory.
MAX_FAULTS = 1000
_RUNS_AT_ONCE = 200


class AuditFault(BaseModel):
    """A place where a ledger breaks a guarantee.

    `rule` is gapless, effect, approval, consent, conflict or debt. `seq` is the entry at fault.
    """

    run: str
    seq: int
    rule: str
    message: str


class AuditGap(BaseModel):
    """Something that the audit can't know, because the database was restored to the moment `known_until`.

    `kind` is run, calls, undos or snapshot.
    """

    run: str
    kind: str
    known_until: datetime
    message: str


class Audit(BaseModel):
    """The result of an audit. If `faults` is empty, every ledger that was read keeps the guarantees."""

    runs: int = 0
    entries: int = 0
    faults: list[AuditFault] = []
    # The audit stopped at the limit of 1,000 faults, and there may be more.
    truncated: bool = False
    # The first 1,000 gaps that `perdure reconcile` has found.
    unknown: list[AuditGap] = []


async def audit(database: Database, tenant: str, run_id: str | None) -> Audit:
    """Audit the run `run_id`, or all of the tenant's runs if that is None."""
    gaps = await restores.gaps(database, tenant, run_id, MAX_FAULTS)
    report = Audit(
        unknown=[AuditGap(**vars(gap), run=gap.run_id, message=restores.WHY[gap.kind]) for gap in gaps]
    )
    if run_id is not None and any(gap.kind == "run" for gap in gaps):
        return report
    async for run in _runs(database, tenant, run_id):
        report.runs += 1
        report.entries += run.head
        async for fault in faults_of(database, run):
            if len(report.faults) == MAX_FAULTS:
                report.truncated = True
                return report
            report.faults.append(AuditFault(run=run.id, **vars(fault)))
    return report


async def _runs(database: Database, tenant: str, run_id: str | None) -> AsyncIterator[runs.Run]:
    if run_id is not None:
        yield await runs.find(database, tenant, run_id)
        return
    before = None
    while page := await runs.page(database, tenant, None, None, before, _RUNS_AT_ONCE):
        for run in page:
            yield run
        before = page[-1].number
