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
    """Store any value, without validating it.

    This never raises, because the result of an effect must be recorded. If the value can't be stored,
    `Stored.problem` says why.
    """
    encoder = encoder or Encoder()
    try:
        tree = encoder.encode(value)
    except Misfit as error:
        return unstorable(str(error))
    if not encoder.tagged:
        return Stored(tree)
    serialise = (lambda: to_jsonable_python(value, round_trip=True)) if "record" in encoder.tags else None
    data = json_of(tree, encoder, serialise)
    return Stored(data, {"tree": tree})


def peek(value: Any) -> Stored:
    """Like `capture`, for a value that its owner still needs: no iterator in it is consumed."""
    return capture(value, Encoder(read_iterators=False))


def unstorable(problem: str) -> Stored:
    """Return the placeholder for a result that could not be stored. Its JSON explains that to a model."""
    return Stored(
        f"It succeeded, but its result was not kept: {problem}.", {"problem": problem, "lost": [problem]}
    )


def json_of(tree: Any, encoder: Encoder, serialise: Callable[[], Any] | None) -> Any:
    """Return the JSON from `serialise`. If that fails or reveals a secret, make the JSON from the tree."""
    if serialise is None or encoder.consumed:
        return trees.shown(tree, excluded=False)
    try:
        data = serialise()
        if not encoder.tags.isdisjoint((*trees.NOT_JSON, *trees.SETS)):
            data = trees.overlay(data, tree, trees.shown)
    except Exception:
        return trees.shown(tree, excluded=False)
    if "secret" in encoder.tags:
        text = trees.text_of(data)
        if any(trees.text_of(secret)[1:-1] in text for secret in trees.secrets_in(tree)):
            return trees.shown(tree, excluded=False)
    return data
