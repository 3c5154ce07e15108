"""The position of a run that an activity is working on, with all that it needs to do so."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar
from uuid import uuid5

from perdure.activities.core.carrying import Carrier
from perdure.activities.core.runtime import PinnedRun, Runtime
from perdure.activities.core.stops import StepFailed, code_does_not_fit
from perdure.definitions import Agent, Pipeline
from perdure.messages.inputs import ActivityInput, CallInput
from perdure.messages.plan import Node
from perdure.messages.positions import partition_in, sandbox_in, split_path
from perdure.store.ledger import Ledger, kinds, partitions
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.store.ledger.partitions import NextVersion
from perdure.values import Contract, Misfit, Stored

T = TypeVar("T")


@dataclass(frozen=True)
class Author:
    """What a write records of the agent that produced its value."""

    # The size of the agent's context in tokens, and whether anything had been left out of it.
    footprint: int = 0
    compressed: bool = False
    # The content hash of its VM's /workspace, by the VM's name.
    workspaces: dict[str, str] = field(default_factory=dict)
    # Its path, if it writes a partition of its team or swarm.
    path: str = ""


class ActivityContext:
    """One position of one run: its node in the plan, the deployed code for it, and the run's ledger."""

    def __init__(
        self, runtime: Runtime, run: PinnedRun, at: ActivityInput, carrier: Carrier | None = None
    ) -> None:
        self.runtime, self.run, self.input = runtime, run, at
        self.ledger, self.plan = run.ledger, run.plan
        self.tenant, self.run_uid, self.epoch, self.retried_at = at.tenant, at.run, at.epoch, at.retried_at
        self.path, self.position, self.turn = at.path, at.position, at.turn
        # For a tool call, its place in the model's reply.
        self.call_index = at.call if isinstance(at, CallInput) else None
        # For the path `draft[3]#2`, these are `draft` and `[3]#2`.
        self.name, self.scope = split_path(at.path)
        # The last entry that this activity wrote or relied on. The workflow hands it to the next activity.
        self.clock = 0
        self.carrier = carrier or runtime.carrier(at)
        self.tail = self.carrier.tail
        # What this activity has appended, at this position or another.
        self.committed: list[Entry] = []
        # True while an undo is made. Its writes skip the epoch check, so no rollback or ending can stop it.
        self.undoing = False
        # What is costly to make and is kept for the length of the activity, and what is to be closed then.
        self.kept: dict[Hashable, Any] = {}
        self.closing = AsyncExitStack()

    def at(self, path: str) -> "ActivityContext":
        """The context of another step of the same run."""
        return self._moved_to(self.input.at_step(path))

    def at_turn(self, turn: int) -> "ActivityContext":
        """The context of one of this agent's model calls."""
        return self._moved_to(self.input.at_step(self.path).replace(turn=turn))

    def at_call(self, index: int) -> "ActivityContext":
        """The context of one of this turn's tool calls."""
        return self._moved_to(self.input.at_call(index))

    def _moved_to(self, at: ActivityInput) -> "ActivityContext":
        other = ActivityContext(self.runtime, self.run, at, self.carrier)
        other.committed, other.undoing = self.committed, self.undoing
        other.kept, other.closing = self.kept, self.closing
        return other

    def input_as(self, kind: type[T]) -> T:
        """The activity's input, as the type that its handler was registered with."""
        assert isinstance(self.input, kind)
        return self.input

    @property
    def cache_key(self) -> tuple[str, int, str]:
        """This step's key in the worker's caches."""
        return self.run_uid, self.epoch, self.path

    @property
    def may_have_debts(self) -> bool:
        """Whether an undo may be owed on an effect that this run relies on.

        That is possible only in a run that has been rolled back, retried or forked.
        """
        return bool(self.epoch or self.retried_at or self.run_uid in self.runtime.forked)

    @property
    def node(self) -> Node:
        return self.plan.steps[self.name]

    @property
    def agent_name(self) -> str | None:
        node = self.plan.steps.get(self.name)
        return self.name if node and node.kind == "agent" else None

    @property
    def sandbox(self) -> str | None:
        """The name of the VM that this step uses, if it has one."""
        return sandbox_in(self.plan, self.node, self.scope)

    @property
    def pipeline(self) -> Pipeline:
        """The run's pipeline, as this worker's code defines it."""
        if self.plan.pipeline not in self.runtime.app.pipelines:
            raise code_does_not_fit(f"This worker's app has no pipeline {self.plan.pipeline!r}.")
        return self.runtime.app.pipelines[self.plan.pipeline]

    def code(self, kind: type[T]) -> T:
        """This step's definition in the deployed code. Blocks the run if there is none of this `kind`."""
        step = self.pipeline.code.get(self.name)
        if not isinstance(step, kind):
            raise code_does_not_fit(
                f"The pipeline {self.plan.pipeline!r} no longer has the {self.node.kind} {self.name!r}."
            )
        return step

    def key(self, position: str | None = None) -> str:
        """The idempotency key of the call at this position, or at another."""
        return str(uuid5(self.ledger.run, f"{self.epoch}:{position or self.position}"))

    def new_entry(
        self, facts: kinds.Facts, payload: Any = ..., *, topic: str | None = None, position: str | None = None
    ) -> NewEntry:
        """Build an entry of this step, by default at this position. `commit` appends it."""
        return NewEntry(facts, position or self.position, payload, self.path or None, self.agent_name, topic)

    async def commit(
        self, new_entries: Sequence[NewEntry], onto: Stream | None = None, ledger: Ledger | None = None
    ) -> list[Entry]:
        """Append entries, if the run is still in this epoch and nobody has written to `onto` meanwhile.

        Pass `ledger` to append within a transaction that the caller has open.
        """
        ledger, epoch = ledger or self.ledger, None if self.undoing else self.epoch
        entries = await self.carrier.append(ledger, new_entries, epoch, onto, self.input.clock)
        self.clock = entries[-1].seq
        self.committed += entries
        if not ledger.connection:
            self.runtime.heads[self.run_uid] = self.clock
        return entries

    def hold(
        self,
        result: NewEntry,
        onto: Stream,
        record: Callable[[], Awaitable[object]],
        on_commit: Callable[[], None] = lambda: None,
    ) -> Entry | None:
        """Have a result ride with the activity's next commit, as `carrying` describes, and return its entry.

        If that is None, the caller must `record` it now. Otherwise that is called only if the commit fails.
        """
        if entry := self.carrier.hold(self.ledger, result, onto, record, on_commit):
            self.clock = entry.seq
            self.committed.append(entry)
        return entry

    async def fail(self, message: str, detail: Any = None) -> NoReturn:
        """Fail the step. `message` goes to Temporal, so text from a tool or a model belongs in `detail`."""
        [entry] = await self.commit([self.new_entry(kinds.Failure(), detail, position="!failure")])
        raise StepFailed(message, entry.seq)

    def partition(self, name: str) -> str:
        """The name of the copy of a partition that this step's item sees."""
        return partition_in(self.plan, name, self.scope)

    async def reads(
        self, ledger: Ledger | None = None, *, bodies: bool = True
    ) -> dict[str, Entry[kinds.Write]]:
        """The live version of each partition that the step reads, by the name that its code uses."""
        wanted = {alias: self.partition(name) for alias, name in self.node.reads.items()}
        found = await partitions.current(ledger or self.ledger, set(wanted.values()), bodies=bodies)
        return {alias: found[name] for alias, name in wanted.items() if name in found}

    def value(self, write: Entry[kinds.Write]) -> Stored:
        """A write's value, migrated to the schema version of the deployed code."""
        name, version = split_path(write.facts.partition)[0], write.facts.schema_version
        if version > self.pipeline.schema_version(name):
            raise code_does_not_fit(
                f"{name!r} was written in schema version {version}, which this worker's code predates."
            )
        try:
            return self.pipeline.migrated(name, write.value, version)
        except Misfit as error:
            raise code_does_not_fit(str(error)) from error

    def contract(self, name: str) -> Contract:
        """A partition's declared type. Blocks the run if the deployed code lacks the partition."""
        if name not in self.pipeline.contracts:
            raise code_does_not_fit(
                f"The pipeline {self.plan.pipeline!r} no longer has the partition {name!r}."
            )
        return self.pipeline.contracts[name]

    def read_schemas(self) -> dict[str, dict[str, Any]]:
        """The JSON Schema of each partition that the step reads, by the name that its code uses."""
        known = self.pipeline.contracts
        return {alias: known[name].schema for alias, name in self.node.reads.items() if name in known}

    def typed(self, name: str, value: Stored) -> Any:
        """A partition's value as the type that the deployed code declares for it."""
        with _fitting(name):
            return self.contract(name).restore(value)

    def typed_write(self, write: Entry[kinds.Write]) -> Any:
        """A write's value, migrated and then restored to its declared type."""
        return self.typed(split_path(write.facts.partition)[0], self.value(write))

    def arguments(self, function: Any, reads: dict[str, Entry[kinds.Write]]) -> Stored:
        """The partitions that a function's parameters name."""
        for name in function.types.keys() - reads.keys() - function.defaults.keys():
            raise code_does_not_fit(
                f"{function.owner} now reads {name!r}, which this run's plan does not give it."
            )
        return Stored.joined(
            {name: self.value(write) for name, write in reads.items() if name in function.types}
        )

    def typed_arguments(self, arguments: Stored) -> dict[str, Any]:
        """Restore the result of `arguments` to the partitions' declared types."""
        return {
            alias: self.typed(self.node.reads[alias], value) for alias, value in arguments.parts().items()
        }

    def approved_arguments(self, reads: dict[str, Entry[kinds.Write]]) -> Stored:
        """The partitions as the deployed code will receive them, which is what an approver must see."""
        parts = {}
        for alias, write in reads.items():
            with _fitting(self.node.reads[alias]):
                parts[alias] = self.contract(self.node.reads[alias]).refresh(self.value(write))
        return Stored.joined(parts)

    async def write(
        self,
        value: Any,
        reads: Iterable[Entry[kinds.Write]],
        name: str | None = None,
        author: Author | None = None,
    ) -> NewEntry:
        """The entry that writes the step's own partition and so finishes it, or writes `name` instead."""
        partition = self.partition(name or self.name)
        version = (await partitions.next_versions(self.ledger, [partition]))[partition]
        return self.write_version(version, value, reads, finishes=name is None, author=author)

    def write_version(
        self,
        version: NextVersion,
        value: Any,
        reads: Iterable[Entry[kinds.Write]],
        finishes: bool,
        position: str | None = None,
        author: Author | None = None,
    ) -> NewEntry:
        """As `write`, for a caller that has looked the next version up already."""
        pipeline, sources, author = self.pipeline, list(reads), author or Author()
        code = pipeline.code.get(self.name)
        schema = pipeline.schema_version(split_path(version.partition)[0])
        facts = kinds.Write(
            partition=version.partition,
            version=version.version,
            prior=version.prior,
            reads={source.facts.partition: source.seq for source in sources},
            input_hash=self.ledger.digest(sorted(source.hash or "" for source in sources)),
            schema=schema if schema > 1 else None,
            policy=pipeline.policy,
            agent_version=(isinstance(code, Agent) and code.version) or pipeline.version,
            by=author.path,
            compressed=author.compressed or any(source.facts.compressed for source in sources),
            footprint=author.footprint,
            workspaces=author.workspaces,
        )
        return self.new_entry(facts, value, topic="done" if finishes else None, position=position)


@contextmanager
def _fitting(name: str) -> Iterator[None]:
    """Block the run if the partition's stored value does not fit its declared type."""
    try:
        yield
    except Misfit as error:
        raise code_does_not_fit(
            f"The stored {name!r} does not fit its new type ({error}). "
            f"Add Pipeline(migrations={{{name!r}: [...]}})."
        ) from None
