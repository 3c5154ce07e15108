"""Makes the JSON Schema of a type for models and clients, or names the field that prevents it."""

import dataclasses
import re
from contextlib import suppress
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from perdure.errors import DefinitionError

# Their values are data, and not schemas.
_DATA_KEYWORDS = ("const", "enum", "examples")


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        """Leave titles out. They only repeat a field's name, and cost tokens on every call."""
        return False

    def json_or_python_schema(self, schema: Any) -> Any:
        """Marks `Secret[T]` as pydantic marks `SecretStr`, so that a client knows what to mask."""
        validator = schema["python_schema"].get("function", {}).get("function")
        is_secret = getattr(validator, "__qualname__", "").startswith("Secret.")
        return super().json_or_python_schema(schema) | (
            {"format": "password", "writeOnly": True} if is_secret else {}
        )


def adapter_and_schema(annotation: Any, owner: str) -> tuple[TypeAdapter[Any], dict[str, Any]]:
    """Return a type's pydantic adapter and JSON Schema. Raises `DefinitionError` if it has no JSON form."""
    if isinstance(annotation, int | float | list | dict | set | tuple | BaseModel):
        raise DefinitionError(
            f"{owner} takes a type, such as int or a pydantic model, not {annotation!r:.200}."
        )
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        return adapter, adapter.json_schema(schema_generator=_Generator)
    except PydanticUserError as error:
        field = _field_without_json(annotation)
        raise DefinitionError(
            f"{owner} uses a type that has no JSON form{f', in the field {field!r}' * bool(field)} "
            f"({error.message.splitlines()[0]}). Use a pydantic model, a dataclass or plain JSON types."
        ) from None


def _field_without_json(annotation: Any, seen: tuple[Any, ...] = ()) -> str:
    """Return the path of the first field whose type has no JSON Schema, or "" if none is found."""
    if annotation in seen:
        return ""
    for inner in get_args(annotation):
        if found := _field_without_json(inner, (*seen, annotation)):
            return found
    if not isinstance(annotation, type) or not hasattr(annotation, "__annotations__"):
        return ""
    hints: dict[str, Any] = {}
    if issubclass(annotation, BaseModel):
        hints = {name: field.rebuild_annotation() for name, field in annotation.model_fields.items()}
    elif dataclasses.is_dataclass(annotation) or issubclass(annotation, dict):
        with suppress(NameError):
            hints = get_type_hints(annotation, include_extras=True)
    for name, hint in hints.items():
        try:
            TypeAdapter(hint).json_schema()
        except PydanticUserError:
            return f"{name}.{_field_without_json(hint, (*seen, annotation))}".rstrip(".")
    return ""


def portable(schema: Any) -> Any:
    """Return a schema without the patterns that Python's `re` can't read, such as `\\p{L}`.

    Model servers and `jsonschema` refuse the whole schema over one. The description then states the pattern.
    """
    if isinstance(schema, list):
        return [portable(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    found = {key: each if key in _DATA_KEYWORDS else portable(each) for key, each in schema.items()}
    if isinstance(pattern := found.get("pattern"), str) and not _is_readable(pattern):
        found["description"] = f"{found.get('description', '')} It must match {found.pop('pattern')}".lstrip()
    if isinstance(keys := found.get("patternProperties"), dict) and not all(map(_is_readable, keys)):
        del found["patternProperties"]
        found.pop("additionalProperties", None)
    return found


def _is_readable(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except re.error:
        return False
    return True
