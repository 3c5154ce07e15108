"""Shows a model the images and PDFs among an agent's inputs and its tools' results."""

import base64
from collections.abc import Iterable
from typing import Any

import filetype

from perdure.activities.core.context import ActivityContext
from perdure.context import parts
from perdure.context.parts import Part
from perdure.definitions import Agent
from perdure.definitions.files import files_named_in
from perdure.errors import NotFound
from perdure.store import payloads
from perdure.store.ledger import files

# What every API takes. A file's type is read from its first bytes, whatever its name.
_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
_MOST_FILES = 20


async def of_inputs(ctx: ActivityContext, agent: Agent, values: dict[str, Any]) -> list[Part]:
    """As `showing`, for the partitions that an agent reads, by name.

    In an `Each`, a list in the run's input probably holds all the items, and each agent has only its own to
    look at. So that list's files are shown only if the agent asks for the input.
    """
    in_each = "[" in ctx.scope and "task" not in ctx.node.reads
    if in_each and "input" in values and "input" not in agent.reads:
        values = values | {"input": _without_lists(values["input"])}
    return await showing(ctx, values.values())


def _without_lists(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _without_lists(each) for key, each in data.items()}
    return None if isinstance(data, list) else data


async def showing(ctx: ActivityContext, values: Iterable[Any]) -> list[Part]:
    """Return a message with the images and PDFs that these JSON values name, or none if there are none."""
    shown: list[dict[str, str]] = []
    left_out = 0
    for file in {each.sha256: each for value in values for each in files_named_in(value)}.values():
        try:
            media_type = filetype.guess_mime(await files.beginning(ctx.ledger, file.sha256))
        except NotFound:
            continue
        if media_type in _MEDIA_TYPES and len(shown) == _MOST_FILES:
            left_out += 1
        elif media_type in _MEDIA_TYPES:
            shown.append({"path": file.path, "sha256": file.sha256 or "", "media_type": media_type})
    if not shown:
        return []
    text = f"These are the files {payloads.as_text([each['path'] for each in shown])}, in that order."
    text += f" {left_out} more are not shown, since a message holds {_MOST_FILES}." * bool(left_out)
    return [parts.literal("user", text, shown)]


async def contents(ctx: ActivityContext, messages: list[Part]) -> dict[str, str]:
    """Return the content of each file that the messages show, in base64, by its hash."""
    found, cache = {}, ctx.runtime.attachments
    for sha256 in {
        each["sha256"] for part in messages if part.weight for each in part.message.get("files", ())
    }:
        if (content := cache.get((ctx.run_uid, sha256))) is None:
            content = cache[ctx.run_uid, sha256] = base64.b64encode(
                await files.load(ctx.ledger, sha256)
            ).decode()
        found[sha256] = content
    return found
