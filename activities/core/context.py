"""A site is one position of one run, with all that an activity needs to settle it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NoReturn, TypeVar
from uuid import uuid5

from temporalio.exceptions import ApplicationError

from perdure.activities.core.runtime import PinnedRun, Runtime
from perdure.definitions import Agent, Pipeline
from perdure.messages.calls import ActivityInput, Outcome
from perdure.messages.plan import Node
from perdure.messages.positions import partition_in, sandbox_in, split_path
from perdure.store.ledger import Ledger, partitions
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.store.ledger.tail import Tail
from perdure.values import Contract, Misfit, Stored

T = TypeVar("T")


class Answer(Exception):
    """Ends the activity, from however deep, with this outcome for the workflow."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def blocked(reason: str) -> Answer:
    return Answer(
        Outcome(state="blocked", message=f"{reason} The run waits for a worker whose code fits it.")
    )


def try_again(message: str, seconds: float) -> ApplicationError:
    """Asks Temporal for another attempt. The cause stays in the ledger, since it may hold anyone's text."""
    return ApplicationError(message, type="retry", next_retry_delay=timedelta(seconds=seconds))


class ActivityContext:
    def __init__(
        self, runtime: Runtime, run: PinnedRun, ref: ActivityInput, tail: Tail | None = None
    ) -> None:
        self.runtime, self.run, self.ref = runtime, run, ref
        self.ledger, self.plan = run.ledger, run.plan
        self.path, self.position = ref.path, ref.position
        self.name, self.scope = split_path(ref.path)
        self.clock = 0
        self.tail = tail or runtime.tail(ref)
        # What this activity has appended, at this position or another.
        self.committed: list[Entry] = []
        # An undo is fenced by its position alone, so that no rollback or ending can stop it.
        self.undoing = False

    def at(self, path: str) -> "ActivityContext":
        """Another step of the same run."""
        other = ActivityContext(
            self.runtime, self.run, self.ref.replace(path=path, turn=None, index=None), self.tail
        )
        other.committed, other.undoing = self.committed, self.undoing
        return other

    @property
    def cache_key(self) -> tuple[str, int, str]:
        """Names this step's entry in the worker's caches."""
        return self.ref.run, self.ref.epoch, self.path

    @property
    def may_have_debts(self) -> bool:
        """Only a run that was rolled back, retried or forked can be under way after an undo was asked for."""
        return bool(self.ref.epoch or self.ref.since or self.runtime.forked.get(self.ref.run))

    @property
    def node(self) -> Node:
        return self.plan.steps[self.name]

    @property
    def agent_name(self) -> str | None:
        node = self.plan.steps.get(self.name)
        return self.name if node and node.kind == "agent" else None

    @property
    def sandbox(self) -> str | None:
        return sandbox_in(self.plan, self.node, self.scope)

    @property
    def pipeline(self) -> Pipeline:
        """Today's code for the run's pipeline."""
        if self.plan.pipeline not in self.runtime.app.pipelines:
            raise blocked(f"This worker's app has no pipeline {self.plan.pipeline!r}.")
        return self.runtime.app.pipelines[self.plan.pipeline]

    def code(self, kind: type[T]) -> T:
        step = self.pipeline.code.get(self.name)
        if not isinstance(step, kind):
            raise blocked(
                f"The pipeline {self.plan.pipeline!r} no longer has the {self.node.kind} {self.name!r}."
            )
        return step

    def key(self, position: str | None = None) -> str:
        return str(uuid5(self.ledger.run, f"{self.ref.epoch}:{position or self.position}"))

    def new_entry(
        self,
        kind: str,
        facts: dict[str, Any] | None = None,
        payload: Any = ...,
        *,
        topic: str | None = None,
        position: str | None = None,
    ) -> NewEntry:
        return NewEntry(
            kind, position or self.position, facts or {}, payload, self.path or None, self.agent_name, topic
        )

    async def commit(
        self, new_entries: Sequence[NewEntry], onto: Stream | None = None, ledger: Ledger | None = None
    ) -> list[Entry]:
        """Append, if the run is still in this epoch and nobody has written to `onto` meanwhile."""
        entries = await (ledger or self.ledger).append(
            new_entries, epoch=None if self.undoing else self.ref.epoch, onto=onto, clock=self.ref.clock
        )
        self.clock = entries[-1].seq
        self.committed += entries
        # A transaction may yet be rolled back.
        if ledger and ledger.connection:
            self.tail.forget()
        else:
            self.tail.follow(entries)
            self.runtime.heads.put(self.ref.run, self.clock)
        return entries

    async def fail(self, message: str, detail: Any = None) -> NoReturn:
        """Stop the run. `message` goes to Temporal, so others' text belongs in `detail`."""
        [entry] = await self.commit([self.new_entry("failure", payload=detail, position="!failure")])
        raise Answer(Outcome(state="failed", message=message, entry=entry.seq))

    def partition(self, name: str) -> str:
        return partition_in(self.plan, name, self.scope)

    async def reads(self, ledger: Ledger | None = None, *, bodies: bool = True) -> dict[str, Entry]:
        """The live version of each partition that the step reads, by the name that its code uses."""
        wanted = {alias: self.partition(name) for alias, name in self.node.reads.items()}
        found = await partitions.current(ledger or self.ledger, set(wanted.values()), bodies=bodies)
        return {alias: found[name] for alias, name in wanted.items() if name in found}

    def value(self, write: Entry) -> Stored:
        """A stored version, lifted to the schema version of today's code."""
        name, version = split_path(write.facts["partition"])[0], write.facts.get("schema", 1)
        if version > self.pipeline.schema_version(name):
            raise blocked(
                f"{name!r} was written in schema version {version}, which this worker's code predates."
            )
        try:
            return self.pipeline.migrated(name, write.value, version)
        except Misfit as error:
            raise blocked(str(error)) from error

    def contract(self, name: str) -> Contract:
        if name not in self.pipeline.contracts:
            raise blocked(f"The pipeline {self.plan.pipeline!r} no longer has the partition {name!r}.")
        return self.pipeline.contracts[name]

    def typed(self, name: str, value: Stored) -> Any:
        """A partition's value as the type that today's code declares for it."""
        with _fitting(name):
            return self.contract(name).restore(value)

    def typed_write(self, write: Entry) -> Any:
        return self.typed(split_path(write.facts["partition"])[0], self.value(write))

    def arguments(self, function: Any, reads: dict[str, Entry]) -> Stored:
        """The partitions that a function's parameters name."""
        for name in function.types.keys() - reads.keys() - function.defaults.keys():
            raise blocked(f"{function.owner} now reads {name!r}, which this run's plan does not give it.")
        return Stored.joined(
            {name: self.value(write) for name, write in reads.items() if name in function.types}
        )

    def typed_arguments(self, arguments: Stored) -> dict[str, Any]:
        return {
            alias: self.typed(self.node.reads[alias], value) for alias, value in arguments.parts().items()
        }

    def approved_arguments(self, reads: dict[str, Entry]) -> Stored:
        """Partitions as today's code will get them, which is what an approver must see."""
        parts = {}
        for alias, write in reads.items():
            with _fitting(self.node.reads[alias]):
                parts[alias] = self.contract(self.node.reads[alias]).refresh(self.value(write))
        return Stored.joined(parts)

    async def write(
        self, value: Any, reads: Iterable[Entry], name: str | None = None, **facts: Any
    ) -> NewEntry:
        """The entry that writes the step's own partition and finishes it, or another that it owns."""
        partition = self.partition(name or self.name)
        slot = (await partitions.next_versions(self.ledger, [partition]))[partition]
        return self.write_to(slot, value, reads, finishes=name is None, **facts)

    def write_to(
        self,
        slot: dict[str, Any],
        value: Any,
        reads: Iterable[Entry],
        finishes: bool,
        position: str | None = None,
        **facts: Any,
    ) -> NewEntry:
        pipeline = self.pipeline
        code = pipeline.code.get(self.name)
        sources = list(reads)
        schema = pipeline.schema_version(split_path(slot["partition"])[0])
        facts |= {"schema": schema if schema > 1 else None, "policy": pipeline.policy}
        facts["agent_version"] = (isinstance(code, Agent) and code.version) or pipeline.version
        lineage = partitions.lineage(self.ledger, sources) | {
            name: fact for name, fact in facts.items() if fact
        }
        return self.new_entry(
            "write", slot | lineage, value, topic="done" if finishes else None, position=position
        )


@contextmanager
def _fitting(name: str) -> Iterator[None]:
    try:
        yield
    except Misfit as error:
        raise blocked(
            f"The stored {name!r} does not fit its new type ({error}). "
            f"Add Pipeline(migrations={{{name!r}: [...]}})."
        ) from None
