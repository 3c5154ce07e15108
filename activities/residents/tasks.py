"""Advances a resident's queue in one transaction: finishes a task, fires due triggers, begins the next."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from perdure.activities.core import workspace
from perdure.activities.memory import episodes
from perdure.definitions.residents import Resident, Wakeup
from perdure.errors import Forbidden
from perdure.messages.residents import scope_of
from perdure.store import Database, residents
from perdure.store.ledger import Ledger, kinds, runs
from perdure.store.ledger.entries import NewEntry
from perdure.store.memory import memories, memory_revision
from perdure.store.memory.memories import Editor, Record
from perdure.store.residents import ResidentRow, TaskRow, Trigger

_STALE_PROMISE = " (What this rested on has since been revised. Check it before you act.)"


@dataclass
class ResidentTasks:
    """One resident's queue and triggers, while its row is locked."""

    database: Database
    resident: Resident
    row: ResidentRow
    editor: Editor

    @property
    def scope(self) -> str:
        return scope_of(self.row.name)

    async def follow(self, declaration: str) -> None:
        """Update the stored schedules to those of the deployed code. Any change also makes upkeep due."""
        row, rules = self.row, self.resident.schedules
        if row.declared == declaration:
            return
        row.declared, row.upkeep_at = declaration, row.now
        stored = {each.id: each.schedule for each in await row.triggers() if each.schedule}
        await row.drop_triggers(stored.keys() - rules.keys())
        for name, rule in rules.items():
            if stored.get(name) != rule:
                await row.set_trigger(Trigger(name, rule, self.resident.next_time(name, row.now), None))

    async def next_task(self, ended: int | None) -> tuple[TaskRow | None, runs.Run | None]:
        """The task to run now, and its run. `ended` is the task whose workflow has just ended, if any.

        The run is None while the tenant may not open another.
        """
        await self._fire_triggers()
        while True:
            task = next(iter(await self.row.unfinished(1)), None)
            if task is None:
                if not await self._run_upkeep():
                    return None, None
            elif task.run:
                run = await runs.current(self._ledger(task, b""))
                # A run ends before its workflow has parked its VMs, so the task is finished only once the
                # workflow has ended too.
                if run.key and not (run.ended and task.number == ended):
                    return task, run
                await self._finish(task, run)
            else:
                try:
                    async with self.row.attempt(self.database):
                        await self._begin(task)
                except Forbidden:
                    return task, None

    async def wake_at(self) -> datetime | None:
        """When the next trigger or upkeep is due."""
        times = [each.due_at for each in await self.row.triggers()] + [self.row.upkeep_at]
        return min(filter(None, times), default=None)

    def _ledger(self, task: TaskRow, key: bytes) -> Ledger:
        assert task.run
        return Ledger(self.database, self.row.tenant, task.run, key, self.row.connection)

    async def _fire_triggers(self) -> None:
        """Queue a task for each trigger that is due."""
        row = self.row
        for trigger in await row.triggers():
            if trigger.due_at is None or trigger.due_at > row.now:
                break
            if trigger.schedule is None:
                await row.keep(trigger, {})
                continue
            # Times that were missed, or that come while the last task is still queued, give only one task.
            body = {"name": trigger.id}
            if not any(task.kind == "schedule" and task.body == body for task in await row.unfinished()):
                await row.post(residents.own_id(f"{trigger.id}@{trigger.due_at}"), "schedule", body)
            await row.set_trigger(replace(trigger, due_at=self.resident.next_time(trigger.id, row.now)))

    async def _run_upkeep(self) -> bool:
        """Consolidate memory, if the resident has been idle for long enough. True if that queued a task."""
        row = self.row
        if row.upkeep_at is None or row.upkeep_at > row.now:
            return False
        row.upkeep_at = None
        await memory_revision.consolidate(self.editor, self.scope)
        if not self.resident.upkeep or not await episodes.due_a_summary(self.editor, self.scope):
            return False
        return (await row.post(residents.own_id(f"upkeep@{row.now}"), "upkeep", {}))[1]

    async def _begin(self, task: TaskRow) -> None:
        """Create the task's run, or finish the task at once if it is no longer needed."""
        if task.kind == "upkeep":
            await self._begin_upkeep(task)
            return
        promised = await memories.by_ids(self.row.connection, [task.memory] if task.memory else [])
        if task.body is None or any(each.status not in ("active", "stale") for each in promised):
            await self.row.finish(task)
            return
        fields: dict[str, Any] = {
            "kind": task.kind,
            "at": self.row.now.astimezone(self.resident.zone),
        }
        for promise in promised:
            fields["text"] = promise.text + _STALE_PROMISE * (promise.status == "stale")
            await self.editor.mark([promise.id], "done", "its time came")
        given = Wakeup(**fields | task.body).model_dump(exclude_defaults=True)
        given["at"] = given["at"].isoformat(timespec="seconds")
        ledger = await self.row.begin(self.database, task, self.resident.pipeline.name, given)
        if entries := self._lend_vms() + _recall_entries(promised):
            await ledger.append(entries)

    async def _begin_upkeep(self, task: TaskRow) -> None:
        old = await episodes.due_a_summary(self.editor, self.scope)
        if not old or not self.resident.upkeep:
            await self.row.finish(task)
            return
        given = "\n".join(each.line() for each in old)
        ledger = await self.row.begin(self.database, task, self.resident.upkeep.name, given)
        await ledger.append(_recall_entries(old))

    def _lend_vms(self) -> list[NewEntry]:
        """The entries that hand the resident's VMs to a task, as the last task left them."""
        entries = []
        for name in self.resident.pipeline.plan.sandboxes:
            left = self.row.machines.get(name, {})
            facts = kinds.Parked(
                sandbox=name,
                vm=f"{self.row.uid}/{name}",
                snapshot=left.get("snapshot"),
                workspace=left.get("workspace"),
                host=left.get("host"),
            )
            entries.append(NewEntry(facts, f"!lent:{name}", topic=workspace.topic(name)))
        return entries

    async def _finish(self, task: TaskRow, run: runs.Run) -> None:
        """Finish a task, and keep what its run leaves: VM snapshots, and an episode or a summary."""
        row = self.row
        await row.finish(task)
        row.upkeep_at = row.now + self.resident.idle
        if run.key is None:
            return
        ledger = self._ledger(task, run.key)
        if task.kind == "upkeep":
            # A summary that failed is not tried again until there has been another task.
            row.upkeep_at = row.now if await episodes.promote(self.editor, ledger, self.scope) else None
            return
        for lent in await ledger.at([f"!lent:{name}" for name in self.resident.pipeline.plan.sandboxes]):
            [last] = await ledger.latest(lent.topic or "", bodies=False)
            state = last.expect(kinds.VmState).facts
            # A command that never got its checkpoint is not in the snapshot.
            content = state.before if isinstance(state, kinds.CommandCompletion) else state.workspace
            row.machines[state.sandbox] = {
                "snapshot": state.snapshot,
                "workspace": content,
                "host": state.host,
            }
        if self.resident.upkeep:
            await episodes.record(self.editor, ledger, self.scope)


def _recall_entries(records: list[Record]) -> list[NewEntry]:
    """The entry that says which records a run's input was made from."""
    facts = kinds.Recalled(memories=[each.id for each in records])
    return [NewEntry(facts, "!recalled", step="input", topic=memories.TOPIC)] if records else []
