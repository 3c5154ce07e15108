"""What the demos share: a stack to run on, a run to follow, and a question to put to the person."""

import asyncio
import contextlib
import json
import os
import secrets
import shlex
import shutil
import sys
import threading
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from perdure.client import Client, LedgerEntry, Request, RunHandle
from perdure.definitions import App, Pipeline
from perdure.errors import Conflict
from perdure.settings import Settings
from perdure.workers.agent import agent_worker
from perdure.workers.cli import views
from perdure.workers.cli.terminal import console, one_line, say
from perdure.workers.devstack import programs
from perdure.workers.devstack.deployment import deployment, point_at
from perdure.workers.devstack.stack import published

TASK_QUEUE = "perdure-demo"
PREFIX = "demo-"
_MARGIN = 30

# A line about a ledger entry, and its style. None for an entry that is not worth one.
Line = tuple[str, str] | None


@contextlib.asynccontextmanager
async def serving(app: App, given: Settings, task_queue: str = TASK_QUEUE) -> AsyncIterator[Settings]:
    """Serve an app on the stack of a running `perdure dev`, or else on one started here."""
    if running := published(given.home):
        say(f"Using the stack that is running in {given.home}.")
        settings = point_at(running | {"PERDURE_TASK_QUEUE": task_queue})
        async with agent_worker(app, settings):
            yield settings
    else:
        say(f"Starting Temporal, PostgreSQL and the workers in {given.home}.")
        async with deployment(app, given.model_copy(update={"task_queue": task_queue})):
            yield Settings.load()


async def unfinished(client: Client, pipeline: Pipeline) -> RunHandle | None:
    """Return the run that an earlier demo has left, if there is one."""
    for earlier in await client.runs(pipeline=pipeline.name):
        if earlier.id.startswith(PREFIX) and earlier.status in ("running", "waiting"):
            say(f"Picking up the run {earlier.id} where the last demo left it.")
            return client.run(earlier.id)
    return None


async def start(client: Client, pipeline: Pipeline, input: Any) -> RunHandle:
    return await client.start(pipeline, input, id=PREFIX + secrets.token_hex(3))


async def follow(
    client: Client,
    run: RunHandle,
    settings: Settings,
    yes: bool,
    describe: Callable[[LedgerEntry], Line],
    present: Callable[[Request], None],
) -> None:
    """Print the run's entries until it ends, and have its requests answered. `present` prints an approval."""
    link = f"{settings.temporal_ui_url}/namespaces/default/workflows/{run.id}"
    say("Watch it in Temporal's UI: ", (link, "cyan underline"), "\n")
    answers = None if yes else _typed_lines()
    asking: asyncio.Task[None] | None = None
    try:
        async for entry in run.follow():
            if asking and entry.kind in ("decision", "void"):
                asking.cancel()
            _print(entry, describe(entry) or _describe(entry))
            if entry.kind != "request":
                continue
            request = await client.request(entry.facts["request"])
            if request.status != "open":
                continue
            say()
            if request.kind == "approval":
                present(request)
                await _say_how_to_approve(request, settings)
            else:
                views.print_request(request, "default")
            if answers:
                asking = asyncio.create_task(_ask(client, request, answers))
            elif request.kind == "approval":
                await _decide(client, request, True, "--yes")
            else:
                await _decide(client, request, False, "--yes, which approves only the sign-off")
    except asyncio.CancelledError:
        say(f"The run {run.id} is kept as it is. Start the demo again to pick it up.")
        raise
    finally:
        if asking:
            asking.cancel()


async def say_how_it_ended(run: RunHandle, seconds: float) -> bool:
    """Return whether the run has completed."""
    details = await run.show()
    completed = details.status == "completed"
    say((f"\nRun {run.id} {details.status} in {seconds:.0f} s.", "bold green" if completed else "bold red"))
    if details.error:
        say(f"  {details.error}")
    return completed


def _print(entry: LedgerEntry, told: Line) -> None:
    if told:
        text, style = told
        who = "VM" if entry.kind in ("parked", "woken") else entry.step or ""
        line = one_line(text, min(console().width, 130) - _MARGIN) if style == "dim" else one_line(text)
        say((f"  {entry.at.astimezone():%H:%M:%S}  ", "dim"), (f"{who:<16}", "bold"), (line, style))


def _describe(entry: LedgerEntry) -> Line:
    match entry.kind, entry.facts:
        case "parked", {"seconds": seconds}:
            return f"asleep: memory and disk saved in {seconds:.2f} s, process ended", "magenta"
        case "woken", {"seconds": seconds, "tier": tier}:
            return f"awake in {seconds:.2f} s, from its {tier} snapshot", "magenta"
        case "decision", {"status": status}:
            return f"{status} by {entry.payload['by']}", "green" if status == "approved" else "red"
        case "error" | "refused" | "void", _:
            return f"{entry.kind}: {one_line(entry.payload, 300)}", "yellow"
    return None


async def _say_how_to_approve(request: Request, settings: Settings) -> None:
    say("\nThe wait costs only storage. You could stop everything now, and approve next week.")
    say("Approve from another terminal with either of these:\n")
    temporal = await programs.find_temporal(settings.cache)
    body = json.dumps({"id": request.id, "by": "finance"})
    say((f"    {perdure_command()} approve {request.id}", "cyan"))
    say((f"    {_as_typed(temporal)} workflow signal --address {settings.temporal_address} \\", "cyan"))
    say((f"        -w {request.run} --name approve --input '{body}'\n", "cyan"))
    say("Or in the console: ", (f"{settings.api_url}/sign-in#{settings.api_token}", "cyan underline"), "\n")


async def _ask(client: Client, request: Request, answers: "asyncio.Queue[str]") -> None:
    answer = ""
    while answer not in ("y", "yes", "n", "no"):
        say(("Or answer here: y approves, n rejects.", "bold"))
        answer = (await answers.get()).strip().lower()
    await _decide(client, request, answer.startswith("y"), None)


async def _decide(client: Client, request: Request, approve: bool, by: str | None) -> None:
    # A conflict means that another terminal was quicker.
    with contextlib.suppress(Conflict):
        await (client.approve if approve else client.reject)(request.id, by=by)


def _typed_lines() -> "asyncio.Queue[str]":
    """Read in a daemon thread, which can't keep the demo from ending once someone else has decided."""
    lines: asyncio.Queue[str] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def read() -> None:
        with (
            contextlib.suppress(OSError, RuntimeError),
            open(0, "rb", buffering=0, closefd=False) as keyboard,
        ):
            for line in keyboard:
                loop.call_soon_threadsafe(lines.put_nowait, line.decode(errors="replace"))

    threading.Thread(target=read, daemon=True).start()
    return lines


def perdure_command() -> str:
    """How another terminal calls Perdure and finds this stack."""
    home = os.environ.get("PERDURE_HOME")
    prefix = f"PERDURE_HOME={shlex.quote(os.path.abspath(home))} " if home else ""
    return prefix + _as_typed(Path(sys.argv[0]) if sys.argv[0].endswith("perdure") else Path("perdure"))


def _as_typed(program: Path) -> str:
    on_path = shutil.which(program.name)
    if not program.is_file() or (on_path and program.samefile(on_path)):
        return program.name
    return shlex.quote(str(program.absolute()))
