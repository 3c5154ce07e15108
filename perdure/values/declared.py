"""What a type declares: the classes in it, and whether any of the user's code runs when it is read."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from typing import Any, get_args, get_origin, get_type_hints

from blake3 import blake3
from pydantic import (
    BaseModel,
    PydanticUndefinedAnnotation,
    PydanticUserError,
    Secret,
    SecretBytes,
    SecretStr,
    TypeAdapter,
)

from perdure.values import records, schemas
from perdure.values.schemas import Schema

SECRETS = (SecretStr, SecretBytes, Secret)
# With any of these, reading a value's JSON may not give the value.
_USERS_CODE = (
    "serialization",
    "serialization_exclude",
    "serialization_exclude_if",
    "post_init",
    "custom_init",
)
_NOT_DIGESTED = ("metadata", "default", "ref", "config", "serialization")


class Declared:
    """What can be learned of a type from its pydantic schema.

    `is_plain` says that it has no validators, serializers or one-way aliases. `digest` identifies its
    definition, so that a reader can tell whether the type has changed since a value was stored.
    """

    def __init__(self, annotation: Any, adapter: TypeAdapter[Any] | None) -> None:
        self.adapter = adapter
        self.schema: Schema = dict(adapter.core_schema) if adapter else {"type": "any"}
        parts = list(schemas.walk(self.schema))
        self.classes = set(_classes(annotation, parts))
        self.kinds = {part.get("type") for part in parts}
        self.has_secrets = any(issubclass(kind, SECRETS) for kind in self.classes)
        self.has_validators = any(
            schemas.is_validator(part) or part.get("post_init") or part.get("custom_init") for part in parts
        )
        self.is_strict = any(part.get("strict") or part.get("config", {}).get("strict") for part in parts)
        self.has_factories = any("default_factory" in part for part in parts)
        self.is_plain = not any(map(_is_special, parts))
        self.digest = blake3(json.dumps([_summary(part) for part in parts]).encode()).hexdigest(4)
        self._records = {part["cls"]: part for part in parts if part.get("type") in ("model", "dataclass")}

    @functools.cached_property
    def by_label(self) -> dict[str, type]:
        """The classes in the type, by the `label` that stored values use for them."""
        return {label(kind): kind for kind in self.classes}

    def fields_of(self, kind: type) -> dict[str, Schema]:
        """Return the schema of each field of a record class in this type, by the field's name."""
        record = self._records.get(kind)
        return schemas.fields_of(record) if record and not record.get("root_model") else {}


@records.per_class
def declared_by(kind: type) -> Declared:
    """Return the `Declared` for a class. It has no adapter if pydantic can't handle the class."""
    try:
        return Declared(kind, TypeAdapter(kind))
    except (PydanticUserError, PydanticUndefinedAnnotation):
        # Such as a dataclass with a field that pydantic has no schema for.
        return Declared(kind, None)


def label(kind: type) -> str:
    """Return a class's name in stored values. For a record, it includes a digest of the definition."""
    return f"{kind.__name__}:{declared_by(kind).digest}" if records.is_record(kind) else kind.__name__


def _is_special(part: Schema) -> bool:
    aliased = part.get("validation_alias") != part.get("serialization_alias")
    return aliased or part.get("type") in schemas.VALIDATORS or any(part.get(key) for key in _USERS_CODE)


def _classes(annotation: Any, parts: list[Schema]) -> Iterator[type]:
    """Yield the classes in a type. Its schema names records and enums, and only annotations have the rest."""
    found = {
        part[key] for part in parts for key in ("cls", "generic_origin") if isinstance(part.get(key), type)
    }
    annotations = [annotation, *found, *(type(each) for part in parts for each in part.get("expected", ()))]
    for kind in found:
        if issubclass(kind, BaseModel):
            annotations += [field.annotation for field in kind.model_fields.values()]
        with contextlib.suppress(NameError, TypeError):
            hints = get_type_hints(kind).items()
            annotations += [hint for name, hint in hints if not name.startswith(("__", "model_config"))]
    seen = set()
    while annotations:
        each = annotations.pop()
        if id(each) not in seen:
            seen.add(id(each))
            origin = get_origin(each) or each
            if isinstance(origin, type) and origin not in (Any, object):
                yield origin
            # The last two are what a type alias and a NewType stand for.
            annotations += [
                *get_args(each),
                *(getattr(origin, name, None) for name in ("__value__", "__supertype__")),
            ]


def _summary(part: Schema) -> list[Any]:
    """Return the settings of a schema for its digest, without memory addresses, which differ by process."""

    def plain(setting: Any) -> Any:
        if isinstance(setting, list | tuple):
            return [plain(each) for each in setting]
        if isinstance(setting, dict):
            return (
                None if "type" in setting and isinstance(setting["type"], str) else sorted(map(str, setting))
            )
        return getattr(setting, "__name__", None) or re.sub(r"0x[0-9a-f]+|\d{6,}", "", str(setting))

    settings = [[key, plain(part[key])] for key in sorted(part) if key not in (*_NOT_DIGESTED, "schema_ref")]
    if part.get("type") in schemas.VALIDATORS:
        settings.append(plain(schemas.function_of(part)))
    return settings
