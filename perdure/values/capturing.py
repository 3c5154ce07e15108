"""Stores a value that no declared type has validated yet: a result, an input, an event or a checkpoint."""

from collections.abc import Callable
from typing import Any

from pydantic_core import to_jsonable_python

from perdure.values import tree as trees
from perdure.values.encoding import Encoder
from perdure.values.problems import Misfit
from perdure.values.stored import Stored

MOST_NOTES = 20


def capture(value: Any, encoder: Encoder | None = None) -> Stored:
    """It can't fail, because the result of an effect must be recorded. See `Stored.problem`."""
    encoder = encoder or Encoder()
    try:
        tree = encoder.encode(value)
    except Misfit as error:
        return unstorable(str(error))
    if not encoder.tagged:
        return Stored(tree)
    found = list(trees.nodes(tree))
    has_serializers = not encoder.consumed and any(each["$"] == "record" for each in found)
    data = json_of(tree, (lambda: to_jsonable_python(value, round_trip=True)) if has_serializers else None)
    return Stored(data, {"tree": tree})


def peek(value: Any) -> Stored:
    """As `capture`, for a value that is still in use: no iterator in it is read."""
    return capture(value, Encoder(read_iterators=False))


def unstorable(problem: str) -> Stored:
    return Stored(
        f"It succeeded, but its result was not kept: {problem}.", {"problem": problem, "lost": [problem]}
    )


def json_of(tree: Any, serialise: Callable[[], Any] | None) -> Any:
    """What the type's serializers give. If they fail or show a secret, the fields as they are."""
    if serialise:
        try:
            data = trees.overlay(serialise(), tree, trees.shown)
        except Exception:
            return trees.shown(tree, excluded=False)
        text = trees.text_of(data)
        if not any(trees.text_of(secret)[1:-1] in text for secret in trees.secrets_in(tree)):
            return data
    return trees.shown(tree, excluded=False)
