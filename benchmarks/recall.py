"""Does recall from 100,000 memory records take at most 3 times as long as from 10,000?

python -m benchmarks.recall [--small 10000] [--large 100000] [--queries 300] [--json]

The records are distinct lines of English from the comments and docstrings of this Python's libraries, so
words are as unevenly common as in any text. All are in one scope of one tenant, and are read as the
workers' role, under row-level security. A query is four words of some record, common or not, inside a
question. Recall is by words: embeddings are not measured.
"""

import argparse
import asyncio
import random
import re
import statistics
import sys
import sysconfig
import time
from pathlib import Path
from typing import Any

from benchmarks.rig import new_stack, show
from perdure.store import Database
from perdure.store.memory import memory_search
from perdure.store.memory.memories import Editor, Proposal

TENANT, SCOPE = "default", "/assistant"
MOST_RATIO = 3
_PROSE = re.compile(r"^[ \t#]*+((?:[A-Za-z][A-Za-z'-]*+[,.]? ){6,}+[A-Za-z]++[,.]?)$", re.MULTILINE)


def sentences(count: int, chance: random.Random) -> list[str]:
    folders = {sysconfig.get_path(name) for name in ("stdlib", "purelib")}
    paths = sorted({path for folder in folders for path in Path(folder).rglob("*.py")})
    chance.shuffle(paths)
    found: dict[str, None] = {}
    for path in paths:
        found |= dict.fromkeys(_PROSE.findall(path.read_text(errors="replace")))
        if len(found) >= count:
            return chance.sample(list(found), count)
    sys.exit(f"This Python's libraries hold only {len(found)} lines of prose. Lower --large.")


async def load(database: Database, texts: list[str]) -> None:
    for start in range(0, len(texts), 500):
        async with database.transaction(TENANT) as connection:
            editor = await Editor.open(connection, "benchmark")
            for text in texts[start : start + 500]:
                await editor.insert(Proposal(SCOPE, "semantic", "user", text))


async def recall(database: Database, question: str) -> list[str]:
    """The reads that go into a context."""
    async with database.session(TENANT) as connection:
        found = await memory_search.by_words(connection, SCOPE, question, 8)
        await memory_search.newest(connection, SCOPE, "procedural", 10, least="agent")
        await memory_search.newest(connection, SCOPE, "episodic", 3, stale=True)
    return [record.text for record in found]


async def measure(
    database: Database, texts: list[str], count: int, chance: random.Random
) -> dict[str, float]:
    seconds, hits = [], 0
    for _ in range(20):
        await recall(database, chance.choice(texts))
    for wanted in chance.choices(texts, k=count):
        words = [word for word in wanted.split() if len(word) > 3] or wanted.split()
        question = f"What did I tell you about {' '.join(chance.sample(words, min(4, len(words))))}?"
        began = time.perf_counter()
        found = await recall(database, question)
        seconds.append(time.perf_counter() - began)
        hits += wanted in found
    return {
        "p50_ms": round(statistics.median(seconds) * 1000, 2),
        "p95_ms": round(statistics.quantiles(seconds, n=20)[-1] * 1000, 2),
        "found_in_top_8": round(hits / count, 3),
    }


async def run(small: int, large: int, queries: int) -> dict[str, Any]:
    chance = random.Random(0)
    texts = sentences(large, chance)
    async with new_stack(()) as harness:
        database = await Database.connect(harness.settings.require_database_url())
        await load(database, texts[:small])
        before = await measure(database, texts[:small], queries, chance)
        await load(database, texts[small:])
        after = await measure(database, texts, queries, chance)
        await database.close()
    ratio = round(after["p50_ms"] / before["p50_ms"], 2)
    return {
        "small": {"records": small, **before},
        "large": {"records": large, **after},
        "p50_ratio": ratio,
        "p95_ratio": round(after["p95_ms"] / before["p95_ms"], 2),
        "met": ratio <= MOST_RATIO,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--small", type=int, default=10_000)
    parser.add_argument("--large", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if not 0 < options.small < options.large or options.queries < 20:
        parser.error("--large must exceed --small, and --queries be at least 20")
    report = asyncio.run(run(options.small, options.large, options.queries))
    show(report, options.json)
    sys.exit(not report["met"])


if __name__ == "__main__":
    main()
