"""Finds a field by a dotted path, such as `order.lines.0.cents`, in JSON data and in its schema."""

from collections.abc import Callable, Iterable
from typing import Any

from perdure.values.masking import Schema, alternatives


def is_within(path: str, outer: str) -> bool:
    """Whether `path` is `outer`, or a field inside it."""
    return f"{path}.".startswith(f"{outer}.")


def value_at(data: Any, path: str) -> Any:
    """Return the field's value, or `...` if the data has no such field."""
    for key in path.split("."):
        data = _members(data).get(key, ...)
    return data


def replaced(data: Any, path: str, value: Any) -> Any:
    """Return a copy of the data with another value in a field that it has."""
    key, _, rest = path.partition(".")
    members = _members(data)
    members = members | {key: replaced(members[key], rest, value) if rest else value}
    return list(members.values()) if isinstance(data, list) else members


def _members(data: Any) -> dict[str, Any]:
    if isinstance(data, list):
        return {str(index): each for index, each in enumerate(data)}
    return data if isinstance(data, dict) else {}


def candidates(name: str, outermost: Iterable[str], exists: Callable[[str], bool]) -> list[str]:
    """Return the paths that a name can mean.

    `cents` is short for `order.cents`, unless it is a path itself.
    """
    return [name] if exists(name) else [path for each in outermost if exists(path := f"{each}.{name}")]


def path_in(data: Any, name: str) -> str | None:
    """Return the path of the one field of the data that a name means, if there is exactly one."""
    found = candidates(name, _members(data), lambda path: value_at(data, path) is not ...)
    return found[0] if len(found) == 1 else None


def schema_at(root: Schema, path: str) -> Schema | None:
    """Return a field's schema, with the definitions that it uses. It is {} if untyped, and None if absent."""
    found = [root]
    for key in path.split(".") if path else ():
        found = [inner for each in found for one in alternatives(each, root) for inner in _under(one, key)]
    if not found:
        return None
    schema = found[0] if len(found) == 1 else {"anyOf": found}
    used = _definitions(schema, root.get("$defs", {}), {})
    return {key: each for key, each in schema.items() if key != "$defs"} | ({"$defs": used} if used else {})


def _under(schema: Schema, key: str) -> list[Schema]:
    inner: Any = None
    if schema.get("type") == "array" and key.isdecimal():
        inner = _members(schema.get("prefixItems")).get(key, schema.get("items", True))
    elif schema.get("type") == "object":
        is_open = schema.get("additionalProperties", "properties" not in schema)
        inner = schema.get("properties", {}).get(key, is_open)
    elif schema.keys().isdisjoint(("type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const")):
        inner = True
    return [inner] if isinstance(inner, dict) else [{}] if inner else []


def _definitions(schema: Any, known: Schema, found: Schema) -> Schema:
    """Add to `found` the definitions that a schema refers to, directly or not."""
    for key, each in _members(schema).items():
        name = each.rpartition("/")[2] if key == "$ref" and isinstance(each, str) else None
        if name in known and name not in found:
            found[name] = known[name]
            _definitions(known[name], known, found)
        elif key != "$defs":
            _definitions(each, known, found)
    return found
