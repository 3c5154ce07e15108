"""Posts a ready-made body through OpenAI's or Anthropic's SDK, which work alike.

Their typed methods would walk every message of the history on every turn, and drop fields they don't know.
"""

import importlib
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai

from perdure.activities.core.model_clients import ModelClients
from perdure.activities.llm.providers import failures
from perdure.activities.llm.providers.interface import Json, Request, parse
from perdure.cookies import no_cookies

# With each reply, OpenAI's SDK uses `httpx` if anything has begun to import it. If a tool or Gemini's SDK
# were half way through that in another thread, the reply would be lost.
with suppress(ImportError):
    importlib.import_module("httpx")

# The SDK describes the machine in these headers. Checking and sending them takes a measurable part of a turn.
_TELEMETRY = "Lang Package-Version OS Arch Runtime Runtime-Version Async"
_NO_TELEMETRY: dict[str, Any] = {f"X-Stainless-{name}": openai.Omit() for name in _TELEMETRY.split()}


@dataclass(frozen=True)
class Endpoint:
    """One path on a server. `sdk` is the module `openai` or `anthropic`, and `client` is its client."""

    sdk: ModuleType
    client: Any
    path: str
    headers: dict[str, str]
    timeout: float | None

    async def whole(self, body: bytes) -> Json:
        with self._errors():
            return _checked(await self._post(body, cast_to=bytes))

    async def events(self, body: bytes) -> AsyncGenerator[Json, None]:
        """Yield a stream's events. A server that ignores `stream` gives its whole reply as the only one."""
        with self._errors():
            stream = await self._post(
                body, cast_to=object, stream=True, stream_cls=self.sdk.AsyncStream[object]
            )
            async with stream:
                if "json" in stream.response.headers.get("content-type", ""):
                    yield _checked(await stream.response.aread())
                    return
                async for event in stream:
                    yield event

    async def _post(self, body: bytes, **how: Any) -> Any:
        options = {"headers": {"Content-Type": "application/json"} | self.headers, "timeout": self.timeout}
        return await self.client.post(self.path, content=body, options=options, **how)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (self.sdk.APIConnectionError, httpx2.HTTPError) as error:
            url = self.client.base_url
            raise failures.unreachable(f"{url.host}:{url.port or url.scheme}", error) from None
        except self.sdk.APIError as error:
            response = getattr(error, "response", None)
            if response is None or response.is_success:
                raise failures.from_body(error.body) from None
            raise failures.from_status(response.status_code, response.text, response.headers) from None


def _checked(body: bytes) -> Json:
    try:
        reply: Json = parse(body)
        failed = reply.get("error") or reply.get("object") == "error"
    except (ValueError, AttributeError, RecursionError):
        summary = "The model server's reply is not a JSON object."
        raise failures.ProviderError(summary, body[:20_000].decode(errors="replace"), "transient") from None
    # A response of the Responses API that has failed also says what it has used.
    if failed and reply.get("object") != "response":
        raise failures.from_body(reply)
    return reply


def openai_client(clients: ModelClients, base_url: str | None) -> openai.AsyncOpenAI:
    """Return the shared client for an address. That may have a query, as Azure's `api-version` is."""

    def make() -> openai.AsyncOpenAI:
        address, _, query = (base_url or "").partition("?")
        client = openai.AsyncOpenAI(
            # Azure's portal shows the whole address of the endpoint, and people copy that.
            base_url=address.removesuffix("/chat/completions").removesuffix("/responses") or None,
            default_query=dict(parse_qsl(query)) or None,
            default_headers=_NO_TELEMETRY,
            api_key="none",
            max_retries=0,
            http_client=openai.DefaultAsyncHttpxClient(cookies=no_cookies()),
        )
        clients.closing.push_async_callback(client.close)
        return client

    return clients.get(("openai", base_url), make)


def openai_headers(base_url: str | None, key: str | None) -> dict[str, str]:
    """Return the headers that carry a key. Azure takes one in a header of its own."""
    headers = {"Authorization": f"Bearer {key or 'none'}"}
    if key and base_url and ("api-version=" in base_url or ".azure." in urlsplit(base_url).netloc):
        headers["api-key"] = key
    return headers


def openai_endpoint(request: Request, path: str) -> Endpoint:
    headers = openai_headers(request.base_url, request.key) | request.headers
    return Endpoint(openai, openai_client(request.clients, request.base_url), path, headers, request.timeout)
