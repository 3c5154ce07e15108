"""Egress for all the guests of one VM host."""

import asyncio
import contextvars
import json
import ssl
from collections.abc import Coroutine, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from perdure.logs import about, logger
from perdure.vmhost.egress import proxy
from perdure.vmhost.egress.authority import Authority
from perdure.vmhost.egress.gate import Gate, Guest, Secrets
from perdure.vmhost.egress.job_gate import JobGate, Turns
from perdure.vmhost.egress.job_log import JobLog
from perdure.vmhost.egress.log import EgressLog
from perdure.vmhost.egress.rules import READ_METHODS, Entry, parse_allow
from perdure.vmhost.egress.tunnel import Send, Tunnel
from perdure.vmhost.guest.forwarder import HELLO, packet

GRACE_SECONDS = 10


class Egress:
    """The host's proxy. It has no port: requests come over each guest's own channel, which identifies it."""

    def __init__(self, log: EgressLog, secrets: Secrets, jobs: JobLog | None = None) -> None:
        self.log = log
        self._jobs = jobs
        self._secrets = secrets
        self._tasks: set[asyncio.Task[None]] = set()
        self._turns = Turns()

    async def open(
        self,
        *,
        allow: Iterable[Entry],
        seed: bytes,
        send: Send,
        guest: Guest,
    ) -> Tunnel:
        """Start a tunnel on a new connection to a guest's agent.

        `seed` must be secret, and the same wherever the VM or a fork of it wakes.
        """
        allowed = parse_allow(allow)
        authority = Authority(seed)
        gate = Gate(guest, allowed, self.log, self._secrets, is_closed=lambda: tunnel.closed)

        @contextmanager
        def under_way() -> Iterator[None]:
            tunnel.requests_under_way += 1
            try:
                yield
            finally:
                tunnel.requests_under_way -= 1

        jobs = JobGate(gate, self._jobs, self._turns) if self._jobs else None
        serving = proxy.Proxy(gate, jobs, authority, self._trust, under_way)
        tunnel: Tunnel = Tunnel(send, serving.serve, partial(self._spawn, guest))
        # In the guest, loopback bypasses the proxy, unless the allow list names it to reach the VM host.
        own = {"localhost", "127.0.0.1"} - {rule.host for rule in allowed.rules}
        # The guest ends a job's TLS to the hosts that take effects, since their requests are held.
        certificates = {
            f"[{rule.host}]:{port}" if ":" in rule.host else f"{rule.host}:{port}": authority.issue(
                rule.host
            ).decode()
            for rule in allowed.rules
            if rule.methods - READ_METHODS and (port := rule.port or 443) != 80
        }
        settings = {"ca": authority.pem, "no_proxy": ",".join(sorted(own)), "certificates": certificates}
        await send(packet(HELLO, 0, json.dumps(settings).encode()))
        return tunnel

    async def close(self) -> None:
        """Give the requests of closed tunnels a moment to be answered and recorded, then drop them."""
        if not self._tasks:
            return
        _, late = await asyncio.wait(self._tasks, timeout=GRACE_SECONDS)
        if late:
            logger.warning("%d egress connections are dropped, as the host stops.", len(late))
        for task in late:
            task.cancel()
        await asyncio.gather(*late, return_exceptions=True)

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def _spawn(self, guest: Guest, work: Coroutine[Any, Any, None]) -> None:
        def start() -> asyncio.Task[None]:
            with about(tenant=guest.tenant):
                return asyncio.create_task(work)

        # The current context is that of the call that last woke the VM. Its run and position may be long
        # past, and must not appear in this connection's log records.
        task = contextvars.Context().run(start)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
