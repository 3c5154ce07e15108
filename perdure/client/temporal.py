"""The connection to Temporal, and its errors in Perdure's terms."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from perdure.errors import SetupError, Unavailable
from perdure.settings import Settings

_PATIENCE = 15


async def connect_temporal(settings: Settings, **options: Any) -> Client:
    """Namespace, TLS and API key come from Temporal's usual variables and profile file."""
    try:
        config: dict[str, Any] = dict(ClientConfig.load_client_connect_config())
    except Exception as error:
        raise SetupError(f"Temporal's settings can't be read: {error}") from None
    address = config["target_host"] = (
        settings.temporal_address or config.get("target_host") or "localhost:7233"
    )
    try:
        async with asyncio.timeout(_PATIENCE):
            return await Client.connect(**config, **options)
    except ValueError as error:
        raise SetupError(f"TEMPORAL_ADDRESS {address!r} is malformed: {error}") from None
    except (RuntimeError, TimeoutError) as error:
        cause = "connection refused" if "refused" in str(error).lower() else str(error) or "no answer in time"
        raise Unavailable(f"Can't reach Temporal at {address}: {cause}.") from None


@asynccontextmanager
async def reaching(client: Client, patience: float = _PATIENCE) -> AsyncIterator[None]:
    """Bounds a call. "Not found" is left to the caller, who knows what was looked for."""
    address = client.service_client.config.target_host
    try:
        async with asyncio.timeout(patience):
            yield
    except TimeoutError:
        raise Unavailable(f"Can't reach Temporal at {address}: no answer in time.") from None
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND and "amespace" not in error.message:
            raise
        refused = (RPCStatusCode.NOT_FOUND, RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED)
        if error.status in (*refused, RPCStatusCode.INVALID_ARGUMENT):
            raise SetupError(f"Temporal at {address} refuses the call: {error.message}") from None
        raise Unavailable(f"Can't reach Temporal at {address}: {error.message}") from None
