"""Stores residents: each one's queue of tasks, its triggers, and the state of its VMs."""

import itertools
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any, Self
from uuid import UUID

import asyncpg

from perdure.errors import Conflict
from perdure.logs import about, logger
from perdure.messages.residents import resident_workflow_id, task_run_id
from perdure.store import payloads
from perdure.store.database import Connection, Database, wrapped
from perdure.store.ledger import Ledger, kinds, runs, starters
from perdure.store.ledger.entries import RUN, NewEntry
from perdure.store.ledger.starters import Person
from perdure.store.memory import memory_revision
from perdure.store.memory.memories import Editor

# A stale commitment still fires, so that no promise lapses unnoticed. Its task is told that it is stale.
_LIVE = """(t.schedule IS NOT NULL
    OR EXISTS (SELECT FROM memories m WHERE m.id = t.id AND m.status IN ('active', 'stale')))"""


@dataclass(frozen=True)
class TaskRow:
    """A task in a resident's queue, whether it is waiting, running or finished."""

    number: int
    id: str
    kind: str
    # Any of "text", "name" and "value". None once erased.
    body: dict[str, Any] | None
    memory: str | None
    run: UUID | None
    finished: bool
    at: datetime


@dataclass(frozen=True)
class Trigger:
    """A schedule or a commitment, which queues a task at `due_at` or on `event`."""

    id: str
    schedule: str | None
    due_at: datetime | None
    event: str | None


@dataclass(frozen=True)
class Overdue:
    """A resident that has work to begin. `posted_at` is when the newest task in its queue came."""

    tenant: str
    name: str
    posted_at: datetime | None


def own_id(name: str) -> str:
    """Return an id for a task whose sender gave none. It has a tab, which a sender's id can't hold."""
    return f"\t{name}"


def _task_row(row: asyncpg.Record) -> TaskRow:
    values = {each.name: row[each.name] for each in fields(TaskRow)}
    return TaskRow(**values | {"body": row["body"] and payloads.decode(row["body"])})


@dataclass
class ResidentRow:
    """One resident's row, with the connection on which it was read.

    A row from `lock` or `lock_or_create` stays locked until the transaction ends.
    """

    connection: Connection
    uid: UUID
    tenant: str
    name: str
    task_queue: str
    machines: dict[str, dict[str, Any]]
    declared: str
    upkeep_at: datetime | None
    now: datetime

    @classmethod
    async def _one(cls, connection: Connection, where: str, value: Any) -> Self | None:
        query = f"SELECT *, clock_timestamp() AS now FROM residents WHERE {where}"
        row = await connection.fetchrow(query, value)
        return cls(connection, *(row[each.name] for each in fields(cls)[1:])) if row else None

    @classmethod
    async def find(cls, connection: Connection, name: str) -> Self | None:
        return await cls._one(connection, "tenant = current_tenant() AND name = $1", name)

    @classmethod
    async def lock(cls, connection: Connection, name: str) -> Self | None:
        return await cls._one(connection, "tenant = current_tenant() AND name = $1 FOR NO KEY UPDATE", name)

    @classmethod
    async def lock_or_create(cls, connection: Connection, tenant: str, name: str, task_queue: str) -> Self:
        """Lock the resident, making it if it is new."""
        await connection.execute("INSERT INTO tenants VALUES (current_tenant()) ON CONFLICT DO NOTHING")
        await connection.execute(
            "INSERT INTO residents (tenant, name, workflow_id, task_queue) VALUES ($1, $2, $3, $4)"
            " ON CONFLICT DO NOTHING",
            *(tenant, name, resident_workflow_id(tenant, name), task_queue),
        )
        resident = await cls.lock(connection, name)
        assert resident
        return resident

    @classmethod
    async def of_run(cls, connection: Connection, run: UUID) -> Self | None:
        return await cls._one(connection, "uid = (SELECT resident FROM resident_tasks WHERE run = $1)", run)

    @asynccontextmanager
    async def attempt(self, database: Database) -> AsyncIterator[None]:
        """Run the block in a savepoint, so that the transaction survives a refusal by the database."""
        with wrapped(database.url):
            async with self.connection.transaction():
                yield

    async def save(self) -> None:
        await self.connection.execute(
            "UPDATE residents SET machines = $2, declared = $3, upkeep_at = $4 WHERE uid = $1",
            *(self.uid, self.machines, self.declared, self.upkeep_at),
        )

    async def _tasks(self, rest: str, *arguments: Any) -> list[TaskRow]:
        query = f"SELECT * FROM resident_tasks WHERE resident = $1 AND {rest}"
        return [_task_row(row) for row in await self.connection.fetch(query, self.uid, *arguments)]

    async def tasks(self, after: int, limit: int) -> list[TaskRow]:
        return await self._tasks("number > $2 ORDER BY number LIMIT $3", after, limit)

    async def task_count(self) -> int:
        count: int = await self.connection.fetchval("SELECT tasks FROM residents WHERE uid = $1", self.uid)
        return count

    async def unfinished(self, limit: int | None = None) -> list[TaskRow]:
        return await self._tasks("NOT finished ORDER BY number LIMIT $2", limit)

    async def post(
        self, id: str, kind: str, body: dict[str, Any], memory: str | None = None
    ) -> tuple[TaskRow, bool]:
        """Queue a task, unless its id has been seen. Returns it, and whether it is new."""
        for known in await self._tasks("id = $2", id):
            if known.body is not None and not (known.kind == kind and payloads.same(known.body, body)):
                raise Conflict(f"That id was used for task {known.number}, with other content.")
            return known, False
        row = await self.connection.fetchrow(
            """WITH counted AS (UPDATE residents SET tasks = tasks + 1 WHERE uid = $1 RETURNING tasks)
            INSERT INTO resident_tasks (tenant, resident, number, id, kind, body, memory)
            SELECT current_tenant(), $1, tasks, $2, $3, $4, $5 FROM counted RETURNING *""",
            *(self.uid, id, kind, payloads.encode(body), memory),
        )
        assert row
        return _task_row(row), True

    async def post_message(self, id: str, text: str, senders: Sequence[Person]) -> TaskRow:
        """Queue a message. Its senders become the starters of its run."""
        task, new = await self.post(id, "message", {"text": text})
        await starters.add(self.connection, senders if new else (), task=f"{self.uid}/{task.number}")
        return task

    async def post_event(self, editor: Editor, id: str, name: str, value: Any) -> TaskRow:
        """Queue an event and the commitments that wait for it, and mark records from its source stale."""
        body = {"name": name, "value": value}
        task, new = await self.post(id, "event", body)
        if new:
            for trigger in await self.triggers():
                if trigger.event == name:
                    await self.keep(trigger, body)
            watch = [memory_revision.source_watch(name)]
            await memory_revision.outdate(editor, watch, {}, "its source has changed")
        return task

    async def keep(self, commitment: Trigger, body: dict[str, Any]) -> None:
        """Queue a commitment's task, and remove its trigger."""
        await self.post(own_id(commitment.id), "commitment", body, commitment.id)
        await self.drop_triggers([commitment.id])

    async def begin(self, database: Database, task: TaskRow, pipeline: str, given: Any) -> Ledger:
        """Create the task's run, and return its ledger, which uses this connection."""
        wanted = task_run_id(self.name, task.number)
        # Anyone may have used the id, and an erased run keeps it for good.
        for run_id in itertools.chain([wanted], (f"{wanted}-{n}" for n in itertools.count(2))):
            if run := await runs.insert(self.connection, self.tenant, run_id, pipeline, self.task_queue):
                break
            with about(tenant=self.tenant, run=run_id):
                logger.info("The run id is taken, so the resident's task %d tries another.", task.number)
        assert run
        ledger = replace(run.ledger(database), connection=self.connection)
        facts = kinds.Created(pipeline=pipeline, task_queue=self.task_queue)
        await ledger.append([NewEntry(facts, RUN, given)])
        await starters.hand_over(self.connection, f"{self.uid}/{task.number}", run.uid)
        await self.connection.execute(
            "UPDATE resident_tasks SET run = $3 WHERE resident = $1 AND number = $2",
            *(self.uid, task.number, run.uid),
        )
        return ledger

    async def finish(self, task: TaskRow) -> None:
        await self.connection.execute(
            "UPDATE resident_tasks SET finished = true WHERE resident = $1 AND number = $2",
            *(self.uid, task.number),
        )

    async def triggers(self) -> list[Trigger]:
        """Return the resident's schedules and live commitments, soonest first."""
        rows = await self.connection.fetch(
            f"SELECT id, schedule, due_at, event FROM resident_triggers t WHERE resident = $1 AND {_LIVE}"
            " ORDER BY due_at, id",
            self.uid,
        )
        return [Trigger(*row) for row in rows]

    async def set_trigger(self, trigger: Trigger) -> None:
        await self.connection.execute(
            "INSERT INTO resident_triggers VALUES (current_tenant(), $1, $2, $3, $4, $5)"
            " ON CONFLICT (resident, id) DO UPDATE SET schedule = $3, due_at = $4",
            *(self.uid, trigger.id, trigger.schedule, trigger.due_at, trigger.event),
        )

    async def drop_triggers(self, ids: Collection[str]) -> None:
        await self.connection.execute(
            "DELETE FROM resident_triggers WHERE resident = $1 AND id = ANY($2)", self.uid, list(ids)
        )


async def page(connection: Connection, after: str, limit: int) -> list[dict[str, Any]]:
    rows = await connection.fetch(
        """SELECT name, tasks, created_at,
            (SELECT count(*) FROM resident_tasks WHERE resident = uid AND NOT finished) AS unfinished
        FROM residents WHERE tenant = current_tenant() AND name > $1 ORDER BY name LIMIT $2""",
        *(after, limit),
    )
    return [dict(row) for row in rows]


async def tenants(database: Database) -> list[str]:
    async with database.session("") as connection:
        return [row["tenant"] for row in await connection.fetch("SELECT tenant FROM tenants")]


async def to_wake_after_deploy(
    connection: Connection, task_queue: str, declarations: dict[str, str]
) -> list[str]:
    """Return the residents to wake after a deploy: those now declared otherwise, or with a queued task."""
    rows = await connection.fetch(
        """SELECT name FROM residents WHERE tenant = current_tenant() AND task_queue = $1
            AND $2::jsonb ? split_part(name, '.', 1) AND (declared <> $2->>split_part(name, '.', 1)
            OR EXISTS (SELECT FROM resident_tasks WHERE resident = uid AND NOT finished AND run IS NULL))""",
        *(task_queue, declarations),
    )
    return [row["name"] for row in rows]


async def overdue(database: Database, task_queue: str, declared: list[str], seconds: float) -> list[Overdue]:
    """Return the residents of all tenants that run nothing, though work has been due for `seconds`."""
    query = f"""WITH queued AS (
            SELECT resident, min(at) AS first, max(at) AS last, bool_or(run IS NOT NULL) AS begun
            FROM resident_tasks WHERE tenant = $1 AND NOT finished GROUP BY resident),
        due AS (
            SELECT resident FROM queued WHERE first < now() - make_interval(secs => $4)
            UNION
            SELECT resident FROM resident_triggers t
            WHERE tenant = $1 AND due_at < now() - make_interval(secs => $4) AND {_LIVE})
        SELECT r.tenant, name, last FROM due JOIN residents r ON uid = resident
            LEFT JOIN queued USING (resident)
        WHERE task_queue = $2 AND split_part(name, '.', 1) = ANY($3) AND begun IS NOT TRUE"""
    found = []
    for tenant in await database.tenants():
        async with database.session(tenant) as connection:
            rows = await connection.fetch(query, tenant, task_queue, declared, seconds)
        found += [Overdue(*row) for row in rows]
    return found


async def with_commitments(connection: Connection, scope: str) -> list[str]:
    """Return the residents whose memory lies within a scope, and who have a commitment."""
    rows = await connection.fetch(
        """SELECT name FROM residents WHERE tenant = current_tenant() AND scope_within('/' || name, $1)
            AND EXISTS (SELECT FROM resident_triggers WHERE resident = uid AND schedule IS NULL)""",
        scope,
    )
    return [row["name"] for row in rows]


async def snapshots(connection: Connection) -> set[str]:
    """Return the snapshots that the tenant's residents will wake from. No ledger need still name them."""
    rows = await connection.fetch(
        "SELECT value->>'snapshot' FROM residents, jsonb_each(machines) WHERE tenant = current_tenant()"
    )
    return {row[0] for row in rows if row[0]}
