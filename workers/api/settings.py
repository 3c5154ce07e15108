"""The settings of `perdure serve`."""

import json
from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from perdure.errors import InvalidInput, SetupError
from perdure.messages.positions import DEFAULT_TENANT, check_tenant
from perdure.settings import setting_errors


class ServerSettings(BaseSettings):
    """Each field is read from PERDURE_<FIELD>."""

    model_config = SettingsConfigDict(env_prefix="PERDURE_", env_ignore_empty=True)

    api_max_body_bytes: int = Field(default=4 * 2**20, ge=1024, le=32 * 2**20)
    console_session_hours: float = Field(default=12, gt=0, le=24 * 365)
    webhook_timeout_seconds: float = Field(default=10, gt=0, le=300)
    # With pauses that double up to an hour, this many last about three days.
    webhook_attempts: int = Field(default=84, ge=1)

    metrics_token: SecretStr | None = Field(default=None, min_length=16)

    oidc_issuer: str | None = Field(
        default=None, pattern=r"^(https://|http://(localhost|127\.0\.0\.1)(:\d+)?(/|$))"
    )
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: str = Field(default="openid email profile", pattern=r"\bopenid\b")
    oidc_name_claim: str = "email"
    oidc_groups_claim: str = "groups"
    # For each group, its roles in each tenant.
    oidc_groups: Annotated[dict[str, dict[str, list[str]]], NoDecode] = {}

    @field_validator("oidc_groups", mode="before")
    @classmethod
    def _in_tenants(cls, given: Any) -> Any:
        """Read the JSON, in which a group's list of roles is short for those roles in the default tenant."""
        groups = json.loads(given) if isinstance(given, str) else given
        if not isinstance(groups, dict):
            return groups
        return {
            name: {DEFAULT_TENANT: each} if isinstance(each, list) else each for name, each in groups.items()
        }

    @classmethod
    def load(cls) -> Self:
        with setting_errors():
            settings = cls()
        needed = (settings.oidc_issuer, settings.oidc_client_id, settings.oidc_groups)
        if any(needed) and not all(needed):
            raise SetupError(
                "Sign-in needs PERDURE_OIDC_ISSUER, PERDURE_OIDC_CLIENT_ID and PERDURE_OIDC_GROUPS."
            )
        try:
            for tenant in (tenant for tenants in settings.oidc_groups.values() for tenant in tenants):
                check_tenant(tenant)
        except InvalidInput as error:
            raise SetupError(f"PERDURE_OIDC_GROUPS is wrong. {error}") from None
        return settings
