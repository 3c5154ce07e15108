"""What every benchmark stands on: a stack of its own, and one way to print figures."""

import contextlib
import json
import os
import sqlite3
import statistics
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import asyncpg

from perdure.client import Request, RunHandle
from perdure.settings import Settings
from perdure.testing import ScriptedModel, eventually
from perdure.testing.harness import Harness
from perdure.workers.devstack import Process, Stack
from perdure.workers.devstack.postgres import ADMIN
from perdure.workers.devstack.process import process_tree

_TABLES = "SELECT coalesce(sum(pg_total_relation_size(relid)), 0)::bigint FROM pg_stat_user_tables"


@asynccontextmanager
async def new_stack(script: Any) -> AsyncIterator[Harness]:
    """Real Temporal and PostgreSQL (fsync on) in a temporary folder, and a model with no latency."""
    with tempfile.TemporaryDirectory(prefix="perdure-") as home, ScriptedModel(script, record=False) as model:
        stack = Stack(Path(home), Settings().cache, usual_ports=False)
        await stack.start()
        harness = Harness(stack, model, Path(home))
        try:
            # The shell may point at a real deployment.
            for name in [name for name in os.environ if name.startswith(("TEMPORAL_", "OPENAI_"))]:
                del os.environ[name]
            os.environ.update(harness.env)
            yield harness
        finally:
            await harness.close()
            await stack.stop()


async def next_request(run: RunHandle, after: str | None = None, interval: float = 0.1) -> Request:
    async def opened() -> Request | None:
        shown = await run.show()
        if shown.error:
            raise RuntimeError(shown.error)
        return next((request for request in shown.requests if request.id != after), None)

    return await eventually(opened, timeout=1800, interval=interval)


def resident_mib(process: Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return round(int(status.partition("VmRSS:")[2].split()[0]) / 1024, 1)


def cpu_seconds(process: Process) -> float:
    """Of a process and its children, ended or not. Unlike elapsed time, it holds on a busy machine."""
    ticks = 0
    for pid in process_tree(process.pid):
        with contextlib.suppress(OSError):
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


async def stored_bytes(stack: Stack, database: str) -> dict[str, int]:
    """In tables, indexes and TOAST, dead rows included, and in the pages that Temporal uses."""
    admin = await asyncpg.connect(stack.postgres.url(ADMIN, database))
    try:
        tables = await admin.fetchval(_TABLES)
    finally:
        await admin.close()
    # A reader sees through the write-ahead log, so these are the pages after a checkpoint.
    file = stack.temporal.data / "temporal.db"
    with contextlib.closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as temporal:
        query = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        pages, free, size = temporal.execute(query).fetchone()
    return {"postgres": tables, "temporal": (pages - free) * size}


def spread(seconds: Sequence[float]) -> dict[str, int]:
    """The median and the 95th percentile, in milliseconds."""
    ordered = sorted(seconds)
    p95 = ordered[min(int(len(ordered) * 0.95), len(ordered) - 1)]
    return {"p50": round(statistics.median(ordered) * 1000), "p95": round(p95 * 1000)}


def show(report: Mapping[str, Any], as_json: bool) -> None:
    width = max(map(len, report)) + 2
    print(
        json.dumps(report)
        if as_json
        else "\n".join(f"{name:{width}}{value}" for name, value in report.items())
    )
