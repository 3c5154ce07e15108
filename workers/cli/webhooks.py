"""`perdure webhook` and `perdure channel`: the services and the people that are told of requests."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, Tenant, split_names
from perdure.workers.cli.running import with_client
from perdure.workers.cli.terminal import print_fields, print_json, print_table, say

if TYPE_CHECKING:
    from perdure.client.access import Receiver

commands = typer.Typer()
webhook = typer.Typer(no_args_is_help=True, help="Tell a service when a request opens or a run ends.")
channel = typer.Typer(no_args_is_help=True, help="Tell people of requests by Slack, Teams or email.")
commands.add_typer(webhook, name="webhook")
commands.add_typer(channel, name="channel")

WebhookId = Annotated[str, typer.Argument(metavar="ID", help="From `perdure webhook list`.")]
ChannelId = Annotated[str, typer.Argument(metavar="ID", help="From `perdure channel list`.")]
Roles = Annotated[
    list[str] | None,
    typer.Option(help="Only requests that this role may decide. May be repeated.  [default: all]"),
]


class Event(StrEnum):
    request_opened = "request.opened"
    request_reminded = "request.reminded"
    request_escalated = "request.escalated"
    run_ended = "run.ended"


def _wanted(events: list[Event] | None, roles: list[str] | None) -> dict[str, Any]:
    return {"roles": split_names(roles)} | ({"events": [each.value for each in events]} if events else {})


def _print_list(found: Sequence[Receiver], as_json: bool, empty: str) -> None:
    if as_json:
        print_json(found)
        return
    rows = [
        (r.id, r.url, ", ".join(r.events), ", ".join(r.roles), r.pending, r.failed, r.last_error)
        for r in found
    ]
    print_table(("id", "url", "events", "roles", "pending", "failed", "last error"), rows, empty=empty)


@webhook.command("add")
def add_webhook(
    url: Annotated[str, typer.Argument(metavar="URL", help="Where to POST.")],
    event: Annotated[
        list[Event] | None, typer.Option(help="May be repeated.  [default: request.opened, run.ended]")
    ] = None,
    role: Roles = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Add a webhook, and print the secret that signs its messages."""
    added = with_client(lambda client: client.add_webhook(url, **_wanted(event, role)), tenant)
    if as_json:
        print_json(added)
        return
    print_fields({"Webhook": added.id, "URL": url, "Events": ", ".join(added.events), "Secret": added.secret})


@webhook.command("list")
def list_webhooks(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """List a tenant's webhooks, with what each has yet to deliver."""
    _print_list(with_client(lambda client: client.webhooks(), tenant), as_json, "No webhooks.")


@webhook.command("retry")
def retry_webhook(id: WebhookId, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Send now whatever a webhook has not delivered, failed messages included."""
    say(f"Messages queued: {with_client(lambda client: client.retry_webhook(id), tenant)}.")


@webhook.command("remove")
def remove_webhook(id: WebhookId, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Remove a webhook, with the messages that it has not delivered."""
    with_client(lambda client: client.remove_webhook(id), tenant)
    say(f"Removed {id}.")


@channel.command("add")
def add_channel(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="The channel's address. - reads it from standard input.")
    ],
    role: Roles = None,
    event: Annotated[
        list[Event] | None, typer.Option(help="May be repeated.  [default: all but run.ended]")
    ] = None,
    details: Annotated[bool, typer.Option("--details", help="Include a request's arguments.")] = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Add a Slack room, a Teams room or a mailbox. Its address is stored encrypted."""
    address = sys.stdin.buffer.read(10_000).decode("utf-8-sig", "replace").strip() if url == "-" else url
    added = with_client(
        lambda client: client.add_channel(address, details=details, **_wanted(event, role)), tenant
    )
    if as_json:
        print_json(added)
        return
    print_fields({"Channel": added.id, "URL": added.url, "Events": ", ".join(added.events)})


@channel.command("list")
def list_channels(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """List a tenant's channels, with what each has yet to deliver."""
    _print_list(with_client(lambda client: client.channels(), tenant), as_json, "No channels.")


@channel.command("retry")
def retry_channel(id: ChannelId, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Send now whatever a channel has not delivered, failed messages included."""
    say(f"Messages queued: {with_client(lambda client: client.retry_channel(id), tenant)}.")


@channel.command("remove")
def remove_channel(id: ChannelId, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Remove a channel, with the messages that it has not delivered."""
    with_client(lambda client: client.remove_channel(id), tenant)
    say(f"Removed {id}.")
