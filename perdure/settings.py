"""Perdure's settings. They come from the environment, or from a running `perdure dev`'s `stack.json`."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from platformdirs.unix import Unix
from pydantic import AfterValidator, Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from perdure.errors import SetupError
from perdure.messages.models import Api

STACK_FILE = "stack.json"


def _expanded(folder: str | Path) -> Path:
    """Expand a leading tilde, which no shell has done if the value comes from a settings file."""
    return Path(os.path.expanduser(folder))


Folder = Annotated[Path, AfterValidator(_expanded)]


@contextmanager
def setting_errors(prefix: str = "PERDURE_") -> Iterator[None]:
    """Turn a malformed setting that is read in the block into a SetupError that names its variable."""
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        raise SetupError(f"{prefix}{str(problem['loc'][0]).upper()}: {problem['msg']}.") from None


# The XDG folders on macOS too, and not ~/Library: that is where every release has stored its data.
_USER_FOLDERS = Unix("perdure")


def _relative_xdg_folder(variable: str) -> Path | None:
    """platformdirs ignores a relative path in an XDG variable, but released versions stored data there."""
    folder = os.environ.get(variable)
    return Path(folder, "perdure") if folder and not os.path.isabs(folder) else None


def _default_home() -> Path:
    return _relative_xdg_folder("XDG_DATA_HOME") or _USER_FOLDERS.user_data_path


def _default_cache() -> Path:
    return _relative_xdg_folder("XDG_CACHE_HOME") or _USER_FOLDERS.user_cache_path


class Settings(BaseSettings):
    """Each field is read from PERDURE_<FIELD>, except `temporal_address` (TEMPORAL_ADDRESS)."""

    model_config = SettingsConfigDict(env_prefix="PERDURE_", env_ignore_empty=True, populate_by_name=True)

    home: Folder = Field(default_factory=_default_home)
    cache: Folder = Field(default_factory=_default_cache)
    temporal_address: str | None = Field(default=None, validation_alias="TEMPORAL_ADDRESS")
    temporal_ui_url: str | None = None
    data_converter: str | None = None
    database_url: str | None = Field(default=None, repr=False)
    database_direct_url: str | None = Field(default=None, repr=False)
    database_connections: int = Field(default=10, ge=2)
    task_queue: str = "perdure"
    vm_task_queue: str = "perdure-vm"
    model: str | None = None
    model_api: Api = "chat"
    api_url: str | None = None
    api_token: str | None = Field(default=None, repr=False)
    master_key: str | None = Field(default=None, repr=False)
    concurrent_calls: int = Field(default=100, ge=1)
    history_events: int = Field(default=2000, ge=20, le=20_000)
    vm_heartbeat_seconds: float = Field(default=5, ge=2)
    drain_seconds: float = Field(default=20, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _fill_from_dev_stack(cls, given: dict[str, Any]) -> dict[str, Any]:
        # Whoever names a database has chosen a deployment, and must not get the dev stack's keys.
        stack = _read_stack(_expanded(given.get("home") or _default_home()) / STACK_FILE)
        if given.get("database_url") not in (None, stack.get("database_url")):
            return given
        if "TEMPORAL_ADDRESS" in given:
            stack.pop("temporal_address", None)
        return {name: value for name, value in stack.items() if name in cls.model_fields} | given

    @classmethod
    def load(cls) -> "Settings":
        """Read the settings, and name the variable if one is malformed."""
        with setting_errors():
            return cls()

    def require_database_url(self) -> str:
        if not self.database_url:
            raise SetupError("No database is set. Run `perdure dev APP`, or set PERDURE_DATABASE_URL.")
        return self.database_url


def _read_stack(path: Path) -> dict[str, Any]:
    try:
        variables = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise SetupError(f"Can't read {path}: {error}. `perdure dev` writes it anew.") from None
    return {name.removeprefix("PERDURE_").lower(): value for name, value in variables.items()}
