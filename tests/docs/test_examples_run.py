"""Runs every Python block of the manual. A page's blocks share a namespace, and may `await` at the top.

A block marked ```python stack, or one that awaits, runs while a worker serves the pipelines that the page has
defined so far. `client` is connected to it. A `test_` function that a page defines is run with its fixtures.
"""

import ast
import inspect
import sys
import tempfile
from contextlib import AsyncExitStack, chdir
from types import ModuleType

import pytest

from perdure import Client, Pipeline, Resident
from perdure.definitions import App
from tests.docs import givens
from tests.docs.pages import PAGES, fences


async def run_block(page, block, names, harness):
    # Padded, so that a traceback shows the page's own lines.
    source = "\n" * (block.map[0] + 1) + block.content
    code = compile(source, str(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    awaits = code.co_flags & inspect.CO_COROUTINE
    defined = [value for value in names.values() if isinstance(value, Pipeline | Resident)]
    async with AsyncExitStack() as stack:
        if defined and (awaits or "stack" in block.info.split()):
            await stack.enter_async_context(harness.serve(App(defined, names.get("lifespan"))))
        running = eval(code, names)
        if awaits:
            await running


@pytest.mark.parametrize("page", [p for p in PAGES if fences(p, "python")], ids=lambda page: page.name)
async def test_the_python_on_a_page_runs(page, harness, client, model, monkeypatch):
    module = ModuleType(f"manual_{page.stem.replace('-', '_')}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    names = vars(module)
    names["client"] = client
    if given := getattr(givens, page.stem.replace("-", "_"), None):
        names |= await given(harness)
    fixtures = {"harness": harness, "client": client, "model": model}

    # A short path, for the sockets of a VM.
    with tempfile.TemporaryDirectory(prefix="perdure-") as folder, chdir(folder):
        for block in fences(page, "python"):
            await run_block(page, block, names, harness)
        for test in [value for name, value in names.items() if name.startswith("test_")]:
            await test(**{name: fixtures[name] for name in inspect.signature(test).parameters})
    for opened in [value for value in names.values() if type(value) is Client and value is not client]:
        await opened.close()
