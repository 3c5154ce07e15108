"""Finds what a request can do without, after a server has refused it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from perdure.activities.llm.choices import Choice
from perdure.activities.llm.providers.failures import ProviderError
from perdure.context import parts
from perdure.context.conversation import Conversation
from perdure.messages.models import Form

# A refusal that explains nothing may be an overflow, if the prompt has grown to this many tokens.
_LEAST_TO_OVERFLOW = 2000


@dataclass(frozen=True)
class _Rule:
    form: Form
    # Whether the request has the form.
    used: Callable[[Choice, Conversation], bool]
    # What an error that is about the form speaks of.
    signs: str


def _has_user_after_tool(choice: Choice, sent: Conversation) -> bool:
    roles = (part.message["role"] for part in sent.outgoing())
    return choice.api in ("chat", "bedrock") and ("tool", "user") in pairwise(roles)


def _sends_reasoning(choice: Choice, sent: Conversation) -> bool:
    returned = any({"extra", "native"} & (part.recorded or {}).keys() for part in sent.outgoing())
    return choice.api == "responses" or (choice.api == "chat" and returned)


_REASONING = r"(?:reasoning|thinking|encrypted.content)"
_UNWANTED = r"(?:unsupported|not supported|unknown|unrecognized|not permitted|not allowed|extra.forbidden)"
_RULES = (
    # A schema for the answer. It is in the system prompt too, and the answer is validated anyway.
    _Rule(
        "json_schema",
        lambda choice, sent: (
            "response_format" in sent.setup
            and choice.api not in ("anthropic", "bedrock")
            and "response_format" not in choice.model.params
        ),
        r"schema|response.?format|text\.format|structured|grammar|json mode",
    ),
    # A request for the token counts at the end of a stream.
    _Rule(
        "stream_options",
        lambda choice, _: choice.api == "chat" and choice.model.stream,
        r"stream.options|include.usage",
    ),
    # The marks that ask for the prompt to be cached.
    _Rule("cache_marks", lambda choice, _: choice.api in ("anthropic", "bedrock"), r"cache|caching"),
    # A user's message right after a tool's result.
    _Rule(
        "user_after_tool",
        _has_user_after_tool,
        r"\broles?\b.*\btool|\btool\b.*\brole|alternate|same turn",
    ),
    # The system message. Its text then opens the first user message.
    _Rule(
        "system_role",
        lambda choice, _: choice.api == "chat",
        r"(?:role|support).*\bsystem\b|\bsystem\b.*(?:role|support)",
    ),
    # The model's reasoning, which some servers send but won't take back.
    _Rule("reasoning_fields", _sends_reasoning, rf"(?s){_REASONING}.*{_UNWANTED}|{_UNWANTED}.*{_REASONING}"),
    # Earlier turns whose thinking is missing, or no longer valid. They are then retold as text.
    _Rule("earlier_turns", lambda _, sent: bool(sent.turns()), rf"{_REASONING}|signature"),
    # Images and PDFs. The model is then told that it can't be shown them.
    _Rule(
        "files",
        lambda _, sent: any("files" in part.message for part in sent.parts),
        r"image|\bfile|pdf|document|multi.?modal|vision|media|content.*(?:string|type)",
    ),
)


def to_avoid(choice: Choice, sent: Conversation, error: ProviderError) -> Form | None:
    """Return the form that the error speaks of, if the request has it."""
    return next((rule.form for rule in _open(choice, sent) if re.search(rule.signs, error.said)), None)


def first_used(choice: Choice, sent: Conversation, *forms: Form) -> Form | None:
    """Return one of these forms that the request has, if it has any."""
    return next((rule.form for rule in _open(choice, sent) if rule.form in forms), None)


def may_have_overflowed(sent: Conversation) -> bool:
    """Whether the prompt is large, and most of it is text that could be cut."""
    cuttable = sum(len(part.wire) for part in sent.parts[1:])
    whole = parts.total(sent.parts) + len(parts.wire(sent.setup))
    return sent.frame.facts.footprint >= _LEAST_TO_OVERFLOW and 2 * cuttable > whole


def _open(choice: Choice, sent: Conversation) -> list[_Rule]:
    return [rule for rule in _RULES if rule.form not in choice.avoids and rule.used(choice, sent)]
