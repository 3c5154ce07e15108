"""The base class of an entry's facts, and how facts are written to JSON and read back."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

K = TypeVar("K", bound="Facts")


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Facts:
    """The names and numbers that an entry records. Each subclass becomes a frozen dataclass.

    Fields are stored under their own names, so renaming one changes the stored format. A field with no
    default is always stored. One with a default is stored only when it has another value.

    `kind` is the entry's stored kind; a class without one only holds fields that several kinds share.
    Where one kind has several shapes, `when` lists the facts of which any one marks this shape.
    """

    KIND: ClassVar[str]
    WHEN: ClassVar[tuple[str, ...]]
    _DEFAULTS: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls, kind: str = "", when: tuple[str, ...] = ()) -> None:
        dataclass(frozen=True, kw_only=True)(cls)
        cls.KIND, cls.WHEN = kind, when
        cls._DEFAULTS = {
            each.name: each.default if each.default_factory is MISSING else each.default_factory()
            for each in fields(cls)  # type: ignore[arg-type]
        }

    def extend(self, kind: type[K], **more: Any) -> K:
        """Return facts of a more specific kind, with these fields and `more`."""
        return kind(**vars(self) | more)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value != self._DEFAULTS[name]}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Read stored facts.

        Those that the class does not declare are ignored, as a later release may add some.
        """
        return cls(**{name: value for name, value in stored.items() if name in cls._DEFAULTS})


class Unknown(Facts):
    """An entry of a kind that a later release has added."""


class AboutCall(Facts):
    """An entry that may concern an earlier call."""

    # The number of that call's intent entry, or 0.
    intent: int = 0


class NamesTool(Facts):
    """An entry that may name a tool, or the function of a step or a check."""

    tool: str = ""
