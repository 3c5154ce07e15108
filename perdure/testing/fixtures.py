"""pytest fixtures. Enable them with `pytest_plugins = ["perdure.testing.fixtures"]` in conftest.py."""

from __future__ import annotations

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest
import pytest_asyncio

from perdure.testing.harness import Harness
from perdure.testing.model import ScriptedModel
from perdure.workers.devstack import Stack

if TYPE_CHECKING:
    from perdure.client import Client


@pytest.fixture(scope="session")
def stack() -> Iterator[Stack]:
    """Start a real Temporal and a migrated PostgreSQL, which all tests share. They are deleted at the end."""
    from perdure.settings import Settings

    # pytest's temporary folders can have paths that are too long for a VM's Unix sockets, so we make our own.
    # The fixture also has its own event loop, so that it works whatever loop scope the tests use.
    with (
        tempfile.TemporaryDirectory(prefix="perdure-") as home,
        asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner,
    ):
        stack = Stack(Path(home), Settings().cache, usual_ports=False)
        runner.run(stack.start())
        try:
            stack.publish()
            yield stack
        finally:
            stack.temporal.kill()  # its clean stop takes seconds, and its data is about to go
            runner.run(stack.stop())


@pytest.fixture
def model() -> Iterator[ScriptedModel]:
    """Serve a `ScriptedModel` as the default model of this test's agents. Set `model.script` to use it.

    The test fails if the model was sent a malformed request, or if its script raised.
    """
    with ScriptedModel() as model:
        yield model
    if model.faults:
        pytest.fail(f"The scripted model refused a request: {model.faults[0]}", pytrace=False)


@pytest_asyncio.fixture
async def harness(
    stack: Stack,
    model: ScriptedModel,
    monkeypatch: pytest.MonkeyPatch,
    tmp_path_factory: pytest.TempPathFactory,
) -> AsyncIterator[Harness]:
    """Provide a `Harness`, which starts workers, clients and commands on this test's own task queues."""
    harness = Harness(stack, model, tmp_path_factory.mktemp("logs"))
    # A developer's shell may point at a real deployment, which a test must never reach.
    for name in list(os.environ):
        if name.startswith(("TEMPORAL_", "OPENAI_", "PERDURE_API_", "PERDURE_MIGRATE_")):
            monkeypatch.delenv(name)
    for name, value in harness.env.items():
        monkeypatch.setenv(name, value)
    yield harness
    await harness.close()
    for process in harness.processes:
        # pytest shows this only for a test that failed.
        print(f"--- {process.name} ({process.log}) ---\n{process.output()[-4000:]}")


@pytest_asyncio.fixture
async def client(harness: Harness) -> Client:
    """Provide a `Client` that starts runs on this test's task queue."""
    return await harness.connect()
