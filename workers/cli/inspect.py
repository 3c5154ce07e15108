"""Reading runs. These need only PostgreSQL."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic_core import to_jsonable_python

from perdure.errors import InvalidInput, NotFound
from perdure.messages.labels import as_pairs, from_pairs
from perdure.workers.cli import views
from perdure.workers.cli.arguments import (
    DEFAULT_TENANT,
    MAX_NUMBER,
    PAGE,
    AsJson,
    Limit,
    RunId,
    Search,
    TaskQueue,
    Tenant,
)
from perdure.workers.cli.running import with_client
from perdure.workers.cli.terminal import as_text, note, print_json, print_table, say, status

if TYPE_CHECKING:
    from perdure.client import Client, Explanation, RunSummary

commands = typer.Typer()


@commands.command()
def runs(
    wanted: Annotated[str | None, typer.Option("--status", help="Only runs with this status.")] = None,
    pipeline: Annotated[str | None, typer.Option(help="Only runs of this pipeline.")] = None,
    search: Search = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only runs with this label. Repeatable.")
    ] = None,
    limit: Limit = 100,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """List runs, newest first."""
    labels = from_pairs(label)

    async def work(client: Client) -> list[RunSummary]:
        found: list[RunSummary] = []
        while len(found) < limit:
            before, size = found[-1].number if found else None, min(PAGE, limit - len(found))
            found += (
                page := await client.runs(
                    status=wanted, pipeline=pipeline, search=search, before=before, limit=size, labels=labels
                )
            )
            if len(page) < size:
                break
        return found

    found = with_client(work, tenant)
    if as_json:
        print_json(found)
        return
    any_labelled = any(run.labels for run in found)
    rows = [
        (
            run.id,
            run.pipeline + " (rehearsal)" * run.rehearsal,
            status(run.status),
            run.tokens,
            run.created_at,
            *[", ".join(as_pairs(run.labels))] * any_labelled,
        )
        for run in found
    ]
    print_table(
        ("run", "pipeline", "status", "tokens", "started", *["labels"] * any_labelled), rows, empty="No runs."
    )
    if len(found) == limit:
        say((f"These are the newest {limit}. --limit lists more.", "dim"))


@commands.command()
def show(run_id: RunId, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Show a run's status, its result, and what it waits for."""

    async def work(client: Client) -> None:
        run = client.run(run_id)
        if as_json:
            print_json(await run.show())
        else:
            views.print_run(await run.show(), await run.steps())

    with_client(work, tenant)


@commands.command()
def ledger(
    run_id: RunId,
    after: Annotated[
        int, typer.Option(metavar="SEQ", min=0, max=MAX_NUMBER, help="Start after this entry.")
    ] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Cut nothing short.")] = False,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Print a run's ledger.

    --json gives a list; with --follow, one entry on each line.
    """

    async def work(client: Client) -> None:
        run, last = client.run(run_id), after
        if follow:
            async for entry in run.follow(after=after):
                if as_json:
                    print(json.dumps(entry, default=to_jsonable_python), flush=True)
                else:
                    views.print_entry(entry, full)
        elif as_json:
            print_json(await run.ledger(after=after))
        else:
            while page := await run.ledger(after=last, limit=PAGE):
                for entry in page:
                    views.print_entry(entry, full)
                last = page[-1].seq

    with_client(work, tenant)


@commands.command()
def state(
    run_id: RunId,
    at: Annotated[int | None, typer.Option(metavar="SEQ", help="As it stood just after this entry.")] = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Show a run's partitions."""
    partitions = with_client(lambda client: client.run(run_id).state(at), tenant)
    if as_json:
        print_json(partitions)
        return
    for name, each in partitions.items():
        say((name, "bold"), (f"  version {each.version}, entry {each.seq}, policy {each.policy}", "dim"))
        say(as_text(each.value, indent=2) or "null", "\n")
    if not partitions:
        say("Nothing is written.")


@commands.command()
def why(
    run_id: RunId,
    partition: Annotated[str, typer.Argument(help="The partition to explain.")],
    check: Annotated[str | None, typer.Option(help="Find the first version that fails this check.")] = None,
    app: Annotated[str | None, typer.Option(help="The app that holds the check.")] = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Trace a value to the calls and decisions behind it."""
    from perdure.definitions import load_app

    pipelines = load_app(app).pipelines if app else {}

    async def work(client: Client) -> Explanation:
        run = client.run(run_id)
        name = (await run.plan())["pipeline"] if app else ""
        if app and name not in pipelines:
            raise NotFound(f"The app {app} has no pipeline {name!r}.")
        return await run.why(partition, check=check, pipeline=pipelines.get(name))

    explanation = with_client(work, tenant)
    if as_json:
        print_json(explanation)
    else:
        views.print_explanation(explanation)


@commands.command()
def effects(run_id: RunId, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT) -> None:
    """List a run's calls that could change the world."""
    found = with_client(lambda client: client.run(run_id).effects(), tenant)
    if as_json:
        print_json(found)
    else:
        views.print_effects(found)


@commands.command()
def checkpoints(run_id: RunId, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT) -> None:
    """List the points to roll back to or fork at."""
    found = with_client(lambda client: client.run(run_id).checkpoints(), tenant)
    if as_json:
        print_json(found)
    else:
        print_table(("seq", "at", "after"), [(c.seq, c.at, c.after) for c in found], empty="None yet.")


@commands.command()
def file(
    run_id: RunId,
    sha256: Annotated[str, typer.Argument(help="The hash in the File value.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A new file to save it as.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Fetch a file that the run was given, or that a step wrote."""
    if output is None and sys.stdout.isatty():
        raise InvalidInput("A file's bytes are not safe to print. Give --output, or redirect the output.")
    content = with_client(lambda client: client.run(run_id).read(sha256), tenant)
    if output is None:
        sys.stdout.buffer.write(content)
        return
    try:
        with output.open("xb") as saved:
            saved.write(content)
    except OSError as error:
        raise InvalidInput(f"Can't write {output}: {error.strerror}.") from error


@commands.command()
def logs(run_id: RunId, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Print the guest logs of a run's VMs, up to their last checkpoints."""
    found = with_client(lambda client: client.run(run_id).logs(), tenant)
    if as_json:
        print_json(found)
        return
    if not found:
        note("No VM of this run has written to its console.")
    for sandbox, text in found.items():
        say((f"VM {sandbox}", "bold"))
        say(text.replace("\r\n", "\n"))


@commands.command()
def pipelines(as_json: AsJson = False, task_queue: TaskQueue = None) -> None:
    """List the pipelines that workers have served."""
    served = with_client(lambda client: client.pipelines(), DEFAULT_TENANT, task_queue)
    if as_json:
        print_json(served)
        return
    rows = [(name, each["version"], each["policy"], each["description"]) for name, each in served.items()]
    print_table(("pipeline", "version", "policy", "about"), rows, empty="No worker has served this queue.")
