"""Asks an OpenID Connect provider who a person is, and maps their groups to roles and tenants."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx2

from perdure.errors import Forbidden, SetupError, Unavailable
from perdure.logs import logger
from perdure.store.api import tokens
from perdure.workers.api.settings import ServerSettings


@dataclass(frozen=True)
class Identity:
    """A person whom the provider vouches for, with their roles in each tenant."""

    name: str
    grants: dict[str, list[str]]


class Provider:
    """The authorization code flow, with PKCE. authlib checks the ID token's signature and claims."""

    def __init__(self, settings: ServerSettings, redirect_uri: str) -> None:
        try:
            from authlib.integrations.starlette_client import OAuth
        except ImportError:
            raise SetupError(
                "Sign-in by OpenID Connect needs authlib: `pip install 'perdure[oidc]'`."
            ) from None
        assert settings.oidc_issuer
        self._settings, self._redirect_uri = settings, redirect_uri
        self._client: Any = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret and settings.oidc_client_secret.get_secret_value(),
            server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": settings.oidc_scopes, "code_challenge_method": "S256", "timeout": 10},
        )

    async def begin(self) -> dict[str, str]:
        """Return the `url` to send the browser to, and the `state`, `nonce` and `code_verifier` to keep."""
        with _answering():
            return dict(await self._client.create_authorization_url(self._redirect_uri))

    async def finish(self, code: str, nonce: str, code_verifier: str) -> Identity:
        """Exchange the code that the browser came back with.

        Raises `Forbidden` if the person may not enter.
        """
        wanted = (self._settings.oidc_name_claim, self._settings.oidc_groups_claim)
        with _answering():
            token = await self._client.fetch_access_token(
                self._redirect_uri, code=code, code_verifier=code_verifier
            )
            claims = token["userinfo"] = await self._client.parse_id_token(token, nonce)
            if claims is None:
                raise Forbidden("The sign-in service sent no ID token.")
            # Some providers keep the ID token small, and give the rest only when asked.
            if (
                not all(name in claims for name in wanted)
                and "userinfo_endpoint" in self._client.server_metadata
            ):
                claims = {**await self._client.userinfo(token=token), **claims}
        return identity_of(claims, self._settings)


def identity_of(claims: dict[str, Any], settings: ServerSettings) -> Identity:
    name, groups = claims.get(settings.oidc_name_claim), claims.get(settings.oidc_groups_claim) or []
    if not tokens.is_name(name):
        raise Forbidden(
            f"The sign-in service did not say who you are: it sent no {settings.oidc_name_claim}."
        )
    # People are told apart by this name, so one that anybody could have typed in will not do.
    if settings.oidc_name_claim == "email" and claims.get("email_verified") in (False, "false"):
        raise Forbidden(f"The sign-in service has not verified the address {name}.")
    grants: dict[str, list[str]] = {}
    for group, tenants in settings.oidc_groups.items():
        if group in (groups if isinstance(groups, list) else [groups]):
            for tenant, roles in tenants.items():
                grants[tenant] = list(dict.fromkeys([*grants.get(tenant, ()), *roles]))
    if not grants:
        raise Forbidden(f"You are signed in as {name}, but none of your groups has access to Perdure.")
    return Identity(str(name), grants)


@contextmanager
def _answering() -> Iterator[None]:
    """Turn the provider's failures into Perdure's errors. The log has the cause, for the operator."""
    from authlib.common.errors import AuthlibBaseError

    try:
        yield
    except AuthlibBaseError as error:
        logger.warning("A sign-in by OpenID Connect is refused: %r.", str(error)[:300])
        raise Forbidden("The sign-in service's answer was not accepted. Try again.") from None
    except (httpx2.HTTPError, ValueError) as error:
        logger.warning("The OpenID Connect provider can't be reached: %r.", str(error)[:300])
        raise Unavailable("The sign-in service can't be reached. Try again in a moment.") from None
