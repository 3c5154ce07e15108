"""A handle on a tenant's memory: reading it, correcting it, rolling it back and erasing it."""

import contextlib
import getpass
from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime
from typing import Literal, get_args

from perdure.client import erasing
from perdure.client.checking import check_page
from perdure.client.link import Link
from perdure.client.memory_records import (
    MemoryAudit,
    MemoryChange,
    MemoryErasure,
    MemoryRecord,
    MemoryUse,
    Revision,
    RunEffect,
)
from perdure.client.temporal import ignoring_missing_workflow, reaching
from perdure.definitions.memory import MAX_RECALL, SCOPE_FORM, is_scope
from perdure.errors import Conflict, InvalidInput, NotFound, Unavailable
from perdure.logs import about, logger
from perdure.messages.positions import workflow_id
from perdure.messages.residents import resident_workflow_id
from perdure.messages.signals import WAKE
from perdure.store import residents
from perdure.store.database import Connection, Erased
from perdure.store.ledger import requests
from perdure.store.memory import forgetting, memories, memory_revision, memory_search
from perdure.store.memory.memories import Authority, Editor, Proposal, Record, Tier, rank
from perdure.store.tenants import erasures


def _check_text(text: str, what: str, most: int) -> str:
    if not isinstance(text, str) or not text.strip() or len(text) > most:
        raise InvalidInput(f"{what} must be 1 to {most} characters of text.")
    return text


def _check_name(text: str, what: str) -> str:
    if not _check_text(text, what, 300).isprintable():
        raise InvalidInput(f"{what} must be printable.")
    return text


def _check_choice(value: str | None, choices: Collection[str], what: str) -> None:
    if value is not None and value not in choices:
        raise InvalidInput(f"There is no {what} {str(value)[:50]!a}. Use one of: {', '.join(choices)}.")


def _check_times(*times: datetime | None) -> None:
    if any(each is not None and (not isinstance(each, datetime) or not each.tzinfo) for each in times):
        raise InvalidInput("A time needs its zone, as in 2030-01-31T09:00:00+01:00.")


class MemoryHandle:
    """Reads and changes the memory records of one scope and of the scopes below it.

    Get one from `Client.memory` or `ResidentHandle.memory`. Wherever a method takes `by`, that names who
    acts, and defaults to the user who runs the process.
    """

    def __init__(self, link: Link, tenant: str, scope: str) -> None:
        if not is_scope(scope):
            raise InvalidInput(f"A scope is {SCOPE_FORM}, not {str(scope)[:100]!a}.")
        self._link, self._database = link, link.database
        self.tenant, self.scope = tenant, scope

    async def records(
        self,
        *,
        tier: str | None = None,
        status: str | None = "active",
        before: int | None = None,
        limit: int = 100,
    ) -> list[MemoryRecord]:
        """List records, newest first. For the next page, pass the last one's `number` as `before`.

        Only active records are listed, unless you pass another `status`, or None for all.
        """
        _check_choice(tier, get_args(Tier), "tier")
        _check_choice(status, memories.STATUSES, "status")
        check_page(limit, before)
        async with self._database.session(self.tenant) as connection:
            found = await memories.page(connection, self.scope, tier, status, before, limit)
            return await _as_client_records(connection, found)

    async def search(self, text: str, limit: int = 8) -> list[MemoryRecord]:
        """Search by words as an agent in this scope would, and return the best matches first.

        Like an agent, it sees this scope and the scopes above it.
        """
        check_page(limit, most=MAX_RECALL)
        async with self._database.session(self.tenant) as connection:
            return await _as_client_records(
                connection, await memory_search.by_words(connection, self.scope, text, limit)
            )

    async def add(
        self,
        text: str,
        *,
        subject: str | None = None,
        tier: Literal["semantic", "procedural"] = "semantic",
        authority: Authority = "user",
        based_on: Sequence[str] = (),
        source: str | None = None,
        valid_from: datetime | None = None,
        valid_until: datetime | None = None,
        by: str | None = None,
    ) -> MemoryRecord:
        """Write a record. Raises `Conflict` if another on its subject differs: `revise` that one instead.

        The record goes stale when one in `based_on` is withdrawn, or when you report its `source` as
        `changed`.
        """
        _check_text(text, "A record", memories.MAX_TEXT)
        _check_choice(tier, ("semantic", "procedural"), "writable tier")
        _check_choice(authority, memories.AUTHORITIES, "authority")
        _check_times(valid_from, valid_until)
        if subject is not None:
            subject = memories.as_subject(_check_text(subject, "A subject", memories.MAX_SUBJECT)) or None
        watches = {memory_revision.source_watch(_check_name(source, "A source")): ""} if source else {}
        async with self._editing(by) as editor:
            if valid_until and valid_until <= max(valid_from or editor.now, editor.now):
                raise InvalidInput("valid_until must be in the future, and after valid_from.")
            sources = [await memories.find(editor.connection, id) for id in based_on]
            for each in sources:
                if each.status not in memories.SOUND:
                    raise Conflict(f"Nothing can rest on {each.id}, which is {each.status}.")
            weakest = min([authority, *(each.authority for each in sources)], key=rank)
            new = Proposal(
                self.scope, tier, weakest, text, subject, sources, None, watches, valid_from, valid_until
            )
            verdict = await memory_revision.propose(editor, new, replace=False)
            if verdict.held and verdict.outcome != "written":
                raise Conflict(f"That contradicts {verdict.held.line()} Revise that record instead.")
            [record] = await _as_client_records(editor.connection, [verdict.record])
        await self._alert_runs(editor.withdrawn)
        return record

    async def revise(self, id: str, text: str, *, by: str | None = None) -> Revision:
        """Replace a record with one that has this text and the authority `user`.

        This also settles a record that is disputed or stale.
        """
        _check_text(text, "A record", memories.MAX_TEXT)
        async with self._editing(by) as editor:
            old = await self._find(editor.connection, id)
            if old.tier == "commitment" or old.status in ("erased", "superseded"):
                instead = f" Revise {old.successor} instead." if old.status == "superseded" else ""
                raise Conflict(f"The {old.status} {old.tier} record {id} can't be revised.{instead}")
            held = await memories.held(editor.connection, old.scope, old.subject) if old.subject else []
            replaced = {each.id: each for each in [old, *held] if each.scope == old.scope}
            until = old.valid_until if old.valid_until and old.valid_until > editor.now else None
            new = Proposal(old.scope, old.tier, "user", text, old.subject, valid_until=until)
            record = await memory_revision.supersede(editor, replaced.values(), new)
        return await self._report(editor, [record.id])

    async def retract(self, id: str, *, by: str | None = None) -> Revision:
        """Take a record out of use. It is still stored, so a rollback can bring it back."""
        async with self._editing(by) as editor:
            record = await self._find(editor.connection, id)
            if record.status in ("erased", "retracted", "superseded", "done"):
                raise Conflict(f"The record {id} is {record.status} already.")
            await editor.withdraw([id], "retracted", "withdrawn")
        return await self._report(editor, [])

    async def changed(self, source: str, *, by: str | None = None) -> Revision:
        """Mark stale all of the tenant's records that came from a source, or from a tool of that name."""
        watch = memory_revision.source_watch(_check_name(source, "A source"))
        async with self._editing(by) as editor:
            await memory_revision.outdate(editor, [watch], {}, "its source has changed")
        return await self._report(editor, [])

    async def rollback(self, to: datetime, *, by: str | None = None) -> Revision:
        """Give each record the status that it had at the time `to`, and retract those written since.

        Erased records stay erased. A rollback can itself be rolled back.
        """
        _check_times(to)
        async with self._editing(by) as editor:
            if to > editor.now:
                raise InvalidInput("That time has not come yet.")
            restored = await memory_revision.roll_back(editor, self.scope, to)
            committed = await residents.with_commitments(editor.connection, self.scope)
        # A commitment that is back in force may be due before its resident would next wake.
        await self._wake([resident_workflow_id(self.tenant, name) for name in committed])
        return await self._report(editor, restored)

    async def record(self, id: str) -> MemoryRecord:
        """Return one record, whatever its status."""
        async with self._database.session(self.tenant) as connection:
            return (await _as_client_records(connection, [await self._find(connection, id)]))[0]

    async def audit(self, id: str) -> MemoryAudit:
        """Return a record's history, the records derived from it, its uses, and the effects that followed."""
        async with self._database.session(self.tenant) as connection:
            record = await self._find(connection, id)
            [own, *derived] = await _as_client_records(
                connection, [record, *await memories.derived(connection, [id])]
            )
            history, uses = await memories.history(connection, id), await memories.uses(connection, [id])
        return MemoryAudit(
            record=own,
            history=[MemoryChange(**change) for change in history],
            derived=derived,
            uses=[MemoryUse(**use) for use in uses],
            actions=await self._actions([id, *(each.id for each in derived)]),
        )

    async def erase(self, id: str, *, preview: bool = False, by: str | None = None) -> MemoryErasure:
        """Erase a record for good, with the records and runs that repeat its content.

        With `preview`, nothing is erased, and the receipt says what would be.
        """
        database, numbers = self._database, []
        if not preview:
            await self._link.temporal()
        async with self._editing(by) as editor:
            connection = editor.connection
            await self._find(connection, id)
            if preview:
                gone = await forgetting.reach(database, connection, self.tenant, [id])
            else:
                gone = await forgetting.of_records(database, editor, self.tenant, [id])
                numbers = [await erasures.begin_run(database, connection, self.tenant, r) for r in gone.runs]
            names = await memories.run_ids(connection, gone.runs)
        await self._wake([workflow_id(self.tenant, run.id) for run in gone.alerted])
        receipts = [await erasing.carry_out(self._link, self.tenant, number) for number in numbers]
        finished = not preview and all(receipt.finished_at for receipt in receipts)
        return MemoryErasure(records=gone.ids, runs=[names[uid] for uid in gone.runs], finished=finished)

    async def _find(self, connection: Connection, id: str) -> Record:
        record = await memories.find(connection, id)
        if self.scope not in memories.scopes_above(record.scope):
            raise NotFound(f"There is no memory record {id!a} in the scope {self.scope}.")
        return record

    @contextlib.asynccontextmanager
    async def _editing(self, by: str | None) -> AsyncIterator[Editor]:
        """Lock the tenant's memory for one transaction, and yield its editor."""
        author = _check_name(by or getpass.getuser(), "`by`")
        async with self._database.transaction(self.tenant) as connection:
            yield await Editor.open(connection, author)

    async def _report(self, editor: Editor, in_force: list[str]) -> Revision:
        voided = await self._alert_runs(editor.withdrawn)
        async with self._database.session(self.tenant) as connection:
            records = await _as_client_records(connection, await memories.by_ids(connection, in_force))
            withdrawn = await _as_client_records(
                connection, await memories.by_ids(connection, editor.withdrawn)
            )
        actions = await self._actions(editor.withdrawn)
        return Revision(records=records, withdrawn=withdrawn, voided=voided, actions=actions)

    async def _alert_runs(self, withdrawn: list[str]) -> list[str]:
        """Wake the runs that saw these records. Returns the requests that they will find void."""
        alerted, voided = await memory_revision.alert(self._database, self.tenant, withdrawn), []
        for run in alerted:
            try:
                for request in await requests.of_run(run.ledger(self._database), "open", "approved"):
                    shown = (request.entry.payload or {}).get("memories", {})
                    if any(id in shown and shown[id]["status"] not in memories.WITHDRAWN for id in withdrawn):
                        voided.append(request.id)
            except Erased:
                with about(tenant=self.tenant, run=run.id):
                    logger.debug("The run was erased meanwhile, so it has no requests to void.")
        await self._wake([workflow_id(self.tenant, run.id) for run in alerted])
        return voided

    async def _wake(self, workflow_ids: list[str]) -> None:
        """Wake these workflows if Temporal is reachable.

        A failure is only logged: the change is committed, and records are checked again whenever they are
        used.
        """
        try:
            for each in workflow_ids:
                temporal = await self._link.temporal()
                with about(tenant=self.tenant), ignoring_missing_workflow("wake"):
                    async with reaching(temporal):
                        await temporal.get_workflow_handle(each).signal(WAKE)
        except Unavailable:
            with about(tenant=self.tenant):
                logger.info("Temporal is unavailable, so a change to memory did not wake every workflow.")

    async def _actions(self, ids: list[str]) -> list[RunEffect]:
        return [
            RunEffect(**each) for each in await memory_revision.actions_on(self._database, self.tenant, ids)
        ]


async def _as_client_records(connection: Connection, records: list[Record]) -> list[MemoryRecord]:
    sources = await memories.sources_of(connection, [each.id for each in records])
    names = await memories.run_ids(connection, [each.run for each in records if each.run])
    found = []
    for each in records:
        links = {"run": each.run and names.get(each.run), "sources": sources.get(each.id, [])}
        found.append(MemoryRecord.model_validate(vars(each) | links | {"by": each.author}))
    return found
