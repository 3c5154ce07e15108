"""`perdure webhook`: who is told when a request opens or a run ends."""

from __future__ import annotations

import base64
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, Tenant
from perdure.workers.cli.running import load_settings, with_database
from perdure.workers.cli.terminal import print_fields, print_json, print_table, say

if TYPE_CHECKING:
    from perdure.store import Database

commands = typer.Typer()
group = typer.Typer(no_args_is_help=True, help="Be told when a request opens or a run ends.")
commands.add_typer(group, name="webhook")

WebhookId = Annotated[str, typer.Argument(metavar="ID", help="From `perdure webhook list`.")]


class Event(StrEnum):
    request_opened = "request.opened"
    run_ended = "run.ended"


@group.command("add")
def add_webhook(
    url: Annotated[str, typer.Argument(metavar="URL", help="Where to POST.")],
    event: Annotated[list[Event] | None, typer.Option(help="May be repeated.  [default: both]")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Add a webhook, and print the secret that signs its messages."""
    from perdure.store import keys
    from perdure.store.api import webhooks
    from perdure.workers.api.notifications import check_url, signing_key

    check_url(url)
    events = sorted({each.value for each in event or Event})

    async def add(database: Database) -> dict[str, str]:
        master = keys.master_key(load_settings().master_key)
        added = await webhooks.add(database, tenant, url, events)
        key = await signing_key(database, master, tenant, added)
        return {"id": added, "url": url, "secret": f"whsec_{base64.b64encode(key).decode()}"}

    added = with_database(tenant, add)
    if as_json:
        print_json(added | {"events": events})
        return
    print_fields({"Webhook": added["id"], "URL": url, "Events": ", ".join(events), "Secret": added["secret"]})


@group.command("list")
def list_webhooks(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """List a tenant's webhooks, with what each has yet to deliver."""
    from perdure.store.api import webhooks

    found = with_database(tenant, lambda database: webhooks.of_tenant(database, tenant))
    if as_json:
        print_json(found)
        return
    rows = [(w.id, w.url, ", ".join(w.events), w.pending, w.failed, w.last_error) for w in found]
    print_table(("id", "url", "events", "pending", "failed", "last error"), rows, empty="No webhooks.")


@group.command("retry")
def retry_webhook(id: WebhookId, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Send now whatever a webhook has not delivered, failed messages included."""
    from perdure.store.api import webhooks

    count = with_database(tenant, lambda database: webhooks.retry(database, tenant, id))
    say(f"Messages queued: {count}.")


@group.command("remove")
def remove_webhook(id: WebhookId, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Remove a webhook, with the messages that it has not delivered."""
    from perdure.store.api import webhooks

    with_database(tenant, lambda database: webhooks.remove(database, tenant, id))
    say(f"Removed {id}.")
