"""The list of runs, and the pages that explain one."""

import time
from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from starlette.exceptions import HTTPException
from temporalio.envconfig import ClientConfig

from perdure.client import LedgerEntry, RunHandle, RunSummary
from perdure.client.core import STATUSES
from perdure.errors import NotFound
from perdure.messages.labels import from_pairs
from perdure.messages.plan import Plan
from perdure.messages.positions import workflow_id
from perdure.store.ledger import Ledger, labels, partitions, runs
from perdure.workers.api import stream
from perdure.workers.api.parameters import After, Number, Search
from perdure.workers.api.paths import RUN, quoted
from perdure.workers.api.service import service_of
from perdure.workers.console import timeline
from perdure.workers.console.rendering import render
from perdure.workers.console.session import SignedIn, Visitor, signed_in

routes = APIRouter()

PAGE = 50
# A page is rendered anew this often even if the ledger has not changed, since it shows relative times.
_FRESH_SECONDS = 15


class ErasedRun(HTTPException):
    def __init__(self, run: RunSummary) -> None:
        super().__init__(410, "The run was erased.")
        self.run = run


class RunPage:
    """One of the pages about a run, which share its heading."""

    def __init__(
        self, request: Request, handle: RunHandle, run: runs.Run, ledger: Ledger, labelled: dict[str, str]
    ) -> None:
        self._request, self._labels = request, labelled
        self.handle, self.run, self.ledger = handle, run, ledger

    def render(self, template: str, **values: Any) -> Response:
        run = RunSummary.of(self.run, labels=self._labels)
        return render(
            self._request,
            template,
            run=run,
            cancelling=self.run.cancelling,
            temporal_url=self._temporal_url(),
            **values,
        )

    def _temporal_url(self) -> str | None:
        ui = service_of(self._request).settings.temporal_ui_url
        if not ui:
            return None
        namespace = quoted(ClientConfig.load_client_connect_config().get("namespace") or "default")
        workflow = quoted(workflow_id(self.run.tenant, self.run.id))
        return f"{ui.rstrip('/')}/namespaces/{namespace}/workflows/{workflow}"


async def open_run(request: Request, visitor: Visitor, id: str) -> RunPage:
    handle, database = visitor.caller.client.run(id), service_of(request).database
    run = await runs.find(database, handle.tenant, id)
    if run.key is None:
        raise ErasedRun(RunSummary.of(run))
    async with database.session(run.tenant) as connection:
        labelled = await labels.of_run(connection, run.uid)
    return RunPage(request, handle, run, run.ledger(database), labelled)


@routes.get("/runs")
async def run_list(
    request: Request,
    visitor: SignedIn,
    status: str = "",
    pipeline: str = "",
    search: Search = None,
    label: str = "",
    before: Number = None,
) -> Response:
    caller = visitor.caller
    only, id = caller.narrowed(pipeline or None)
    found = await caller.client.runs(
        status=status or None,
        pipeline=only,
        search=search,
        id=id,
        before=before,
        limit=PAGE + 1,
        labels=from_pairs([label] if label else []),
    )
    return render(
        request,
        "runs",
        runs=found[:PAGE],
        more=found[PAGE - 1].number if len(found) > PAGE else None,
        wanted={"status": status, "pipeline": pipeline, "search": search or "", "label": label},
        before=before,
        statuses=STATUSES,
        pipelines=[] if caller.scoped else sorted(await caller.client.pipelines()),
    )


@routes.get(RUN)
async def run_page(
    request: Request, visitor: SignedIn, id: str, upto: Number = None, everything: bool = False
) -> Response:
    page = await open_run(request, visitor, id)
    version = f'"{page.run.head}-{int(time.time() / _FRESH_SECONDS)}"'
    if request.headers.get("if-none-match") == version:
        return Response(status_code=304)
    steps = {each.name: each for each in await page.handle.steps()}
    last = min(upto or page.run.head, page.run.head)
    response = page.render(
        "run",
        details=await page.handle.show(),
        steps=steps,
        root=Plan.model_validate(await page.handle.plan()).root if steps else None,
        effects=await page.handle.effects(),
        cost=await page.handle.cost(),
        moments=await timeline.moments(page.ledger, last, everything),
        earlier=max(last - timeline.WINDOW, 0),
        everything=everything,
    )
    response.headers["ETag"] = version
    return response


@routes.get(RUN + "/replies", response_class=EventSourceResponse)
async def replies(
    request: Request, visitor: SignedIn, id: str, after: After = 0
) -> AsyncIterator[ServerSentEvent]:
    """Feed the run's page with the replies that are being written."""
    run = visitor.caller.client.run(id)
    async for event in stream.events(request, run, run.stream(after=after), signed_in):
        yield event


@routes.get(RUN + "/entries")
async def entry_page(request: Request, visitor: SignedIn, id: str, seq: Number = None) -> Response:
    page = await open_run(request, visitor, id)
    found = await page.ledger.numbered([page.run.head if seq is None else seq])
    if not found:
        raise NotFound(f"There is no entry {seq}: the ledger ends at {page.run.head}.")
    return page.render("entry", entry=LedgerEntry.of(found[0]), inherited=page.run.inherited)


@routes.get(RUN + "/state")
async def state_page(
    request: Request, visitor: SignedIn, id: str, at: Number = None, since: Number = None
) -> Response:
    """Show how partitions changed from entry `since` to entry `at`: by default, in the last write."""
    page = await open_run(request, visitor, id)
    at = page.run.head if at is None else at
    state = await page.handle.state(at)
    if since is None:
        since = max((version.seq for version in state.values()), default=1) - 1
    return page.render("state", at=at, since=since, state=state, before=await page.handle.state(since))


@routes.get(RUN + "/lineage")
async def lineage_page(request: Request, visitor: SignedIn, id: str, partition: str = "") -> Response:
    page = await open_run(request, visitor, id)
    state = await page.handle.state()
    live = sorted(state, key=lambda name: state[name].seq)
    # Those that a rollback has gone back past have a lineage too.
    written = [write.facts.partition for write in await partitions.history(page.ledger, bodies=False)]
    names = list(dict.fromkeys([*live, *written]))
    partition = partition or next(reversed(live), "")
    return page.render("lineage", names=names, why=await page.handle.why(partition) if partition else None)


@routes.get(RUN + "/context")
async def context_page(
    request: Request, visitor: SignedIn, id: str, agent: str = "", turn: Number = None, at: Number = None
) -> Response:
    page = await open_run(request, visitor, id)
    begun = await page.ledger.about("agent", bodies=False, undone=True)
    agents = list(dict.fromkeys(entry.step or "" for entry in begun))
    agent = agent or next((entry.step or "" for entry in sorted(begun, key=lambda e: (e.undone, -e.seq))), "")
    prompt = await page.handle.context(agent, turn, at=at) if agent else None
    return page.render("context", agents=agents, prompt=prompt, at=at)
