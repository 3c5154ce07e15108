"""A Chat Completions turn beside an earlier commit's, and a stream's first token beside the bare SDK's.

python -m benchmarks.models [--against COMMIT]. It exits with 1 if a target is missed.
"""

import argparse
import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import httpx2
import openai

from benchmarks.rig import new_stack, show
from benchmarks.rounds import Sample, interleave
from perdure.client import Client
from perdure.testing import ModelRequest, reply
from perdure.testing.harness import Harness
from perdure.testing.reply import Reply

ROOT = Path(__file__).parents[1]
APP = Path(__file__).with_name("model_app.py")
# The last commit that spoke only Chat Completions.
BEFORE = "d0caa05"
# Two runs of the same code can differ by this much.
SLOWEST_RATIO = 1.05
MOST_ADDED_MS = 20


class Script:
    """Calls a tool for `turns` turns, or thinks for a moment and then streams, noting when it began to."""

    def __init__(self, turns: int) -> None:
        self.turns = turns
        self.began_at = 0.0

    async def __call__(self, request: ModelRequest) -> Reply:
        if not request.stream:
            return (
                reply.call("work", number=request.turn) if request.turn < self.turns else reply.text("Done.")
            )
        await asyncio.sleep(0.3)
        self.began_at = time.perf_counter()
        return reply.text("First").pausing(lambda: asyncio.sleep(0.2))


async def turn_times(harness: Harness, against: str, turns: int, rounds: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.run(
            ["git", "-C", ROOT, "archive", against], check=True, capture_output=True
        ).stdout
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
        queue = harness.unique("earlier")
        await harness.worker(APP, "--task-queue", queue, env={"PYTHONPATH": earlier, "PYTHONSAFEPATH": "1"})
        old, new = await harness.connect(task_queue=queue), await harness.connect()
        if not (await (await old.start("where")).result()).startswith(earlier):
            raise RuntimeError(f"The worker of {against} runs today's code.")
        runs = {
            "earlier": (old, "turns"),
            "today": (new, "turns"),
            "priced": (new, "priced"),
            "capped": (new, "capped"),
        }

        taken: dict[str, list[float]] = {name: [] for name in runs}

        async def take(name: str) -> Sample:
            client, pipeline = runs[name]
            began = time.perf_counter()
            await (await client.start(pipeline)).result()
            taken[name].append((time.perf_counter() - began) / turns * 1000)
            return {"ms": taken[name][-1]}

        for name in runs:
            await take(name)
        found = await interleave(list(runs), rounds, take)
    # The machine's speed drifts, so each run is compared with the earlier commit's in the same round.
    ratios = {
        name: [a / b for a, b in zip(ms[1:], taken["earlier"][1:], strict=True)] for name, ms in taken.items()
    }
    return {name: found[name]["ms"] | {"ratio": round(statistics.median(ratios[name]), 2)} for name in runs}


async def first_tokens(harness: Harness, script: Script, rounds: int) -> dict[str, Any]:
    """The time from when the server begins its reply until each kind of reader has the first token."""
    client = await harness.connect()
    server = await harness.spawn("serve", "--port", "0")
    token = (await harness.cli("token", "create", "reader", "--json")).json()["token"]
    url = server.output().partition(" are at ")[2].split()[0]
    async with (
        openai.AsyncOpenAI(base_url=harness.model.url, api_key="none") as sdk,
        httpx2.AsyncClient(
            base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False
        ) as http,
    ):
        readers: dict[str, Callable[[], Awaitable[list[float]]]] = {
            "bare SDK": lambda: by_sdk(sdk),
            "client": lambda: by_client(client),
            "HTTP API": lambda: by_http(client, http),
        }

        async def take(name: str) -> Sample:
            arrivals = await readers[name]()
            return {"ms": (arrivals[0] - script.began_at) * 1000}

        for name in readers:
            await take(name)
        return {name: found["ms"] for name, found in (await interleave(list(readers), rounds, take)).items()}


async def by_sdk(sdk: openai.AsyncOpenAI) -> list[float]:
    chunks = await sdk.chat.completions.create(
        model="m", messages=[{"role": "user", "content": "Hi"}], stream=True
    )
    return [time.perf_counter() async for chunk in chunks if chunk.choices and chunk.choices[0].delta.content]


async def by_client(client: Client) -> list[float]:
    return [time.perf_counter() async for _ in (await client.start("streaming")).stream()]


async def by_http(client: Client, http: httpx2.AsyncClient) -> list[float]:
    async with http.stream("GET", f"/v1/runs/{(await client.start('streaming')).id}/replies") as response:
        return [time.perf_counter() async for line in response.aiter_lines() if line.startswith("data:")]


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--against", default=BEFORE, help="the commit to compare with; release 0.1.0 is 11c17f3"
    )
    parser.add_argument("--turns", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    async with new_stack(script := Script(options.turns)) as harness:
        await harness.worker(APP)
        turn = await turn_times(harness, options.against, options.turns, options.rounds)
        first = await first_tokens(harness, script, options.rounds)
    added = {name: round(each["median"] - first["bare SDK"]["median"], 1) for name, each in first.items()}
    report: dict[str, Any] = {f"ms a turn, {name}": each for name, each in turn.items()}
    report |= {f"ms to the first token, {name}": each for name, each in first.items()}
    show(report | {"ms added to the first token": added}, options.json)
    return int(turn["today"]["ratio"] > SLOWEST_RATIO or max(added.values()) >= MOST_ADDED_MS)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
