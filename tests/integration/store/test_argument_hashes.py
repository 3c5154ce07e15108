"""A worker's memory of an agent's effects is bounded, and forgets no effect when it is full."""

from perdure.store import Database
from perdure.store.ledger import effects, kinds, runs
from perdure.store.ledger.entries import NewEntry
from perdure.values import Stored


async def test_past_its_cap_every_call_is_looked_up(harness, monkeypatch):
    monkeypatch.setattr(effects, "MOST_HASHES", 3)
    database = await Database.connect(harness.env["PERDURE_DATABASE_URL"], 2)
    ledger = (await runs.create(database, harness.unique("acme"), "run", "p", "queue", None)).ledger(database)
    hashes, answers = effects.ArgumentHashes(), []
    for cents in range(5):
        intent = kinds.Intent(tool="pay", effect="once", key=f"key-{cents}")
        [entry] = await ledger.append(
            [NewEntry(intent, f"clerk:{cents}.0", {"cents": cents}, "clerk", topic="effect")]
        )
        await hashes.extend(ledger, "clerk", entry.seq)
        assert all(hashes.may_have(ledger, Stored({"cents": paid})) for paid in range(cents + 1))
        answers.append(hashes.may_have(ledger, Stored({"cents": 99})))
    await database.close()
    assert answers == [False, False, False, True, True]
