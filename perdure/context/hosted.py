"""Stores a hosted agent's prompts, and reads them back.

Another framework lays these prompts out, so they are stored as text. Each `HostedFrame` holds the messages
that its prompt adds to the one before in its lane. A `Setup` entry holds the rest, whenever that changes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Stream


@dataclass(frozen=True)
class Sent:
    """A prompt's messages, and its `model`, `instructions` and `tools` in `setup`."""

    messages: list[dict[str, Any]] = field(default_factory=list)
    setup: dict[str, Any] = field(default_factory=dict)

    def shared_with(self, other: "Sent") -> int:
        """Return how many messages both prompts begin with."""
        pairs = enumerate(zip(self.messages, other.messages, strict=False))
        return next((n for n, (a, b) in pairs if a != b), min(len(self.messages), len(other.messages)))


def sent_at(turn: int | None, stream_of: Callable[[int], Stream]) -> Sent:
    """Return the prompt of a turn, given the entries of each turn up to it."""
    chain = []
    while turn is not None:
        stream = stream_of(turn)
        frame = stream.all(kinds.HostedFrame)[-1]
        chain.append((frame, stream.last(kinds.Setup)))
        turn = frame.facts.follows
    messages: list[dict[str, Any]] = []
    setup: dict[str, Any] = {}
    for frame, changed in reversed(chain):
        messages[frame.facts.keeps :] = frame.payload
        setup = changed.payload if changed else setup
    return Sent(messages, setup)
