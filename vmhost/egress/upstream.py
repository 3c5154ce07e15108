"""The proxy's connections to the outside world."""

import asyncio
import socket
import ssl
from collections.abc import Iterable
from typing import Any

import httpcore2

from perdure.vmhost.egress.rules import as_address, names_loopback

TIMEOUTS = {"connect": 15.0, "write": 60.0, "read": 300.0}
MODEL_TIMEOUTS = TIMEOUTS | {"read": 900.0}
NEVER_SENT = (httpcore2.ConnectError, httpcore2.ConnectTimeout)
# A socket can also fail outside the calls that httpcore wraps, and that must be recorded too.
FAILURES = (httpcore2.NetworkError, httpcore2.TimeoutException, httpcore2.ProtocolError, OSError)


def open_pool(trust: ssl.SSLContext) -> httpcore2.AsyncConnectionPool:
    """A client that follows no redirect, keeps no cookie and retries nothing."""
    return httpcore2.AsyncConnectionPool(
        ssl_context=trust, max_connections=1, keepalive_expiry=2, network_backend=_CheckedNetwork()
    )


async def resolve(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


def _is_local(text: str) -> bool:
    address = as_address(text)
    return address is None or address.is_loopback or address.is_link_local or address.is_unspecified


class _CheckedNetwork(httpcore2.AsyncNetworkBackend):
    """Keeps whoever controls an allowed name's DNS from pointing it at the VM host's own services.

    It connects to the very address that it checked, so a second answer from DNS changes nothing.
    """

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore2.AsyncNetworkStream:
        try:
            addresses = await asyncio.wait_for(resolve(host, port), timeout)
        except OSError as error:
            raise httpcore2.ConnectError(f"{host} does not resolve: {error}") from error
        if not as_address(host) and not names_loopback(host):
            addresses = [address for address in addresses if not _is_local(address)]
        failure: Exception = httpcore2.ConnectError(
            f"{host} resolves to a loopback or link-local address, which must be allowed by number"
        )
        for address in addresses:
            try:
                return await httpcore2.AnyIOBackend().connect_tcp(address, port, timeout)
            except NEVER_SENT as error:
                failure = error
        raise failure
