"""The HTTP API's process, its tokens and its webhooks: `serve`, `token` and `webhook`."""

from __future__ import annotations

import base64
from collections.abc import Awaitable, Callable
from datetime import timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, Level, LogLevel, TaskQueue, Tenant
from perdure.workers.cli.running import load_settings, until_signalled
from perdure.workers.cli.terminal import note, print_fields, print_json, print_table, say

if TYPE_CHECKING:
    from perdure.store import Database

T = TypeVar("T")

commands = typer.Typer()
token = typer.Typer(no_args_is_help=True, help="Tokens for the HTTP API and the console.")
webhook = typer.Typer(no_args_is_help=True, help="Be told when a request opens or a run ends.")
commands.add_typer(token, name="token")
commands.add_typer(webhook, name="webhook")

WebhookId = Annotated[str, typer.Argument(metavar="ID", help="From `perdure webhook list`.")]


class Event(StrEnum):
    request_opened = "request.opened"
    run_ended = "run.ended"


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8700,
    task_queue: TaskQueue = None,
    log_level: LogLevel = Level.info,
) -> None:
    """Serve the HTTP API and the console, and send webhooks. SIGTERM drains it."""
    import asyncio

    from perdure.workers.api.server import api_server

    settings = load_settings(task_queue)

    async def listen() -> None:
        async with api_server(settings, host, port) as url:
            say(f"Ready: the API and the console are at {url}")
            await asyncio.Event().wait()

    until_signalled(listen(), log_level)


def _with_database(tenant: str, work: Callable[[Database], Awaitable[T]]) -> T:
    import asyncio

    from perdure.messages.positions import check_tenant
    from perdure.store import Database
    from perdure.store.schema import check_schema

    async def connected() -> T:
        database = await Database.connect(load_settings().require_database_url())
        try:
            await check_schema(database)
            return await work(database)
        finally:
            await database.close()

    check_tenant(tenant)
    return asyncio.run(connected())


@token.command("create")
def create_token(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who holds it. Decisions bear this name.")],
    role: Annotated[
        list[str] | None,
        typer.Option(
            help="starter, approver, admin, a role that requests name, or * for all. May be repeated."
            "  [default: viewer]"
        ),
    ] = None,
    days: Annotated[int | None, typer.Option(min=1, max=36500, help="Expire after this many days.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Print a new token. Only its hash is kept, so it can't be shown again."""
    from perdure.store import tokens

    roles = [each.strip() for given in role or ["viewer"] for each in given.split(",")]
    lifetime = timedelta(days=days) if days else None
    made, text = _with_database(tenant, lambda db: tokens.issue(db, tenant, name, roles, lifetime))
    if as_json:
        print_json(vars(made) | {"token": text})
        return
    note(f"Made {made.id} for {made.name}, with the roles: {', '.join(roles)}. It won't be shown again.")
    print(text)


@token.command("list")
def list_tokens(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """List a tenant's tokens."""
    from perdure.store import tokens

    found = _with_database(tenant, lambda database: tokens.of_tenant(database, tenant))
    if as_json:
        print_json(found)
        return
    rows = [(each.id, each.name, ", ".join(each.roles), each.created_at, each.expires_at) for each in found]
    print_table(("id", "name", "roles", "created", "expires"), rows, empty="No tokens.")


@token.command("revoke")
def revoke_token(
    id: Annotated[str, typer.Argument(metavar="ID", help="From `perdure token list`.")],
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """End a token, and its console sessions, at once."""
    from perdure.store import tokens

    _with_database(tenant, lambda database: tokens.revoke(database, tenant, id))
    say(f"Revoked {id}.")


@webhook.command("add")
def add_webhook(
    url: Annotated[str, typer.Argument(metavar="URL", help="Where to POST.")],
    event: Annotated[list[Event] | None, typer.Option(help="May be repeated.  [default: both]")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Add a webhook, and print the secret that signs its messages."""
    from perdure.store import keys, webhooks
    from perdure.workers.api.notifications import check_url, signing_key

    check_url(url)
    events = sorted({each.value for each in event or Event})

    async def add(database: Database) -> dict[str, str]:
        master = keys.master_key(load_settings().master_key)
        added = await webhooks.add(database, tenant, url, events)
        key = await signing_key(database, master, tenant, added)
        return {"id": added, "url": url, "secret": f"whsec_{base64.b64encode(key).decode()}"}

    added = _with_database(tenant, add)
    if as_json:
        print_json(added | {"events": events})
        return
    print_fields({"Webhook": added["id"], "URL": url, "Events": ", ".join(events), "Secret": added["secret"]})


@webhook.command("list")
def list_webhooks(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """List a tenant's webhooks, with what each has yet to deliver."""
    from perdure.store import webhooks

    found = _with_database(tenant, lambda database: webhooks.of_tenant(database, tenant))
    if as_json:
        print_json(found)
        return
    rows = [(w.id, w.url, ", ".join(w.events), w.pending, w.failed, w.last_error) for w in found]
    print_table(("id", "url", "events", "pending", "failed", "last error"), rows, empty="No webhooks.")


@webhook.command("retry")
def retry_webhook(id: WebhookId, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Send now whatever a webhook has not delivered, failed messages included."""
    from perdure.store import webhooks

    count = _with_database(tenant, lambda database: webhooks.retry(database, tenant, id))
    say(f"Messages queued: {count}.")


@webhook.command("remove")
def remove_webhook(id: WebhookId, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Remove a webhook, with the messages that it has not delivered."""
    from perdure.store import webhooks

    _with_database(tenant, lambda database: webhooks.remove(database, tenant, id))
    say(f"Removed {id}.")
