"""Adds Perdure to a Temporal worker that has workflows of its own."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, cast

from temporalio.plugin import SimplePlugin
from temporalio.worker import FixedSizeSlotSupplier, Worker, WorkerConfig, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from perdure.activities.agent_worker import agent_activities
from perdure.activities.core.local_slots import LocalSlots
from perdure.activities.core.runtime import Runtime
from perdure.definitions import App, Pipeline
from perdure.definitions.residents import Resident
from perdure.errors import DefinitionError, SetupError
from perdure.settings import Settings
from perdure.workers import watchdog
from perdure.workers.agent import prepare_to_serve
from perdure.workers.hosting import RECOVERY_OPTIONS, connected
from perdure.workers.presence import present
from perdure.workers.scheduling.ticks import tick_activity
from perdure.workflows.debts import DebtWorkflow
from perdure.workflows.named import named_workflow
from perdure.workflows.resident import RESIDENT_WORKFLOWS
from perdure.workflows.tick import TickWorkflow

# The SDK's defaults, for a worker that sets neither.
_DEFAULT_SLOTS, _DEFAULT_POLLS = 100, 5


class PerdurePlugin(SimplePlugin):
    """`Worker(client, task_queue=..., workflows=[...], plugins=[PerdurePlugin(pipeline, ...)])`.

    It registers one workflow type for each pipeline, by its name, and leaves the data converter alone.
    `lifespan` is as in an app.
    """

    def __init__(
        self,
        *pipelines: Pipeline | Resident,
        lifespan: Callable[[], Any] | None = None,
        settings: Settings | None = None,
    ) -> None:
        if not pipelines or not all(isinstance(each, Pipeline | Resident) for each in pipelines):
            raise DefinitionError("PerdurePlugin takes one or more pipelines: PerdurePlugin(first, second).")
        self._app = App(pipelines, lifespan)
        self._settings = settings
        # By task queue, since a client hands its plugins to every worker that is made from it.
        self._runtimes: dict[str, Runtime] = {}
        workflows = [DebtWorkflow, TickWorkflow, *(named_workflow(name) for name in self._app.pipelines)]
        workflows += RESIDENT_WORKFLOWS if self._app.residents else []
        super().__init__("perdure", workflows=workflows, workflow_runner=_with_perdure_passed_through)

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        config = super().configure_worker(config)
        runtime = cast(Runtime, _LazyRuntime(self._runtimes, config["task_queue"]))
        config["activities"] = [
            *(config.get("activities") or ()),
            *agent_activities(runtime),
            tick_activity(runtime),
        ]
        # With the SDK's default throttling, a heartbeat would arrive only a second before its timeout.
        config["max_heartbeat_throttle_interval"] = min(
            config["max_heartbeat_throttle_interval"], RECOVERY_OPTIONS["max_heartbeat_throttle_interval"]
        )
        return config

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        queue = worker.task_queue
        async with AsyncExitStack() as stack:
            try:
                if queue in self._runtimes:
                    raise SetupError(f"This PerdurePlugin already serves the task queue {queue!r}.")
                settings = (self._settings or Settings.load()).model_copy(update={"task_queue": queue})
                runtime = await stack.enter_async_context(connected(self._app, settings, worker.client))
                runtime.local_slots = LocalSlots(min(settings.concurrent_calls, _slots(worker.config()) // 2))
                await prepare_to_serve(runtime)
                await stack.enter_async_context(
                    present("worker", settings, runtime.database, runtime.temporal, runtime.serving)
                )
            except Exception:
                # `async with worker` waits for a shutdown, which only a worker that has run completes.
                await asyncio.gather(worker.shutdown(), next(worker), return_exceptions=True)
                raise
            self._runtimes[queue] = runtime
            stack.callback(self._runtimes.pop, queue)
            with watchdog.watching(worker):
                await next(worker)


def _slots(config: WorkerConfig) -> int:
    """Return how many of this worker's workflows can be in a local activity at once."""
    local, tasks = config.get("max_concurrent_local_activities"), config.get("max_concurrent_workflow_tasks")
    if tuner := config.get("tuner"):
        suppliers = tuner._get_local_activity_task_slot_supplier(), tuner._get_workflow_task_slot_supplier()
        local, tasks = [
            each.num_slots if isinstance(each, FixedSizeSlotSupplier) else None for each in suppliers
        ]
    tasks = min(tasks or _DEFAULT_SLOTS, config.get("max_cached_workflows") or _DEFAULT_SLOTS)
    # Each poll for a workflow task holds a slot while it waits.
    polls = config.get("max_concurrent_workflow_task_polls") or _DEFAULT_POLLS
    return max(min(local or _DEFAULT_SLOTS, tasks - polls), 0)


class _LazyRuntime:
    """Forwards to a runtime that does not exist yet.

    A worker needs its activities when it is constructed, but the runtime connects only when the worker runs.
    """

    def __init__(self, runtimes: dict[str, Runtime], queue: str) -> None:
        self._runtimes, self._queue = runtimes, queue

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runtimes[self._queue], name)


def _with_perdure_passed_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    """Stop the sandbox from importing Perdure anew for each run of a workflow that starts a pipeline."""
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    return replace(runner, restrictions=runner.restrictions.with_passthrough_modules("perdure"))
