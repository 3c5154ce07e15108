"""Sends what is queued for webhooks and channels, and tries again what fails."""

import asyncio
import base64
import contextlib
import hmac
import random
import time
from typing import Any

import httpx2

from perdure.client import request_records
from perdure.cookies import no_cookies
from perdure.definitions.functions import in_thread
from perdure.errors import InvalidInput, NotFound, SetupError, Unavailable
from perdure.logs import about, logger
from perdure.messages.positions import DEFAULT_TENANT
from perdure.store import keys
from perdure.store.api import webhooks
from perdure.store.api.webhooks import Delivery
from perdure.store.ledger import kinds, requests
from perdure.workers.api import channel_messages
from perdure.workers.api.paths import quoted
from perdure.workers.api.responses import dumps
from perdure.workers.api.service import Service

_AT_ONCE = 8
_LONGEST_PAUSE = 3600
# The database announces each delivery. A sweep finds those whose announcement or sender was lost.
_SWEEP_SECONDS = 60


def _message(delivery: Delivery, url: str, request: requests.Request | None) -> bytes:
    """Return a delivery's body. It holds only names and a link, so reading the details takes a token."""
    facts = kinds.read(delivery.entry_kind, delivery.stored_facts)
    data: dict[str, Any] = {
        "tenant": delivery.tenant,
        "run": delivery.run_id,
        "pipeline": delivery.pipeline,
        "seq": delivery.seq,
    }
    if request:
        roles = request.entry.facts.roles if delivery.event == "request.opened" else request.roles
        data |= {"request": request.id, "kind": request.kind, "step": delivery.step}
        data |= {"tool": request.entry.facts.tool or None, "roles": roles, "url": f"{url}/inbox/{request.id}"}
    else:
        assert isinstance(facts, kinds.Ended)
        data |= {"status": facts.status, "url": f"{url}/runs/{quoted(delivery.run_id)}"}
    return dumps({"type": delivery.event, "timestamp": delivery.at, "data": data}).encode()


def _signed(key: bytes, delivery: Delivery, body: bytes) -> dict[str, str]:
    """Return the headers that sign a body, as Standard Webhooks specifies."""
    name, now = f"msg_{delivery.id.hex}", str(int(time.time()))
    signature = hmac.digest(key, f"{name}.{now}.".encode() + body, "sha256")
    return {
        "content-type": "application/json",
        "user-agent": "perdure",
        "webhook-id": name,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


class Sender:
    """Sends deliveries. Each receiver that has any gets its own task, so a slow receiver delays no other."""

    def __init__(self, service: Service, master: keys.MasterKeys) -> None:
        self._service = service
        self._database = service.database
        self._master = master
        self._timeout = service.limits.webhook_timeout_seconds
        self._http = httpx2.AsyncClient(
            timeout=None, limits=httpx2.Limits(max_connections=None), cookies=no_cookies()
        )
        self._tasks = asyncio.TaskGroup()
        self._wakeups: dict[str, asyncio.Event] = {}

    async def run(self) -> None:
        """Send deliveries until cancelled."""
        async with self._http, self._tasks:
            while True:
                try:
                    await self._listen()
                except Exception as error:
                    _log_failure(error)
                await asyncio.sleep(2)

    async def _listen(self) -> None:
        async with webhooks.listening(self._database, self._wake) as lost:
            while not lost.is_set():
                for tenant, webhook in await webhooks.with_deliveries(self._database):
                    self._wake(tenant, webhook)
                await _wait_at_most(lost, _SWEEP_SECONDS)

    def _wake(self, tenant: str, webhook: str) -> None:
        if webhook not in self._wakeups:
            self._wakeups[webhook] = asyncio.Event()
            with about(tenant=tenant):
                self._tasks.create_task(self._drain(tenant, webhook))
        self._wakeups[webhook].set()

    async def _drain(self, tenant: str, webhook: str) -> None:
        wakeup = self._wakeups[webhook]
        while True:
            wakeup.clear()
            try:
                due = await webhooks.claim(self._database, tenant, webhook, _AT_ONCE, 2 * self._timeout)
                await asyncio.gather(*map(self._deliver, due))
                pause = await webhooks.seconds_to_next(self._database, tenant, webhook)
            except Exception as error:
                _log_failure(error)
                pause = 5
            if pause is None and not wakeup.is_set():
                del self._wakeups[webhook]
                return
            await _wait_at_most(wakeup, max(pause or 0, 0.01))

    async def _deliver(self, delivery: Delivery) -> None:
        facts = kinds.read(delivery.entry_kind, delivery.stored_facts)
        try:
            request = (
                await requests.find(self._database, delivery.tenant, facts.request)
                if isinstance(facts, kinds.AboutRequest)
                else None
            )
            error = await (self._post if delivery.url else self._tell)(delivery, request)
        except NotFound:
            error = None  # Its run has just been erased.
        except (SetupError, InvalidInput) as fault:
            error = str(fault)
        if error is None:
            await webhooks.delivered(self._database, delivery)
            return
        out_of_attempts = delivery.attempts >= self._service.limits.webhook_attempts
        pause = min(2 ** (delivery.attempts - 1), _LONGEST_PAUSE) * random.uniform(0.9, 1.1)
        await webhooks.postpone(self._database, delivery, error, None if out_of_attempts else pause)
        noun = "webhook" if delivery.url else "channel"
        then = f"`perdure {noun} retry` sends it again" if out_of_attempts else f"Next try in {pause:.0f} s"
        with about(run=delivery.run_id):
            logger.warning(
                "%s %s, attempt %d: %s. %s.",
                noun.capitalize(),
                delivery.webhook,
                delivery.attempts,
                error,
                then,
            )

    async def _tell(self, delivery: Delivery, request: requests.Request | None) -> str | None:
        """Send a channel's message, and return why it failed, or None. Nobody is sent to a closed request."""
        assert delivery.address
        if request:
            [shown] = await request_records.describe(self._database, delivery.tenant, [request])
            if shown.status != "open":
                return None
            page, message = (
                f"inbox/{shown.id}",
                channel_messages.about_request(delivery.event, shown, delivery.details),
            )
        else:
            ended = kinds.Ended.from_json(delivery.stored_facts)
            page = f"runs/{quoted(delivery.run_id)}"
            message = channel_messages.about_ending(delivery.run_id, delivery.pipeline, ended.status)
        # A person may belong to several tenants.
        link = f"{self._service.url}/{page}" + f"?tenant={delivery.tenant}" * (
            delivery.tenant != DEFAULT_TENANT
        )
        vault = await keys.Vault.of(self._database, self._service.settings.master_key, delivery.tenant)
        address = vault.open(delivery.webhook, delivery.address)
        try:
            async with asyncio.timeout(self._timeout):
                error: str | None = await in_thread(lambda: channel_messages.send(address, *message, link))
                return error
        except TimeoutError:
            return f"no answer within {self._timeout:g} s"

    async def _post(self, delivery: Delivery, request: requests.Request | None) -> str | None:
        """Send a delivery, and return why it failed, or None. It reads no reply and follows no redirect."""
        assert delivery.url
        body = _message(delivery, self._service.url, request)
        key = await webhooks.signing_key(self._database, self._master, delivery.tenant, delivery.webhook)
        headers = _signed(key, delivery, body)
        try:
            async with (
                asyncio.timeout(self._timeout),
                self._http.stream("POST", delivery.url, content=body, headers=headers) as response,
            ):
                return None if response.is_success else f"the receiver answered {response.status_code}"
        except TimeoutError:
            return f"no answer within {self._timeout:g} s"
        except httpx2.HTTPError as error:
            return f"{type(error).__name__}: {str(error)[:200]!a}"


async def _wait_at_most(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


def _log_failure(error: Exception) -> None:
    logger.warning(
        "Webhooks and notifications are held up: %s", error, exc_info=not isinstance(error, Unavailable)
    )
