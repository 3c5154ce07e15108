"""What the planner needs to know of a type: its fields, its items, its possible values, and what it fits."""

import dataclasses
import functools
import operator
import types
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints


def union(kinds: Iterable[Any]) -> Any:
    """Return the union of these types, which is `Any` if one of them is."""
    listed = [type(None) if kind is None else kind for kind in kinds]
    return Any if Any in listed else functools.reduce(operator.or_, listed)


def options(annotation: Any) -> list[Any]:
    """Return the members of a union, or a list of the one type if it is not a union."""
    annotation = bare(annotation)
    if get_origin(annotation) in (Union, types.UnionType):
        return [each for option in get_args(annotation) for each in options(option)]
    return [annotation]


def field_type(annotation: Any, name: str) -> Any:
    """Return the type of a field. Raises `KeyError` if any member of the union can't have that field."""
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
    """Return the type of the items of a list or tuple type, or of a union of those."""
    return union(kind for each in options(annotation) for kind in get_args(each) or [Any] if kind is not ...)


def possible_values(annotation: Any) -> list[Any] | None:
    """Return every value of a `bool`, `Literal`, enum or union of those. For other types, None."""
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


def type_name(annotation: Any) -> str:
    """Return a type as a user would write it, for error messages."""
    if get_origin(annotation) in (Union, types.UnionType):
        return " | ".join(map(type_name, get_args(annotation)))
    if get_args(annotation) and isinstance(get_origin(annotation), type):
        return f"{get_origin(annotation).__name__}[{', '.join(map(type_name, get_args(annotation)))}]"
    if annotation is type(None):
        return "None"
    return annotation.__name__ if isinstance(annotation, type) else str(annotation).removeprefix("typing.")


def fits(written: Any, wanted: Any) -> bool:
    """Return whether every value of the type `written` is also one of `wanted`. `Any` fits both ways."""
    written, wanted = bare(written), bare(wanted)
    if written is Any or wanted in (Any, object) or written == wanted:
        return True
    if get_origin(written) in (Union, types.UnionType):
        return all(fits(option, wanted) for option in get_args(written))
    if get_origin(wanted) in (Union, types.UnionType):
        return any(fits(written, option) for option in get_args(wanted))
    if get_origin(written) is Literal:
        if get_origin(wanted) is Literal:
            return set(get_args(written)) <= set(get_args(wanted))
        return all(fits(type(value), wanted) for value in get_args(written))
    if written is int and wanted is float:
        return True
    source, target = get_origin(written) or written, get_origin(wanted) or wanted
    try:
        if not issubclass(source, target):
            return False
    except TypeError:
        return False
    return all(fits(a, b) for a, b in zip(get_args(written), get_args(wanted), strict=False))


def bare(annotation: Any) -> Any:
    """Return a type without its `Annotated` metadata."""
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
