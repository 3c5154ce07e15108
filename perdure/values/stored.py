"""The stored form of a value: its JSON, and what JSON alone would lose."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from perdure.values import tree as trees
from perdure.values.decoding import Decoder
from perdure.values.encoding import Encoder


@dataclass(frozen=True, slots=True)
class Stored:
    """A value as the ledger holds it.

    `data` is the value's JSON, as its type serialises it, with secrets masked.

    `exact` is None where that JSON is enough, and in all that release 0.1.0 stored. Otherwise it may have:

    tree      the value's exact form; see `tree.py`
    type      the digest of the type that validated it. Without one, it is yet to be validated
    parts     in place of a tree, for a dict of values that were stored apart: each one's `exact`
    lost      what was dropped from it because no type declared it, in words
    problem   why it could not be stored at all. Then `data` says so, and is not the value
    """

    data: Any
    # It may hold secrets, so no log line or traceback shows it.
    exact: dict[str, Any] | None = field(default=None, repr=False)

    @classmethod
    def joined(cls, parts: Mapping[str, "Stored"]) -> "Stored":
        """Combine stored values into one stored dict. `parts` takes it apart again."""
        exact = {name: kept for name, each in parts.items() if (kept := each.without_notes().exact)}
        return cls({name: each.data for name, each in parts.items()}, {"parts": exact} if exact else None)

    def parts(self) -> dict[str, "Stored"]:
        """Return the values of a dict that `joined` made, by name."""
        exact = self._get("parts") or {}
        return {name: Stored(data, exact.get(name)) for name, data in self.data.items()}

    def items(self) -> list["Stored"]:
        """Return the items of a captured list, each as if it had been captured alone."""
        if not self.has_tree:
            return [Stored(data) for data in self.data]
        items = trees.children(trees.wrapped(self.tree)) or ()
        return [Stored(data, {"tree": tree}) for data, (_, tree) in zip(self.data, items, strict=True)]

    def _get(self, key: str) -> Any:
        return self.exact.get(key) if self.exact else None

    @property
    def has_tree(self) -> bool:
        return self.exact is not None and "tree" in self.exact

    @property
    def has_records(self) -> bool:
        """Whether it holds an instance of a model or a dataclass."""
        return self.has_tree and any(each["$"] == "record" for each in trees.nodes(self.tree))

    @property
    def tree(self) -> Any:
        """The exact form. If none was stored, it is made from the JSON."""
        return self._get("tree") if self.has_tree else Encoder().encode(self.data)

    @property
    def type(self) -> str | None:
        """The digest of the type that validated the value, if one was stored."""
        digest: str | None = self._get("type")
        return digest

    @property
    def lost(self) -> list[str]:
        """Notes for people on what was dropped from the value."""
        return self._get("lost") or []

    @property
    def problem(self) -> str | None:
        """Why the value could not be stored, or None if it was."""
        problem: str | None = self._get("problem")
        return problem

    def shown(self) -> Any:
        """Return the JSON for an approver: each field as the function gets it, with no serializer applied."""
        if self._get("parts"):
            return {name: each.shown() for name, each in self.parts().items()}
        return trees.shown(self.tree) if self.has_tree else self.data

    def for_approver(self) -> "Stored":
        """Return a copy whose JSON is `shown()`."""
        return Stored(self.shown(), self.without_notes().exact)

    def without_notes(self) -> "Stored":
        """Return a copy without `lost`, for another entry, so that each loss is reported only once."""
        return Stored(
            self.data, {key: each for key, each in (self.exact or {}).items() if key != "lost"} or None
        )

    def whole(self) -> Any:
        """Return the JSON with its excluded fields, secrets, raw bytes and infinities put back."""
        if not self.has_tree:
            return self.data
        return trees.overlay(self.data, self.tree, Decoder(keep_digits=True).decode, add_excluded=True)

    def secrets(self) -> set[str]:
        """Return the text of every secret in the value."""
        if self._get("parts"):
            return {secret for each in self.parts().values() for secret in each.secrets()}
        return trees.secrets_in(self.tree) if self.has_tree else set()

    def same(self, other: "Stored") -> bool:
        """Return whether the two values are equal. The answer is the same in every process."""
        if self._get("parts") or other._get("parts"):
            if not isinstance(self.data, dict) or not isinstance(other.data, dict):
                return False
            ours, theirs = self.parts(), other.parts()
            return ours.keys() == theirs.keys() and all(each.same(theirs[key]) for key, each in ours.items())
        if self.has_tree and other.has_tree:
            return trees.text_of(trees.comparable(self.tree)) == trees.text_of(trees.comparable(other.tree))
        forms = [self.data, other.data]
        # Release 0.1.0 wrote a set in any order.
        if any(each["$"] in trees.SETS for each in trees.nodes([self._get("tree"), other._get("tree")])):
            forms = [trees.unordered(each) for each in forms]
        return trees.text_of(_whole_numbers(forms[0])) == trees.text_of(_whole_numbers(forms[1]))

    def rewritten(self, change: Callable[[Any], Any]) -> "Stored":
        """Return a copy with `change`, a function of JSON, applied to both forms but not to secrets."""
        if not self.exact or not self.has_tree:
            return Stored(change(self.data), self.exact)
        return Stored(change(self.data), self.exact | {"tree": trees.rewritten(self.tree, change)})


def _whole_numbers(data: Any) -> Any:
    if isinstance(data, list):
        return [_whole_numbers(each) for each in data]
    if isinstance(data, dict):
        return {key: _whole_numbers(each) for key, each in data.items()}
    return trees.comparable(data)
