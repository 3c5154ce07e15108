"""Hypothesis with a fixed seed. PROPERTY_SEED sets another, and PROPERTY_EFFORT multiplies the examples."""

import asyncio
import os

from hypothesis import HealthCheck, Phase, given, seed, settings


def for_all(strategy, examples, shrink=True):
    phases = [Phase.generate, *[Phase.shrink] * shrink]
    effort = settings(
        max_examples=examples * int(os.environ.get("PROPERTY_EFFORT", "1")),
        deadline=None,
        database=None,
        phases=phases,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: seed(int(os.environ.get("PROPERTY_SEED", "11")))(effort(given(strategy)(test)))


async def on_the_stack(strategy, examples, check):
    """Hypothesis runs in a thread, and each example on this loop. A run is too slow to be shrunk."""
    loop = asyncio.get_running_loop()

    @for_all(strategy, examples, shrink=False)
    def holds(example):
        asyncio.run_coroutine_threadsafe(check(example), loop).result()

    await asyncio.to_thread(holds)
