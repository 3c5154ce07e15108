"""`perdure memory`: reading, correcting, rolling back and erasing what agents remember."""

from __future__ import annotations

import sys
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

from perdure.errors import InvalidInput
from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, By, Limit, Tenant, Yes
from perdure.workers.cli.running import with_client
from perdure.workers.cli.terminal import note, one_line, print_fields, print_json, print_table, say

if TYPE_CHECKING:
    from perdure.client.memory_records import MemoryErasure, MemoryRecord, Revision, RunEffect

commands = typer.Typer()
group = typer.Typer(help="Read, correct and erase what agents remember.", no_args_is_help=True)
commands.add_typer(group, name="memory")

RecordId = Annotated[str, typer.Argument(metavar="RECORD", help="The record's id.")]
Text = Annotated[str, typer.Argument(metavar="TEXT")]
Scope = Annotated[str, typer.Option(help="Such as /assistant. The whole tenant is /.")]


@group.command("list")
def list_records(
    scope: Scope = "/",
    tier: Annotated[str | None, typer.Option(help="episodic, semantic, procedural or commitment.")] = None,
    status: Annotated[str, typer.Option(help="Such as disputed or stale, or all.")] = "active",
    before: Annotated[int | None, typer.Option(help="Go on from this record's number.")] = None,
    limit: Limit = 100,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """List the records in a scope and below it, newest first."""
    wanted = None if status == "all" else status
    records = with_client(
        lambda client: client.memory(scope).records(tier=tier, status=wanted, before=before, limit=limit),
        tenant,
    )
    _print_records(records, as_json)
    if len(records) == limit:
        note(f"There may be more: add --before {records[-1].number}.")


@group.command()
def search(text: Text, scope: Scope, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Show what an agent in a scope would recall for some words."""
    _print_records(with_client(lambda client: client.memory(scope).search(text), tenant), as_json)


@group.command()
def add(
    text: Text,
    scope: Scope,
    subject: Annotated[str | None, typer.Option(help="What it is about. One record is held on each.")] = None,
    tier: Annotated[
        str, typer.Option(help="semantic for a fact, procedural for an instruction.")
    ] = "semantic",
    by: By = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Write a record, with the user's authority."""
    # The client refuses any other tier, and names these two.
    wanted = cast(Literal["semantic", "procedural"], tier)
    record = with_client(
        lambda client: client.memory(scope).add(text, subject=subject, tier=wanted, by=by), tenant
    )
    if as_json:
        print_json(record)
    else:
        say(f"Remembered as {record.id}.")


@group.command()
def audit(record: RecordId, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Show where a record came from, who saw it, and what was done on it."""
    found = with_client(lambda client: client.memory().audit(record), tenant)
    if as_json:
        print_json(found)
        return
    print_fields({name.replace("_", " "): value or None for name, value in found.record})
    say()
    changes = [(each.at, each.status, each.by, each.why) for each in found.history]
    print_table(("changed", "to", "by", "why"), changes, empty="")
    say()
    _print_records(found.derived, False, "Nothing was derived from it.")
    say()
    uses = [(each.at, each.run, each.position, each.seq) for each in found.uses]
    print_table(("seen", "in run", "at", "entry"), uses, empty="No model has seen it.")
    say()
    _print_actions(found.actions)


@group.command()
def revise(
    record: RecordId, text: Text, by: By = None, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT
) -> None:
    """Correct a record. What rests on it goes stale or void."""
    _print_revision(with_client(lambda client: client.memory().revise(record, text, by=by), tenant), as_json)


@group.command()
def retract(
    record: RecordId, by: By = None, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT
) -> None:
    """Take a record out of use, or cancel a commitment."""
    _print_revision(with_client(lambda client: client.memory().retract(record, by=by), tenant), as_json)


@group.command()
def rollback(
    to: Annotated[str, typer.Argument(metavar="TIME", help="ISO 8601. With no offset, local time.")],
    scope: Scope,
    by: By = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Put a scope's memory back as it stood at a time."""
    try:
        point = datetime.fromisoformat(to).astimezone()
    except (ValueError, OverflowError):
        raise InvalidInput(f"{to[:50]!r} is not a time such as 2030-01-31T09:00:00.") from None
    _print_revision(with_client(lambda client: client.memory(scope).rollback(point, by=by), tenant), as_json)


@group.command()
def erase(
    record: RecordId,
    yes: Yes = False,
    by: By = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Remove a record's bytes for good, with the records and runs that repeat it."""
    if not yes:
        reach = with_client(lambda client: client.memory().erase(record, preview=True), tenant)
        question = f"This erases {_what_is_erased(reach)} for good."
        if not sys.stdin.isatty():
            raise InvalidInput(f"{question} Add --yes to go ahead.")
        typer.confirm(f"{one_line(question)} Go ahead?", abort=True, err=True)
    receipt = with_client(lambda client: client.memory().erase(record, by=by), tenant)
    if as_json:
        print_json(receipt)
    else:
        say(
            f"Erased {_what_is_erased(receipt)}.",
            "" if receipt.finished else " Workers will remove what is left.",
        )


def _what_is_erased(erasure: MemoryErasure) -> str:
    runs = f", and the runs {', '.join(erasure.runs)}" if erasure.runs else ""
    return f"{len(erasure.records)} record{'s' * (len(erasure.records) != 1)}{runs}"


def _print_records(
    records: list[MemoryRecord], as_json: bool, empty: str = "There is no such record."
) -> None:
    if as_json:
        print_json(records)
        return
    rows = [(r.id, r.scope, r.tier, r.authority, r.status, r.subject, one_line(r.text, 80)) for r in records]
    print_table(("record", "scope", "tier", "authority", "status", "subject", "text"), rows, empty=empty)


def _print_actions(actions: list[RunEffect]) -> None:
    rows = [(each.at, each.run, each.tool, one_line(each.arguments, 60), each.status) for each in actions]
    print_table(("acted", "in run", "tool", "arguments", "status"), rows, empty="No action was taken on it.")


def _print_revision(revision: Revision, as_json: bool) -> None:
    if as_json:
        print_json(revision)
        return
    _print_records([*revision.records, *revision.withdrawn], False, "Nothing has changed.")
    say()
    if revision.voided:
        say(f"Void: {', '.join(revision.voided)}\n")
    _print_actions(revision.actions)
