"""Reads the tokens that a model's reply reports, from its bytes as they pass to a guest."""

import json
from contextlib import suppress
from typing import Any

from perdure.messages.models import Api, TokenCounts

# The provider and the flavour under which genai-prices reads each API's usage.
_READERS: dict[Api, tuple[str, str]] = {
    "chat": ("openai", "chat"),
    "responses": ("openai", "responses"),
    "anthropic": ("anthropic", "default"),
    "gemini": ("google", "default"),
}
_LONGEST_REPLY = 32 * 2**20
# About what a piece of a stream holds, for a reply that reports no usage.
_BYTES_AN_EVENT = 4


class Usage:
    """Takes a reply that is one JSON object, or a stream of server-sent events."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._key = "usageMetadata" if api == "gemini" else "usage"
        self._reported: dict[str, Any] = {}
        # What is not yet read: a stream's unfinished line, or all of a plain reply.
        self._rest = bytearray()
        self._is_stream: bool | None = None
        self._events = 0

    def add(self, data: bytes) -> None:
        self._rest += data[: _LONGEST_REPLY - len(self._rest)]
        if self._is_stream is None and self._rest.strip():
            self._is_stream = not self._rest.lstrip().startswith(b"{")
        if self._is_stream and b"\n" in data:
            *lines, self._rest = self._rest.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    self._events += 1
                    self._read(line[5:])

    @property
    def text_bytes(self) -> int:
        """A guess at the length of the reply's text."""
        return self._events * _BYTES_AN_EVENT + len(self._rest)

    def counts(self) -> TokenCounts:
        """Return the tokens, which are all 0 if the reply has reported none."""
        from genai_prices import extract_usage

        self._read(self._rest.removeprefix(b"data:"))
        provider, flavour = _READERS[self._api]
        try:
            used = extract_usage({self._key: self._reported}, provider_id=provider, api_flavor=flavour).usage
        except ValueError:
            return TokenCounts()
        counts = (used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens)
        return TokenCounts(*(max(int(each or 0), 0) for each in counts))

    def _read(self, text: bytearray) -> None:
        # A stream may report the prompt's tokens at its start, and the reply's at its end.
        with suppress(ValueError, AttributeError, RecursionError):
            event = json.loads(text)
            reported = (event.get("response") or event.get("message") or event).get(self._key) or {}
            self._reported |= {name: value for name, value in reported.items() if value is not None}
