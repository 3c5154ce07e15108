import asyncio
import gc
import os
import tempfile
import threading

import pytest

from perdure.settings import Settings
from perdure.store import Database

pytest_plugins = ["perdure.testing.fixtures"]


@pytest.fixture
async def database(harness):
    database = await Database.connect(harness.settings.database_url)
    yield database
    await database.close()


@pytest.fixture
def newcomer():
    """The environment of someone with nothing set up: an empty PERDURE_HOME, no model and no key."""
    ours = ("PERDURE_", "TEMPORAL_", "OPENAI_")
    clean = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    with tempfile.TemporaryDirectory(prefix="perdure-") as home:
        yield clean | {"PERDURE_HOME": home, "PERDURE_CACHE": str(Settings().cache)}


@pytest.fixture
def gate():
    """An event. With `reply.pausing(gate.passed)`, the model holds a stream's end back until it is set."""
    event = threading.Event()
    event.passed = lambda: asyncio.to_thread(event.wait, 120)
    yield event
    event.set()


def pytest_collection_modifyitems(items):
    """Start with the folders whose files take minutes each, so that no process is left to end a run alone."""
    order = ["properties", "chaos", "acceptance", "api", "vmhost", "integration"]
    items.sort(
        key=lambda item: next((n for n, name in enumerate(order) if f"tests/{name}/" in item.nodeid), 99)
    )


def pytest_collection_finish():
    """Keep the garbage collector from walking all that the test files have imported, again and again."""
    gc.freeze()
