"""Turns a value into its exact form, the tree that `tree.py` describes."""

import collections
import contextlib
import itertools
import json
import math
import types
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

from pydantic import BaseModel
from pydantic_core import MultiHostUrl, Url

from perdure.values import leaves, records
from perdure.values.declared import SECRETS, Declared, declared_by, label
from perdure.values.layouts import Layout, layout_of
from perdure.values.numbers import Digits
from perdure.values.problems import Misfit, inside, misfit_from, named
from perdure.values.tree import TAG, comparable, node, tag_of, text_of

MAX_DEPTH = 200
# An iterator may never end.
MAX_YIELDED = 1_000_000
# Python refuses to write a longer number as text.
_MOST_BITS = 14_000
SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (tuple, set, frozenset, collections.deque)}
MAPPINGS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (collections.OrderedDict, collections.Counter, collections.defaultdict, dict)
}
FACTORIES: dict[str, Any] = {kind.__name__: kind for kind in (list, dict, set, tuple, int, float, str, bool)}
_BUILT_IN = (str, int, list, *leaves.TYPES, *SEQUENCES.values(), *MAPPINGS.values())


class _TooDeep(Exception):
    pass


class Encoder:
    """Encodes one value. Raises `Misfit` for a part that could not come back equal."""

    def __init__(self, declared: Declared | None = None, *, read_iterators: bool = True) -> None:
        self._declared = declared
        self._read_iterators = read_iterators
        # The tags in the tree, and whether it holds a class that was not declared.
        self.tags: set[str] = set()
        self.undeclared = False
        # Whether it has met an iterator, which no serializer may read after it, or made text of an object.
        self.met_iterator = self.made_text = False
        self._in_record = False

    @property
    def tagged(self) -> bool:
        """Whether the value is more than plain JSON."""
        return bool(self.tags) or self.met_iterator

    @property
    def consumed(self) -> bool:
        """Whether the JSON must come from the tree, since an iterator was read or a `repr` taken."""
        return self.met_iterator or self.made_text

    def encode(self, value: Any) -> Any:
        """Return the tree for `value`. Afterwards, the encoder's attributes say what the value held."""
        try:
            return self._encode(value, "", 0)
        except (_TooDeep, RecursionError):
            raise Misfit(f"it holds itself, or is nested more than {MAX_DEPTH} levels deep") from None
        except Exception as error:
            raise misfit_from(error) from None

    def _encode(self, value: Any, path: str, depth: int) -> Any:
        if _stands_for_itself(value):
            return value
        kind = type(value)
        if depth > MAX_DEPTH:
            raise _TooDeep
        if kind is list:
            return self._items(value, path, depth)
        if kind is dict and TAG not in value and all(type(key) is str for key in value):
            return {
                key: each if _stands_for_itself(each) else self._encode(each, inside(path, key), depth + 1)
                for key, each in value.items()
            }
        if kind is int:
            raise Misfit(f"{named(path)} is a number of over 4,000 digits")
        if kind in _BUILT_IN or kind is Digits:
            tree = self._built_in(value, float if kind is Digits else kind, path, depth)
        else:
            tree = self._instance(value, path, depth)
        if isinstance(tree, dict):
            self.tags.add(tree[TAG])
        return tree

    def _items(self, value: Any, path: str, depth: int) -> list[Any]:
        return [self._encode(each, inside(path, index), depth + 1) for index, each in enumerate(value)]

    def _built_in(self, value: Any, kind: type, path: str, depth: int) -> Any:
        if kind in leaves.TYPES:
            leaf = leaves.encode(value, kind)
            self.undeclared = self.undeclared or (isinstance(leaf, dict) and "lost_zone" in leaf)
            return leaf
        if kind in SEQUENCES.values():
            items = self._items(value, path, depth)
            if kind in (set, frozenset):
                items.sort(key=_place_in_set)
            return node(kind.__name__, items, maxlen=getattr(value, "maxlen", None))
        if kind in MAPPINGS.values():
            pairs = [
                [
                    self._encode(key, path, depth + 1),
                    self._encode(each, inside(path, _key_name(key)), depth + 1),
                ]
                for key, each in value.items()
            ]
            factory = getattr(getattr(value, "default_factory", None), "__name__", None)
            if factory and FACTORIES.get(factory) is not value.default_factory:
                return self._stand_in(value, node("dict", pairs), path)
            return node("dict", pairs, kind=kind is not dict and kind.__name__, factory=factory)
        return self._encode(str.__str__(value) if kind is str else kind(value), path, depth + 1)

    def _instance(self, value: Any, path: str, depth: int) -> Any:
        kind: type = type(value)
        if records.is_record(kind) and not isinstance(value, Enum):
            self._check_declared(kind, path)
            return self._record_or_custom(value, layout_of(kind), path, depth)
        if isinstance(value, SECRETS):
            secret = next(each for each in SECRETS if isinstance(value, each))
            held = self._encode(value.get_secret_value(), path, depth + 1)
            return node("secret", held, class_=kind.__name__, base=secret.__name__)
        if isinstance(value, Enum):
            self._check_declared(kind, path)
            return node("enum", self._encode(value.value, path, depth + 1), class_=label(kind))
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            self._check_declared(kind, path)
            return node("tuple", self._items(value, path, depth), class_=label(kind))
        if hasattr(kind, "__get_pydantic_core_schema__") or isinstance(value, Url | MultiHostUrl):
            return node("custom", by_serializer(value, declared_by(kind), path), class_=label(kind))
        if isinstance(value, Iterator):
            return self._items(self._yielded(value, path), path, depth)
        if base := next((each for each in _BUILT_IN if isinstance(value, each)), None):
            return self._stand_in(value, self._built_in(value, base, path, depth), path)
        if isinstance(value, Mapping):
            return self._stand_in(value, self._encode(dict(value), path, depth + 1), path)
        text = repr(value)
        # As a last resort its `repr` is stored. That won't do for a record's field, which must come back as
        # it was, or if it has a memory address, which differs each time.
        if self._in_record or " at 0x" in text or isinstance(value, types.ModuleType):
            raise Misfit(f"{named(path)} is a {kind.__name__}, which has no JSON form")
        self.made_text = True
        return self._stand_in(value, text, path)

    def _yielded(self, iterator: Iterator[Any], path: str) -> list[Any]:
        self.met_iterator = True
        if not self._read_iterators:
            raise Misfit(f"{named(path)} is an iterator, which would be used up")
        items = list(itertools.islice(iterator, MAX_YIELDED + 1))
        if len(items) > MAX_YIELDED:
            raise Misfit(f"{named(path)} is an iterator of over {MAX_YIELDED:,} items")
        return items

    def _optional(self, value: Any, path: str, depth: int) -> Any:
        """Encode a default or private attribute. An iterator in it, such as a counter, is not consumed."""
        outer, self._read_iterators = (self._read_iterators, self.met_iterator), False
        try:
            return self._encode(value, path, depth)
        finally:
            self._read_iterators, self.met_iterator = outer

    def _stand_in(self, value: Any, tree: Any, path: str) -> dict[str, Any]:
        """Wrap `tree`, which approximates a value whose class can't be stored, in a `standin` node."""
        kind = type(value)
        if self._declared and kind in self._declared.classes:
            raise Misfit(f"{named(path)} is a {kind.__name__}, which only its own serializer can write")
        self.undeclared = True
        self.tags |= {tag} if (tag := tag_of(tree)) else set()
        return node("standin", tree, class_=kind.__name__)

    def _check_declared(self, kind: type, path: str) -> None:
        if self._declared is None or kind in self._declared.classes:
            return
        if "any" not in self._declared.kinds and self._declared.classes.isdisjoint(kind.__mro__):
            raise Misfit(f"{named(path)} is a {kind.__name__}, which its type does not declare")
        self.undeclared = True

    def _record_or_custom(self, value: Any, layout: Layout, path: str, depth: int) -> dict[str, Any]:
        outer = self._declared, self._in_record
        self._declared, self._in_record = layout.declared, True
        try:
            return self._record(value, layout, path, depth)
        except Misfit as error:
            if self.met_iterator or "generator" in layout.declared.kinds:
                raise
            return node("custom", by_serializer(value, layout.declared, path, error), class_=layout.label)
        finally:
            self._declared, self._in_record = outer

    def _record(self, value: Any, layout: Layout, path: str, depth: int) -> dict[str, Any]:
        held = records.fields(value)
        given = value.model_fields_set if isinstance(value, BaseModel) else held
        unset = [name for name in held if name not in given]
        fields = {}
        for name, each in held.items():
            if _stands_for_itself(each):
                fields[name] = each
                continue
            place = path if layout.is_root else inside(path, layout.keys.get(name, name))
            if name in given or name in layout.serialised:
                fields[name] = self._encode(each, place, depth + 1)
            else:
                # A default that can't be stored, such as a client or a lock, is made again by the class.
                with contextlib.suppress(Misfit):
                    fields[name] = self._optional(each, place, depth + 1)
        own, private = records.private(value), {}
        for name, each in own.items():
            with contextlib.suppress(Misfit):
                private[name] = self._optional(each, inside(path, name), depth + 1)
        extra = getattr(value, "__pydantic_extra__", None) or {}
        return node(
            "record",
            fields,
            class_=layout.label,
            # For a reader that declares only a base class.
            bases=layout.bases,
            keys=layout.keys,
            excluded=layout.excluded(held),
            unset=unset,
            extra={key: self._encode(each, inside(path, key), depth + 1) for key, each in extra.items()},
            private=private,
            # Some private state could not be stored, so the class must make it again.
            derive=len(private) < len(own),
            root=layout.is_root,
            # Validators made these fields, and must not be run on them again.
            checked=layout.declared.has_validators,
        )


def _stands_for_itself(value: Any) -> bool:
    """Return whether JSON holds this value exactly, so that it needs no tagged node."""
    kind = type(value)
    if kind is int:
        return bool(value.bit_length() < _MOST_BITS)
    return kind is str or kind is bool or value is None or (kind is float and math.isfinite(value))


def _key_name(key: Any) -> Any:
    return key if isinstance(key, str | int) else type(key).__name__


def _place_in_set(tree: Any) -> tuple[int, Any]:
    if isinstance(tree, int | float):
        return 0, tree
    return (1, tree) if isinstance(tree, str) else (2, text_of(comparable(tree)))


def by_serializer(value: Any, declared: Declared, path: str, otherwise: Misfit | None = None) -> Any:
    """Return the JSON that a type's own serializer makes of a value that can't be taken apart.

    Raises `Misfit`, or `otherwise` if given, unless reading that JSON gives an equal value.
    """
    refusal = otherwise or Misfit(f"{named(path)} is a {type(value).__name__}, which has no JSON form")
    if declared.adapter is None:
        raise refusal
    if declared.has_secrets:
        raise Misfit(f"{refusal}, beside a secret that a serializer would show or lose")
    try:
        text = declared.adapter.dump_json(value, by_alias=True, round_trip=True, warnings=False)
        back = declared.adapter.validate_json(text)
    except Exception:
        raise refusal from None
    if (changed := _first_change(value, back, path)) is not None:
        raise Misfit(f"{named(changed)} does not come back equal from its serializer and validators")
    return json.loads(text, parse_constant=str)


def _has_no_equality(value: Any) -> bool:
    return not any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])


def _first_change(was: Any, now: Any, path: str) -> str | None:
    """Return the path of the first difference between two values, or None if they are equal."""
    if type(was) is not type(now):
        return None if isinstance(was, int | float) and was == now else path
    if isinstance(was, list | tuple):
        was, now = dict(enumerate(was)), dict(enumerate(now))
    elif records.is_record(type(was)):
        was, now = (records.fields(each) | (getattr(each, "model_extra", None) or {}) for each in (was, now))
    elif _has_no_equality(was) and hasattr(was, "__dict__") and was is not now:
        was, now = vars(was), vars(now)
    if not isinstance(was, dict):
        # An array compares item by item, and NaN equals nothing, so their text is compared too.
        return None if (was == now) is True or repr(was) == repr(now) else path
    if was.keys() != now.keys():
        return path
    changes = (_first_change(was[key], now[key], inside(path, _key_name(key))) for key in was)
    return next((each for each in changes if each is not None), None)
