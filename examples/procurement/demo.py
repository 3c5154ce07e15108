"""`perdure demo`: starts a stack, runs the procurement pipeline on it, and tells what happens."""

import asyncio
import contextlib
import json
import os
import secrets
import shlex
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from perdure import vmhost
from perdure.client import Client, Request, RunHandle, connect
from perdure.definitions import App
from perdure.errors import Conflict
from perdure.examples.procurement import app as example
from perdure.examples.procurement.bank import open_bank
from perdure.examples.procurement.narration import dollars, narrate
from perdure.settings import Settings
from perdure.vmhost.host import VmHost
from perdure.workers.agent import agent_worker
from perdure.workers.cli import views
from perdure.workers.cli.terminal import console, say
from perdure.workers.devstack import programs
from perdure.workers.devstack.deployment import deployment, point_at
from perdure.workers.devstack.stack import published
from perdure.workers.vm import host_config

PURCHASE = {"item": "laptops", "quantity": 3}
TASK_QUEUE = "perdure-demo"
PREFIX = "demo-"


async def main(yes: bool) -> int:
    """The exit code: 0 if the run completed."""
    began = time.monotonic()
    say(("Perdure demo", "bold"), ": agents buy 3 laptops, and a person signs off before anything is paid.")
    if example.settings.model:
        say(f"The model is {example.settings.model}, from PERDURE_MODEL.")
    await _prepare_vm(example.settings)
    async with _serving() as settings, await connect(settings=settings) as client:
        run = await _start_or_resume(client)
        link = f"{settings.temporal_ui_url}/namespaces/default/workflows/{run.id}"
        say("Watch it in Temporal's UI: ", (link, "cyan underline"), "\n")
        try:
            await _follow(client, run, settings, yes)
        except asyncio.CancelledError:
            say(f"The run {run.id} is kept as it is. Start the demo again to pick it up.")
            raise
        completed = await _sum_up(run, time.monotonic() - began)
    return 0 if completed else 1


async def _prepare_vm(settings: Settings) -> None:
    """The VM worker would build the image when it first needs it, but with no progress to show."""
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=console(), disable=not sys.stdout.isatty())
    task = bar.add_task("")

    def advance(progress: vmhost.Progress) -> None:
        if not progress.done:
            say("Preparing the VM's image. It is cached, so this happens only once.")
        if bar.disable:
            say(f"  {progress.stage}")
        bar.update(task, description=progress.stage, completed=progress.done, total=progress.total)
        bar.start()

    # A folder of its own, since the stack's VM worker may hold the usual one.
    with tempfile.TemporaryDirectory(prefix="perdure-") as folder:
        async with VmHost(host_config(settings).model_copy(update={"folder": Path(folder)})) as host:
            try:
                await host.prepare(vmhost.Spec(), advance)
            finally:
                if bar.live.is_started:
                    bar.stop()


@contextlib.asynccontextmanager
async def _serving() -> AsyncIterator[Settings]:
    """Serve the example on the stack of a running `perdure dev`, or else on one started here."""
    app = App([example.procurement], example.lifespan)
    if running := published(example.settings.home):
        say(f"Using the stack that is running in {example.settings.home}.")
        settings = point_at(running | {"PERDURE_TASK_QUEUE": TASK_QUEUE})
        async with agent_worker(app, settings):
            yield settings
    else:
        say(f"Starting Temporal, PostgreSQL and the workers in {example.settings.home}.")
        async with deployment(app, example.settings.model_copy(update={"task_queue": TASK_QUEUE})):
            yield Settings.load()


async def _start_or_resume(client: Client) -> RunHandle:
    for earlier in await client.runs(pipeline="procurement"):
        if earlier.id.startswith(PREFIX) and earlier.status in ("running", "waiting"):
            say(f"Picking up the run {earlier.id} where the last demo left it.")
            return client.run(earlier.id)
    return await client.start(example.procurement, PURCHASE, id=PREFIX + secrets.token_hex(3))


async def _follow(client: Client, run: RunHandle, settings: Settings, yes: bool) -> None:
    answers = None if yes else _typed_lines()
    asking: asyncio.Task[None] | None = None
    try:
        async for entry in run.follow():
            if asking and entry.kind in ("decision", "void"):
                asking.cancel()
            narrate(entry)
            if entry.kind != "request":
                continue
            request = await client.request(entry.facts["request"])
            if request.status != "open":
                continue
            await _present(request, settings)
            if answers:
                asking = asyncio.create_task(_ask(client, request, answers))
            elif request.kind == "approval":
                await _decide(client, request, True, "--yes")
            else:
                await _decide(client, request, False, "--yes, which approves only the sign-off")
    finally:
        if asking:
            asking.cancel()


async def _present(request: Request, settings: Settings) -> None:
    say()
    if request.kind != "approval":
        views.print_request(request, "default")
        return
    order = request.arguments["order"]
    say((f"Sign-off needed: pay {dollars(order['total_cents'])} to {order['vendor']}", "bold yellow"), "\n")
    for line in request.arguments["contract"]["text"].splitlines():
        say(("    | ", "dim"), line)
    say("\nThe wait costs only storage. You could stop everything now, and approve next week.")
    say("Approve from another terminal with either of these:\n")
    temporal = await programs.find_temporal(settings.cache)
    body = json.dumps({"id": request.id, "by": "finance"})
    say((f"    {_perdure()} approve {request.id}", "cyan"))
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


async def _sum_up(run: RunHandle, seconds: float) -> bool:
    details, state = await run.show(), await run.state()
    keys = {effect.key for effect in await run.effects()}
    with open_bank(example.BOOKS) as bank:
        payments = sum(payment["key"] in keys for payment in bank.payments())
    completed = details.status == "completed"
    say((f"\nRun {run.id} {details.status} in {seconds:.0f} s.", "bold green" if completed else "bold red"))
    if details.error:
        say(f"  {details.error}")
    if completed and (pid := state["contract"].value["pid"]) == state["filing"].value["pid"]:
        say(f"  Process {pid} slept with its VM, and woke with its memory and its open file.")
    say(f"  Payments in the bank's books for this run: {payments}.")
    say(f"  Entries in its ledger: {details.entries}.")
    say("\nNext, keep the stack running and look inside:\n")
    say((f"    {_perdure()} dev perdure.examples.procurement.app", "cyan"))
    say((f"    {_perdure()} ledger {run.id}", "cyan"), ("    # in another terminal", "dim"))
    say(f"\nThe pipeline is in {Path(example.__file__).resolve()}")
    return completed


def _perdure() -> str:
    """How another terminal calls Perdure and finds this stack."""
    home = os.environ.get("PERDURE_HOME")
    prefix = f"PERDURE_HOME={shlex.quote(os.path.abspath(home))} " if home else ""
    return prefix + _as_typed(Path(sys.argv[0]) if sys.argv[0].endswith("perdure") else Path("perdure"))


def _as_typed(program: Path) -> str:
    on_path = shutil.which(program.name)
    if not program.is_file() or (on_path and program.samefile(on_path)):
        return program.name
    return shlex.quote(str(program.absolute()))
