"""A real MCP server, made with the SDK: over stdio when run, and over HTTP with OAuth as `Shop`."""

import asyncio
import os
import secrets
import socket
from contextlib import asynccontextmanager
from typing import Annotated

import uvicorn
from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.auth import OAuthToken
from mcp_types import CallToolResult, ImageContent, TextContent
from pydantic import Field
from starlette.responses import RedirectResponse


class Shop:
    """Its own authorization server. The SDK's handlers check PKCE; this keeps what they issue."""

    def __init__(self):
        self.clients, self.asked, self.codes, self.access, self.refresh = {}, {}, {}, {}, {}
        self.issued, self.orders, self.keys, self.refreshes = [], [], [], 0

    @asynccontextmanager
    async def serving(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.url = f"{self.origin}/mcp"
        server = uvicorn.Server(uvicorn.Config(self._app(), log_config=None, timeout_graceful_shutdown=1))
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield self
        finally:
            server.should_exit = True
            await serving

    def _app(self):
        settings = AuthSettings(
            issuer_url=self.origin,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["shop"],
            client_registration_options=ClientRegistrationOptions(enabled=True, default_scopes=["shop"]),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("shop", auth=settings, auth_server_provider=self, log_level="WARNING")

        @server.tool()
        def order(item: str, context: Context) -> str:
            """Order an item."""
            token = get_access_token()
            self.keys.append(context.request_context.meta["perdure/idempotency-key"])
            self.orders.append((token.subject, item))
            return f"Ordered {item} for {token.subject} with {token.token}"

        @server.custom_route("/consent", ["GET"])
        async def consent(request):
            client, asked = self.asked.pop(request.query_params["request"])
            if user := request.query_params.get("user"):
                answer = {"code": secrets.token_hex(16)}
                self.codes[answer["code"]] = AuthorizationCode(
                    **asked.model_dump(exclude={"state"}),
                    **answer,
                    client_id=client,
                    subject=user,
                    expires_at=2**32,
                )
            else:
                answer = {"error": "access_denied"}
            back = construct_redirect_uri(
                str(asked.redirect_uri), state=asked.state, iss=self.origin, **answer
            )
            return RedirectResponse(back)

        return server.streamable_http_app()

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        request = secrets.token_hex(8)
        self.asked[request] = client.client_id, params
        return f"{self.origin}/consent?request={request}"

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self.issue(client.client_id, self.codes.pop(authorization_code.code).subject)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        return self.issue(client.client_id, self.refresh.pop(refresh_token.token).subject)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.revoke(token.subject)

    def revoke(self, user):
        self.access = {token: each for token, each in self.access.items() if each.subject != user}
        self.refresh = {token: each for token, each in self.refresh.items() if each.subject != user}

    def issue(self, client_id, user):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        common = {"client_id": client_id, "scopes": ["shop"], "resource": self.url, "subject": user}
        self.access[access] = AccessToken(token=access, **common)
        self.refresh[refresh] = RefreshToken(token=refresh, **common)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600, scope="shop")


def serve_notes():
    server, notes = MCPServer("notes", log_level="WARNING"), []

    @server.tool(name="notes.add")
    def add(text: str, call: int = 0) -> str:
        """Add a note."""
        notes.append(text)
        return f"{len(notes)} notes"

    @server.tool()
    def whoami() -> str:
        return f"{os.environ['NOTES_KEY']} {'PERDURE_MASTER_KEY' in os.environ}"

    @server.tool()
    def fail() -> str:
        raise ToolError("out of paper")

    @server.tool()
    def crash() -> str:
        with open(os.environ["CRASHES"], "a") as log:
            log.write("x")
        os._exit(1)

    @server.tool()
    def pay(code: int) -> str:
        with open(os.environ["PAYMENTS"], "a") as log:
            log.write("x")
        raise MCPError(code, "The receipt's address is invalid.")

    @server.tool()
    def balance(owner: Annotated[str, Field(pattern=r"^\p{L}+$")], blank: bool) -> CallToolResult:
        content = [TextContent(type="text", text="")] * blank
        return CallToolResult(content=content, structured_content={"owner": owner, "cents": 5})

    @server.tool()
    def chart() -> CallToolResult:
        image = ImageContent(type="image", data=os.environ["CHART"], mime_type="image/png")
        return CallToolResult(content=[TextContent(type="text", text="Sales"), image])

    server.run()


if __name__ == "__main__":
    serve_notes()
