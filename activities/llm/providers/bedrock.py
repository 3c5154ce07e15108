"""Amazon Bedrock's Converse API. Its SDK blocks, so each call runs in a thread."""

import asyncio
import base64
import json
import os
import re
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import boto3
import urllib3
from botocore import UNSIGNED, eventstream, exceptions
from botocore.config import Config

from perdure.activities.llm.providers import failures
from perdure.activities.llm.providers.interface import (
    EMPTY,
    UNFINISHED,
    Finish,
    Json,
    Reply,
    Request,
    ToolCall,
    alternating,
    calls_of,
    count,
    moved,
    native_of,
    parse,
)
from perdure.context import parts
from perdure.context.parts import Part
from perdure.definitions.functions import in_thread
from perdure.messages.models import TokenCounts

_FINISHES: dict[str, Finish] = {
    "end_turn": "whole",
    "stop_sequence": "whole",
    "tool_use": "whole",
    "max_tokens": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
    "refusal": "refusal",
    "model_context_window_exceeded": "overflow",
}
_INFERENCE = {
    "max_tokens": "maxTokens",
    "max_completion_tokens": "maxTokens",
    "temperature": "temperature",
    "top_p": "topP",
}
# The families of models that have a prompt cache. The others refuse a cache point.
_CACHING = re.compile(r"anthropic\.|amazon\.nova")
_CACHE_POINT = {"cachePoint": {"type": "default"}}
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    eventstream.ParserError,
    urllib3.exceptions.HTTPError,
    OSError,
)


@dataclass
class _Exchange:
    """What the SDK's hooks need and find, for the call in the current thread."""

    headers: dict[str, str]
    response: Any = None


_exchange: ContextVar[_Exchange] = ContextVar("bedrock")


async def complete(request: Request) -> Reply:
    # With a key, the request carries it. Without one, the SDK signs with the worker's AWS credentials.
    exchange = _Exchange(
        ({"Authorization": f"Bearer {request.key}"} if request.key else {}) | request.headers
    )
    _exchange.set(exchange)
    loop, given_up = asyncio.get_running_loop(), threading.Event()
    try:
        # Making a client reads files, and may fetch credentials.
        client, body = await in_thread(lambda: (_client(request), _body(request)))
        if not request.on_text:
            await in_thread(lambda: client.converse(**body))
            return _reply(parse(exchange.response.content))
        streamed = _Streamed(request)

        def add(event: Json) -> None:
            loop.call_soon_threadsafe(streamed.tell, event)
            streamed.add(event)

        await in_thread(lambda: _read_stream(client, body, add, given_up))
        return _reply(streamed.response())
    except exceptions.EventStreamError as error:
        raise failures.from_body(error.response["Error"]) from None
    except exceptions.ClientError:
        response = exchange.response
        raise failures.from_status(response.status_code, response.text, response.headers) from None
    except _NETWORK_ERRORS as error:
        raise failures.unreachable("Bedrock", error) from None
    except exceptions.BotoCoreError as error:
        raise failures.ProviderError("The request to Bedrock can't be made.", str(error)) from None
    finally:
        given_up.set()


def _read_stream(client: Any, body: Json, add: Callable[[Json], None], given_up: threading.Event) -> None:
    stream = client.converse_stream(**body)["stream"]
    try:
        for event in stream:
            if given_up.is_set():
                return
            add(event)
    finally:
        stream.close()


def _client(request: Request) -> Any:
    def make() -> Any:
        session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
        config = Config(
            signature_version=UNSIGNED if request.key else "v4",
            read_timeout=request.timeout,
            retries={"total_max_attempts": 1},
            max_pool_connections=100,
        )
        # The SDK wants a region even where the address and the key leave it nothing to use one for.
        region = session.region_name or ("none" if request.key and request.base_url else None)
        client = session.client("bedrock-runtime", region, endpoint_url=request.base_url, config=config)
        client.meta.events.register("before-call", _add_headers)
        client.meta.events.register("after-call", _keep_response)
        request.clients.closing.callback(client.close)
        return client

    return request.clients.get(("bedrock", request.base_url, bool(request.key), request.timeout), make)


def _add_headers(params: Json, **_: Any) -> None:
    params["headers"].update(_exchange.get().headers)


def _keep_response(http_response: Any, **_: Any) -> None:
    _exchange.get().response = http_response


def _body(request: Request) -> Json:
    params = request.params()
    inference = moved(params, _INFERENCE) | params.pop("inferenceConfig", {})
    system: list[Json] = [{"text": request.system}]
    documents: list[str] = []
    messages = alternating([_blocks(request, part, documents) for part in request.messages[1:]])
    if _CACHING.search(request.model) and "cache_marks" not in request.avoids:
        system.append(_CACHE_POINT)
        # Bedrock refuses a cache point right after a document.
        if "document" not in messages[-1]["content"][-1]:
            messages[-1]["content"].append(_CACHE_POINT)
    body = params | {"modelId": request.model, "system": system, "messages": messages}
    if inference:
        body["inferenceConfig"] = inference
    if request.tools:
        specs = [
            {
                "name": each["name"],
                "description": each.get("description") or each["name"],
                "inputSchema": {"json": each["parameters"]},
            }
            for each in request.tools
        ]
        body["toolConfig"] = {"tools": [{"toolSpec": spec} for spec in specs]}
    decoded: Json = json.loads(parts.wire(body))
    for message in decoded["messages"]:
        for block in message["content"]:
            _decode_bytes(block)
    return decoded


def _decode_bytes(block: Json) -> None:
    """The SDK takes bytes where the API and the ledger have base64."""
    source = (block.get("image") or block.get("document") or {}).get("source")
    for holder, key in ((source, "bytes"), (block.get("reasoningContent"), "redactedContent")):
        if holder and key in holder:
            holder[key] = base64.b64decode(holder[key])


def _blocks(request: Request, part: Part, documents: list[str]) -> tuple[str, list[Json]]:
    """`documents` gathers the documents so far, because each needs a name of its own."""
    message, text = part.message, part.message["content"] or ""
    if message["role"] == "tool":
        result = {
            "toolUseId": message["tool_call_id"],
            "content": [{"text": text if text.strip() else EMPTY}],
        }
        return "user", [{"toolResult": result}]
    blocks: list[Json] = [{"text": text}] * bool(text.strip())
    if message["role"] == "assistant":
        calls = [
            {"toolUse": {"toolUseId": id, "name": name, "input": json.loads(arguments)}}
            for id, name, arguments in calls_of(part)
        ]
        native = native_of(part)
        return "assistant", [
            calls.pop(0) if "toolUse" in b else b for b in native
        ] if native else blocks + calls
    for file in request.attachments(part):
        content = {"format": file.media_type.partition("/")[2], "source": {"bytes": file.base64}}
        if file.is_image:
            blocks.append({"image": content})
        else:
            documents.append(file.path)
            blocks.append({"document": content | {"name": f"document {len(documents)}"}})
    return "user", blocks


class _Streamed:
    """Joins a stream's events into the response that they stand for."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._blocks: dict[int, Json] = {}
        self._rest: Json = {"stopReason": UNFINISHED}

    def tell(self, event: Json) -> None:
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        self._request.tell("text", delta.get("text"))
        self._request.tell("thinking", delta.get("reasoningContent", {}).get("text"))

    def add(self, event: Json) -> None:
        self._rest |= event.get("messageStop") or event.get("metadata") or {}
        if start := event.get("contentBlockStart"):
            self._blocks[start["contentBlockIndex"]] = start["start"]
        if not (change := event.get("contentBlockDelta")):
            return
        block, delta = self._blocks.setdefault(change["contentBlockIndex"], {}), change["delta"]
        if "text" in delta:
            block["text"] = block.get("text", "") + delta["text"]
        if "toolUse" in delta:
            block["toolUse"]["input"] = block["toolUse"].get("input", "") + delta["toolUse"]["input"]
        for key, piece in delta.get("reasoningContent", {}).items():
            if key == "redactedContent":
                block["reasoningContent"] = {key: base64.b64encode(piece).decode()}
            else:
                thought = block.setdefault("reasoningContent", {"reasoningText": {"text": ""}})[
                    "reasoningText"
                ]
                thought[key] = thought.get(key, "") + piece

    def response(self) -> Json:
        return self._rest | {"output": {"message": {"content": list(self._blocks.values())}}}


def _reply(response: Json) -> Reply:
    usage, reason = response.get("usage"), response["stopReason"]
    cached, written = count(usage, "cacheReadInputTokens"), count(usage, "cacheWriteInputTokens")
    blocks: list[Json] = [each for each in response["output"]["message"]["content"] if each.get("text", each)]
    texts = [each["text"] for each in blocks if "text" in each]
    thoughts = [each["reasoningContent"] for each in blocks if "reasoningContent" in each]
    calls = [each["toolUse"] for each in blocks if "toolUse" in each]
    return Reply(
        _FINISHES.get(reason, "broken"),
        reason,
        "".join(texts) if texts else None,
        "\n\n".join(each["reasoningText"]["text"] for each in thoughts if "reasoningText" in each),
        [ToolCall(each.get("toolUseId"), each.get("name"), each.get("input")) for each in calls],
        TokenCounts(
            count(usage, "inputTokens") + cached + written, count(usage, "outputTokens"), cached, written
        ),
        blocks if thoughts else None,
    )
