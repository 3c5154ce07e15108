"""Records which memories a model was shown, and wakes the runs and residents that a change concerns."""

import contextlib
from collections.abc import Collection, Iterable
from functools import partial

from temporalio.service import RPCError

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.runtime import Runtime
from perdure.errors import Unavailable
from perdure.messages.calls import WORKFLOW_TASK_TIMEOUT
from perdure.messages.positions import workflow_id
from perdure.messages.residents import RESIDENT_WORKFLOW, resident_workflow_id
from perdure.messages.signals import WAKE
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import NewEntry
from perdure.store.memory import memories, memory_revision
from perdure.store.memory.memories import Record


def showing(ctx: ActivityContext, records: Iterable[Record], words_only: str = "") -> list[NewEntry]:
    """The entry that must be committed with any payload that holds these records' lines."""
    ids = list(dict.fromkeys(record.id for record in records))
    facts = kinds.Recalled(memories=ids, words_only=words_only)
    return [ctx.new_entry(facts, topic=memories.TOPIC)] if ids or words_only else []


async def alert(runtime: Runtime, tenant: str, fallen: Collection[str]) -> None:
    """Only for promptness: an approval is checked against memory again when it is used."""
    for run in await memory_revision.alert(runtime.database, tenant, fallen):
        with contextlib.suppress(RPCError):
            await runtime.temporal.get_workflow_handle(workflow_id(tenant, run.id)).signal(WAKE)


async def rouse(runtime: Runtime, tenant: str, resident: str) -> None:
    """Wake a resident. If Temporal is away, that is tried again in the background."""
    wake = partial(wake_resident, runtime, tenant, resident)
    try:
        await wake()
    except Unavailable:
        runtime.keep_running(f"wake the resident {resident}", wake)


async def wake_resident(runtime: Runtime, tenant: str, resident: str) -> None:
    """Have a resident look at its queue and its triggers. One whose workflow was lost gets a new one."""
    try:
        await runtime.temporal.start_workflow(
            RESIDENT_WORKFLOW,
            id=resident_workflow_id(tenant, resident),
            task_queue=runtime.settings.task_queue,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            start_signal=WAKE,
        )
    except RPCError as error:
        raise Unavailable(f"Temporal did not take the signal: {error.message}") from None
