"""A tenant's OAuth consents to MCP servers. The SDK runs the flows, and keeps its state here, encrypted."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from mcp.client.oauth import (
    AuthContext,
    AuthorizationFailedError,
    OAuthApp,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
)

from perdure.errors import Forbidden, InvalidInput, SetupError, Unavailable
from perdure.store.database import Connection, Database
from perdure.store.keys import Vault

_SERVER = "server:"
_LIVE = "(expires_at IS NULL OR expires_at > now())"


class Consents:
    """Begins, finishes and revokes one tenant's consents.

    It is also the MCP SDK's `OAuthStore`, by its methods `get` and `compare_and_set`.
    """

    def __init__(self, database: Database, vault: Vault, tenant: str) -> None:
        self._database, self._vault, self._tenant = database, vault, tenant
        self._app = OAuthApp("Perdure", store=self, server_settings=self._settings)

    def auth(self, url: str) -> UserAuth:
        """Return the authentication for a server.

        It reads the tokens for each request, so revoking is instant.
        """
        return self._app.auth(url, user_id=self._tenant)

    async def begin(
        self,
        url: str,
        redirect_uri: str,
        session: str,
        scopes: Sequence[str] | None,
        registered: Mapping[str, str | None],
    ) -> str:
        """Save the settings for a server, and return the address at which a person consents."""
        client = registered if any(registered.values()) else None
        if client and not (client["client_id"] and client["issuer"]):
            raise InvalidInput("A client that was registered by hand needs both its id and its issuer.")
        given = {"redirect_uri": redirect_uri, "scopes": scopes, "client": client}
        with _explained(url):
            _server_settings(given)
            async with self._database.session(self._tenant) as connection:
                await self._write(connection, _SERVER + url, json.dumps(given), None)
            return (await self.auth(url).start_authorization(session_id=session)).url

    async def finish(self, callback_url: str, session: str) -> str:
        """Finish an authorization from its callback URL, and return the server's URL."""
        with _explained("the MCP server"):
            done = await self._app.finish_authorization(
                callback_url, user_id=self._tenant, session_id=session
            )
        return done.server_url

    async def states(self) -> dict[str, str]:
        async with self._database.session(self._tenant) as connection:
            query = "SELECT key FROM oauth_values WHERE tenant = $1 AND key ^@ $2 ORDER BY key"
            rows = await connection.fetch(query, self._tenant, _SERVER)
        urls = [row["key"].removeprefix(_SERVER) for row in rows]
        with _explained("an MCP server"):
            return {url: (await self.auth(url).status()).state for url in urls}

    async def revoke(self, url: str) -> bool:
        """Delete a server's tokens and settings. Return whether the server confirmed the revocation."""
        with _explained(url):
            confirmed = await self.auth(url).delete_tokens()
        async with self._database.session(self._tenant) as connection:
            await self._write(connection, _SERVER + url, None, None)
        return confirmed

    async def get(self, key: StoreKey | str, /) -> str | None:
        async with self._database.session(self._tenant) as connection:
            return await self._read(connection, str(key))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        async with self._database.transaction(self._tenant) as connection:
            await connection.execute("SELECT pg_advisory_xact_lock(5, hashtext($1))", self._tenant)
            if await self._read(connection, str(key)) != expected:
                return False
            await self._write(connection, str(key), value, ttl)
        return True

    async def _read(self, connection: Connection, key: str) -> str | None:
        query = f"SELECT sealed FROM oauth_values WHERE tenant = $1 AND key = $2 AND {_LIVE}"
        sealed = await connection.fetchval(query, self._tenant, key)
        return None if sealed is None else self._vault.open(f"oauth:{key}", sealed)

    async def _write(self, connection: Connection, key: str, value: str | None, ttl: int | None) -> None:
        await connection.execute(
            f"DELETE FROM oauth_values WHERE tenant = $1 AND (key = $2 OR NOT {_LIVE})", self._tenant, key
        )
        if value is not None:
            await connection.execute(
                "INSERT INTO oauth_values VALUES ($1, $2, $3, now() + make_interval(secs => $4))"
                " ON CONFLICT (tenant, key) DO UPDATE SET sealed = $3",
                *(self._tenant, key, self._vault.seal(f"oauth:{key}", value), ttl),
            )

    async def _settings(self, context: AuthContext) -> ServerSettings | None:
        stored = await self.get(_SERVER + context.server_url)
        return _server_settings(json.loads(stored)) if stored else None


def _server_settings(given: Mapping[str, Any]) -> ServerSettings:
    client = RegisteredClient(**given["client"]) if given["client"] else None
    return ServerSettings(redirect_uri=given["redirect_uri"], scopes=given["scopes"], client=client)


@contextmanager
def _explained(server: str) -> Iterator[None]:
    """Turn the SDK's errors in the block into Perdure's."""
    try:
        yield
    except PreRegistrationRequiredError as error:
        raise SetupError(
            f"{error.issuer} does not let clients register themselves. Register one there with the redirect "
            f"URI {error.redirect_uri}, and give its id and that issuer."
        ) from None
    except OAuthUnavailableError as error:
        raise Unavailable(f"Can't authorize with {server} at the moment: {error}") from None
    except AuthorizationFailedError as error:
        raise Forbidden(f"No consent was given: {error}") from None
    except OAuthError as error:
        raise SetupError(f"Can't authorize with {server}: {error}") from None
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"Can't authorize with {server}: {error}") from None
