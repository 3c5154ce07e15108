"""Connects to Temporal, and turns its errors into Perdure's."""

import asyncio
import dataclasses
import os
import pkgutil
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import urlsplit

from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from perdure.errors import SetupError, Unavailable
from perdure.logs import logger
from perdure.settings import Settings

_TIMEOUT_SECONDS = 15
# Trying again won't help with these. NOT_FOUND is among them only for a missing namespace.
_REFUSALS = (
    RPCStatusCode.NOT_FOUND,
    RPCStatusCode.PERMISSION_DENIED,
    RPCStatusCode.UNAUTHENTICATED,
    RPCStatusCode.INVALID_ARGUMENT,
)


async def connect_temporal(settings: Settings, **options: Any) -> Client:
    """Connect to Temporal. Namespace, TLS and API key come from its usual variables and profile file."""
    try:
        config: dict[str, Any] = dict(ClientConfig.load_client_connect_config())
    except Exception as error:
        raise SetupError(f"Temporal's settings can't be read: {error}") from None
    address = config["target_host"] = (
        settings.temporal_address or config.get("target_host") or "localhost:7233"
    )
    if settings.data_converter and "data_converter" not in options:
        options["data_converter"] = load_converter(settings.data_converter)
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            return await Client.connect(**config, **options)
    except ValueError as error:
        raise SetupError(f"TEMPORAL_ADDRESS {address!r} is malformed: {error}") from None
    except TimeoutError:
        cause = "no answer in time"
    except RuntimeError as error:
        cause = "connection refused" if await asyncio.to_thread(_refuses_connections, address) else str(error)
    raise Unavailable(f"Can't reach Temporal at {address}: {cause}.")


def load_converter(name: str) -> DataConverter:
    """Import `module:attribute`: a data converter, a payload codec, or a function or class that makes one."""
    # As for an app. It goes last, so that a file there can't stand in for an installed module.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = pkgutil.resolve_name(name)
        if callable(found):
            found = found()
    except Exception as error:
        raise SetupError(
            f"PERDURE_DATA_CONVERTER {name!r} can't be loaded as MODULE:NAME. {type(error).__name__}: {error}"
        ) from error
    if isinstance(found, PayloadCodec):
        return dataclasses.replace(DataConverter.default, payload_codec=found)
    if not isinstance(found, DataConverter):
        raise SetupError(
            f"PERDURE_DATA_CONVERTER {name!r} is a {type(found).__name__}, "
            "and must be a DataConverter or a PayloadCodec of Temporal's."
        )
    return found


def _refuses_connections(address: str) -> bool:
    """Say whether nothing listens at `address`, which is the usual reason for a failure to connect.

    The SDK reports every such failure as a RuntimeError that holds only a dump of its Rust error, so this
    asks the operating system.
    """
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port:
            socket.create_connection((parts.hostname, parts.port), timeout=1).close()
    except (OSError, ValueError) as error:
        logger.debug("A test connection to Temporal failed with %s.", type(error).__name__)
        return isinstance(error, ConnectionRefusedError)
    return False


@asynccontextmanager
async def reaching(client: Client, timeout: float = _TIMEOUT_SECONDS) -> AsyncIterator[None]:
    """Limit the time of the calls to Temporal in the block, and raise Perdure's errors for theirs.

    The RPCError for a missing workflow passes through, since only the caller knows what that means.
    """
    address = client.service_client.config.target_host
    try:
        async with asyncio.timeout(timeout):
            yield
    except TimeoutError:
        raise Unavailable(f"Can't reach Temporal at {address}: no answer in time.") from None
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND and not _namespace_is_missing(error):
            raise
        if error.status in _REFUSALS:
            raise SetupError(f"Temporal at {address} refuses the call: {error.message}") from None
        raise Unavailable(f"Can't reach Temporal at {address}: {error.message}") from None


@contextmanager
def ignoring_missing_workflow(action: str) -> Iterator[None]:
    """Log and ignore the RPCError that `reaching` lets through. `action` is a verb for the log."""
    try:
        yield
    except RPCError:
        logger.debug("Temporal has no workflow to %s.", action)


def _namespace_is_missing(error: RPCError) -> bool:
    return any(detail.Is(NamespaceNotFoundFailure.DESCRIPTOR) for detail in error.grpc_status.details)
