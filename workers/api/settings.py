"""The settings of `perdure serve`."""

from typing import Self

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from perdure.settings import setting_errors


class ServerSettings(BaseSettings):
    """Each field is read from PERDURE_<FIELD>."""

    model_config = SettingsConfigDict(env_prefix="PERDURE_", env_ignore_empty=True)

    api_max_body_bytes: int = Field(default=4 * 2**20, ge=1024, le=32 * 2**20)
    console_session_hours: float = Field(default=12, gt=0, le=24 * 365)
    webhook_timeout_seconds: float = Field(default=10, gt=0, le=300)
    # With pauses that double up to an hour, this many last about three days.
    webhook_attempts: int = Field(default=84, ge=1)

    @classmethod
    def load(cls) -> Self:
        with setting_errors():
            return cls()
