"""Sorts a model server's errors by their cause, whichever API they come from.

Statuses and codes decide where they can. Servers share neither for a prompt that is too long, so that is
also told from what the message is about. `activities/llm/forms.py` deals with a refusal that is left over.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from perdure.messages.models import TokenCounts

#   transient    it may work if it is sent again
#   rate_limit   it will work later
#   overflow     the prompt is too long
#   bad_request  the server refuses something in the request
#   credentials  the server refuses the key
#   fatal        anything else that no further attempt would mend
Cause = Literal["transient", "rate_limit", "overflow", "bad_request", "credentials", "fatal"]

_LONGEST_RETRY_AFTER = 86_400.0
_PROMPT = r"\b(?:prompts?|inputs?|messages?|request|conversation|history|payload)\b(?![\[.]\d)"
_OVERFLOW = re.compile(
    "|".join(
        (
            r"context[ _-]?(?:length|window|size|limit|overflow)",
            rf"{_PROMPT}.{{0,60}}(?:too (?:long|large|big)|longer than|exceed.{{0,50}}(?:token|length|size))",
            r"(?:prompt|input|request)_too_(?:long|large)",
            r"too many (?:\w+ )?tokens|\btokens? limit|\btoken count\b.{0,40}exceed",
            r"max(?:imum)?[ _](?:prompt|input|model|seq|sequence)[ _](?:len|tokens)",
            r"(?:reduce|range of)(?: the| your)? (?:input |prompt )?(?:length|prompt|input)",
        )
    )
)
_RATE_LIMIT = re.compile(r"rate[ _-]?limit|throttl|resource_exhausted|too many requests")
_NO_CREDIT = re.compile(r"insufficient[ _](?:quota|balance|credit)|credit balance|billing_")
# The model wrote a tool call that the server could not parse. Another try usually gives a good one.
_BAD_GENERATION = re.compile(r"tool_use_failed|json_validate_failed|output_parse_failed|failed_generation")
# For an error that comes inside a reply or a stream, the status that its type stands for.
_STATUSES = {
    r"invalid_(?:request|prompt|argument)|validation": 400,
    r"authentication|permission|accessdenied": 403,
}
_GENERIC_CODE = re.compile(
    r"\d+|error|invalid_request(?:_error)?|invalid_argument|bad_?request\w*|validation\w*"
)
# A code of a server's own that may stand for an overflow.
_SIZE_CODE = re.compile(r"length|long|large|size|limit|exceed|token|overflow|window")


@dataclass
class ProviderError(Exception):
    """A failed model call. `summary` is Perdure's wording, safe for Temporal. `detail` is the server's."""

    summary: str
    detail: str = ""
    cause: Cause = "fatal"
    retry_after: float | None = None
    # The server's message and codes in lower case, and whether a code says what exactly is wrong.
    said: str = ""
    has_code: bool = False
    # What a reply that was not whole has used.
    counts: TokenCounts = field(default_factory=TokenCounts)


def unreachable(where: str, error: BaseException) -> ProviderError:
    detail = f"{type(error).__name__}: {error} {error.__cause__ or ''}".strip()
    return ProviderError(f"The model server at {where} can't be reached, or broke off.", detail, "transient")


def from_status(status: int, body: str, headers: Mapping[str, str]) -> ProviderError:
    """Make the error for an HTTP response that is not a success."""
    body = body[:100_000]
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        parsed = body
    error = _sorted(status, parsed, f"The model server answered {status}.")
    error.detail, error.retry_after = body, _retry_after(headers, parsed)
    return error


def from_body(body: Any, counts: TokenCounts | None = None) -> ProviderError:
    """Make the error for one that came with status 200, in place of a reply or in the middle of a stream."""
    numbers = [int(each) for each in _values(body, "status_code", "code", "status") if each.isdecimal()]
    codes = " ".join(_values(body, "code", "type", "status")).lower()
    guessed = next((status for pattern, status in _STATUSES.items() if re.search(pattern, codes)), 500)
    status = next((number for number in numbers if 400 <= number < 600), guessed)
    error = _sorted(status, body, "The model server sent an error in place of a whole reply.")
    error.detail = json.dumps(body, ensure_ascii=False, default=str)
    error.counts = counts or error.counts
    return error


def _sorted(status: int, body: Any, summary: str) -> ProviderError:
    codes = [each.lower() for each in _values(body, "code", "type", "status")]
    texts = (
        [body]
        if isinstance(body, str)
        else _values(body, "message", "msg", "detail", "error", "raw", "param", "loc")
    )
    said = "\n".join([*codes[:20], *(each[:2000] for each in texts)]).lower()[:8000]
    cause = _cause(status, said)
    if cause == "overflow":
        summary = "The model server refused the prompt as too long."
    has_code = not all(_GENERIC_CODE.fullmatch(code) or _SIZE_CODE.search(code) for code in codes)
    return ProviderError(summary, cause=cause, said=said, has_code=has_code)


def _cause(status: int, said: str) -> Cause:
    if status in (401, 403):
        return "credentials"
    if status == 402 or _NO_CREDIT.search(said):
        return "fatal"
    # A request that alone is over a limit on tokens a minute would never get its turn.
    if status == 413 or "request too large" in said:
        return "overflow"
    if status == 429 or _RATE_LIMIT.search(said):
        return "rate_limit"
    if _BAD_GENERATION.search(said):
        return "transient"
    if _OVERFLOW.search(said):
        return "overflow"
    if status in (408, 409, 424, 498) or status >= 500:
        return "transient"
    return "bad_request" if status in (400, 415, 422) else "fatal"


def _values(body: Any, *keys: str, under: str = "", depth: int = 0) -> Iterator[str]:
    """Yield the texts and numbers under these keys, at any depth, but not from an echo of the request."""
    if depth > 8 or under in ("input", "body", "request"):
        return
    if isinstance(body, dict):
        for key, each in body.items():
            yield from _values(each, *keys, under=key.lower(), depth=depth + 1)
    elif isinstance(body, list):
        for each in body:
            yield from _values(each, *keys, under=under, depth=depth + 1)
    elif under in keys and isinstance(body, str | int):
        yield str(body)


def _retry_after(headers: Mapping[str, str], body: Any) -> float | None:
    """The seconds that the server asks for, or None if it names none that can be read."""
    # Gemini says it in the body, as in "34s".
    asked = headers.get("retry-after") or next(_values(body, "retrydelay"), "").removesuffix("s")
    with suppress(ValueError, TypeError):
        if asked[:1].isdigit():
            return min(max(float(asked), 0.01), _LONGEST_RETRY_AFTER)
        wait = (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds()
        return min(max(wait, 0.01), _LONGEST_RETRY_AFTER)
    return None
