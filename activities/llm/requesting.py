"""Sends one prompt to a model through its API's module, and puts the reply in the form that is recorded."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, assert_never
from urllib.parse import quote

from perdure.activities.core.context import ActivityContext
from perdure.activities.llm import attachments
from perdure.activities.llm.choices import Choice
from perdure.activities.llm.providers import chat, responses
from perdure.activities.llm.providers.failures import ProviderError
from perdure.activities.llm.providers.interface import Provider, Reply, Request, ToolCall
from perdure.activities.tenants import secrets
from perdure.context.adapting import portable_id
from perdure.context.conversation import Conversation
from perdure.definitions.functions import in_thread
from perdure.definitions.options import seconds
from perdure.messages.models import VARIABLES, Api, TextKind

MAX_CALLS = 128
# For each way in which a recorded reply may fall short, what the model is told.
NOT_WHOLE = {
    "length": "it was cut off at the limit on a reply's tokens (max_tokens)",
    "content_filter": "the server's content filter stopped it",
    "refusal": "the model refused",
}
_LONGEST_DETAIL = 4000
_loaded: dict[Api, Provider] = {"chat": chat, "responses": responses}


def provider_for(api: Api) -> Provider:
    """Import an API's module. Those whose SDK is an extra are not imported until they are needed."""
    match api:
        case "chat":
            return chat
        case "responses":
            return responses
        case "anthropic":
            from perdure.activities.llm.providers import anthropic

            return anthropic
        case "gemini":
            from perdure.activities.llm.providers import gemini

            return gemini
        case "bedrock":
            from perdure.activities.llm.providers import bedrock

            return bedrock
        case _:
            assert_never(api)


async def key_for(ctx: ActivityContext, choice: Choice) -> str | None:
    """Return the tenant's key for the model. Raises `ProviderError` if the call can't be made with it."""
    key = await secrets.model_key(ctx.runtime, ctx.tenant, choice.key_variable)
    if not key and not choice.base_url and choice.api != "bedrock":
        raise ProviderError(
            f"No model server is set. Set {choice.key_variable}, {VARIABLES[choice.api][1]}, or both."
        )
    if key and not (key.isascii() and key.isprintable()):
        raise ProviderError(f"The key in {choice.key_variable} has a character that no header can hold.")
    return key


def headers_of(ctx: ActivityContext) -> dict[str, str]:
    """Return the headers that tell a gateway which run and step a request is for."""
    return {
        "X-Perdure-Run": quote(ctx.run.id, safe=""),
        "X-Perdure-Agent": quote(ctx.name),
        "X-Perdure-Step": quote(ctx.path),
    }


async def send(
    ctx: ActivityContext, choice: Choice, sent: Conversation, on_text: Callable[[TextKind, str], None] | None
) -> Reply:
    """Send the conversation once. Raises `ProviderError` unless a reply comes that can be recorded."""
    if not choice.name:
        raise ProviderError(f"{ctx.path} has no model. Set PERDURE_MODEL, or give it Agent(model=...).")
    messages = sent.outgoing()
    headers = headers_of(ctx) | {"X-Perdure-Turn": str(sent.turn)}
    request = Request(
        messages=messages,
        setup=sent.setup,
        files=await attachments.contents(ctx, messages),
        avoids=choice.avoids,
        window=choice.model.window,
        base_url=choice.base_url,
        key=await key_for(ctx, choice),
        # In the SDKs' own spelling, so that one of these replaces theirs and is not sent beside it.
        headers=headers | {name.title(): value for name, value in choice.model.headers.items()},
        timeout=seconds(choice.model.timeout, "timeout"),
        clients=ctx.runtime.model_clients,
        on_text=on_text,
    )
    try:
        return await ask(choice.api, request)
    except ProviderError as error:
        detail = error.detail
        for secret in (request.key or "", *choice.model.headers.values()):
            detail = detail.replace(secret, "[key]") if len(secret) >= 8 else detail
        advice = f" Check the key in {choice.key_variable}, then retry the run." * (
            error.cause == "credentials"
        )
        raise replace(error, summary=error.summary + advice, detail=detail[:_LONGEST_DETAIL]) from None


async def ask(api: Api, request: Request) -> Reply:
    """Make one request, within its timeout. A reply that broke off is raised as a `ProviderError`."""
    try:
        provider = _loaded.get(api) or _loaded.setdefault(api, await in_thread(partial(provider_for, api)))
    except ImportError:
        raise ProviderError(f"This model needs an SDK. Install Perdure with its `{api}` extra.") from None
    try:
        # The SDKs' own timeouts are for each read, which a slow stream never reaches.
        async with asyncio.timeout(request.timeout):
            reply = await provider.complete(request)
    except TimeoutError:
        raise ProviderError(
            f"The model gave no whole reply within {request.timeout:g} s.", cause="transient"
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        summary = f"The model server's reply is not in the format of the API {api!r}."
        raise ProviderError(summary, f"{type(error).__name__}: {error}", "transient") from None
    if reply.finish == "overflow":
        raise ProviderError(
            "The reply has filled the model's window.", reply.reason, "overflow", counts=reply.counts
        )
    if reply.finish == "broken":
        raise ProviderError("The model's reply broke off.", reply.reason, "transient", counts=reply.counts)
    return reply


def recorded(reply: Reply, key: str, taken: set[str]) -> dict[str, Any]:
    """Return a reply as the ledger stores it. `taken` holds the call ids that the conversation has used.

    content, calls   its text, and each call's `id`, `name`, `arguments` and any `problem`
    finish, reason   why it is not whole, in Perdure's word and the server's
    thinking         its thinking, for people to read
    native, extra    what the model wants back: see `providers.interface.Reply`
    """
    calls = [_call(call, f"{key}.{index}", taken) for index, call in enumerate(reply.calls)]
    for call in calls[MAX_CALLS:]:
        call["problem"] = f"One reply may make at most {MAX_CALLS} calls"
    more = {"thinking": reply.thinking, "extra": reply.extra, "native": reply.native}
    if reply.finish != "whole":
        for call in calls:
            call["problem"] = f"Your reply was not whole: {NOT_WHOLE[reply.finish]}"
        # Thinking that was cut off has no signature, and would be refused.
        more |= {"finish": reply.finish, "reason": reply.reason, "native": None}
    return {"content": reply.text, "calls": calls} | {name: value for name, value in more.items() if value}


def unique_id(given: Any, seed: str, taken: set[str]) -> str:
    """Return a call's id, and add it to `taken`. Servers reuse ids, and leave them empty."""
    usable = isinstance(given, str) and 0 < len(given) <= 128 and given not in taken
    taken.add(call_id := given if usable else portable_id(seed))
    return call_id


def _call(call: ToolCall, seed: str, taken: set[str]) -> dict[str, Any]:
    call_id = unique_id(call.id, seed, taken)
    arguments = call.arguments or "{}"
    found: dict[str, Any] = {"id": call_id, "name": str(call.name or "unnamed")}
    found["arguments"] = arguments if isinstance(arguments, str) else json.dumps(arguments)
    try:
        if not isinstance(json.loads(found["arguments"]), dict):
            found["problem"] = "The arguments must be a JSON object"
    except (ValueError, RecursionError) as error:
        found["problem"] = f"The arguments are not valid JSON, perhaps cut off ({error})"
    return found | ({"extra": call.extra} if call.extra else {})
