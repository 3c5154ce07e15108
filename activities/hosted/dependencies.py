"""Records what tools change in a hosted agent's dependencies, since a replay does not call those tools."""

import dataclasses
from functools import cache
from typing import Any, get_type_hints

from pydantic import BaseModel

from perdure.activities.usercode.services import UNTYPED
from perdure.errors import DefinitionError
from perdure.store.ledger.entries import Entry
from perdure.values import Contract, Misfit, Stored, peek


class Dependencies:
    """The object that the loop's tools are given. `twin` is a second one from the same function.

    What the two have in common, such as a client or a cache, belongs to no one run and is not recorded.
    """

    def __init__(self, value: Any, twin: Any) -> None:
        self.value = value
        self._kind: type = type(value)
        theirs = _fields(twin)
        self._shared = {
            name for name, each in _fields(value).items() if _can_change(each) and theirs.get(name) is each
        }
        self._is_own = value is not twin
        self._known = self._now()
        # For each field, the entry that it was last set from.
        self._set_at: dict[str, int] = {}

    def changes(self) -> Stored | None:
        """Return the fields that have changed since the last call of this, if any have."""
        before, self._known = self._known, self._now()
        changed = {
            name: now for name, now in self._known.items() if not (name in before and before[name].same(now))
        }
        return Stored.joined(changed) if changed else None

    def apply(self, entry: Entry) -> None:
        """Set the fields that an entry records. Parallel calls may be replayed in any order."""
        for name, stored in entry.value.parts().items():
            if self._is_own and entry.seq > self._set_at.get(name, 0):
                value = self._restored(name, stored)
                if isinstance(self.value, dict):
                    self.value[name] = value
                else:
                    object.__setattr__(self.value, name, value)
                self._set_at[name], self._known[name] = entry.seq, peek(value)

    def _restored(self, name: str, stored: Stored) -> Any:
        try:
            return _contract(self._kind, name).restore(stored)
        except (DefinitionError, Misfit, NameError):
            # Nothing made the tool keep to the field's annotation.
            return UNTYPED.restore(stored)

    def _now(self) -> dict[str, Stored]:
        own = _fields(self.value).items() if self._is_own else ()
        stored = {name: peek(each) for name, each in own if name not in self._shared}
        return {name: each for name, each in stored.items() if not each.problem}


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {name: each for name, each in value.items() if isinstance(name, str)}
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return dict(getattr(value, "__dict__", {}))


def _can_change(value: Any) -> bool:
    return isinstance(value, list | dict | set | BaseModel) or dataclasses.is_dataclass(value)


@cache
def _contract(kind: type, name: str) -> Contract:
    return Contract(get_type_hints(kind).get(name, Any), name)
