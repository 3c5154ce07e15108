"""`perdure mcp`: a tenant's OAuth consent to MCP servers."""

from __future__ import annotations

import secrets
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.errors import Forbidden, SetupError
from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, Tenant
from perdure.workers.cli.running import with_client
from perdure.workers.cli.tenants import read_secret
from perdure.workers.cli.terminal import note, print_json, print_table, say

if TYPE_CHECKING:
    from perdure.client import Client

commands = typer.Typer()
group = typer.Typer(help="Give and revoke a tenant's consent to MCP servers.", no_args_is_help=True)
commands.add_typer(group, name="mcp")

Url = Annotated[str, typer.Argument(metavar="URL", help="The server's URL, exactly as the app has it.")]
_CONSENT_SECONDS = 600


@group.command()
def login(
    url: Url,
    tenant: Tenant = DEFAULT_TENANT,
    scope: Annotated[
        list[str] | None,
        typer.Option(help="A scope to ask for. Repeat it for more.  [default: the server's]"),
    ] = None,
    port: Annotated[
        int,
        typer.Option(min=0, max=65535, help="The loopback port that the browser comes back to; 0 for any."),
    ] = 0,
    client_id: Annotated[str | None, typer.Option(help="A client that you registered by hand.")] = None,
    issuer: Annotated[
        str | None, typer.Option(help="The authorization server that it is registered at.")
    ] = None,
    with_secret: Annotated[
        bool, typer.Option("--client-secret", help="Read that client's secret from standard input.")
    ] = False,
) -> None:
    """Print the address at which to give consent, and wait until a browser comes back from it."""
    import asyncio
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    from threading import Thread

    client_secret = read_secret("Client secret") if with_secret else None

    async def work(client: Client) -> None:
        loop, session = asyncio.get_running_loop(), secrets.token_hex(16)
        visits: asyncio.Queue[str] = asyncio.Queue()

        class Callback(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if "/callback?" not in self.path:
                    self.send_error(404)
                    return
                self.send_response(200)
                self.send_header("Content-Type", "text/plain")
                self.end_headers()
                self.wfile.write(b"You can close this page. The terminal says whether it worked.")
                loop.call_soon_threadsafe(visits.put_nowait, self.path)

            def log_message(self, *arguments: object) -> None:
                """Log nothing, because the request's line holds the authorization code."""

        try:
            server = ThreadingHTTPServer(("127.0.0.1", port), Callback)
        except OSError as error:
            raise SetupError(f"Can't listen on port {port}: {error.strerror}.") from None
        Thread(target=server.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{server.server_port}"
        address = await client.begin_consent(
            url,
            redirect_uri=origin + "/{issuer_hash}/callback",
            session=session,
            scopes=scope or None,
            client_id=client_id,
            client_secret=client_secret,
            issuer=issuer,
        )
        note("Open this address in a browser on this machine:")
        say(address)
        try:
            path = await asyncio.wait_for(visits.get(), _CONSENT_SECONDS)
        except TimeoutError:
            raise Forbidden(f"No consent was given within {_CONSENT_SECONDS // 60} minutes.") from None
        await client.finish_consent(origin + path, session=session)

    with_client(work, tenant)
    say(f"The tenant {tenant} may now use {url}.")


@group.command("list")
def list_consents(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """List the servers that the tenant has been asked to consent to."""
    found = with_client(lambda client: client.consents(), tenant)
    if as_json:
        print_json([{"url": url, "status": status} for url, status in found.items()])
    else:
        print_table(("server", "status"), found.items(), empty="The tenant has given no consent.")


@group.command()
def logout(url: Url, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Delete the tenant's tokens for a server, and ask the server to revoke them."""
    confirmed = with_client(lambda client: client.revoke_consent(url), tenant)
    say(f"The tenant {tenant} no longer has tokens for {url}.")
    if not confirmed:
        note("The server did not confirm that it revoked them. Withdraw the consent there too.")
