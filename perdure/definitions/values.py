"""Moves values between their declared types and the JSON in which they are stored."""

import json
import types
from functools import cached_property
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError, to_jsonable_python

from perdure.definitions.files import File
from perdure.errors import DefinitionError


class _Untitled(GenerateJsonSchema):
    """Leaves out the titles that only repeat a field's name, and cost tokens on every call."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Contract:
    """A declared type."""

    def __init__(self, annotation: Any, owner: str) -> None:
        self.type = type(None) if annotation is None else annotation
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(self.type)
            self.schema = self._adapter.json_schema(schema_generator=_Untitled)
        except PydanticUserError as error:
            raise DefinitionError(
                f"{owner} uses a type that has no JSON form ({error.message.splitlines()[0]}). "
                "Use a pydantic model, a dataclass or plain JSON types."
            ) from None

    def load(self, data: Any) -> Any:
        """The typed value for JSON data. Raises `ValidationError`."""
        try:
            text = json.dumps(data, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            # Half a surrogate pair is text that models do produce, and pydantic's JSON parser refuses.
            return self._adapter.validate_python(data)
        return self._adapter.validate_json(text)

    def dump(self, value: Any) -> Any:
        try:
            return as_json(self._adapter.dump_python(value, mode="json", by_alias=True, round_trip=True))
        except (PydanticSerializationError, UnicodeError):
            return as_json(self._adapter.dump_python(value, by_alias=True, round_trip=True))

    def clean(self, data: Any) -> Any:
        """JSON data, validated and with its defaults filled in."""
        return self.dump(self.load(data))

    @cached_property
    def holds_files(self) -> bool:
        """Whether a `File` may be inside, going by the schema, where its title stands."""
        return f'"title": "{File.__name__}"' in json.dumps(self.schema)

    @cached_property
    def is_text(self) -> bool:
        return self.type is str


def as_json(value: Any) -> Any:
    """Any value as JSON data. It can't fail, because the result of an effect must be recorded."""
    try:
        return to_jsonable_python(value, round_trip=True, inf_nan_mode="strings", fallback=repr)
    except (PydanticSerializationError, ValueError) as error:
        # Only the part that pydantic can't take, such as a key with half a surrogate pair, is spared it.
        if isinstance(value, dict | list) and "ircular" not in str(error):
            return (
                [as_json(v) for v in value]
                if isinstance(value, list)
                else {str(k): as_json(v) for k, v in value.items()}
            )
        return repr(value)


def problems(error: ValidationError, most: int = 10) -> str:
    """What is wrong and where, without the values themselves."""
    found = error.errors(include_input=False, include_url=False)
    lines = [
        f"{'.'.join(map(str, each['loc']))}: {each['msg']}" if each["loc"] else each["msg"]
        for each in found[:most]
    ]
    return "; ".join(lines) + (f"; and {len(found) - most} more" if len(found) > most else "")


def type_name(annotation: Any) -> str:
    if get_origin(annotation) in (Union, types.UnionType):
        return " | ".join(map(type_name, get_args(annotation)))
    if get_args(annotation) and isinstance(get_origin(annotation), type):
        return f"{get_origin(annotation).__name__}[{', '.join(map(type_name, get_args(annotation)))}]"
    if annotation is type(None):
        return "None"
    return annotation.__name__ if isinstance(annotation, type) else str(annotation).removeprefix("typing.")


def fits(written: Any, wanted: Any) -> bool:
    """Whether every value of the written type is one of the wanted type."""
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
    """A type without its `Annotated` constraints."""
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
