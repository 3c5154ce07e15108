"""The exact form of a value: a tree of JSON in which all that JSON can't say is tagged. A stored format.

None, booleans, whole numbers, finite floats, text, lists, and dicts with text keys stand for themselves.
Anything else is a node, `{"$": TAG, "v": CONTENT}`:

a leaf's tag   "v" is its JSON, and other keys hold what that leaves out. See `leaves.py`.
tuple, deque   "v" is the items. A named tuple has its "class", and a deque may have a "maxlen".
set, frozenset "v" is the items, sorted.
dict           "v" is [key, value] pairs. It may have a "kind", and a defaultdict has a "factory".
enum, secret   "v" is the value, beside the "class". A secret also names the "base" that it derives from.
custom         "v" is what the serializer of its "class" gave. Only the class's validator reads it.
standin        "v" stands in for a value whose "class" can't be stored.
record         A model or a dataclass. "v" is its fields by name. See `Encoder._record` for the rest.

This module reads trees with no app code: for an approver, for comparing, and beside a value's JSON.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any

from perdure.values import leaves

TAG = "$"
MASK = "**********"
SETS = ("set", "frozenset")
SEQUENCES = ("tuple", "deque", *SETS)
# JSON has no form for these that could be read back.
NOT_JSON = ("secret", "binary", "float", "digits")


def node(tag: str, content: Any, **more: Any) -> dict[str, Any]:
    """Return a tagged node. Empty values in `more` are left out, and `class_` is written as `class`."""
    return {TAG: tag, "v": content} | {key.rstrip("_"): each for key, each in more.items() if each}


def tag_of(tree: Any) -> str | None:
    """Return a node's tag, or None for plain JSON."""
    return tree.get(TAG) if isinstance(tree, dict) else None


def class_name(tree: dict[str, Any]) -> str:
    """Return the name of a node's class, without the digest that its label may have."""
    return str(tree["class"]).partition(":")[0]


def text_of(data: Any) -> str:
    """Return JSON text with sorted keys, for comparing and ordering."""
    return json.dumps(data, sort_keys=True)


def children(tree: Any, excluded: bool = True) -> Iterator[tuple[int | str, Any]] | None:
    """Return a container's items, each with its index or key in JSON. None if it is not a container."""
    tag = tag_of(tree)
    if isinstance(tree, list) or tag in SEQUENCES:
        return enumerate(tree["v"] if tag else tree)
    if tag == "dict":
        return _distinct((_key(shown(key)), each) for key, each in tree["v"])
    if tag == "record" and not tree.get("root"):
        keys, left_out = tree.get("keys", {}), () if excluded else tree.get("excluded", ())
        fields = [(keys.get(name, name), each) for name, each in tree["v"].items() if name not in left_out]
        return _distinct(iter([*fields, *tree.get("extra", {}).items()]))
    return iter(tree.items()) if isinstance(tree, dict) and not tag else None


def wrapped(tree: Any) -> Any:
    """Return the tree inside any enum, stand-in or root model nodes, which add nothing to the JSON."""
    while (tag := tag_of(tree)) in ("enum", "standin") or (tag == "record" and tree.get("root")):
        tree = tree["v"]["root"] if tag == "record" else tree["v"]
    return tree


def is_list(tree: Any) -> bool:
    return isinstance(tree, list) or tag_of(tree) in SEQUENCES


def _key(data: Any) -> str:
    """Return a dict's key as text, the way that pydantic writes it in JSON."""
    if isinstance(data, list):
        return ",".join(map(_key, data))
    return data if isinstance(data, str) else "None" if data is None else json.dumps(data)


def _distinct(pairs: Iterator[tuple[str, Any]]) -> Iterator[tuple[int | str, Any]]:
    """Rename keys that collide in JSON, such as 1 and "1", so that an approver sees both."""
    seen: set[str] = set()
    for key, each in pairs:
        name = key if key not in seen else f"{key} (key {len(seen) + 1})"
        seen.add(name)
        yield name, each


def shown(tree: Any, excluded: bool = True) -> Any:
    """Return the value as JSON, with secrets masked and no serializer applied."""
    if not isinstance(tree, dict | list):
        return tree
    tree = wrapped(tree)
    if (items := children(tree, excluded)) is not None:
        if is_list(tree):
            return [shown(each, excluded) for _, each in items]
        return {key: shown(each, excluded) for key, each in items}
    match tag_of(tree):
        case None:
            return tree
        case "secret":
            return MASK
        case "digits":
            return float(tree["v"])
    return tree["v"]


def comparable(tree: Any) -> Any:
    """Return JSON that is the same for equal values, whatever their key order, time zone or decimal scale."""
    tag = tag_of(tree)
    if isinstance(tree, list):
        return [comparable(each) for each in tree]
    if not isinstance(tree, dict):
        return int(tree) if isinstance(tree, float) and tree.is_integer() else tree
    if tag is None:
        return {key: comparable(each) for key, each in tree.items()}
    if tag == "dict" and all(isinstance(key, str) and key != TAG for key, _ in tree["v"]):
        return comparable(dict(tree["v"]))
    if tag == "dict" or tag in SETS:
        return node("dict" if tag == "dict" else "set", sorted(map(comparable, tree["v"]), key=text_of))
    if tag == "record":
        return node(tag, [class_name(tree), comparable(tree["v"]), comparable(tree.get("extra", {}))])
    if tag in leaves.TAGS:
        return leaves.comparable(tree)
    return comparable(tree["v"]) if tag == "standin" else node(tag, comparable(tree["v"]))


def unordered(data: Any) -> Any:
    """Return JSON with every list sorted, to compare values whose sets were written in any order."""
    if isinstance(data, list):
        return sorted(map(unordered, data), key=text_of)
    return {key: unordered(each) for key, each in data.items()} if isinstance(data, dict) else data


def overlay(data: Any, tree: Any, replace: Callable[[Any], Any], add_excluded: bool = False) -> Any:
    """Return a value's JSON with its sets sorted, and with `replace(node)` where JSON can't hold a node.

    A serializer may have given the JSON another shape than the tree's. Such parts are left alone.
    """
    tree = wrapped(tree)
    tag = tag_of(tree)
    if tag == "secret" or (tag in NOT_JSON and (data is None or text_of(data) in _spellings(tree))):
        return replace(tree)
    if tag in SETS:
        if text_of(unordered(data)) != text_of(unordered(shown(tree, excluded=False))):
            return data
        data = shown(tree, excluded=False)
    if (items := children(tree)) is None:
        return data
    known = dict(items)
    if is_list(tree) and isinstance(data, list) and len(data) == len(known):
        return [overlay(each, known[index], replace, add_excluded) for index, each in enumerate(data)]
    if is_list(tree) or not isinstance(data, dict):
        return data
    if add_excluded and tag == "record":
        keys = [tree.get("keys", {}).get(name, name) for name in tree.get("excluded", ())]
        data = {key: shown(known[key]) for key in keys if key in known} | data
    return {
        key: overlay(each, known[key], replace, add_excluded) if key in known else each
        for key, each in data.items()
    }


def _spellings(leaf: dict[str, Any]) -> tuple[str, str]:
    """Return both spellings of a leaf: NaN, say, is a string in stored JSON but may be bare in pydantic's."""
    return text_of(shown(leaf)), str(leaf["v"])


def nodes(tree: Any) -> Iterator[dict[str, Any]]:
    """Yield every tagged node in a tree."""
    stack = [tree]
    while stack:
        each = stack.pop()
        if tag_of(each):
            yield each
            stack += [each["v"], each.get("extra"), each.get("private")]
        elif isinstance(each, dict | list):
            stack += each.values() if isinstance(each, dict) else each


def secrets_in(tree: Any) -> set[str]:
    """Return the text of every secret in a tree."""
    held = [shown(each["v"]) for each in nodes(tree) if each[TAG] == "secret"]
    return {each if isinstance(each, str) else json.dumps(each) for each in held} - {"", MASK}


def rewritten(tree: Any, change: Callable[[Any], Any]) -> Any:
    """Return the tree with `change` applied to its text and numbers, except inside secrets and enums."""
    tag = tag_of(tree)
    if isinstance(tree, list):
        return [rewritten(each, change) for each in tree]
    if not isinstance(tree, dict):
        return change(tree)
    if tag is None:
        return {change(key): rewritten(each, change) for key, each in tree.items()}
    if tag == "record":
        parts = [part for part in ("v", "extra", "private") if part in tree]
        return tree | {p: {name: rewritten(each, change) for name, each in tree[p].items()} for p in parts}
    if tag in leaves.TAGS:
        return leaves.rewritten(tree, change)
    return tree if tag in ("secret", "enum") else tree | {"v": rewritten(tree["v"], change)}
