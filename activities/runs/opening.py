"""Opens a run for a workflow: finds or creates it, pins its plan, and says how far it has got."""

from typing import Any

from perdure import logs
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.large_values import off_loop
from perdure.activities.core.runtime import PinnedRun, Runtime
from perdure.activities.runs import blocks, closing, corrections, pinning, progress
from perdure.definitions.files import holds_files
from perdure.errors import Conflict, Forbidden, InvalidInput, NotFound, SetupError
from perdure.logs import logger
from perdure.messages.inputs import ActivityInput
from perdure.messages.labels import as_pairs
from perdure.messages.positions import split_workflow_id
from perdure.messages.runs import Close, Closed, Open, Opened
from perdure.store import payloads
from perdure.store.database import StaleEpoch, WriteConflict
from perdure.store.ledger import (
    Ledger,
    debts,
    files,
    footing,
    kinds,
    labels,
    partitions,
    runs,
    search,
    starters,
)
from perdure.store.ledger.entries import RUN, Entry, NewEntry, Stream
from perdure.store.ledger.starters import Person
from perdure.values import Misfit, Stored, capture
from perdure.values.masking import masked


async def open_run(runtime: Runtime, message: Any) -> Opened:
    """Find or create the workflow's run, and return its plan and progress, or its ending if it has one."""
    request = Open.model_validate(message)
    settings = runtime.settings
    tenant = run_id = None
    try:
        tenant, run_id = split_workflow_id(request.workflow_id)
        run, run_entries = await _find_or_create(runtime, request, tenant, run_id)
        ledger = run.ledger(runtime.database)
    except (InvalidInput, NotFound, Conflict, Forbidden) as error:
        with logs.about(tenant=tenant, run=run_id):
            logger.info("The start of the workflow %r is refused: %s.", request.workflow_id, error.code)
        return Opened(closed=Closed(status="failed", message=str(error), code=error.code))
    at = ActivityInput(tenant=tenant, run=str(run.uid), epoch=run.epoch, retried_at=run.since)
    fresh = not run.opened and not run.ended
    if fresh and not await _start(runtime, run, ledger, run_entries, request.chain):
        return Opened(at=at, closed=await closing.recorded(ledger), searchable=runtime.searchable)
    if run.ended:
        return Opened(at=at, closed=await closing.recorded(ledger), searchable=runtime.searchable)
    last = run_entries.all(kinds.Driver)[-1]
    driver: Entry = last
    if last.facts.chain != request.chain:
        with logs.about(tenant=tenant, run=run_id):
            logger.info("A new workflow takes the run over.")
        [driver] = await ledger.append([NewEntry(kinds.Attached(chain=request.chain), RUN)], onto=run_entries)
    pinned = await runtime.pinned(tenant, at.run)
    opened = Opened(
        at=at.replace(driver=driver.seq),
        plan=pinned.plan,
        cancelling=run.cancelling,
        undoing=not fresh and await _waits_for_undos(ledger, run_entries),
        vm_task_queue=settings.vm_task_queue,
        vm_heartbeat_seconds=settings.vm_heartbeat_seconds,
        searchable=runtime.searchable,
        history_events=settings.history_events,
    )
    if runtime.labels_searchable:
        async with ledger.session() as connection:
            opened.labels = as_pairs(await labels.of_run(connection, run.uid))
    if (ending := debts.winding_down(run_entries)) and not run.cancelling:
        status, entry = ending.facts.status, ending.facts.entry
        opened.ending = Close(at=at, status=status, message=ending.payload, entry=entry)
    elif run.epoch and not run.cancelling:
        try:
            with logs.about(tenant=tenant, run=run_id):
                opened.ending = await corrections.validate(ActivityContext(runtime, pinned, at))
        except StaleEpoch:
            raise WriteConflict from None
    if not fresh:
        await blocks.clear(ledger)
    # A new run has no progress, unless it was lent a VM.
    if not fresh or run.head > 1:
        opened.progress = await progress.load(ledger, pinned.plan)
    return opened


async def _waits_for_undos(ledger: Ledger, run_entries: Stream) -> bool:
    owes = debts.older_asks(run_entries) or await debts.open_seqs(ledger, limit=1)
    return bool(owes or await footing.obstacle(ledger))


async def _find_or_create(
    runtime: Runtime, request: Open, tenant: str, run_id: str
) -> tuple[runs.Run, Stream]:
    """The run and its `!run` entries. Perdure's own client has created it already; Temporal's has not."""
    database = runtime.database
    given = payloads.checked(Stored(None) if request.resume else _input_of(request), "The input")
    if pipeline := runtime.app.pipelines.get(request.pipeline):
        given = masked(given, pipeline.contracts["input"].schema)
    try:
        run = await runs.find(database, tenant, run_id)
        run_entries = await run.ledger(database).stream(RUN)
        if request.resume or (
            [entry.kind for entry in run_entries] == ["created"]
            and run.pipeline == request.pipeline
            and runs.is_same_input(given, run_entries.entries[0])
        ):
            return run, run_entries
    except NotFound:
        if request.resume:
            raise
    # A memo that is no name may be the user's own, from before it had a meaning here.
    people = [Person(request.by)] if request.by and starters.is_name(request.by) else []
    queue = runtime.settings.task_queue
    run = await runs.create(database, tenant, run_id, request.pipeline, queue, given, people, request.labels)
    return run, await run.ledger(database).stream(RUN)


def _input_of(request: Open) -> Stored:
    return Stored(request.input, request.exact) if request.exact else capture(request.input)


async def _start(runtime: Runtime, run: runs.Run, ledger: Ledger, run_entries: Stream, chain: str) -> bool:
    """Pin the plan and write the input. If the start must be refused, end the run and return False."""
    pipeline = runtime.app.pipelines.get(run.pipeline)
    if run.cancelling:
        await runs.end(ledger, "cancelled", {"message": "The run was cancelled."}, None)
        return False
    try:
        if pipeline is None:
            known = ", ".join(runtime.app.pipelines)
            raise NotFound(
                f"There is no pipeline {run.pipeline!r} on the task queue {run.task_queue!r}. "
                f"It has: {known}."
            )
        try:
            given = run_entries.all(kinds.Created)[-1].value
            value = await off_loop(lambda: pipeline.contracts["input"].admit(given), given.data)
        except Misfit as error:
            raise InvalidInput(f"The input does not fit the pipeline {run.pipeline!r}: {error}.") from None
        if holds_files(pipeline.contracts["input"]):
            await files.require(runtime.database, run.tenant, value.data)
        pins = await pinning.pin(ledger, pipeline.plan, runtime.settings.master_key)
    except (NotFound, InvalidInput, SetupError) as error:
        with logs.about(tenant=run.tenant, run=run.id):
            logger.info("The start of the run is refused: %s.", error.code)
        await runs.end(ledger, "failed", {"message": str(error), "code": error.code}, None)
        return False
    rules = [
        {"id": rule.id, "text": rule.text, "agent": rule.agent} for rule in pipeline.constraints.values()
    ]
    owners = {name: partition.owner for name, partition in pipeline.plan.partitions.items()}
    facts = kinds.Started(version=pipeline.version, policy=pipeline.policy, owners=owners, chain=chain)
    started = NewEntry(facts, RUN, {"plan": pipeline.plan.pack(), "constraints": rules})
    pinned = PinnedRun(run.id, ledger, pipeline.plan, rules, inherited=0, rehearsal=False)
    ctx = ActivityContext(runtime, pinned, ActivityInput(run=str(run.uid), path="input"))
    write = ctx.write_version(partitions.NextVersion("input"), value, [], False, "!input")
    # A resident's input can quote its memory, and erasing a record would not reach the words of it here.
    if all(pipeline not in (each.pipeline, each.upkeep) for each in runtime.app.residents.values()):
        await search.index_input(ledger, value.data)
    *_, last = await ledger.append([started, write, *pins], onto=run_entries)
    runtime.heads[str(run.uid)] = last.seq
    runtime.pin(pinned)
    return True
