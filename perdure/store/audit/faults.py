"""What an audit finds."""

from dataclasses import dataclass
from typing import Literal

Rule = Literal["gapless", "effect", "approval", "consent", "conflict", "debt"]


@dataclass(frozen=True)
class Fault:
    """A breach of one of the audit's rules."""

    # The entry at fault. For a gap, the first that is missing.
    seq: int
    rule: Rule
    message: str
