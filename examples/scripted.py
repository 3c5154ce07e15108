"""What lets the examples run without a key: a script plays the model when none is configured."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from perdure import Model
from perdure.settings import Settings
from perdure.testing import ModelRequest, Script, ScriptedModel


def default_model() -> Model:
    name = Settings.load().model
    return Model(name) if name else Model("scripted", api="chat")


@contextmanager
def scripted_unless_configured(script: Script, port: int = 0) -> Iterator[None]:
    """Serve the script as this process's model server. For an app's `lifespan`."""
    if Settings.load().model:
        yield
        return
    print(
        "No model is configured, so a script plays the model; all else is real. For a real one, set "
        "PERDURE_MODEL, with OPENAI_API_KEY or OPENAI_BASE_URL.",
        file=sys.stderr,
    )
    with ScriptedModel(script, record=False, port=port) as server:
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="scripted")
        yield


def objects(text: str) -> list[dict[str, Any]]:
    """Every JSON object in a text."""
    found = []
    for brace in re.finditer(r"\{", text):
        try:
            found.append(json.JSONDecoder().raw_decode(text, brace.start())[0])
        except ValueError:
            continue
    return found


def find(text: str, *keys: str) -> dict[str, Any]:
    """The first JSON object with these keys. A schema has them too, but with objects as their values."""
    for candidate in objects(text):
        if all(key in candidate and not isinstance(candidate[key], dict) for key in keys):
            return candidate
    raise LookupError(f"The model was sent no object with {keys}.")


def source(request: ModelRequest, name: str) -> str:
    """The first line of a partition that an agent was sent, such as its item or its task."""
    if match := re.search(rf"^## {re.escape(name)}\b.*\n(.*)", request.text, re.MULTILINE):
        return match[1]
    raise LookupError(f"The model was sent no {name!r}.")
