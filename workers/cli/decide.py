"""Requests that wait for a person, and the answers to them."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.errors import InvalidInput
from perdure.workers.cli import views
from perdure.workers.cli.arguments import (
    DEFAULT_TENANT,
    AsJson,
    By,
    Reason,
    RequestId,
    Search,
    Tenant,
    read_json,
    read_pairs,
)
from perdure.workers.cli.running import every_page, with_client
from perdure.workers.cli.terminal import one_line, print_json, print_table, say

if TYPE_CHECKING:
    from perdure.client import Client

commands = typer.Typer()


@commands.command()
def inbox(
    request: Annotated[str | None, typer.Argument(metavar="REQUEST", help="Show this one in full.")] = None,
    search: Search = None,
    pipeline: Annotated[str | None, typer.Option(help="Only requests of this pipeline.")] = None,
    role: Annotated[list[str] | None, typer.Option(help="Only those that this role may decide.")] = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """List the open requests, or show one in full."""
    if request is not None:
        found = with_client(lambda client: client.request(request), tenant)
        if as_json:
            print_json(found)
        else:
            views.print_request(found, tenant)
        return
    requests = with_client(
        lambda client: every_page(
            partial(client.inbox, search=search, pipeline=pipeline, roles=role or None), "number"
        ),
        tenant,
    )
    if as_json:
        print_json(requests)
        return
    rows = [
        (
            each.id,
            each.run,
            each.kind + " (rehearsal)" * each.rehearsal,
            each.tool or each.step,
            f"{len(each.votes)} of {each.quorum}" if each.quorum > 1 else None,
            one_line(each.why or each.arguments, views.CELL),
        )
        for each in requests
    ]
    print_table(("request", "run", "kind", "for", "votes", "about"), rows, empty="No request is open.")
    if requests:
        say(("\n`perdure inbox REQUEST` shows all that a decision covers.", "dim"))


@commands.command()
def approve(
    request: RequestId,
    edit: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=JSON", help="Change an editable field. May be repeated."),
    ] = None,
    reason: Reason = "",
    by: By = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Approve a call or a step, or waive a failed check. Under a quorum, this is one vote."""
    edits = read_pairs(edit, "--edit", "field") or None

    async def work(client: Client) -> None:
        sent = await client.approve(request, by=by, reason=reason, edits=edits)
        views.print_sent(sent, f"{'Edited' if edits else 'Approved'} {request}", as_json)
        if sent.recorded and not as_json:
            now = await client.request(request)
            if now.replaced_by and edits:
                now = await client.request(now.replaced_by)
                say(f"{now.id} replaces it, and is {now.status}.")
            if now.status == "open":
                say(f"It has {len(now.votes)} of the {now.quorum} approvals that it needs.")

    with_client(work, tenant)


@commands.command()
def reject(
    request: RequestId,
    reason: Reason = "",
    by: By = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Reject a request.

    An agent is told the reason and goes on. A step ends the run. For a call in doubt: it did not happen.
    A failed undo is written off.
    """
    sent = with_client(lambda client: client.reject(request, by=by, reason=reason), tenant)
    views.print_sent(sent, f"Rejected {request}", as_json)


@commands.command()
def resolve(
    request: RequestId,
    happened: Annotated[
        str | None, typer.Option(metavar="JSON|@FILE", help="The call's result, or the question's answer.")
    ] = None,
    retry: Annotated[bool, typer.Option("--retry", help="It did not happen: make the call again.")] = False,
    reason: Reason = "",
    by: By = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Settle a call in doubt or a failed undo, or answer a question."""
    if (happened is not None) == retry:
        raise InvalidInput("Give either --happened, with the result, or --retry.")
    value = ... if happened is None else read_json(happened, "--happened")
    sent = with_client(
        lambda client: client.resolve(request, happened=value, retry=retry, by=by, reason=reason), tenant
    )
    views.print_sent(sent, f"Resolved {request}", as_json)
