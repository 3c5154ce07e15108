"""The ledger of a run that has just started, for tests that write entries themselves."""

import pytest

from perdure.store.ledger import kinds, runs
from perdure.store.ledger.entries import RUN, NewEntry


@pytest.fixture
async def ledger(harness, database):
    run = await runs.create(database, harness.unique("acme"), "run", "p", "queue", {"secret": 1})
    ledger = run.ledger(database)
    await ledger.append(
        [NewEntry(kinds.Started(version="1", policy="1", owners={"order": "order"}, chain=""), RUN)]
    )
    return ledger
