"""Takes models and dataclasses apart, and puts them together again without running their validators."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, RootModel

T = TypeVar("T")


def per_class(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """Cache a function whose one argument is a class."""
    return functools.lru_cache(maxsize=4096)(function)


class Fields(dict[str, Any]):
    """The fields of a stored record that was not rebuilt as its class, under their keys in JSON."""

    class_name = ""
    unset: Collection[str] = ()
    private: Mapping[str, Any] = {}


@per_class
def is_record(kind: type) -> bool:
    """Return whether the class is a pydantic model or a dataclass."""
    return issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind)


@per_class
def field_names(kind: Any) -> tuple[str, ...]:
    if issubclass(kind, BaseModel):
        return tuple(kind.model_fields)
    return tuple(field.name for field in dataclasses.fields(kind))


def fields(value: Any) -> dict[str, Any]:
    """Return the values that a record's fields hold, by name, without running a serializer."""
    names = field_names(type(value))
    if isinstance(value, BaseModel):
        return {name: value.__dict__[name] for name in names if name in value.__dict__}
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def private(value: Any) -> dict[str, Any]:
    """Return a model's private attributes, or what a dataclass has set on itself besides its fields."""
    if isinstance(value, BaseModel):
        return dict(getattr(value, "__pydantic_private__", None) or {})
    names = field_names(type(value))
    state = getattr(value, "__dict__", {})
    return {name: each for name, each in state.items() if name not in names and not name.startswith("__")}


def build(
    kind: Any,
    given: dict[str, Any],
    extra: dict[str, Any],
    unset: Collection[str],
    own: Mapping[str, Any],
    derive: bool = False,
) -> Any:
    """Make an instance of a record class from stored state, without calling its constructor or validators.

    `given` has its fields, `extra` its undeclared ones, and `own` its private attributes. `unset` names the
    fields that had their defaults.

    With `derive`, the class's post-init hook recreates the private state that was not stored. The hook runs
    on a copy, because it may also change fields, which it has already done once.
    """
    if derive and (hasattr(kind, "__post_init__") or getattr(kind, "__pydantic_post_init__", None)):
        scratch = build(kind, copy.deepcopy(given), extra, unset, {})
        if issubclass(kind, BaseModel):
            object.__setattr__(scratch, "__pydantic_private__", None)
            scratch.model_post_init(None)
        else:
            # One that takes an InitVar can't be called again.
            with contextlib.suppress(TypeError):
                scratch.__post_init__()
        own = private(scratch) | dict(own)
    value = object.__new__(kind)
    state = (
        _model_state(kind, given, extra, unset, own)
        if issubclass(kind, BaseModel)
        else {**extra, **own, **given}
    )
    for name, each in state.items():
        object.__setattr__(value, name, each)
    return value


def _model_state(
    kind: type[BaseModel],
    given: dict[str, Any],
    extra: dict[str, Any],
    unset: Collection[str],
    own: Mapping[str, Any],
) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name in field_names(kind):
        if name in given:
            values[name] = given[name]
        elif not (field := kind.model_fields[name]).is_required():
            values[name] = field.get_default(call_default_factory=True, validated_data=values)
    state: dict[str, Any] = {"__dict__": values, "__pydantic_fields_set__": {*given, *extra} - {*unset}}
    if not issubclass(kind, RootModel):
        state["__pydantic_extra__"] = extra if extra or kind.model_config.get("extra") == "allow" else None
        state["__pydantic_private__"] = None
    if kind.__private_attributes__:
        state["__pydantic_private__"] = {
            name: own[name] for name in kind.__private_attributes__ if name in own
        }
    return state
