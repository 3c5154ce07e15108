"""The memory records that a run's models were shown."""

from collections.abc import Collection

from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import of_kind
from perdure.store.memory import memories
from perdure.store.memory.memories import Record


async def of_steps(ledger: Ledger, steps: Collection[str] | None = None) -> list[Record]:
    """Return the current state of the records that these steps, or all steps, were shown, unless erased."""
    entries = of_kind(await ledger.about(memories.TOPIC, bodies=False), kinds.Recalled)
    ids = {id for entry in entries if steps is None or entry.step in steps for id in entry.facts.memories}
    if not ids:
        return []
    async with ledger.session() as connection:
        return [each for each in await memories.by_ids(connection, ids) if each.status != "erased"]


async def with_successors(ledger: Ledger, records: list[Record]) -> list[Record]:
    """Return these records and those that replaced them. An approval must notice a change to either."""
    found = {each.id: each for each in records}
    while wanted := {each.successor for each in found.values() if each.successor} - found.keys():
        async with ledger.session() as connection:
            found |= {each.id: each for each in await memories.by_ids(connection, wanted)}
    return list(found.values())
