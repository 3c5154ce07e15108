"""A declared type, with the operations that validate, store and restore its values."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from pydantic import ValidationError
from pydantic_core import SchemaValidator

from perdure.values import masking, schemas
from perdure.values import tree as trees
from perdure.values.capturing import MOST_NOTES, capture, json_of
from perdure.values.declared import Declared
from perdure.values.decoding import Decoder
from perdure.values.encoding import Encoder, by_serializer
from perdure.values.json_schemas import adapter_and_schema
from perdure.values.numbers import parse_number
from perdure.values.problems import Misfit, inside, misfit_from, named
from perdure.values.stored import Stored


@contextmanager
def _errors_as_misfit() -> Iterator[None]:
    """Turn whatever a user's validator or serializer raises, even `SystemExit`, into a `Misfit`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise misfit_from(error) from None


class Contract:
    """The declared type of a partition, a result or a set of arguments.

    A user's validators run once, when a value enters through `load`, `parse` or `admit`. They do not run
    again when it is read with `restore`. A method that must refuse a value raises `Misfit`. `owner` names
    the declaration in the error for a type that has no JSON form.
    """

    def __init__(self, annotation: Any, owner: str) -> None:
        self.type = type(None) if annotation is None else annotation
        self._adapter, self.schema = adapter_and_schema(self.type, owner)

    @cached_property
    def declared(self) -> Declared:
        return Declared(self.type, self._adapter)

    @cached_property
    def _trusting(self) -> SchemaValidator:
        return schemas.trusting(self.declared.schema)

    @cached_property
    def _unvalidated(self) -> SchemaValidator:
        return schemas.unvalidated(self.declared.schema)

    @property
    def is_text(self) -> bool:
        """Whether the type is plain `str`, so that a model's answer need not be parsed as JSON."""
        return self.type is str

    def load(self, data: Any) -> Any:
        """Validate JSON data and return the value. The data may also be what `Stored.whole` returns."""
        with _errors_as_misfit():
            try:
                text = json.dumps(data, ensure_ascii=False).encode()
            except (TypeError, UnicodeEncodeError):
                # Half a surrogate pair is text that models do produce, and pydantic's JSON parser refuses.
                return self._adapter.validate_python(data, strict=False)
            if "decimal" not in self.declared.kinds or not _has_long_numbers(data):
                return self._adapter.validate_json(text)
            # pydantic's JSON parser would round long numbers to floats, so it only checks the strict fields.
            if self.declared.is_strict:
                self._adapter.validate_json(text)
            return self._adapter.validate_python(data, strict=False)

    def read_json(self, text: str) -> Any:
        """Parse JSON text, keeping every digit if the type has a `Decimal`. Raises `ValueError`."""
        return json.loads(text, parse_float=parse_number if "decimal" in self.declared.kinds else None)

    def parse(self, text: str) -> Any:
        """Validate JSON text, such as a model's answer, and return the value."""
        return self.load(self.read_json(text))

    def capture(self, value: Any) -> Stored:
        """Like `capture`, but mask the secrets that this type declares, and use its serializers if needed."""
        encoder = Encoder()
        captured = capture(value, encoder)
        needs_type = captured.problem or (
            "standin" in encoder.tags
            and any(
                each["$"] == "standin" and each["class"] in self.declared.by_label
                for each in trees.nodes(captured.tree)
            )
        )
        if needs_type and self.type is not Any and not encoder.met_iterator:
            with suppress(Misfit):
                return self.store(value)
        return masking.masked(captured, self.schema) if self.declared.has_secrets else captured

    def admit(self, given: Stored) -> Stored:
        """Validate a captured value and store it. An instance of a declared class is already valid."""
        if given.problem:
            raise Misfit(given.problem)
        if given.type:
            return self.refresh(given)
        if not given.has_tree:
            return self.store(self.load(given.data))
        if self._json_is_enough(given.data, given.tree):
            return Stored(given.data)
        decoder = Decoder(self.declared)
        with _errors_as_misfit():
            decoded = decoder.decode(given.tree, given.data)
        if decoder.outdated:
            return self.store(self._reread(given))
        try:
            with _errors_as_misfit():
                value = self._trusting.validate_python(decoded)
                if decoder.built:
                    # An instance may have been changed since it was validated, or made with no validation.
                    self._check_fields(given)
        except Misfit as refusal:
            # As JSON, a tuple is a list and a UUID is text, even to a strict type.
            try:
                return self.store(self.load(given.whole()))
            except Misfit as error:
                raise (refusal if decoder.built else error) from None
        # Converting an object to the class that was declared loses nothing. Only under `Any` is it a loss.
        return self.store(value, decoder.lost + decoder.converted * ("any" in self.declared.kinds))

    def _check_fields(self, given: Stored) -> None:
        fields = Decoder(self.declared, as_fields=True, rebuild=False).decode(given.tree)
        try:
            self._unvalidated.validate_python(fields)
        except ValidationError:
            # A validator may make a value that its field's type would not take.
            if not self.declared.has_validators:
                raise
            self.load(given.whole())

    def store(self, value: Any, lost: Sequence[str] = ()) -> Stored:
        """Store a value that has been validated. `lost` has notes on what was dropped from it earlier."""
        encoder = Encoder(self.declared)
        try:
            tree = encoder.encode(value)
        except Misfit as error:
            if self.type is Any or encoder.met_iterator:
                raise
            return Stored(by_serializer(value, self.declared, "", error), {"type": self.declared.digest})
        data = self._json(tree, value, encoder)
        if encoder.undeclared or encoder.consumed:
            decoder = Decoder(self.declared)
            with _errors_as_misfit():
                kept = decoder.decode(tree, data)
            encoder, lost = Encoder(self.declared), [*lost, *decoder.lost, *decoder.converted]
            tree = encoder.encode(kept)
            data = self._json(tree, kept, encoder)
        notes = {"lost": list(dict.fromkeys(lost))[:MOST_NOTES]} if lost else {}
        if (self.type is Any and not encoder.tagged) or self._json_is_enough(data, tree):
            return Stored(data, notes or None)
        return Stored(data, {"tree": tree, "type": self.declared.digest} | notes)

    def _json(self, tree: Any, value: Any, encoder: Encoder) -> Any:
        if (
            self.declared.is_plain
            and not encoder.tagged
            and self.declared.kinds.isdisjoint(("json", "typed-dict"))
        ):
            return tree

        def serialise() -> Any:
            return self._adapter.dump_python(
                value, mode="json", by_alias=True, round_trip=True, warnings=False
            )

        return json_of(tree, encoder, serialise)

    def _json_is_enough(self, data: Any, tree: Any) -> bool:
        """Return whether the JSON alone reads back as exactly this value, so that no tree need be stored."""
        if not self.declared.is_plain:
            return False
        try:
            value, encoder = self.load(data), Encoder()
            same = json.dumps(encoder.encode(value)) == json.dumps(tree)
            return same and json.dumps(self._json(tree, value, encoder)) == json.dumps(data)
        except Misfit:
            return False

    def restore(self, stored: Stored) -> Any:
        """Return the value that was stored. Each call makes a new copy."""
        if stored.type == self.declared.digest and stored.has_tree:
            with _errors_as_misfit():
                return Decoder(self.declared).decode(stored.tree, stored.data)
        if stored.type == self.declared.digest or (self.declared.is_plain and not stored.has_tree):
            return self.load(stored.data)
        return self._reread(stored)

    def refresh(self, stored: Stored) -> Stored:
        """Store a value anew under the current version of the type, or return it if nothing differs."""
        if stored.type == self.declared.digest:
            return stored
        now = self.store(self.restore(stored), stored.lost)
        # Release 0.1.0 wrote a set in any order.
        if (
            not now.exact
            and not stored.exact
            and not self._differences(stored.data, now.data, both_ways=True)
        ):
            return stored
        return now

    def correct(self, given: Stored) -> Stored:
        """Validate and store a person's correction. Validators may refuse it, but can't change it."""
        if given.has_records:
            return self.admit(given)
        validated = self.admit(given)
        if not self._differences(given.shown(), validated.shown()):
            return validated
        return self.store(self._reread(Stored(given.whole())))

    def _reread(self, stored: Stored) -> Any:
        """Read a value that was written by an older version of the type, a migration or release 0.1.0.

        Validators may or may not have run on it already. So it is read both with them and without them, and
        the reading that changes it least is returned.
        """

        def validated() -> Any:
            return self.load(stored.whole())

        def unvalidated() -> Any:
            with _errors_as_misfit():
                fields = (
                    Decoder(self.declared, as_fields=True).decode(stored.tree)
                    if stored.has_tree
                    else stored.data
                )
                return self._unvalidated.validate_python(fields)

        readers: list[Callable[[], Any]] = (
            [unvalidated, validated] if stored.has_tree else [validated, unvalidated]
        )
        was = stored.shown() if stored.has_tree else capture(stored.data).data
        readings, refusals = [], {}
        for read in readers:
            try:
                value = read()
                now = self.store(value)
            except Misfit as error:
                refusals[read] = error
                continue
            changed = self._differences(was, now.shown() if stored.has_tree else now.data)
            if not changed:
                return value
            readings.append((len(changed), value))
        if not readings:
            raise refusals[validated]
        return min(readings, key=lambda reading: reading[0])[1]

    def _differences(self, was: Any, now: Any, both_ways: bool = False) -> list[str]:
        if not self.declared.kinds.isdisjoint(trees.SETS):
            was, now = trees.unordered(was), trees.unordered(now)
        return [*_changes(was, now, ""), *(_changes(now, was, "") if both_ways else ())]


def _changes(was: Any, now: Any, path: str) -> Iterator[str]:
    """Yield the paths in the JSON `was` at which `now` has something else."""
    if isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        was, now = dict(enumerate(was)), dict(enumerate(now))
    if isinstance(was, dict) and isinstance(now, dict):
        for key, each in was.items():
            yield from _changes(each, now.get(key, ...), inside(path, key))
    elif was != now or isinstance(was, bool) != isinstance(now, bool):
        yield named(path)


def _has_long_numbers(data: Any) -> bool:
    if isinstance(data, dict | list):
        return any(map(_has_long_numbers, data.values() if isinstance(data, dict) else data))
    return isinstance(data, float) and type(data) is not float
