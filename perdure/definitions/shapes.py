"""What the planner needs to know of a type: its fields, its items, and its possible values."""

import dataclasses
import functools
import operator
import types
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from perdure.definitions.values import bare


def union(kinds: Iterable[Any]) -> Any:
    listed = [type(None) if kind is None else kind for kind in kinds]
    return Any if Any in listed else functools.reduce(operator.or_, listed)


def options(annotation: Any) -> list[Any]:
    annotation = bare(annotation)
    if get_origin(annotation) in (Union, types.UnionType):
        return [each for option in get_args(annotation) for each in options(option)]
    return [annotation]


def field_type(annotation: Any, name: str) -> Any:
    """Raises `KeyError` unless every value of the type may have the field."""
    return union(_field_type(option, name) for option in options(annotation))


def _field_type(kind: Any, name: str) -> Any:
    base = get_origin(kind) or kind
    if hasattr(kind, "__pydantic_fields__"):
        return kind.__pydantic_fields__[name].annotation
    if dataclasses.is_dataclass(kind) or hasattr(kind, "__required_keys__"):
        return get_type_hints(kind)[name]
    if base in (Any, dict, Mapping):
        return get_args(kind)[1] if get_args(kind) else Any
    raise KeyError(name)


def item_type(annotation: Any) -> Any:
    """Of a list or tuple type, or a union of those."""
    return union(kind for each in options(annotation) for kind in get_args(each) or [Any] if kind is not ...)


def possible_values(annotation: Any) -> list[Any] | None:
    """None if the type has too many to list."""
    found: list[Any] = []
    for option in options(annotation):
        if get_origin(option) is Literal:
            found += get_args(option)
        elif option is bool:
            found += [True, False]
        elif option is type(None):
            found.append(None)
        elif isinstance(option, type) and issubclass(option, Enum):
            found += option
        else:
            return None
    return found
