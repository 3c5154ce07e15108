"""One Chat Completions request, and its reply or error in Perdure's terms."""

import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote

import openai
from blake3 import blake3

from perdure.activities.core.context import ActivityContext
from perdure.activities.tenants import secrets
from perdure.context.conversation import Conversation
from perdure.definitions import Model
from perdure.definitions.options import seconds
from perdure.logs import logger
from perdure.values.numbers import Digits, parse_number

# Servers share no status or code for a prompt that is too long: most answer 400, and some give the reason
# only as text. So the body is searched for their known codes and phrases.
_OVERFLOW_SIGNS = (
    "context_length_exceeded",
    "maximum context length",
    "exceed_context_size_error",
    "prompt is too long",
)
_LONGEST_RETRY_AFTER = 86_400.0
MAX_CALLS = 128


@dataclass
class ProviderError(Exception):
    """A failed model call. `summary` is Perdure's wording, safe for Temporal. `detail` is the server's."""

    summary: str
    detail: str = ""
    transient: bool = False
    overflow: bool = False
    retry_after: float | None = None


@dataclass(frozen=True)
class Reply:
    """A model's reply in the form that the ledger stores, with its token counts."""

    # {"content", "calls": [{"id", "name", "arguments", "problem"?}], "finish", "extra"?}
    recorded: dict[str, Any]
    prompt_tokens: int
    completion_tokens: int


async def client_for(ctx: ActivityContext, model: Model) -> openai.AsyncOpenAI:
    """A client of the model's server, with the tenant's key."""
    client, key = await _connection(ctx, model)
    return client.with_options(api_key=key)


async def _connection(ctx: ActivityContext, model: Model) -> tuple[openai.AsyncOpenAI, str]:
    """The client for the model's server, and the tenant's key.

    All tenants share a server's connections, so the key must go with each request.
    """
    # Read at each call, so that a key or address set after start-up is used.
    base_url = model.base_url or os.environ.get("OPENAI_BASE_URL")
    key = await secrets.model_key(ctx.runtime, ctx.tenant, model.api_key_env)
    if not key and not base_url:
        raise ProviderError(f"No model server is set. Set {model.api_key_env}, OPENAI_BASE_URL, or both.")
    if key and not (key.isascii() and key.isprintable()):
        raise ProviderError(f"The key in {model.api_key_env} has a character that no header can hold.")
    clients = ctx.runtime.model_clients
    if base_url not in clients:
        clients[base_url] = openai.AsyncOpenAI(base_url=base_url or None, api_key="none", max_retries=0)
    return clients[base_url], key or "none"


async def complete(ctx: ActivityContext, model: Model, conversation: Conversation) -> Reply:
    """Send the conversation to the model once. Raises `ProviderError` if no usable reply comes."""
    if "model" not in conversation.setup:
        raise ProviderError(f"{ctx.path} has no model. Set PERDURE_MODEL, or give it Agent(model=...).")
    client, key = await _connection(ctx, model)
    headers = {
        "Authorization": f"Bearer {key}",
        "Content-Type": "application/json",
        "X-Perdure-Run": quote(ctx.run.id, safe=""),
        "X-Perdure-Agent": quote(ctx.name),
        "X-Perdure-Step": quote(ctx.path),
        "X-Perdure-Turn": str(conversation.turn),
    }
    try:
        # Not chat.completions.create, which walks every message of the history on every turn.
        body = await client.post(
            "/chat/completions",
            cast_to=bytes,
            content=conversation.body(),
            options={"headers": headers, "timeout": seconds(model.timeout, "timeout")},
        )
    except openai.APIStatusError as error:
        raise _from_status(error, model, key) from None
    except openai.APIConnectionError as error:
        where = f"{client.base_url.host}:{client.base_url.port or client.base_url.scheme}"
        detail = _without(key, f"{error} {error.__cause__ or ''}").strip()
        raise ProviderError(
            f"The model server at {where} can't be reached.", detail, transient=True
        ) from None
    try:
        return _parse(json.loads(body, parse_float=_number), ctx.key(), conversation.call_ids())
    except (ValueError, LookupError, TypeError, AttributeError):
        summary = "The model server's reply is not a chat completion."
        detail = _without(key, body[:20_000].decode(errors="replace"))[:2000]
        raise ProviderError(summary, detail, transient=True) from None


def _number(text: str) -> float | str:
    """Parse a JSON number, keeping it as text if a float would lose digits.

    This matters because some servers send a call's arguments as an object.
    """
    number = parse_number(text)
    return text if isinstance(number, Digits) else number


def _without(key: str, text: str) -> str:
    return text.replace(key, "[key]") if len(key) >= 8 else text


def _from_status(error: openai.APIStatusError, model: Model, key: str) -> ProviderError:
    status = error.status_code
    detail = _without(key, error.response.text)[:4000]
    summary = f"The model server answered {status}."
    if status in (401, 403):
        return ProviderError(f"{summary} Check the key in {model.api_key_env}, then retry the run.", detail)
    if status == 413 or any(sign in detail.lower() for sign in _OVERFLOW_SIGNS):
        return ProviderError("The model server refused the prompt as too long.", detail, overflow=True)
    transient = (status in (408, 409, 429) or status >= 500) and error.code != "insufficient_quota"
    return ProviderError(
        summary, detail, transient, retry_after=_retry_after(error.response.headers.get("retry-after"))
    )


def _retry_after(header: str | None) -> float | None:
    """The seconds that a Retry-After header asks for, or None if it is missing or malformed."""
    if not header:
        return None
    try:
        wait = (
            float(header)
            if header[0].isdigit()
            else (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        )
    except (ValueError, TypeError):
        logger.debug("The model server's Retry-After header is malformed, and is ignored.")
        return None
    return min(max(wait, 0.01), _LONGEST_RETRY_AFTER)


def _parse(body: dict[str, Any], key: str, taken: set[str]) -> Reply:
    choice = body["choices"][0]
    message = choice["message"]
    content = message.get("content") or message.get("refusal") or message.get("content")
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    if not isinstance(content, str | None):
        raise TypeError
    calls = [
        _call(call, f"{key}.{index}", taken) for index, call in enumerate(message.get("tool_calls") or ())
    ]
    for call in calls[MAX_CALLS:]:
        call["problem"] = f"One reply may make at most {MAX_CALLS} calls"
    recorded: dict[str, Any] = {"content": content, "calls": calls}
    if choice.get("finish_reason") in ("length", "content_filter"):
        recorded["finish"] = choice["finish_reason"]
    # Some servers refuse the next request unless their reasoning comes back with the calls.
    if calls and message.get("reasoning_content"):
        recorded["extra"] = {"reasoning_content": message["reasoning_content"]}
    usage = body.get("usage") or {}
    return Reply(recorded, int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0))


def _call(call: dict[str, Any], seed: str, taken: set[str]) -> dict[str, Any]:
    """One tool call as the ledger stores it. `taken` holds the call ids that the conversation has used."""
    function = call.get("function") or {}
    arguments = function.get("arguments") or "{}"
    call_id = call.get("id")
    # Servers reuse ids and leave them empty. Nine letters and digits suit the strictest of them.
    if not isinstance(call_id, str) or not 0 < len(call_id) <= 128 or call_id in taken:
        call_id = blake3(seed.encode()).hexdigest()[:9]
    taken.add(call_id)
    recorded = {"id": call_id, "name": str(function.get("name") or "unnamed")}
    recorded["arguments"] = arguments if isinstance(arguments, str) else json.dumps(arguments)
    try:
        if not isinstance(json.loads(recorded["arguments"]), dict):
            recorded["problem"] = "The arguments must be a JSON object"
    except (ValueError, RecursionError) as error:
        recorded["problem"] = f"The arguments are not valid JSON, perhaps cut off ({error})"
    return recorded | (
        {"extra": {"extra_content": call["extra_content"]}} if call.get("extra_content") else {}
    )
