"""Says what is wrong with a value, and in which field. No message holds the value itself."""

import json
import traceback
from typing import Any

from pydantic import ValidationError

from perdure.errors import InvalidInput


class Misfit(InvalidInput):
    """A value does not fit its type, or can't be stored so that it comes back equal."""


def problems(error: ValidationError, most: int = 10) -> str:
    """Describe a validation error in one line, field by field, without the values that were refused."""
    found = error.errors(include_input=False, include_url=False)
    lines = [
        f"{'.'.join(map(str, each['loc']))}: {each['msg']}" if each["loc"] else each["msg"]
        for each in found[:most]
    ]
    return "; ".join(lines) + (f"; and {len(found) - most} more" if len(found) > most else "")


def misfit_from(error: BaseException) -> Misfit:
    """Turn any exception from validation into a `Misfit`. pydantic wraps only some of a validator's."""
    if isinstance(error, Misfit):
        return error
    if isinstance(error, ValidationError):
        return Misfit(problems(error))
    frames = traceback.extract_tb(error.__traceback__)
    return Misfit(f"{frames[-1].name} raised {type(error).__name__}: {error}"[:2000])


def wrong_shape(what: str, why: str, schema: dict[str, Any]) -> InvalidInput:
    """Return an error for input that does not fit, with the JSON Schema that it must fit."""
    shape = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    return InvalidInput(f"{what}: {why}. It must fit this JSON Schema: {shape[:4000]}")


def inside(path: str, key: Any) -> str:
    """Return the path of a field or item within `path`, such as `order.lines[2].cents`."""
    if isinstance(key, int):
        return f"{path}[{key}]"
    return f"{path}.{str(key)[:100]}".removeprefix(".")


def named(path: str) -> str:
    """Return a path for use in a message, where the empty path is the whole value."""
    return path or "the value"
