"""Terms for model calls that the definitions, the ledger and the providers share."""

from dataclasses import dataclass
from typing import Literal

Api = Literal["chat", "responses", "anthropic", "gemini", "bedrock"]
# For each API, the variables that hold its key and its address unless a `Model` says otherwise.
VARIABLES: dict[Api, tuple[str, str]] = {
    "chat": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "responses": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
}

# Things in a request that some servers refuse, and that the request can do without.
# `activities/llm/forms.py` says what each is.
Form = Literal[
    "json_schema", "system_role", "user_after_tool", "stream_options", "cache_marks",
    "reasoning_fields", "earlier_turns", "files",
]  # fmt: skip
# The two kinds of text that a model writes.
TextKind = Literal["text", "thinking"]


@dataclass(frozen=True)
class TokenCounts:
    """The tokens of one model call. All are 0 if the server reported none."""

    # All of the prompt, with `cached` and `cache_written`.
    prompt: int = 0
    # All of the reply, with `thinking`.
    completion: int = 0
    cached: int = 0
    cache_written: int = 0
    thinking: int = 0
