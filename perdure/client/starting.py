"""Starts runs, and refuses a start whose pipeline is unknown or whose input does not fit."""

import uuid
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, TypeVar, overload

from pydantic import AnyUrl, RootModel, SecretStr

from perdure.client import checking
from perdure.client.link import Link
from perdure.client.run import RunHandle
from perdure.definitions import Pipeline
from perdure.definitions.files import declares_files
from perdure.definitions.options import is_name
from perdure.definitions.pipeline import PipelineAccepting, ResultT
from perdure.errors import InvalidInput, NotFound
from perdure.logs import about, logger
from perdure.messages.labels import checked_labels
from perdure.messages.positions import workflow_id
from perdure.store import Database
from perdure.store.ledger import files, runs
from perdure.values import Stored

InputT = TypeVar("InputT")
# For a `Literal` input type. Pyright widens a literal argument to `str` or `int`, which would not fit it.
TextOrInt = TypeVar("TextOrInt", str, int)
# An input may be given as its JSON. For these types that is a list, or text or a number, and not a dict.
ListInJson = list[Any] | tuple[Any, ...] | set[Any] | frozenset[Any] | RootModel[Any] | None
ScalarInJson = (
    uuid.UUID
    | date
    | time
    | timedelta
    | Decimal
    | Enum
    | PurePath
    | bytes
    | AnyUrl
    | SecretStr
    | RootModel[Any]
    | None
)


class Starting:
    """The part of `Client` that starts runs."""

    _link: Link
    _database: Database
    tenant: str
    task_queue: str

    async def pipelines(self) -> dict[str, dict[str, Any]]:
        """Return the task queue's pipelines by name, each with its plan and its partitions' JSON Schemas."""
        return await self._link.pipelines(self.task_queue)

    @overload
    async def start(
        self,
        pipeline: PipelineAccepting[InputT, ResultT],
        input: InputT | Mapping[str, Any] = ...,
        *,
        id: str | None = None,
        by: str | None = None,
        on_behalf_of: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> RunHandle[ResultT]: ...
    @overload
    async def start(
        self,
        pipeline: Pipeline[ListInJson, ResultT],
        input: list[Any] | tuple[Any, ...],
        *,
        id: str | None = None,
        by: str | None = None,
        on_behalf_of: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> RunHandle[ResultT]: ...
    @overload
    async def start(
        self,
        pipeline: Pipeline[ScalarInJson, ResultT],
        input: str | float,
        *,
        id: str | None = None,
        by: str | None = None,
        on_behalf_of: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> RunHandle[ResultT]: ...
    @overload
    async def start(
        self,
        pipeline: Pipeline[TextOrInt, ResultT],
        input: TextOrInt,
        *,
        id: str | None = None,
        by: str | None = None,
        on_behalf_of: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> RunHandle[ResultT]: ...
    @overload
    async def start(
        self,
        pipeline: str,
        input: Any = None,
        *,
        id: str | None = None,
        by: str | None = None,
        on_behalf_of: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> RunHandle[Any]: ...
    async def start(
        self,
        pipeline: Any,
        input: Any = None,
        *,
        id: str | None = None,
        by: str | None = None,
        on_behalf_of: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> RunHandle:
        """Start a run, and return its handle without waiting for it to end.

        `pipeline` is a `Pipeline` or its name. `input` is a value of its input type, or that value's JSON.
        Repeating a start with the same `id` and input returns the same run, and with other input raises
        `Conflict`. Without an `id`, the run gets a random one.

        `by` is the run's starter, whom `exclude_starter` keeps from approving. So is `on_behalf_of`, with
        which a service names the person that it acts for. `labels` are names and values by which to find the
        run. A repeated start leaves them as they are.
        """
        handle, _ = await self._start(pipeline, input, id, by, on_behalf_of, labels)
        return handle

    async def _start(
        self,
        pipeline: Any,
        input: Any,
        id: str | None,
        by: str | None,
        on_behalf_of: str | None,
        labels: Mapping[str, str] | None,
    ) -> tuple[RunHandle, bool]:
        """Do as `start`, and also return whether this call has created the run."""
        labels = checked_labels(labels)
        name = pipeline if isinstance(pipeline, str) else pipeline.name
        run_id = f"{name}-{uuid.uuid4().hex[:12]}" if id is None else id
        workflow_id(self.tenant, run_id)
        served = await self.pipelines() if isinstance(pipeline, str) else {}
        schema = (
            checking.partition_schema(served.get(name), "input")
            if isinstance(pipeline, str)
            else pipeline.contracts["input"].schema
        )
        given = checking.stored(input, "The input", schema)
        try:
            self._check_start(pipeline, name, given, served)
            if declares_files(schema):
                await files.require(self._database, self.tenant, given.data)
        except (InvalidInput, NotFound) as error:
            # A repeated start must still find its run after a deploy has changed the contract.
            with about(tenant=self.tenant, run=run_id):
                if not await runs.has_started(self._database, self.tenant, run_id):
                    logger.debug("The start is refused with the error %s.", error.code)
                    raise
                logger.debug("The error %s is ignored, because the run has started already.", error.code)
        await self._link.temporal()
        people = self._link.starters(by, on_behalf_of)
        run = await runs.create(
            self._database, self.tenant, run_id, name, self.task_queue, given, people, labels
        )
        if not run.ended:
            await self._link.ensure_workflow(run, input=... if given.exact else given.data)
        typed = None if isinstance(pipeline, str) else pipeline
        return RunHandle(self._link, self.tenant, run_id, typed), run.is_new

    def _check_start(
        self, pipeline: Pipeline | str, name: str, given: Stored, served: dict[str, Any]
    ) -> None:
        what = f"The input does not fit the pipeline {name!r}"
        if isinstance(pipeline, Pipeline):
            checking.check_contract(pipeline, "input", given, what)
            return
        # Until a worker has served the queue nothing is known, and the run waits for one.
        if name in served:
            checking.check_json_schema(checking.partition_schema(served[name], "input"), given, what)
        elif served or not is_name(name):
            known = ", ".join(served) or "none"
            raise NotFound(
                f"There is no pipeline {name[:100]!r} on the task queue {self.task_queue!r}. It has: {known}."
            )
