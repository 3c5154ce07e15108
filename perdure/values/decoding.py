"""Turns a value's exact form back into the value. Validators run only for a `custom` node."""

import json
from typing import Any

import pydantic
import pydantic_core

from perdure.values import leaves, records
from perdure.values.declared import SECRETS, Declared, declared_by
from perdure.values.encoding import FACTORIES, MAPPINGS, SEQUENCES
from perdure.values.problems import inside, named
from perdure.values.tree import children, class_name, overlay, shown, tag_of

_SECRETS: dict[str, Any] = {kind.__name__: kind for kind in SECRETS}


class Decoder:
    """Decodes one value. It instantiates only the classes in `declared`, and never imports one.

    A record of any other class becomes its JSON or, with `as_fields`, a `Fields`. With `rebuild=False`,
    records of declared classes become `Fields` too.
    """

    def __init__(
        self,
        declared: Declared | None = None,
        *,
        as_fields: bool = False,
        rebuild: bool = True,
        keep_digits: bool = False,
    ) -> None:
        self._classes = declared.by_label if declared else {}
        self._names = {kind.__name__ for kind in self._classes.values()}
        self._keeps_digits = keep_digits or bool(declared and "decimal" in declared.kinds)
        self._as_fields, self._rebuild = as_fields, rebuild
        # Notes for people: the fields and time zones that were dropped, and the objects that changed class.
        self.lost: list[str] = []
        self.converted: list[str] = []
        # Whether it has built a record, and whether it met one that another version of its class validated.
        self.built = self.outdated = False

    def decode(self, tree: Any, data: Any = ..., path: str = "") -> Any:
        """Return the value for `tree`. `data` is the same value's JSON, if known, and `path` is for notes."""
        if not isinstance(tree, dict | list):
            return tree
        if isinstance(tree, list):
            return list(self._parts(tree, data, path).values())
        if (tag := tag_of(tree)) is None:
            return self._parts(tree, data, path)
        if tag in leaves.TAGS:
            if "lost_zone" in tree:
                self._lose(path, f"its time zone, a {tree['lost_zone']}, became a fixed offset")
            return float(tree["v"]) if tag == "digits" and not self._keeps_digits else leaves.decode(tree)
        if tag == "record":
            return self._record(tree, data, path)
        if tag == "dict":
            keys = [self.decode(key, path=path) for key, _ in tree["v"]]
            factory = [FACTORIES.get(tree.get("factory", ""))] * (tree.get("kind") == "defaultdict")
            pairs = dict(zip(keys, self._parts(tree, data, path).values(), strict=True))
            return MAPPINGS[tree.get("kind", "dict")](*factory, pairs)
        kind: Any = self._classes.get(tree.get("class", ""))
        if tag in SEQUENCES:
            return self._sequence(tree, kind, list(self._parts(tree, data, path).values()), path)
        if tag == "custom":
            return self._custom(tree, kind, path)
        held = self.decode(tree["v"], path=path)
        if tag == "secret":
            # With no class, it is raw input for a secret field, and is yet to be validated.
            return (kind or _SECRETS[tree["base"]])(held) if "class" in tree else held
        if tag == "enum" and kind:
            return kind(held)
        self._convert(tree, path, f"a {type(held).__name__}")
        return held

    def _lose(self, path: str, what: str) -> None:
        self.lost.append(f"{named(path)}: {what}")

    def _convert(self, tree: dict[str, Any], path: str, to: str) -> None:
        self.converted.append(f"{named(path)}: a {class_name(tree)} became {to}")

    def _parts(self, tree: Any, data: Any, path: str) -> dict[Any, Any]:
        return {
            key: self.decode(each, _part(data, key), inside(path, key))
            if isinstance(each, dict | list)
            else each
            for key, each in children(tree) or ()
        }

    def _sequence(self, tree: dict[str, Any], kind: Any, items: list[Any], path: str) -> Any:
        if kind and len(items) == len(kind._fields):
            return tuple.__new__(kind, items)
        if "class" in tree:
            self._convert(tree, path, "a tuple")
        try:
            return SEQUENCES[tree["$"]](items, **({"maxlen": tree["maxlen"]} if "maxlen" in tree else {}))
        except TypeError:
            # Its records have become dicts, which no set can hold.
            return items

    def _custom(self, tree: dict[str, Any], kind: Any, path: str) -> Any:
        name = class_name(tree)
        kind = kind or getattr(pydantic.networks, name, None) or getattr(pydantic_core, name, None)
        if isinstance(kind, type) and (adapter := declared_by(kind).adapter):
            return adapter.validate_json(json.dumps(tree["v"]))
        self._convert(tree, path, "its JSON")
        return tree["v"]

    def _record(self, tree: dict[str, Any], data: Any, path: str) -> Any:
        labels = [tree["class"], *tree.get("bases", ())]
        kind = next((self._classes[each] for each in labels if each in self._classes), None)
        changed = tree["class"] not in self._classes and class_name(tree) in self._names
        if changed or (kind is None and any(each.partition(":")[0] in self._names for each in labels)):
            kind, self.outdated = None, self.outdated or bool(tree.get("checked"))
        if kind is None and not self._as_fields:
            self._convert(tree, path, "its JSON")
            given = shown(tree, excluded=False) if data is ... else data
            return overlay(given, tree, lambda leaf: self.decode(leaf, path=path))
        private = {
            name: self.decode(each, path=inside(path, name)) for name, each in tree.get("private", {}).items()
        }
        if kind is None or not self._rebuild:
            return self._fields(tree, kind, private, path)
        keys, names = tree.get("keys", {}), records.field_names(kind)
        if dropped := [name for name in tree["v"] if name not in names]:
            self._lose(path, f"a {class_name(tree)} became a {kind.__name__}, without {', '.join(dropped)}")
        elif kind.__name__ != class_name(tree):
            self._lose(path, f"a {class_name(tree)} became a {kind.__name__}")

        def field(name: str, each: Any) -> Any:
            if not isinstance(each, dict | list):
                return each
            key = keys.get(name, name)
            place = (data, path) if tree.get("root") else (_part(data, key), inside(path, key))
            return self.decode(each, *place)

        given = {name: field(name, each) for name, each in tree["v"].items() if name in names}
        extra = {key: field(key, each) for key, each in tree.get("extra", {}).items()}
        self.built = True
        return records.build(kind, given, extra, tree.get("unset", ()), private, tree.get("derive", False))

    def _fields(self, tree: dict[str, Any], kind: type | None, private: dict[str, Any], path: str) -> Any:
        if tree.get("root"):
            return self.decode(tree["v"]["root"], path=path)
        fields = records.Fields(self._parts(tree, ..., path))
        fields.class_name = kind.__name__ if kind else class_name(tree)
        fields.unset, fields.private = tree.get("unset", ()), private
        return fields


def _part(data: Any, key: int | str) -> Any:
    if isinstance(data, list) and isinstance(key, int) and key < len(data):
        return data[key]
    return data.get(key, ...) if isinstance(data, dict) else ...
