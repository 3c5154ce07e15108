"""What a worker's activities share: the app, the connections, and what never changes about a run."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID

from cachetools import LRUCache, TTLCache
from temporalio.client import Client
from temporalio.exceptions import ApplicationError

from perdure.activities.core import background
from perdure.activities.core.carrying import Carrier
from perdure.activities.core.local_slots import LocalSlots
from perdure.activities.core.model_clients import ModelClients
from perdure.activities.core.quarantine import Quarantine
from perdure.context.board import Contents
from perdure.context.conversation import Conversation
from perdure.definitions import Agent, App
from perdure.errors import Conflict, NotFound
from perdure.logs import logger
from perdure.messages.inputs import ActivityInput
from perdure.messages.outcomes import Wait
from perdure.messages.plan import Plan
from perdure.settings import Settings
from perdure.store import Database
from perdure.store.ledger import Ledger, kinds, runs
from perdure.store.ledger.effects import ArgumentHashes
from perdure.store.ledger.entries import RUN
from perdure.store.ledger.tail import Tail
from perdure.store.ledger.waits import Waits

if TYPE_CHECKING:
    from perdure.activities.core.extensions import Extension
    from perdure.activities.usercode.isolation.pool import ProcessPool

T = TypeVar("T")


@dataclass(frozen=True)
class PinnedRun:
    """The parts of a run that are fixed once it has started."""

    id: str
    ledger: Ledger
    plan: Plan
    # The pipeline's constraints, as they stood: {"id", "text", "agent"}.
    constraints: list[dict[str, Any]]
    # In a fork, the last entry copied from the parent, and whether effects are only simulated.
    inherited: int
    rehearsal: bool


@dataclass
class Runtime:
    """The state that all of a worker's activities share.

    A miss in any of its caches costs a read, and never changes a result.
    """

    app: App
    settings: Settings
    database: Database
    temporal: Client
    extensions_of: Callable[[Agent], list["Extension"]]
    resources: Any = None
    # With `--isolate`, the processes that run the app's functions.
    processes: "ProcessPool | None" = None
    # Whether the namespace has the search attributes for a run's status and tenant, and that for its labels.
    searchable: bool = False
    labels_searchable: bool = False
    # Each agent's conversation as last sent.
    conversations: LRUCache[Hashable, Conversation] = field(default_factory=lambda: LRUCache(256))
    model_clients: ModelClients = field(default_factory=ModelClients)
    # The images and PDFs that were last shown to models, in base64, by run and hash.
    attachments: LRUCache[Hashable, str] = field(default_factory=lambda: LRUCache(2**27, getsizeof=len))
    # The keys of the calls that this process is making at the moment.
    keys_in_use: set[str] = field(default_factory=set)
    # Each board's contents as last read.
    boards: LRUCache[Hashable, Contents] = field(default_factory=lambda: LRUCache(64))
    # For each agent, the arguments of the effects that may have left its context.
    argument_hashes: LRUCache[Hashable, ArgumentHashes] = field(default_factory=lambda: LRUCache(256))
    # For each run and epoch, the observations and writes that its checks have been shown.
    evidence: LRUCache[Hashable, Any] = field(default_factory=lambda: LRUCache(64))
    # For each run, the last entry that this process has appended.
    heads: LRUCache[Hashable, int] = field(default_factory=lambda: LRUCache(1024))
    # For each step, the paths of the `Approval` steps that cover it.
    covering_approvals: LRUCache[Hashable, list[str]] = field(default_factory=lambda: LRUCache(1024))
    # For each run, what is known of its waits.
    waits: LRUCache[Hashable, Waits] = field(default_factory=lambda: LRUCache(1024))
    # The runs that the database has said have forks.
    forked: LRUCache[Hashable, bool] = field(default_factory=lambda: LRUCache(1024))
    # The decisions whose calls were left to a hosted loop's next pass, by run and entry.
    left_to_loops: LRUCache[Hashable, bool] = field(default_factory=lambda: LRUCache(1024))
    # The waits for a person that hosted loops have just left to their workflows, by run and position: the
    # entry of the request, and the outcome.
    left_waiting: TTLCache[Hashable, tuple[int, Wait]] = field(default_factory=lambda: TTLCache(1024, 2))
    # The tenants for which an activity has run here in the last 30 seconds. A flood leaves room for them.
    serving: TTLCache[str, bool] = field(default_factory=lambda: TTLCache(64, 30))
    quarantine: Quarantine = field(default_factory=Quarantine)
    local_slots: LocalSlots = field(init=False)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    # A Telemetry, or None while OpenTelemetry is off.
    telemetry: Any = None
    _runs: LRUCache[Hashable, PinnedRun] = field(default_factory=lambda: LRUCache(1024))
    _background: set["asyncio.Task[Any]"] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.local_slots = LocalSlots(self.settings.concurrent_calls)

    async def pinned(self, tenant: str, uid: str) -> PinnedRun:
        """The fixed parts of a run that has started, from the cache or else from its ledger."""
        if known := self._runs.get((tenant, uid)):
            return known
        run = await runs.by_uid(self.database, tenant, UUID(uid))
        ledger = run.ledger(self.database)
        run_entries = await ledger.stream(RUN)
        started, fork = run_entries.last(kinds.Started), run_entries.last(kinds.Fork)
        assert started, "Only a run that has started has positions."
        plan = Plan.model_validate(started.payload["plan"])
        rehearsal = bool(fork and not fork.facts.effects)
        return self.pin(
            PinnedRun(run.id, ledger, plan, started.payload["constraints"], run.inherited, rehearsal)
        )

    def carrier(self, at: ActivityInput) -> Carrier:
        """A new writer, whose empty cache of entries starts from the newest entry that is known here."""
        return Carrier(Tail(max(at.clock, self.heads.get(at.run, 0))), self.detach)

    def pin(self, pinned: PinnedRun) -> PinnedRun:
        """Add a run's fixed parts to the cache."""
        self._runs[pinned.ledger.tenant, str(pinned.ledger.run)] = pinned
        return pinned

    def forget_runs(self) -> None:
        """Empty the caches after an erasure, so that no key or content stays in memory."""
        self.attachments.clear()
        for cache in (self._runs, self.conversations, self.boards, self.argument_hashes, self.evidence):
            cache.clear()

    def detach(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Start a task that may outlive its activity, such as a call whose attempt was superseded."""
        task = asyncio.create_task(work, name=getattr(work, "__qualname__", None))
        self._background.add(task)
        task.add_done_callback(self._forget)
        return task

    def keep_running(self, name: str, work: Callable[[], Awaitable[object]]) -> "asyncio.Task[None]":
        """Start a task that is restarted whenever it fails, until it returns or the worker stops."""
        return self.detach(background.keep_running(name, work))

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        self._background.discard(task)
        if not task.cancelled() and (error := task.exception()):
            # These are how a call ends when it is to be tried again, or has been superseded or erased.
            expected = isinstance(error, ApplicationError | Conflict | NotFound)
            # The error's text is left out, since it may hold a tool's values.
            level = logging.DEBUG if expected else logging.WARNING
            logger.log(level, "The background task %r ended with %s.", task.get_name(), type(error).__name__)

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await self.model_clients.closing.aclose()
