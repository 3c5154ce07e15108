"""Erasing one run or one resident, and reading receipts. `perdure tenant erase` erases a tenant."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.errors import InvalidInput
from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, Tenant, Yes
from perdure.workers.cli.running import every_page, with_client
from perdure.workers.cli.terminal import note, print_fields, print_json, print_table, printable

if TYPE_CHECKING:
    from perdure.client.erasing import Erasure

commands = typer.Typer()

UNFINISHED = 1
Timeout = Annotated[
    float,
    typer.Option(
        "--timeout", min=0, metavar="SECONDS", help="How long to wait before leaving it to workers."
    ),
]


@commands.command()
def erase(
    run_id: Annotated[str | None, typer.Argument(metavar="ID", help="The run's id.")] = None,
    yes: Yes = False,
    timeout: Timeout = 300,
    as_json: AsJson = False,
    tenant: Annotated[str, typer.Option(help="The tenant that the run belongs to.")] = DEFAULT_TENANT,
) -> None:
    """Erase one run for good: its payloads, VMs and histories."""
    if run_id is None:
        raise InvalidInput("Name the run to erase. To erase a whole tenant, use `perdure tenant erase`.")
    _confirm(f"Erase the run {run_id!r} of the tenant {tenant!r}?", yes)
    report(with_client(lambda client: client.erase(run_id, wait=timeout), tenant), as_json)


@commands.command()
def erase_resident(
    name: Annotated[str, typer.Argument(metavar="RESIDENT", help="Its name, or NAME.INSTANCE.")],
    yes: Yes = False,
    timeout: Timeout = 300,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Erase one resident for good: its queue, memory, runs, VMs and histories."""
    _confirm(f"Erase the resident {name!r} of the tenant {tenant!r}?", yes)
    receipt = with_client(lambda client: client.resident(name).erase(wait=timeout), tenant)
    if as_json:
        print_json(receipt)
    else:
        counts = {"runs": len(receipt.runs), "memories": receipt.records, "VMs": receipt.vms}
        print_fields({"resident": receipt.name, **counts})
    if not receipt.finished:
        note("Histories or VMs are left. Workers and VM hosts go on with them.")
        raise typer.Exit(UNFINISHED)


def _confirm(question: str, yes: bool) -> None:
    if not yes:
        if not sys.stdin.isatty():
            raise InvalidInput("Erasing can't be undone. With no terminal to ask at, add --yes.")
        typer.confirm(printable(f"{question} This can't be undone."), abort=True, err=True)


@commands.command()
def erasures(as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT) -> None:
    """List the receipts of erasures."""
    found = with_client(lambda client: every_page(client.erasures, "number"), tenant)
    if as_json:
        print_json(found)
        return
    rows = [
        (each.number, each.run or "(the whole tenant)", each.begun_at, each.finished_at or "not yet")
        for each in found
    ]
    print_table(("receipt", "run", "begun", "finished"), rows, empty="Nothing has been erased.")


def report(receipt: Erasure, as_json: bool) -> None:
    if as_json:
        print_json(receipt)
    else:
        print_fields(
            {
                "receipt": receipt.number,
                "tenant": receipt.tenant,
                "run": receipt.run,
                "begun": receipt.begun_at,
                "finished": receipt.finished_at or "not yet",
                "runs": receipt.runs,
                "memories": receipt.memories or None,
                "database rows": receipt.rows,
                "histories": receipt.histories,
                "VMs": receipt.vms,
                "snapshot bytes": receipt.snapshot_bytes,
            }
        )
    if receipt.caused:
        note(f"{len(receipt.caused)} other runs repeated its memories and went too. See `perdure erasures`.")
    if receipt.forks:
        note(f"These forks hold their own copies, and were not erased: {', '.join(receipt.forks)}.")
    if receipt.workflows_left:
        note(f"Temporal has yet to delete {receipt.workflows_left} workflows.")
    if receipt.vms_left:
        note("VMs and snapshots are left. Is `perdure vmhost` running?")
    if receipt.finished_at is None:
        note("Workers go on with it, and so does running this command again.")
        raise typer.Exit(UNFINISHED)
