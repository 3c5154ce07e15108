"""Connections to MCP servers. Each serves one tenant, and lasts for as long as it is in use."""

import asyncio
import contextlib
import tempfile
import time
from collections.abc import AsyncIterator
from typing import TextIO

import httpx2
import mcp_types
from mcp import Client, StdioServerParameters
from mcp.client.oauth import AuthorizationRequiredError, BearerAuth, UserAuth
from mcp.client.stdio import stdio_client

from perdure import logs
from perdure.activities.core.runtime import Runtime
from perdure.activities.tenants import grants, secrets
from perdure.definitions.mcp import Mcp
from perdure.errors import Forbidden, SetupError, Unavailable
from perdure.logs import logger
from perdure.store.keys import Vault
from perdure.store.tenants.oauth import Consents

_OPENING_SECONDS = 60
_IDLE_SECONDS = 300
_LOOK_SECONDS = 2
_MOST_TOOLS = 1000


class Unreachable(Exception):
    """The server could not be reached, so no call was sent. The message is safe for Temporal."""


class Session:
    """One open connection to a server.

    The SDK's client must be closed by the task that opened it, so each session has a task of its own.
    """

    def __init__(self, server: "Server", credentials: dict[str, str]) -> None:
        self.credentials = credentials
        self.users = 0
        self.used_at = time.monotonic()
        self.broken = False
        self._server = server
        self._opened: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        with logs.apart():
            self._task = server.runtime.detach(self._hold())

    async def client(self) -> Client:
        """The client, once it has connected. If its only user is cancelled, the connecting stops."""
        try:
            return await asyncio.shield(self._opened)
        except asyncio.CancelledError:
            if not self._opened.done() and self.users == 1:
                self.broken = True
                self._task.cancel()
            raise

    async def _hold(self) -> None:
        """Open the connection, and keep it open for as long as it is wanted."""
        # A server's own output may hold a credential, so it does not go straight to the worker's log.
        with tempfile.TemporaryFile("a+", errors="replace") as output:
            try:
                async with await self._server.client(self.credentials, output) as client:
                    self._opened.set_result(client)
                    while self.users or await self._wanted():
                        await asyncio.sleep(_LOOK_SECONDS)
                    self.broken = True
            except Exception as error:
                if not self._opened.done():
                    self._opened.set_exception(cause_of(error))
                    output.seek(0)
                    if said := secrets.redact(output.read(100_000), self.credentials):
                        logger.warning("%s wrote: %s", self._server.declared.label, said[-2000:])
                else:
                    label = self._server.declared.label
                    logger.warning(
                        "The session with %s ended with %s.", label, type(cause_of(error)).__name__
                    )
            finally:
                self.broken = True

    async def _wanted(self) -> bool:
        """Whether to keep the session open: it is in use, or is recent and its credentials still hold.

        A server's process must not outlive the credentials that it was started with, or its tenant.
        """
        try:
            current = await self._server.credentials() == self.credentials
        except Forbidden:
            logger.info("The tenant may no longer use %s, so its session ends.", self._server.declared.label)
            current = False
        except Unavailable:
            logger.debug("The credentials for %s can't be checked now.", self._server.declared.label)
            current = True
        fresh = time.monotonic() - self.used_at < _IDLE_SECONDS
        return bool(self.users) or (current and fresh and not self.broken)


class Server:
    """One declared server, as one tenant sees it."""

    def __init__(self, runtime: Runtime, tenant: str, declared: Mcp) -> None:
        self.runtime, self.tenant, self.declared = runtime, tenant, declared
        self._session: Session | None = None
        self._oauth: UserAuth | None = None

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[tuple[Client, list[mcp_types.Tool]]]:
        """Yield a client and the server's tools.

        The tools are listed anew each time, so that a dead server is found before a call could be left in
        doubt.
        """
        for last_try in (False, True):
            credentials, session = await self.credentials(), self._session
            reused = session is not None and not session.broken and session.credentials == credentials
            if session is None or not reused:
                session = self._session = Session(self, credentials)
            session.users += 1
            try:
                try:
                    async with asyncio.timeout(_OPENING_SECONDS):
                        client = await session.client()
                        listed = await _list_tools(client)
                except Exception as error:
                    session.broken = True
                    if reused and not last_try:
                        logger.info(
                            "The session with %s is broken, so a new one is opened.", self.declared.label
                        )
                        continue
                    raise await self._explain(cause_of(error)) from None
                yield client, listed
                return
            finally:
                session.users -= 1
                session.used_at = time.monotonic()

    async def credentials(self) -> dict[str, str]:
        """The tenant's secrets that the server is declared to get, by name."""
        granted = await grants.of(self.runtime, self.tenant)
        if granted.stored.erased:
            raise Forbidden(f"The tenant {self.tenant!r} was erased.")
        if granted.restored:
            raise Forbidden(grants.restore_notice(self.tenant))
        wanted = [self.declared.token] if self.declared.token else list(self.declared.secrets.values())
        known = await secrets.load(self.runtime, self.tenant) if wanted else {}
        for name in wanted:
            if name not in known:
                raise Forbidden(
                    f"{self.declared.label} needs the secret {name}, which the tenant {self.tenant!r} lacks. "
                    f"Set it with `perdure tenant set-secret {self.tenant} {name}`."
                )
        return {name: known[name] for name in wanted}

    async def tokens(self) -> dict[str, str]:
        """The OAuth tokens, to be kept out of what is recorded."""
        tokens = self._oauth and await self._oauth.get_tokens()
        if not tokens:
            return {}
        return {"access token": tokens.access_token, "refresh token": tokens.refresh_token or ""}

    async def client(self, credentials: dict[str, str], output: TextIO) -> Client:
        """A client for the server that is not yet connected. A local server's stderr goes to `output`."""
        declared = self.declared
        if declared.url:
            auth = await self._auth(declared.url, credentials)
            return Client(
                declared.url,
                auth=auth,
                cache=None,
                validate_tool_results=False,
                keep_open_on_network_error=True,
            )
        env = declared.env | {variable: credentials[name] for variable, name in declared.secrets.items()}
        program, *arguments = declared.command
        started = StdioServerParameters(command=program, args=arguments, env=env, cwd=declared.cwd)
        return Client(stdio_client(started, output), cache=None, validate_tool_results=False)

    async def _auth(self, url: str, credentials: dict[str, str]) -> httpx2.Auth:
        database, master = self.runtime.database, self.runtime.settings.master_key
        if self.declared.token or not master:
            return BearerAuth(credentials.get(self.declared.token or "", ""))
        self._oauth = Consents(database, await Vault.of(database, master, self.tenant), self.tenant).auth(url)
        return self._oauth

    def refusal(self) -> Forbidden:
        """The error for a server that refuses the tenant's credentials, which says how to fix that."""
        label, tenant = self.declared.label, self.tenant
        if self.declared.token:
            return Forbidden(f"{label} refuses the secret {self.declared.token} of the tenant {tenant!r}.")
        return Forbidden(
            f"{label} needs the consent of the tenant {tenant!r}. "
            f"Give it with `perdure mcp login {self.declared.shown_url} --tenant {tenant}`."
        )

    async def _explain(self, error: BaseException) -> Exception:
        """Turn a failure to connect into an error whose message is safe for Temporal."""
        if isinstance(error, AuthorizationRequiredError):
            return self.refusal()
        if isinstance(error, Forbidden | SetupError | Unavailable):
            return error
        said = secrets.redact(str(error), await secrets.load(self.runtime, self.tenant))
        logger.warning("%s failed with %s: %s", self.declared.label, type(error).__name__, said[:2000])
        verb = "reached" if self.declared.url else "started"
        return Unreachable(f"{self.declared.label} can't be {verb} ({type(error).__name__}).")


def cause_of(error: BaseException) -> BaseException:
    """The first error inside the exception groups in which the SDK's task groups wrap it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


async def _list_tools(client: Client) -> list[mcp_types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor and len(tools) < _MOST_TOOLS:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools
