"""Masks the secrets in unvalidated input. It needs only the JSON Schema, so a client can do it."""

from collections.abc import Iterator
from typing import Any

from perdure.values import tree as trees
from perdure.values.problems import inside, named
from perdure.values.stored import Stored

Schema = dict[str, Any]


def has_secrets(schema: Any) -> bool:
    """Return whether a JSON Schema declares a secret anywhere."""
    if isinstance(schema, dict):
        return _is_secret(schema) or any(map(has_secrets, schema.values()))
    return isinstance(schema, list) and any(map(has_secrets, schema))


def masked(value: Stored, schema: Schema) -> Stored:
    """Return the value with its secrets masked in its JSON. They stay in its exact form."""
    if value.type or value.problem or not has_secrets(schema):
        return value
    tree = _mask(value.tree, [schema], schema)
    return Stored(trees.overlay(value.data, tree, trees.shown), (value.exact or {}) | {"tree": tree})


def masked_path(data: Any, path: str = "") -> str | None:
    """Return the path of the first secret's mask in JSON data, or None if it has none."""
    if isinstance(data, dict | list):
        items = data.items() if isinstance(data, dict) else enumerate(data)
        return next(filter(None, (masked_path(each, inside(path, key)) for key, each in items)), None)
    return named(path) if data == trees.MASK else None


def _is_secret(schema: Schema) -> bool:
    return schema.get("format") == "password" and schema.get("writeOnly") is True


def alternatives(schema: Schema, root: Schema) -> list[Schema]:
    """Return a schema and those that it stands for: by reference, or as a member of a union."""
    return list(_options(schema, root, set()))


def _options(schema: Any, root: Schema, seen: set[str]) -> Iterator[Schema]:
    if not isinstance(schema, dict):
        return
    yield schema
    if (name := schema.get("$ref", "").rpartition("/")[2]) and name not in seen:
        yield from _options(root.get("$defs", {}).get(name), root, seen | {name})
    for key in ("anyOf", "oneOf", "allOf"):
        for option in schema.get(key, ()):
            yield from _options(option, root, seen)


def _mask(tree: Any, schemas: list[Any], root: Schema) -> Any:
    options = [option for schema in schemas for option in _options(schema, root, set())]
    if tree is None or not options or trees.tag_of(tree) == "secret":
        return tree
    if any(map(_is_secret, options)):
        return trees.node("secret", tree)
    tag = trees.tag_of(tree)
    if trees.is_list(tree):
        inner = [each for option in options for each in (option.get("items"), *option.get("prefixItems", ()))]
        items = [_mask(each, inner, root) for each in (tree["v"] if tag else tree)]
        return tree | {"v": items} if tag else items
    if tag == "dict":
        return tree | {"v": [[key, _mask(each, _under(key, options), root)] for key, each in tree["v"]]}
    if tag == "record":
        keys = tree.get("keys", {})
        return tree | {
            "v": {n: _mask(v, _under(keys.get(n, n), options), root) for n, v in tree["v"].items()}
        }
    if isinstance(tree, dict) and not tag:
        return {key: _mask(each, _under(key, options), root) for key, each in tree.items()}
    return tree


def _under(key: Any, options: list[Schema]) -> list[Any]:
    """Return the schemas that may apply under `key`. An unknown key may be an alias of any field."""
    fields = [option.get("properties", {}) for option in options]
    if named := [each[key] for each in fields if isinstance(key, str) and key in each]:
        return named
    others = [option.get("additionalProperties") for option in options]
    others += [each for option in options for each in option.get("patternProperties", {}).values()]
    return others + [schema for each in fields for schema in each.values()]
