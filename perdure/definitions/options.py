"""Checks the arguments of definitions, so that a wrong one is refused where it is written.

Each check returns the value or raises `DefinitionError`. `what` names the argument in the message, and
`wanted` says in words what it takes.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from datetime import timedelta
from typing import Any, TypeVar

from perdure.errors import DefinitionError

T = TypeVar("T")
Duration = float | timedelta
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def check_name(name: object, what: str) -> str:
    """Check the name of a pipeline, step, tool or the like."""
    if not isinstance(name, str) or not is_name(name):
        raise DefinitionError(
            f"{name!r} can't name {what}. Use 1 to 64 letters, digits, '_' and '-', starting with a letter."
        )
    return name


def seconds(value: Duration | None, what: str) -> float | None:
    """Check a duration, and return it in seconds. None stays None."""
    if value is None:
        return None
    amount = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(amount, bool) or not isinstance(amount, int | float) or not 0 < amount < 1e10:
        raise DefinitionError(f"{what} must be a positive number of seconds or a timedelta, not {value!r}.")
    return float(amount)


def at_least(value: int, least: int, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise DefinitionError(f"{what} must be a whole number of at least {least}, not {value!r}.")
    return value


def of_type(value: T, kind: Any, what: str, wanted: str) -> T:
    if not isinstance(value, kind):
        raise DefinitionError(f"{what} takes {wanted}, not {value!r:.200}.")
    return value


def text(value: T, what: str) -> T:
    """Check that the value is text or None."""
    return of_type(value, str | None, what, "text")


def flag(value: bool, what: str) -> bool:
    """Check a boolean. Text is refused, because "no" is true to Python and would turn the option on."""
    if value not in (True, False, None):
        raise DefinitionError(f"{what} takes True or False, not {value!r:.200}.")
    return bool(value)


def listed(given: Iterable[T], what: str, wanted: str = "a list") -> list[T]:
    """Return any iterable but text as a list."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise DefinitionError(f"{what} takes {wanted}, not {given!r:.200}.")
    return list(given)


def names(given: Collection[str], what: str) -> list[str]:
    """Return a collection of strings as a list."""
    wanted = "a list of names, such as ['a', 'b']"
    found = listed(given, what, wanted)
    if not all(isinstance(name, str) for name in found):
        raise DefinitionError(f"{what} takes {wanted}, not {given!r:.200}.")
    return found


def by_text(given: Mapping[str, T] | None, kind: Any, what: str, wanted: str) -> dict[str, T]:
    """Check a mapping from strings to instances of `kind`, and return it as a dict. None gives `{}`."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(
        isinstance(name, str) and isinstance(value, kind) for name, value in given.items()
    ):
        raise DefinitionError(f"{what} takes a dict of names to {wanted}, not {given!r:.200}.")
    return dict(given)
