"""`Commitments`: what a resident has promised to do. Each is a memory record with a trigger."""

from dataclasses import replace
from datetime import datetime
from functools import cache

from perdure.activities.calls.builtin_tool import BuiltinTool, builtin
from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core import waking
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.extensions import Extension
from perdure.activities.core.stops import Handled, code_does_not_fit
from perdure.activities.memory import notifying, provenance, toolset
from perdure.activities.memory.provenance import MemoryWriter
from perdure.activities.memory.toolset import Text
from perdure.context.rebuild import Material
from perdure.errors import ToolError
from perdure.messages.residents import EventName, declared_name
from perdure.store.ledger import kinds, runs
from perdure.store.ledger.entries import NewEntry
from perdure.store.memory import memories
from perdure.store.memory.memories import Editor
from perdure.store.residents import ResidentRow, Trigger

MAX_COMMITMENTS = 1000
_LISTED = 20
_LAST_YEAR = 9000


class CommitmentTools(Extension):
    def tools(self, ctx: ActivityContext) -> list[BuiltinTool]:
        return _tools()

    async def brief(self, ctx: ActivityContext, material: Material, room: int) -> list[NewEntry]:
        name = (await provenance.memory_context(ctx)).resident
        async with ctx.ledger.session() as connection:
            row = await ResidentRow.find(connection, name) if name else None
            ids = [each.id for each in await row.triggers() if not each.schedule] if row else []
            records = await memories.by_ids(connection, ids[:_LISTED])
        guide = (
            f"You have {len(ids)} open commitments. You will be woken for each, so do nothing about them now."
        )
        soonest = sorted(records, key=lambda record: ids.index(record.id))
        return notifying.showing(ctx, toolset.fit(material, soonest, room // 16, guide))


@cache
def _tools() -> list[BuiltinTool]:
    return [builtin(remind), builtin(cancel_reminder)]


async def remind(
    call: RequestedCall, text: Text, at: datetime | None = None, event: EventName | None = None
) -> Handled:
    """Commit to something: you will be woken with `text` as your task, at a time or on the next such event.

    Give either `at` or `event`. A time with no offset is the user's local time.
    """
    ctx = call.ctx
    writer = await MemoryWriter.of(call)
    name = writer.memory_context.resident
    if name is None:
        raise ToolError("Only a resident can keep a commitment, and this run is no resident's task.")
    if (at is None) == (event is None) or (at and not 1 < at.year < _LAST_YEAR):
        raise ToolError("Give either `at`, with a real date, or `event`.")
    if (resident := ctx.runtime.app.residents.get(declared_name(name))) is None:
        raise code_does_not_fit(f"This worker's app has no resident {declared_name(name)!r}.")
    at = at and at.replace(tzinfo=at.tzinfo or resident.zone)
    when = (
        f"at {at.astimezone(resident.zone).isoformat(timespec='seconds')}" if at else f"on the event {event}"
    )
    new = await writer.propose("commitment", text, None, [])
    # Measured from the task's start, so that "in a minute" still holds after an outage.
    began = (await runs.current(ctx.ledger)).created_at
    if at and at < began:
        raise ToolError(
            f"That time is past. This task began at {began.astimezone(resident.zone).isoformat()}."
        )
    if ctx.run.rehearsal:
        return await call.complete(toolset.REHEARSAL, outcome="simulated")
    async with ctx.ledger.locked() as ledger, ledger.session() as connection:
        row = await ResidentRow.lock(connection, name)
        assert row
        editor = await Editor.open(connection, ctx.name)
        triggers = await row.triggers()
        alike = [each.id for each in triggers if (each.due_at, each.event) == (at, event)]
        record = next((each for each in await memories.by_ids(connection, alike) if each.text == text), None)
        if record is None:
            if len(triggers) >= MAX_COMMITMENTS:
                raise ToolError(f"You have {MAX_COMMITMENTS} open commitments. Cancel one first.")
            record = await editor.insert(replace(new, subject=when))
            await row.set_trigger(Trigger(record.id, None, at, event))
        entries = [ctx.new_entry(kinds.Remembered(memory=record.id, verdict="written"))]
        outcome = await call.complete(f"You will be woken {when} ({record.id}).", entries, ledger=ledger)
    if ctx.retried_at or ctx.run.inherited:
        # A task that is retried or forked runs without the resident, which may be asleep.
        await waking.resident_soon(ctx.runtime, row.tenant, name)
    return outcome


async def cancel_reminder(call: RequestedCall, id: str) -> Handled:
    """Drop one of your open commitments."""
    return await toolset.withdraw(call, await MemoryWriter.of(call), id, "Cancelled.")
