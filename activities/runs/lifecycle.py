"""Opening a run for a workflow, and closing it."""

from typing import Any

from perdure.activities.core import faults
from perdure.activities.core.context import ActivityContext, Answer
from perdure.activities.core.large_values import off_loop
from perdure.activities.core.runtime import PinnedRun, Runtime
from perdure.activities.runs import corrections, progress
from perdure.errors import Conflict, Forbidden, InvalidInput, NotFound
from perdure.messages.calls import INLINE_BYTES, ActivityInput, Close, Closed, Open, Opened, Outcome
from perdure.messages.positions import split_workflow_id
from perdure.store import payloads
from perdure.store.database import StaleEpoch, WriteConflict
from perdure.store.ledger import Ledger, debts, effects, footing, partitions, runs
from perdure.store.ledger.entries import RUN, Entry, NewEntry, Stream
from perdure.values import Misfit, Stored, capture
from perdure.values.masking import masked


async def open_run(runtime: Runtime, message: Any) -> Opened:
    request = Open.model_validate(message)
    settings = runtime.settings
    try:
        tenant, run_id = split_workflow_id(request.workflow_id)
        run, run_entries = await _find_or_create(runtime, request, tenant, run_id)
        ledger = run.ledger(runtime.database)
    except (InvalidInput, NotFound, Conflict, Forbidden) as error:
        return Opened(closed=Closed(status="failed", message=str(error), code=error.code))
    ref = ActivityInput(tenant=tenant, run=str(run.uid), epoch=run.epoch, since=run.since)
    fresh = not run.opened and not run.ended
    if fresh and not await _start(runtime, run, ledger, run_entries, request.chain):
        return Opened(ref=ref, closed=await _recorded(ledger), searchable=runtime.searchable)
    if run.ended:
        return Opened(ref=ref, closed=await _recorded(ledger), searchable=runtime.searchable)
    driver = run_entries.all("started", "attached")[-1]
    if driver.facts["chain"] != request.chain:
        [driver] = await ledger.append(
            [NewEntry("attached", RUN, {"chain": request.chain})], onto=run_entries
        )
    pinned = await runtime.pinned(tenant, ref.run)
    opened = Opened(
        ref=ref.replace(driver=driver.seq),
        plan=pinned.plan,
        cancelling=run.cancelling,
        undoing=not fresh and await _waits_for_undos(ledger, run_entries),
        vm_task_queue=settings.vm_task_queue,
        vm_heartbeat_seconds=settings.vm_heartbeat_seconds,
        searchable=runtime.searchable,
        history_events=settings.history_events,
    )
    if (ending := debts.winding_down(run_entries)) and not run.cancelling:
        status, entry = ending.facts["status"], ending.facts["entry"]
        opened.ending = Close(ref=ref, status=status, message=ending.payload, entry=entry)
    elif run.epoch and not run.cancelling:
        try:
            opened.ending = await corrections.validate(ActivityContext(runtime, pinned, ref))
        except StaleEpoch:
            raise WriteConflict from None
    if not fresh:
        await _clear_blocks(ledger)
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
    run = await runs.create(database, tenant, run_id, request.pipeline, runtime.settings.task_queue, given)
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
            given = run_entries.all("created")[-1].value
            value = await off_loop(lambda: pipeline.contracts["input"].admit(given), given.data)
        except Misfit as error:
            raise InvalidInput(f"The input does not fit the pipeline {run.pipeline!r}: {error}.") from None
    except (NotFound, InvalidInput) as error:
        await runs.end(ledger, "failed", {"message": str(error), "code": error.code}, None)
        return False
    rules = [
        {"id": rule.id, "text": rule.text, "agent": rule.agent} for rule in pipeline.constraints.values()
    ]
    owners = {name: partition.owner for name, partition in pipeline.plan.partitions.items()}
    facts = {"version": pipeline.version, "policy": pipeline.policy, "owners": owners, "chain": chain}
    started = NewEntry("started", RUN, facts, {"plan": pipeline.plan.pack(), "constraints": rules})
    pinned = PinnedRun(run.id, ledger, pipeline.plan, rules, inherited=0, dry=False)
    ctx = ActivityContext(runtime, pinned, ActivityInput(run=str(run.uid), path="input"))
    write = ctx.write_to({"partition": "input", "version": 1, "prior": None}, value, [], False, "!input")
    *_, last = await ledger.append([started, write], onto=run_entries)
    runtime.heads.put(str(run.uid), last.seq)
    runtime.pin(pinned)
    return True


async def _clear_blocks(ledger: Ledger) -> None:
    """A new execution finds out for itself what is still blocked."""
    blocks = [e for e in await runs.waits(ledger) if e.kind == "blocked" and effects.UNDO not in e.position]
    if blocks:
        await ledger.append([entry.follow("continued") for entry in blocks])


async def note(ctx: ActivityContext) -> Outcome:
    kind = "blocked" if ctx.ref.text else "continued"
    await ctx.commit([ctx.new_entry(kind, payload=ctx.ref.text or ..., position=f"!blocked:{ctx.position}")])
    return Outcome()


async def close_run(runtime: Runtime, message: Any) -> Closed:
    request = Close.model_validate(message)
    ref = request.ref
    try:
        pinned = await runtime.pinned(ref.tenant, ref.run)
        outcome = await _outcome(ActivityContext(runtime, pinned, ref), request)
        faults.reach("before_close", ref)
        await runs.end(pinned.ledger, request.status, outcome, ref.epoch)
    except (StaleEpoch, NotFound):
        # Closed by an earlier attempt, or rolled back, cancelled or undone meanwhile: opening it tells which.
        return Closed(status="failed", reopened=True)
    return _closed(request.status, outcome.data)


def _migrated(ctx: ActivityContext, write: Entry) -> Stored:
    """A result that this code can't lift is given as it was stored: the run is over either way."""
    try:
        return ctx.value(write)
    except Answer:
        return write.value


async def _outcome(ctx: ActivityContext, request: Close) -> Stored:
    pinned = ctx.run
    if request.status == "completed":
        output = pinned.plan.output
        writes = await partitions.current(pinned.ledger, [output] if output else [])
        result = next((_migrated(ctx, write) for write in writes.values()), Stored(None))
        return Stored({"result": result.data}, result.without_notes().exact)
    outcome: dict[str, Any] = {"message": request.message}
    for entry in await pinned.ledger.numbered([request.entry]) if request.entry else ():
        if entry.kind == "decision":
            outcome["detail"] = f"By {entry.payload['by']}. {entry.payload['reason']}".strip()
        elif entry.payload:
            outcome["detail"] = str(entry.payload)
    return Stored(outcome)


async def _recorded(ledger: Ledger) -> Closed:
    ended = (await ledger.stream(RUN)).all("ended")[-1]
    return _closed(ended.facts["status"], ended.payload)


def _closed(status: Any, outcome: dict[str, Any]) -> Closed:
    result = outcome.get("result")
    if (size := len(payloads.encode(result))) > INLINE_BYTES:
        result = {"$perdure": f"The result has {size} bytes. `perdure show` prints it."}
    message = outcome.get("message", "") + (" `perdure show` has the details." if "detail" in outcome else "")
    return Closed(status=status, result=result, message=message, code=outcome.get("code"))
