"""Google's Gemini API."""

import base64
import json
import re
from contextlib import aclosing
from typing import Any
from urllib.parse import urlsplit

import httpx2
from google import genai
from google.genai import errors, types

from perdure.activities.llm.providers import failures
from perdure.activities.llm.providers.interface import (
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
)
from perdure.context import parts
from perdure.context.parts import Part
from perdure.cookies import no_cookies
from perdure.messages.models import TokenCounts

_FILTERS = re.compile(r"SAFETY|RECITATION|BLOCKLIST|PROHIBITED|SPII|MODEL_ARMOR|LANGUAGE")
_GENERATION = {
    "max_tokens": "maxOutputTokens",
    "max_completion_tokens": "maxOutputTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "seed": "seed",
}
# Gemini refuses a call in the history that it has not signed. Google gives this for calls from elsewhere.
_UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()


async def complete(request: Request) -> Reply:
    options = types.HttpOptions(
        headers={"x-goog-api-key": request.key or "none"} | request.headers,
        timeout=int(request.timeout * 1000) if request.timeout else None,
        # The body goes as it is. The SDK's own types refuse any field that is newer than they are.
        extra_body=json.loads(parts.wire(_body(request))),
    )
    no_calling = types.AutomaticFunctionCallingConfig(disable=True)
    config = types.GenerateContentConfig(http_options=options, automatic_function_calling=no_calling)
    models, chunks = _client(request).models, []
    try:
        if not request.on_text:
            return _reply(
                [_plain(await models.generate_content(model=request.model, contents="-", config=config))]
            )
        stream: Any = await models.generate_content_stream(model=request.model, contents="-", config=config)
        async with aclosing(stream):
            async for chunk in stream:
                chunks.append(_plain(chunk))
                for each in _parts_of(chunks[-1]):
                    request.tell("thinking" if each.get("thought") else "text", each.get("text"))
    except errors.APIError as error:
        headers = getattr(error.response, "headers", {})
        raise failures.from_status(error.code or 500, json.dumps(error.details), headers) from None
    except (httpx2.HTTPError, OSError) as error:
        where = urlsplit(request.base_url).netloc.rpartition("@")[2] if request.base_url else "Google"
        raise failures.unreachable(where, error) from None
    return _reply(chunks)


def _client(request: Request) -> genai.client.AsyncClient:
    def make() -> genai.client.AsyncClient:
        address, version, *_ = [*re.split(r"/(v1\w*)/?$", request.base_url or ""), None]
        # Left to itself, the SDK takes whichever HTTP library is installed, and their errors differ.
        http = httpx2.AsyncClient(cookies=no_cookies())
        request.clients.closing.push_async_callback(http.aclose)
        options = types.HttpOptions(base_url=address or None, api_version=version, httpx_async_client=http)
        client = genai.Client(vertexai=False, api_key="none", http_options=options)
        request.clients.closing.callback(client.close)
        return client.aio

    return request.clients.get(("gemini", request.base_url), make)


def _body(request: Request) -> Json:
    params = request.params()
    generation = moved(params, _GENERATION) | params.pop("generationConfig", {})
    if schema := request.answer_schema:
        generation = {"responseMimeType": "application/json", "responseJsonSchema": schema} | generation
    calls: dict[str, Json] = {}
    contents = alternating([_content(request, part, calls) for part in request.messages[1:]], "parts")
    body = params | {
        "systemInstruction": {"parts": [{"text": request.system}]},
        "generationConfig": generation,
    }
    if request.tools:
        declared = [
            {
                "name": each["name"],
                "description": each.get("description", ""),
                "parametersJsonSchema": each["parameters"],
            }
            for each in request.tools
        ]
        body["tools"] = [{"functionDeclarations": declared}]
    return body | {"contents": contents}


def _content(request: Request, part: Part, called: dict[str, Json]) -> tuple[str, list[Json]]:
    """`called` gathers how each call so far was named, by its id, since its result must be named alike."""
    message, text = part.message, part.message["content"]
    if message["role"] == "tool":
        return "user", [
            {"functionResponse": called[message["tool_call_id"]] | {"response": {"output": text}}}
        ]
    found: list[Json] = [{"text": text}] * bool(text)
    if message["role"] == "user":
        files = request.attachments(part)
        return "user", found + [{"inlineData": {"mimeType": f.media_type, "data": f.base64}} for f in files]
    calls = list(calls_of(part))
    found = list(native_of(part) or found + [{"functionCall": {}} for _ in calls])
    places = [index for index, each in enumerate(found) if "functionCall" in each]
    for index, (id, name, arguments) in zip(places, calls, strict=True):
        called[id] = {"name": name} | ({"id": id} if "id" in found[index]["functionCall"] else {})
        found[index] = found[index] | {"functionCall": called[id] | {"args": json.loads(arguments)}}
    if places and not native_of(part):
        found[places[0]]["thoughtSignature"] = _UNSIGNED
    return "model", found


def _plain(response: types.GenerateContentResponse) -> Json:
    """Turn the SDK's object back into the API's JSON."""

    def spelled(value: object) -> str:
        return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)

    wanted = {"candidates", "usage_metadata", "prompt_feedback"}
    dumped = response.model_dump(include=wanted, by_alias=True, exclude_none=True)
    plain: Json = json.loads(json.dumps(dumped, default=spelled))
    return plain


def _parts_of(chunk: Json) -> list[Json]:
    return [
        each
        for candidate in chunk.get("candidates", ())[:1]
        for each in candidate.get("content", {}).get("parts", ())
    ]


def _reply(chunks: list[Json]) -> Reply:
    found: list[Json] = []
    usage, reason, remark, blocked = None, UNFINISHED, "", False
    for chunk in chunks:
        usage = chunk.get("usageMetadata", usage)
        for candidate in chunk.get("candidates", ())[:1]:
            reason, remark = candidate.get("finishReason", reason), candidate.get("finishMessage", remark)
        if why := chunk.get("promptFeedback", {}).get("blockReason"):
            reason, blocked = why, True
        for each in _parts_of(chunk):
            # A stream cuts one text into many parts. A signed part is never joined with another.
            if (
                found
                and "text" in each
                and found[-1].keys() == each.keys()
                and each.keys() <= {"text", "thought"}
            ):
                found[-1]["text"] += each["text"]
            elif each != {"text": ""}:
                found.append(each)
    finishes: dict[str, Finish] = {"STOP": "whole", "MAX_TOKENS": "length"}
    finish = "content_filter" if blocked or _FILTERS.search(reason) else finishes.get(reason, "broken")
    texts = [each["text"] for each in found if "text" in each and not each.get("thought")]
    calls = [each["functionCall"] for each in found if "functionCall" in each]
    thinking = count(usage, "thoughtsTokenCount")
    counts = TokenCounts(
        count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount"),
        count(usage, "candidatesTokenCount") + thinking,
        cached=count(usage, "cachedContentTokenCount"),
        thinking=thinking,
    )
    return Reply(
        finish,
        f"{reason} {remark}".strip(),
        "".join(texts) if texts else None,
        "".join(each.get("text", "") for each in found if each.get("thought")),
        [ToolCall(each.get("id"), each.get("name"), each.get("args")) for each in calls],
        counts,
        None if all(each.keys() == {"text"} for each in found) else found,
    )
