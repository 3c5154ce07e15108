"""Records which memories a model was shown, and wakes the runs that a change to memory concerns."""

from collections.abc import Collection, Iterable

from perdure import logs
from perdure.activities.core import waking
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.runtime import Runtime
from perdure.errors import Unavailable
from perdure.logs import logger
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import NewEntry
from perdure.store.memory import memories, memory_revision
from perdure.store.memory.memories import Record


def showing(ctx: ActivityContext, records: Iterable[Record], words_only: str = "") -> list[NewEntry]:
    """The entry that must be committed with any payload that holds these records' lines."""
    ids = list(dict.fromkeys(record.id for record in records))
    facts = kinds.Recalled(memories=ids, words_only=words_only)
    return [ctx.new_entry(facts, topic=memories.TOPIC)] if ids or words_only else []


async def alert(runtime: Runtime, tenant: str, withdrawn: Collection[str]) -> None:
    """Have the runs that were shown these withdrawn records rebuild their contexts, and wake them.

    A failed wake-up is only logged, since an approval is checked against memory again when it is used.
    """
    for run in await memory_revision.alert(runtime.database, tenant, withdrawn):
        try:
            await waking.run(runtime, tenant, run.id)
        except Unavailable as error:
            with logs.about(tenant=tenant, run=run.id):
                logger.warning("The run %r was not told of a change to memory. %s", run.id, error)
