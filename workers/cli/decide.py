"""Requests that wait for a person, and the answers to them."""

from __future__ import annotations

from typing import Annotated

import typer

from perdure.errors import InvalidInput
from perdure.workers.cli import views
from perdure.workers.cli.arguments import (
    DEFAULT_TENANT,
    AsJson,
    By,
    Reason,
    RequestId,
    Tenant,
    read_json,
)
from perdure.workers.cli.running import every_page, with_client
from perdure.workers.cli.terminal import one_line, print_json, print_table, say

commands = typer.Typer()


@commands.command()
def inbox(
    request: Annotated[str | None, typer.Argument(metavar="REQUEST", help="Show this one in full.")] = None,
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
    requests = with_client(lambda client: every_page(client.inbox, "number"), tenant)
    if as_json:
        print_json(requests)
        return
    rows = [
        (
            each.id,
            each.run,
            each.kind + " (rehearsal)" * each.rehearsal,
            each.tool or each.step,
            one_line(each.why or each.arguments, views.CELL),
        )
        for each in requests
    ]
    print_table(("request", "run", "kind", "for", "about"), rows, empty="No request is open.")
    if requests:
        say(("\n`perdure inbox REQUEST` shows all that a decision covers.", "dim"))


@commands.command()
def approve(
    request: RequestId,
    reason: Reason = "",
    by: By = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Approve a call or a step, or waive a failed check."""
    sent = with_client(lambda client: client.approve(request, by=by, reason=reason), tenant)
    views.print_sent(sent, f"Approved {request}", as_json)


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
