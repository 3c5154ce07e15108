"""Works out, once for each record class, what the stored forms of all its instances share."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, RootModel

from perdure.values import records
from perdure.values.declared import declared_by, label


class Layout:
    """How a model or dataclass is stored: its label, its bases, and its fields' aliases and exclusions."""

    def __init__(self, kind: type) -> None:
        self.declared = declared_by(kind)
        self.label = label(kind)
        self.is_root = issubclass(kind, RootModel)
        self.bases = [
            label(base) for base in kind.__mro__[1:] if base is not BaseModel and records.is_record(base)
        ]
        fields = self.declared.fields_of(kind)
        # The fields that have another name in JSON.
        aliases = {name: each.get("serialization_alias") for name, each in fields.items()}
        self.keys: dict[str, str] = {name: alias for name, alias in aliases.items() if alias}
        # The fields with a serializer of their own. Even their defaults must be stored, to show an approver.
        inner = {name: each.get("schema", {}).get("schema", {}) for name, each in fields.items()}
        self.serialised = {name for name, schema in inner.items() if "serialization" in schema}
        self._exclusions: dict[str, Callable[[Any], bool]] = {
            name: _always if each.get("serialization_exclude") else each["serialization_exclude_if"]
            for name, each in fields.items()
            if each.get("serialization_exclude") or each.get("serialization_exclude_if")
        }

    def excluded(self, held: dict[str, Any]) -> list[str]:
        """Return the fields that are left out of the JSON of an instance whose values are `held`."""
        return [name for name, applies in self._exclusions.items() if applies(held.get(name))]


def _always(value: Any) -> bool:
    return True


@records.per_class
def layout_of(kind: type) -> Layout:
    return Layout(kind)
