"""Walks pydantic's core schemas, and derives variants in which no user's validator runs twice."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import ValidationError
from pydantic_core import SchemaValidator, core_schema

from perdure.values import records

Schema = dict[str, Any]

VALIDATORS = ("function-before", "function-after", "function-wrap", "function-plain")
_RECORDS = ("model", "dataclass")
_COLLECTIONS = ("fields", "choices", "steps", "definitions")
_NOT_VALIDATED = ("json_schema_input_schema",)
_CONSTRAINTS = (
    "gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "max_digits",
    "decimal_places", "allow_inf_nan", "now_op", "tz_constraint",
)  # fmt: skip


def with_parts(schema: Schema, change: Callable[[Schema], Any]) -> Schema:
    """Return a copy of a schema, with `change` applied to each schema directly inside it."""

    def each(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return type(part)(map(each, part))
        return change(part) if isinstance(part, dict) else part

    copy = dict(schema)
    for key, part in schema.items():
        if key in _COLLECTIONS and isinstance(part, dict):
            copy[key] = {name: each(inner) for name, inner in part.items()}
        elif key in _COLLECTIONS or (key.endswith("schema") and key not in _NOT_VALIDATED):
            copy[key] = each(part)
    return copy


def walk(schema: Schema) -> Iterator[Schema]:
    """Yield a schema and every schema inside it."""
    yield schema
    parts: list[Schema] = []
    with_parts(schema, parts.append)
    for part in parts:
        yield from walk(part)


def function_of(schema: Schema) -> Any:
    """Return the function that a validator's schema calls."""
    function = schema["function"]["function"]
    return function.func if isinstance(function, functools.partial) else function


def is_validator(schema: Schema) -> bool:
    """Return whether this is a user's validator. pydantic's own, as for URLs, are safe to run again."""
    if schema.get("type") not in VALIDATORS:
        return False
    function = function_of(schema)
    module, name = getattr(function, "__module__", None) or "", getattr(function, "__qualname__", "")
    own = module.startswith(("pydantic._internal", "pydantic.networks", "ipaddress"))
    return not own and not (module == "pydantic.types" and name.startswith("Secret"))


def _under_validators(schema: Schema) -> Schema:
    while schema.get("type") in VALIDATORS and "schema" in schema:
        schema = schema["schema"]
    return schema


def fields_of(record: Schema) -> dict[str, Schema]:
    """Return the schemas of the fields of a model or a dataclass, by name."""
    fields = _under_validators(record["schema"])["fields"]
    if isinstance(fields, dict):
        return fields
    return {field["name"]: field for field in fields if not field.get("init_only")}


def trusting(schema: Schema) -> SchemaValidator:
    """Return a validator that works as usual, but accepts an instance of a model or dataclass as it is.

    pydantic would run a model's `after` and `wrap` validators again on the instance that they made.
    """

    def change(part: Schema) -> Any:
        copy, record = with_parts(part, change), _under_validators(part)
        if "ref" not in part or record["type"] not in _RECORDS:
            return copy
        kinds: Any = (record["cls"], record.get("generic_origin", record["cls"]))
        return core_schema.no_info_wrap_validator_function(
            lambda value, validate: value if isinstance(value, kinds) else validate(value),
            _any(copy),
            ref=copy.pop("ref"),
        )

    return SchemaValidator(change(schema))


def unvalidated(schema: Schema) -> SchemaValidator:
    """Return a validator that checks and converts stored fields, but skips users' validators."""
    names = {part["cls"].__name__ for part in walk(schema) if part.get("type") in _RECORDS}

    def change(part: Schema, constrained: bool = True) -> Any:
        if is_validator(part):
            # A validator may have put the value outside the limits that hold for its input.
            inner = part.get("schema") or part.get("serialization", {}).get("schema") or {"type": "any"}
            inner = change(inner, constrained and part["type"] == "function-before")
            return _keeping_objects(inner) | ({"ref": part["ref"]} if "ref" in part else {})
        copy = with_parts(part, lambda inner: change(inner, constrained))
        for key in ("strict", "validate_default", "serialization", *(() if constrained else _CONSTRAINTS)):
            copy.pop(key, None)
        match part.get("type"):
            case "model" | "dataclass":
                return _record(part, lambda inner: change(inner, constrained), names)
            case "typed-dict":
                copy["fields"] = {name: _by_any_name(name, field) for name, field in copy["fields"].items()}
                copy.pop("config", None)
            case "tagged-union":
                # Its tag may go by an alias, or be found by a function that expects raw input.
                return core_schema.union_schema(list(copy["choices"].values()), ref=part.get("ref"))
            case "json":
                return core_schema.union_schema([copy.get("schema", {"type": "any"}), _any(copy)])
            case "function-after" | "function-wrap" | "function-plain":
                return _keeping_objects(copy)
        return copy

    return SchemaValidator(change(schema))


def _any(schema: Schema) -> Any:
    """Hide a schema's type from mypy, since pydantic's functions take TypedDicts."""
    return schema


def _keeping_objects(schema: Schema) -> Any:
    """Let non-JSON objects through if `schema` refuses them. A validator may have returned any class."""

    def keep(value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(value)
        except ValidationError:
            if value is None or type(value) in (bool, int, float, str, list, dict, records.Fields):
                raise
            return value

    inner = {key: part for key, part in schema.items() if key != "ref"}
    return core_schema.no_info_wrap_validator_function(keep, _any(inner), ref=schema.get("ref"))


def _by_any_name(name: str, field: Schema) -> Any:
    """Return a field that is found by its serialization alias, its own name, or a validation alias."""
    alias = field.get("validation_alias", [])
    paths = [[alias]] if isinstance(alias, str) else [alias] if alias and isinstance(alias[0], str) else alias
    return core_schema.typed_dict_field(
        field["schema"],
        required=field.get("required", field["schema"]["type"] != "default" and field.get("init", True)),
        validation_alias=[[field.get("serialization_alias", name)], [name], *paths],
    )


def _record(schema: Schema, change: Callable[[Schema], Any], names: set[str]) -> Any:
    kind, is_root = schema["cls"], schema.get("root_model")
    if is_root:
        inner = change(schema["schema"])
    else:
        fields = {name: each | {"schema": change(each["schema"])} for name, each in fields_of(schema).items()}
        inner = core_schema.typed_dict_schema(
            {name: _by_any_name(name, field) for name, field in fields.items()},
            extra_behavior=schema.get("config", {}).get("extra_fields_behavior"),
        )

    def build(value: Any, validate: Callable[[Any], Any]) -> Any:
        if isinstance(value, kind):
            return value
        # Fields that reach a root model are those of the record that it wraps.
        stored = value if isinstance(value, records.Fields) and not is_root else records.Fields()
        if stored.class_name != kind.__name__ and stored.class_name in names:
            raise ValueError(f"it is a {stored.class_name}")
        found = {"root": validate(value)} if is_root else validate(value)
        own = {name: found.pop(name) for name in records.field_names(kind) if name in found}
        return records.build(kind, own, found, stored.unset, stored.private, derive=True)

    return core_schema.no_info_wrap_validator_function(build, inner, ref=schema.get("ref"))
