"""Starting runs, steering them and repairing them."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.errors import RunFailed, Unavailable
from perdure.messages.labels import from_pairs
from perdure.workers.cli import views
from perdure.workers.cli.arguments import (
    DEFAULT_TENANT,
    AsJson,
    By,
    RunId,
    TaskQueue,
    Tenant,
    Wait,
    read_json,
    read_pairs,
)
from perdure.workers.cli.input_files import with_files
from perdure.workers.cli.running import with_client
from perdure.workers.cli.terminal import as_text, note, print_json, say

if TYPE_CHECKING:
    from perdure.client import Client, RunHandle

commands = typer.Typer()

Undo = Annotated[bool, typer.Option("--undo", help="Run the undo hooks of its effects, newest first.")]
Corrections = Annotated[
    list[str] | None, typer.Option("--set", metavar="PARTITION=JSON|@FILE", help="Correct a value.")
]
_POINT = "A ledger entry's number, or a step's name. See `perdure checkpoints`."
_POLL_SECONDS = 3


@commands.command()
def start(
    pipeline: Annotated[str, typer.Argument(metavar="NAME", help="The pipeline's name.")],
    id: Annotated[
        str | None, typer.Option(help="The run's id. The same id and input give the same run.")
    ] = None,
    input: Annotated[str, typer.Option(metavar="JSON|@FILE", help="@- reads standard input.")] = "null",
    file: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=PATH", help="Upload a file into the input: scan=a.pdf, order.scans[]=b.pdf"
        ),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A label by which to find the run.")
    ] = None,
    wait: Wait = False,
    by: By = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
    task_queue: TaskQueue = None,
) -> None:
    """Start a run."""
    value, labels = read_json(input, "--input"), from_pairs(label)

    async def work(client: Client) -> None:
        given = await with_files(client, value, file or [])
        run = await client.start(pipeline, given, id=id, by=by, labels=labels)
        if not await client.pipelines():
            note(f"No worker has served the task queue {client.task_queue!r} yet. The run waits for one.")
        await _report(run, wait, as_json)

    with_client(work, tenant, task_queue)


@commands.command()
def wait(run_id: RunId, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Wait for a run to end, and print its result."""
    with_client(lambda client: _report(client.run(run_id), True, as_json), tenant)


@commands.command()
def event(
    run_id: RunId,
    name: Annotated[
        str, typer.Argument(help="A Wait step's name, or the key of a call that finishes later.")
    ],
    value: Annotated[str, typer.Option(metavar="JSON|@FILE")] = "null",
    id: Annotated[
        str | None, typer.Option(help="An event with the id of an earlier one is a repeat.")
    ] = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Send an event to a run."""
    given = read_json(value, "--value")
    sent = with_client(lambda client: client.run(run_id).send(name, given, id=id), tenant, in_outage=True)
    views.print_sent(sent, f"Sent {name}", as_json)


@commands.command()
def cancel(run_id: RunId, undo: Undo = False, by: By = None, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Cancel a run. No call starts afterwards."""
    with_client(lambda client: client.run(run_id).cancel(undo=undo, by=by), tenant)
    say(f"Cancelling {run_id}. `perdure show` lists the effects that still stand.")


@commands.command()
def retry(
    run_id: RunId, wait: Wait = False, by: By = None, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT
) -> None:
    """Resume a failed run where it stopped."""

    async def work(client: Client) -> None:
        run = client.run(run_id)
        await run.retry(by=by)
        await _report(run, wait, as_json)

    with_client(work, tenant)


@commands.command()
def rollback(
    run_id: RunId,
    to: Annotated[str, typer.Option(metavar="SEQ|STEP", help=_POINT)],
    undo: Undo = False,
    corrections: Corrections = None,
    by: By = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Take a run back, and run on from there.

    Ledger, partitions and VMs go back together. Outside effects do not: they are listed.
    """
    point, values = _point(to), read_pairs(corrections, "--set", "partition")
    effects = with_client(
        lambda client: client.run(run_id).rollback(point, undo=undo, values=values, by=by), tenant
    )
    if as_json:
        print_json(effects)
        return
    say(f"Rolled {run_id} back to {to}.")
    if effects:
        say("These effects stand until their undo hooks have run:" if undo else "These effects still stand:")
        views.print_effects(effects)


@commands.command()
def fork(
    run_id: RunId,
    id: Annotated[str, typer.Option(help="The new run's id.")],
    at: Annotated[str | None, typer.Option(metavar="SEQ|STEP", help=_POINT)] = None,
    corrections: Corrections = None,
    effects: Annotated[bool, typer.Option("--effects", help="Make real calls, not simulated ones.")] = False,
    wait: Wait = False,
    by: By = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Start a new run from another's past."""
    values = read_pairs(corrections, "--set", "partition")
    point = None if at is None else _point(at)

    async def work(client: Client) -> None:
        forked = await client.run(run_id).fork(id, at=point, values=values, effects=effects, by=by)
        await _report(forked, wait, as_json)

    with_client(work, tenant)


def _point(text: str) -> int | str:
    return int(text) if text.isdecimal() and len(text) < 19 else text


async def _report(run: RunHandle, wait: bool, as_json: bool) -> None:
    if wait:
        await _wait_and_explain(run)
    details = await run.show()
    if as_json:
        print_json(details)
    elif not wait:
        say(f"The run {run.id} is {details.status}.")
    elif details.status == "completed":
        say(as_text(details.result, indent=2))
    if wait and details.status != "completed":
        raise RunFailed(f"The run {run.id} ended as {details.status}. {details.error or ''}", details.status)


async def _wait_and_explain(run: RunHandle) -> None:
    """Wait for the end, and say once what each delay is for."""
    told: set[str] = set()
    while True:
        with contextlib.suppress(TimeoutError):
            with contextlib.suppress(RunFailed):
                await run.result(_POLL_SECONDS)
            return
        # `result` keeps waiting while the database restarts, and so must this.
        with contextlib.suppress(Unavailable):
            details = await run.show()
            asked = [
                f"Waiting for a person: `perdure inbox {each.id}` ({each.kind})." for each in details.requests
            ]
            for reason in (*asked, *details.waiting_for):
                if reason not in told:
                    told.add(reason)
                    note(reason)
