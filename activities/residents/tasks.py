"""One step of a resident's life, in one transaction: finish a task, fire what is due, begin the next."""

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
from perdure.store.residents import Queued, ResidentRow, Trigger

_STALE_PROMISE = " (What this rested on has since been revised. Check it before you act.)"


@dataclass
class ResidentTasks:
    database: Database
    resident: Resident
    resident_row: ResidentRow
    editor: Editor

    @property
    def scope(self) -> str:
        return scope_of(self.resident_row.name)

    async def follow(self, declaration: str) -> None:
        """Take up the schedules of today's code. Any change also queues upkeep."""
        resident_row, rules = self.resident_row, self.resident.schedules
        if resident_row.declared == declaration:
            return
        resident_row.declared, resident_row.upkeep_at = declaration, resident_row.now
        stored = {each.id: each.schedule for each in await resident_row.triggers() if each.schedule}
        await resident_row.drop_triggers(stored.keys() - rules.keys())
        for name, rule in rules.items():
            if stored.get(name) != rule:
                await resident_row.set_trigger(
                    Trigger(name, rule, self.resident.next_time(name, resident_row.now), None)
                )

    async def next_task(self, ended: int | None) -> tuple[Queued | None, runs.Run | None]:
        """The task to run now. It has no run while the tenant may not open another."""
        await self._fire()
        while True:
            task = next(iter(await self.resident_row.unfinished(1)), None)
            if task is None:
                if not await self._keep_up():
                    return None, None
            elif task.run:
                run = await runs.current(self._ledger(task, b""))
                # A run ends before its workflow has parked its VMs.
                if run.key and not (run.ended and task.number == ended):
                    return task, run
                await self._finish(task, run)
            else:
                try:
                    async with self.resident_row.attempt(self.database):
                        await self._begin(task)
                except Forbidden:
                    return task, None

    async def wake_at(self) -> datetime | None:
        times = [each.due_at for each in await self.resident_row.triggers()] + [self.resident_row.upkeep_at]
        return min(filter(None, times), default=None)

    def _ledger(self, task: Queued, key: bytes) -> Ledger:
        assert task.run
        return Ledger(self.database, self.resident_row.tenant, task.run, key, self.resident_row.connection)

    async def _fire(self) -> None:
        resident_row = self.resident_row
        for trigger in await resident_row.triggers():
            if trigger.due_at is None or trigger.due_at > resident_row.now:
                break
            if trigger.schedule is None:
                await resident_row.keep(trigger, {})
                continue
            # The times that were missed, or that come while the last is still queued, count as one.
            body = {"name": trigger.id}
            if not any(
                task.kind == "schedule" and task.body == body for task in await resident_row.unfinished()
            ):
                await resident_row.post(residents.own_id(f"{trigger.id}@{trigger.due_at}"), "schedule", body)
            await resident_row.set_trigger(
                replace(trigger, due_at=self.resident.next_time(trigger.id, resident_row.now))
            )

    async def _keep_up(self) -> bool:
        """Consolidate, if it has been idle for long enough. True if that has queued a task."""
        resident_row = self.resident_row
        if resident_row.upkeep_at is None or resident_row.upkeep_at > resident_row.now:
            return False
        resident_row.upkeep_at = None
        await memory_revision.consolidate(self.editor, self.scope)
        if not self.resident.upkeep or not await episodes.due_a_summary(self.editor, self.scope):
            return False
        return (await resident_row.post(residents.own_id(f"upkeep@{resident_row.now}"), "upkeep", {}))[1]

    async def _begin(self, task: Queued) -> None:
        """Make the task's run, or finish a task that there is no longer any call for."""
        if task.kind == "upkeep":
            await self._begin_upkeep(task)
            return
        promised = await memories.by_ids(self.resident_row.connection, [task.memory] if task.memory else [])
        if task.body is None or any(each.status not in ("active", "stale") for each in promised):
            await self.resident_row.finish(task)
            return
        fields: dict[str, Any] = {
            "kind": task.kind,
            "at": self.resident_row.now.astimezone(self.resident.zone),
        }
        for promise in promised:
            fields["text"] = promise.text + _STALE_PROMISE * (promise.status == "stale")
            await self.editor.mark([promise.id], "done", "its time came")
        given = Wakeup(**fields | task.body).model_dump(exclude_defaults=True)
        given["at"] = given["at"].isoformat(timespec="seconds")
        ledger = await self.resident_row.begin(self.database, task, self.resident.pipeline.name, given)
        if entries := self._loans() + _handed(promised):
            await ledger.append(entries)

    async def _begin_upkeep(self, task: Queued) -> None:
        old = await episodes.due_a_summary(self.editor, self.scope)
        if not old or not self.resident.upkeep:
            await self.resident_row.finish(task)
            return
        given = "\n".join(each.line() for each in old)
        ledger = await self.resident_row.begin(self.database, task, self.resident.upkeep.name, given)
        await ledger.append(_handed(old))

    def _loans(self) -> list[NewEntry]:
        """The entries that hand the resident's VMs to a task, as the last task left them."""
        new_entries = []
        for name in self.resident.pipeline.plan.sandboxes:
            left = self.resident_row.machines.get(name, {})
            facts = kinds.Parked(
                sandbox=name,
                vm=f"{self.resident_row.uid}/{name}",
                snapshot=left.get("snapshot"),
                workspace=left.get("workspace"),
                host=left.get("host"),
            )
            new_entries.append(NewEntry(facts, f"!lent:{name}", topic=workspace.topic(name)))
        return new_entries

    async def _finish(self, task: Queued, run: runs.Run) -> None:
        resident_row = self.resident_row
        await resident_row.finish(task)
        resident_row.upkeep_at = resident_row.now + self.resident.idle
        if run.key is None:
            return
        ledger = self._ledger(task, run.key)
        if task.kind == "upkeep":
            # A summary that failed is not tried again until there has been another task.
            resident_row.upkeep_at = (
                resident_row.now if await episodes.promote(self.editor, ledger, self.scope) else None
            )
            return
        for lent in await ledger.at([f"!lent:{name}" for name in self.resident.pipeline.plan.sandboxes]):
            [last] = await ledger.latest(lent.topic or "", bodies=False)
            state = last.expect(kinds.VmState).facts
            # A command that never got its checkpoint is not in the snapshot.
            content = state.before if isinstance(state, kinds.CommandCompletion) else state.workspace
            resident_row.machines[state.sandbox] = {
                "snapshot": state.snapshot,
                "workspace": content,
                "host": state.host,
            }
        if self.resident.upkeep:
            await episodes.record(self.editor, ledger, self.scope)


def _handed(records: list[Record]) -> list[NewEntry]:
    """The entry that says which records a run's input was made from."""
    facts = kinds.Recalled(memories=[each.id for each in records])
    return [NewEntry(facts, "!recalled", step="input", topic=memories.TOPIC)] if records else []
