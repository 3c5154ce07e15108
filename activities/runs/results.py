"""Hands a parent workflow a result that was too large to be its child's return value."""

import json
from typing import Any

from perdure import logs
from perdure.activities.core.runtime import Runtime
from perdure.errors import NotFound
from perdure.logs import logger
from perdure.messages.positions import split_workflow_id
from perdure.messages.results import MAX_RESULT_BYTES, PAGE_BYTES, Page, PageWanted
from perdure.store.ledger import kinds, runs
from perdure.store.ledger.entries import RUN


async def page(runtime: Runtime, message: Any) -> Page:
    """One page of a completed run's result as JSON text, or the reason why there is none."""
    wanted = PageWanted.model_validate(message)
    try:
        run = await runs.find(runtime.database, *split_workflow_id(wanted.workflow_id))
        run_entries = await run.ledger(runtime.database).stream(RUN)
    except NotFound as error:
        logger.info("The result of the workflow %r is refused: %s.", wanted.workflow_id, error.code)
        return Page(problem=str(error))
    # Later pages name their entry, since the run may be rolled back and end anew between two of them.
    ends = [
        e
        for e in run_entries.all(kinds.Ended)
        if e.facts.status == "completed" and wanted.entry in (0, e.seq)
    ]
    if not ends:
        with logs.about(tenant=run.tenant, run=run.id):
            logger.info("The run's result is asked for, but it has none.")
        return Page(problem=f"The run {run.id!r} has no result.")
    text = json.dumps(ends[-1].payload["result"], separators=(",", ":"))
    if len(text) > MAX_RESULT_BYTES:
        with logs.about(tenant=run.tenant, run=run.id):
            logger.warning("The run's result, of %d bytes, is too large for its parent workflow.", len(text))
        return Page(
            problem=f"The run {run.id!r} completed, but its result has {len(text)} bytes, and a workflow can "
            f"take {MAX_RESULT_BYTES}. Read it in an activity, with `client.run(id).result()`."
        )
    return Page(entry=ends[-1].seq, text=text[wanted.offset : wanted.offset + PAGE_BYTES], length=len(text))
