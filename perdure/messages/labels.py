"""Checks a run's labels, and writes them as `name=value`, as Temporal, the CLI and the API take them."""

import json
import re
from collections.abc import Iterable, Mapping

from perdure.errors import InvalidInput

MAX_LABELS = 20
MAX_VALUE = 200
# Temporal refuses a search attribute of over 2 KiB, and the workflow would then never move again.
_MOST_BYTES = 2000
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_./-]{0,62}")


def checked_labels(given: object) -> dict[str, str]:
    """Return labels as a dict, or raise `InvalidInput`."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or len(given) > MAX_LABELS:
        raise InvalidInput(f"The labels must be a mapping of at most {MAX_LABELS} names to text.")
    for name, value in given.items():
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InvalidInput(
                f"A label's name is 1 to 63 letters, digits, '_', '.', '/' and '-', not {name!r:.80}."
            )
        if not (isinstance(value, str) and 0 < len(value) <= MAX_VALUE and value.isprintable()):
            raise InvalidInput(f"The label {name!r} must be text of 1 to {MAX_VALUE} printable characters.")
    if len(json.dumps(as_pairs(given))) > _MOST_BYTES:
        raise InvalidInput(f"Together, the labels may take {_MOST_BYTES} bytes as JSON.")
    return dict(given)


def as_pairs(labels: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in labels.items()]


def from_pairs(pairs: Iterable[str] | None) -> dict[str, str]:
    """Read labels that are written as `name=value`. Raises `InvalidInput`."""
    labels: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals or name in labels:
            raise InvalidInput("Write each label as NAME=VALUE, and each name once.")
        labels[name] = value
    return checked_labels(labels)
