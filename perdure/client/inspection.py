"""Reads a run. Its content comes from PostgreSQL, so this works after Temporal has forgotten the run."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import aclosing
from typing import Any

from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError

from perdure.client import describing, explaining, request_records, steps, streaming
from perdure.client.link import Link, ticks
from perdure.client.looking.handle import VmHandle
from perdure.client.looking.permission import Credentials
from perdure.client.records import (
    Checkpoint,
    ConstraintRecord,
    Effect,
    Explanation,
    LedgerEntry,
    Prompt,
    RunDetails,
    Version,
)
from perdure.client.steps import StepStatus
from perdure.client.streaming import Delta
from perdure.client.temporal import reaching
from perdure.context import board, conversation, registry
from perdure.definitions import BoardState, File, Pipeline
from perdure.errors import InvalidInput, NotFound, PerdureError
from perdure.logs import about, logger
from perdure.messages.plan import Plan
from perdure.messages.positions import frames, position_of, split_path, workflow_id
from perdure.store.ledger import (
    Ledger,
    files,
    kinds,
    labels,
    looks,
    partitions,
    requests,
    runs,
    starters,
    tries,
)
from perdure.store.ledger.entries import RUN, Entry, of_kind

# A run that has written nothing for this long may have lost its workflow or its workers.
_QUIET_SECONDS = 5
_MOST_LOSSES = 50
_MOST_LOOKS = 20


def _losses(entries: list[Entry]) -> list[str]:
    named = [(entry.subject or entry.step, entry) for entry in entries]
    return list(
        dict.fromkeys(f"{name}: {note}" for name, entry in named if name for note in entry.value.lost)
    )


class RunReader:
    """The methods of `RunHandle` that only read."""

    def __init__(self, link: Link, tenant: str, run_id: str, pipeline: Pipeline | None = None) -> None:
        self._link = link
        self._pipeline = pipeline
        self.tenant = tenant
        self.id = run_id

    def __repr__(self) -> str:
        return f"<run {self.id}>"

    async def _run(self) -> runs.Run:
        return await runs.find(self._link.database, self.tenant, self.id)

    async def _open(self) -> tuple[runs.Run, Ledger]:
        run = await self._run()
        return run, run.ledger(self._link.database)

    @staticmethod
    def _error_text(ended: Entry) -> str:
        return " ".join(ended.payload[part] for part in ("message", "detail") if part in ended.payload)

    async def show(self) -> RunDetails:
        """Return the run's status, input, result or error, open requests, and what else it is waiting for."""
        _, ledger = await self._open()
        # Read from one snapshot, or the run could be "waiting" with no request, or "completed" with no
        # result.
        async with ledger.snapshot() as ledger:
            run = await runs.current(ledger)
            run_entries = await ledger.stream(RUN)
            details = RunDetails.of(
                run,
                workflow_id=workflow_id(run.tenant, run.id),
                input=run_entries.all(kinds.Created)[-1].payload,
                waiting_for=[f"{entry.step}: {entry.payload}" for entry in await runs.waits(ledger)],
                refused=[{"seq": e.seq, "at": e.at, **e.payload} for e in await ledger.latest("refused", 20)],
                forked_from=next(
                    (entry.payload["parent"] for entry in reversed(run_entries.all(kinds.Fork))), None
                ),
            )
            asked = [each for each in await requests.of_run(ledger, "open") if each.status == "open"]
            details.waiting_for += await tries.explained(ledger)
            details.images = {
                each.facts.sandbox: {"image": each.facts.image, "digest": each.facts.digest}
                for each in of_kind(await ledger.about("image", bodies=False), kinds.PinnedImage)
            }
            details.lost = _losses(await ledger.with_losses(_MOST_LOSSES))
            details.looks = [
                {"seq": e.seq, "at": e.at, "verified": False, "why": None, **vars(e.facts), **e.payload}
                for e in await ledger.latest(looks.TOPIC, _MOST_LOOKS)
                if e.seq > run.inherited
            ]
            if run.ended:
                ended = run_entries.all(kinds.Ended)[-1]
                details.result, details.error = ended.payload.get("result"), self._error_text(ended) or None
            async with ledger.session() as connection:
                details.labels = await labels.of_run(connection, run.uid)
            details.starters = [vars(each) for each in await starters.of_run(ledger)]
            await describing.add_effects(details, run, ledger)
            quiet = (await ledger.now() - run.updated_at).total_seconds() > _QUIET_SECONDS
        details.requests = await request_records.describe(self._link.database, self.tenant, asked)
        # A run that a quota has queued is meant to have no workflow yet.
        if quiet and not run.ended and (run.opened or not run.waiting):
            details.waiting_for += await self._explain_stall(run)
        return details

    async def _explain_stall(self, run: runs.Run) -> list[str]:
        """Ask Temporal why the run is not moving, and return the reasons as sentences."""
        try:
            async with reaching(await self._link.temporal(), timeout=2):
                found = await (await self._link.handle(run)).describe()
        except PerdureError as error:
            with about(tenant=self.tenant, run=self.id):
                logger.debug("The run's workflow can't be described, because of the error %s.", error.code)
            return [str(error)]
        except RPCError:
            with about(tenant=self.tenant, run=self.id):
                logger.debug("Temporal has no workflow for the run.")
            found = None
        if found and found.status == WorkflowExecutionStatus.RUNNING:
            raw = found.raw_description
            queued = (
                raw.pending_workflow_task.state
                == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED
            )
            scheduled = PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
            waiting = [each for each in raw.pending_activities if each.state == scheduled]
            retries = [
                f"Trying again: {a.last_failure.message}"
                for a in waiting
                if a.HasField("next_attempt_schedule_time")
            ]
            queued = queued or len(waiting) > len(retries)
            return (
                retries[:10]
                + [f"Work is queued. Is a worker serving the task queue {run.task_queue!r}?"] * queued
            )
        return (
            []
            if (await self._run()).ended
            else ["No workflow is following this run. `perdure retry` starts one."]
        )

    async def ledger(
        self, *, after: int = 0, limit: int | None = None, payloads: bool = True
    ) -> list[LedgerEntry]:
        """Return the entries after the number `after`, oldest first, including those that were rolled back.

        With `payloads=False`, the entries come without their payloads.
        """
        _, ledger = await self._open()
        return [LedgerEntry.of(entry) for entry in await ledger.page(after, limit, bodies=payloads)]

    async def follow(self, *, after: int = 0, payloads: bool = True) -> AsyncIterator[LedgerEntry]:
        """Yield the entries after the number `after`, and then each new one, until the run has ended."""
        _, ledger = await self._open()
        async for _ in ticks(None, longest=0.2):
            run = await runs.current(ledger)
            while after < run.head:
                for entry in await ledger.page(after, 200, bodies=payloads):
                    after = entry.seq
                    yield LedgerEntry.of(entry)
            if run.ended:
                return

    async def stream(self, *, after: int = 0) -> AsyncGenerator[Delta, None]:
        """Yield the text of the run's model replies as it is written, until the run has ended.

        It starts with the replies recorded after the entry `after`. Those, and the replies of a model without
        `stream=True`, come in one piece. However slowly this is read, it holds the run up in no way.
        """
        _, ledger = await self._open()
        async with aclosing(streaming.follow(ledger, self._link.draft_listener, after)) as deltas:
            async for delta in deltas:
                yield delta

    async def state(self, at: int | None = None) -> dict[str, Version]:
        """Return each partition's current version by name, or its version just after the entry `at`."""
        run, ledger = await self._open()
        if at is not None and not 0 <= at <= run.head:
            raise InvalidInput(f"There is no entry {at}: the ledger ends at {run.head}.")
        writes = await partitions.as_of(ledger, run.head if at is None else at)
        return {name: Version.of(write) for name, write in writes.items()}

    async def plan(self) -> dict[str, Any]:
        """Return the plan that the run was started with, as JSON data."""
        _, ledger = await self._open()
        return dict((await self._started(ledger))["plan"])

    async def _started(self, ledger: Ledger) -> dict[str, Any]:
        started = (await ledger.stream(RUN)).last(kinds.Started)
        if started is None:
            raise NotFound(f"No worker has started the run {self.id!r}.")
        return dict(started.payload)

    async def steps(self) -> list[StepStatus]:
        """List the steps of the run's plan, each with how far it has got.

        There are none until it has started.
        """
        _, ledger = await self._open()
        async with ledger.snapshot() as ledger:
            if not (run := await runs.current(ledger)).opened:
                return []
            return await steps.of_run(
                ledger, Plan.model_validate((await self._started(ledger))["plan"]), run.ended
            )

    async def effects(self) -> list[Effect]:
        """List every call that could change the outside world, rolled back or not, oldest first."""
        _, ledger = await self._open()
        return await describing.effects_of(ledger)

    async def checkpoints(self) -> list[Checkpoint]:
        """List points to roll back to or fork at: the start, and the ends of steps and of VM commands.

        Any other entry that has not been rolled back can be used as well.
        """
        _, ledger = await self._open()
        found = []
        for entry in await ledger.page(bodies=False):
            after = None
            if entry.position == "!input":
                after = "the start"
            elif entry.topic == "done":
                after = f"the step {entry.step}"
            elif isinstance(entry.facts, kinds.CommandCompletion):
                # The command's completion is the point to offer. Its snapshot's entry may come after the
                # model's next reply, and a cut here keeps that entry anyway.
                after = f"a command in the VM {entry.facts.sandbox}"
            if after and not entry.undone:
                found.append(Checkpoint(seq=entry.seq, at=entry.at, step=entry.step, after=after))
        return found

    async def why(
        self, partition: str, *, check: str | None = None, pipeline: Pipeline | None = None
    ) -> Explanation:
        """Trace a partition's value to the calls, decisions and other values that it was made from.

        Given the name of a `check`, also find the first version that fails it. That runs the check's code in
        this process, so it needs the `pipeline`, unless the handle has it already.
        """
        _, ledger = await self._open()
        explanation = await explaining.trace(ledger, partition)
        if check is not None:
            explanation.check = check
            with about(tenant=self.tenant, run=self.id):
                explanation.first_failure = await explaining.first_failure(
                    ledger, partition, check, pipeline or self._pipeline
                )
        return explanation

    async def context(self, agent: str, turn: int | None = None, *, at: int | None = None) -> Prompt:
        """Return what an agent's model was sent at a turn, by default the latest.

        `agent` is the agent's name, or a path such as `draft[3]`. A rollback makes turns happen again, so
        `at` can name an entry from the time that is meant. An agent that has not begun again since a
        rollback is shown as it was before.
        """
        _, ledger = await self._open()
        await self._check_agent(ledger, agent)
        ledger = ledger if at is None else await ledger.history_of(at)
        begun = await ledger.about("agent", bodies=False, undone=at is None)
        matches = [e for e in begun if e.step == agent] or [
            e for e in begun if split_path(e.step or "")[0] == agent
        ]
        if not matches:
            raise NotFound(f"{agent} has not called its model yet.")
        first = max(matches, key=lambda entry: (at is not None or not entry.undone, entry.seq))
        path = first.step or ""
        ledger = await ledger.history_of(first.seq) if first.undone and at is None else ledger
        last = await ledger.last_turn(path) or 0
        if turn is not None and not 0 <= turn <= last:
            raise NotFound(f"{path} has no turn {turn}: its turns are 0 to {last}.")
        sent = await conversation.load(ledger, path, last if turn is None else turn)
        reply = (await ledger.stream(position_of(path, sent.turn))).last(kinds.ModelReply)
        return Prompt(
            step=path,
            turn=sent.turn,
            turns=last + 1,
            seq=sent.frame.seq,
            request=json.loads(sent.body()),
            reply=reply and reply.payload,
            tokens=(reply and reply.facts.prompt_tokens) or sent.frame.facts.footprint,
            rebuilt=sent.rebuild.facts.reason if sent.turn and sent.frame.facts.base == sent.turn else None,
            compressed=sent.frame.facts.compressed,
            api=sent.rebuild.facts.api,
            undone=sent.frame.undone,
        )

    async def _check_agent(self, ledger: Ledger, path: str) -> None:
        steps = Plan.model_validate((await self._started(ledger))["plan"]).steps
        agents = [name for name, node in steps.items() if node.kind == "agent"]
        name, scope = split_path(path)
        if name not in agents or "".join(frames(scope)) != scope:
            raise NotFound(f"The run has no agent {path[:100]!r}. It has: {', '.join(agents) or 'none'}.")

    async def constraints(self) -> list[ConstraintRecord]:
        """List the constraints from the pipeline, people and agents, and the decisions that agents noted."""
        _, ledger = await self._open()
        return [ConstraintRecord(**vars(rule)) for rule in (await self._rules(ledger)).values()]

    async def _rules(self, ledger: Ledger) -> dict[str, registry.Rule]:
        return await registry.load(ledger, (await self._started(ledger))["constraints"])

    async def logs(self) -> dict[str, str]:
        """Return what each VM's guest has written to its console. The text is untrusted, so escape it."""
        _, ledger = await self._open()
        found: dict[str, str] = {}
        for entry in of_kind(await ledger.about("console"), kinds.Console):
            found[entry.facts.sandbox] = found.get(entry.facts.sandbox, "") + entry.payload
        return found

    def vm(
        self,
        sandbox: str | None = None,
        *,
        token: str | None = None,
        by: str | None = None,
        roles: Collection[str] | None = None,
    ) -> VmHandle:
        """Return a handle for looking into a VM of the run. Name its `sandbox` if the run has several.

        Who looks is the holder of `token`, by default PERDURE_API_TOKEN. If you have authenticated the
        person yourself, pass `by` and their `roles` instead.
        """
        return VmHandle(self._link, self.tenant, self.id, sandbox, Credentials(token, by, roles))

    async def board(self, name: str = "board") -> BoardState:
        """Return the current tasks, findings and table of a shared board."""
        _, ledger = await self._open()
        return await board.read(ledger, name)

    async def read(self, file: File | dict[str, Any] | str) -> bytes:
        """Return the content of a file, given its `File` value, that value's JSON, or its SHA-256."""
        _, ledger = await self._open()
        return await files.load(ledger, file if isinstance(file, str) else File.model_validate(file).sha256)
