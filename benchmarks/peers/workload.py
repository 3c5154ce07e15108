"""The work that every contender is given: the same words, the same tools, the same trimming."""

import asyncio
import base64
import os
import random
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

MODEL = "scripted"
INSTRUCTIONS = "Work through the records."
RESULT_BYTES = 2048
WINDOW = 32_000
AGENTS = 4
MAX_TURNS = 1_000_000

# Perdure lets a prompt grow to three quarters of the window, and then rebuilds it at under half that.
# These give the peers requests of the same sizes; each report has the mean size, to show that they do.
MOST_TURNS_KEPT = 40
FEWEST_TURNS_KEPT = 15

# How often this process has run each tool.
calls: Counter[str] = Counter()


@dataclass(frozen=True)
class Job:
    """One run: `turns` calls of `tool`, then an answer. With more agents than one, each only answers."""

    turns: int = 0
    tool: str = "file_record"
    trimmed: bool = False
    agents: int = 1
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    @property
    def brief(self) -> str:
        """The run's input, from which the model knows what to do. It is also the right answer."""
        return f"Job {self.id}: call {self.tool} {self.turns} times."


def record(n: int) -> str:
    """Random, in 85 characters that JSON need not escape: no compressor can save more than a fifth."""
    noise = base64.b85encode(random.Random(n).randbytes(RESULT_BYTES * 4 // 5)).decode()
    return f"Record {n} holds {noise}"[:RESULT_BYTES]


async def file_record(n: int) -> str:
    """File a record."""
    calls["file_record"] += 1
    return record(n)


async def pay(order: str) -> str:
    """Pay for an order."""
    reader, writer = await asyncio.open_unix_connection(os.environ["BENCH_BANK"])
    writer.write(f"{order}\n".encode())
    await reader.readline()
    writer.close()
    return record(1)


TOOLS: dict[str, Callable[..., Awaitable[str]]] = {"file_record": file_record, "pay": pay}


def trim(history: list[T]) -> list[T]:
    """Of the brief and two messages for each turn, the brief and the latest turns."""
    if len(history) <= 1 + 2 * MOST_TURNS_KEPT:
        return history
    return [history[0], *history[-2 * FEWEST_TURNS_KEPT :]]
