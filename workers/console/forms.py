"""Makes a form's inputs from a JSON Schema, and reads what was typed into them back as a value."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from perdure.errors import InvalidInput
from perdure.values import fields
from perdure.values.masking import Schema, alternatives
from perdure.workers.cli.terminal import printable
from perdure.workers.console.formats import as_json, label
from perdure.workers.strict_json import parse_json

Widget = Literal["text", "lines", "whole", "number", "decimal", "choice", "secret", "json"]

# Past these, an object is typed as JSON.
_DEEPEST, _MOST_FIELDS = 3, 30
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_EXAMPLES = {"date": "2026-12-31", "date-time": "2026-12-31T09:30:00Z", "time": "09:30:00"}


@dataclass(frozen=True)
class Input:
    """One input of a form. It stands for the field at `path`, which is "" for a whole value."""

    name: str
    path: str
    label: str
    widget: Widget
    initial: str
    hint: str
    # What an empty input stands for: null, or that the field is left out.
    nullable: bool
    required: bool
    # For a choice, each option's JSON and the words for it.
    options: dict[str, str] = field(default_factory=dict)

    def is_changed(self, form: dict[str, str]) -> bool:
        # A page spells hidden characters out, and a browser changes line endings. Neither is an edit.
        return form.get(self.name, self.initial) not in (
            self.initial,
            printable(self.initial.replace("\r\n", "\n")),
        )

    def read(self, form: dict[str, str]) -> Any:
        """Return the value that was typed, or `...` if an optional field was left empty."""
        text = form.get(self.name, "")
        if not text.strip():
            if not self.required:
                return ...
            if self.nullable:
                return None
            if self.widget not in ("text", "lines") or not self.initial:
                raise InvalidInput(f"Fill in “{self.label}”.")
        if self.widget in ("text", "lines", "secret"):
            return text
        if self.widget in ("whole", "number", "decimal"):
            if not _NUMBER.fullmatch(text := text.strip()) or (
                self.widget == "whole" and not text.lstrip("-").isdigit()
            ):
                wanted = (
                    "a whole number, such as 1250" if self.widget == "whole" else "a number, such as 1250.50"
                )
                raise InvalidInput(f"“{self.label}” takes {wanted}, with no separators or signs of currency.")
            if self.widget == "decimal":
                return text
        return parse_json(text.encode(), f"“{self.label}”")


def inputs(
    name: str,
    path: str,
    title: str,
    schema: Schema,
    value: Any = ...,
    *,
    required: bool = True,
    depth: int = 0,
) -> list[Input]:
    """Return the inputs for a value: one, or one for each field of an object. `value` is what it is now."""
    options = [
        each for each in alternatives(schema, schema) if not {"type", "enum", "const"}.isdisjoint(each)
    ]
    nullable = any(each.get("type") == "null" for each in options)
    options = [each for each in options if each.get("type") != "null"]
    only = options[0] if len(options) == 1 else {}
    names = list(value) if isinstance(value, dict) else list(only.get("properties", ()))
    expands = isinstance(value, dict) or (value is ... and required and not nullable)
    if (
        expands
        and only.get("properties")
        and depth < _DEEPEST
        and 0 < len(names) <= _MOST_FIELDS
        and "." not in "".join(names)
    ):
        return [
            each
            for key in names
            for each in inputs(
                f"{name}.{key}",
                f"{path}.{key}".removeprefix("."),
                f"{title}: {label(key)}" if depth else label(key),
                fields.schema_at(schema, key) or {},
                ... if value is ... else value[key],
                required=value is not ... or key in only.get("required", ()),
                depth=depth + 1,
            )
        ]
    widget, choices = _widget(options, value)
    hint = schema.get("description", "") if widget != "json" or "properties" not in schema else ""
    if example := _EXAMPLES.get(only.get("format", "")):
        hint = f"{hint} Such as {example}.".strip()
    return [Input(name, path, title, widget, _text(widget, value), hint, nullable, required, choices)]


def _widget(options: list[Schema], value: Any) -> tuple[Widget, dict[str, str]]:
    """Choose by the type. Where none is declared, choose by what the value is now."""
    types = {str(each.get("type")) for each in options}
    if options and all("enum" in each or "const" in each for each in options):
        listed = [option for each in options for option in each.get("enum", [each.get("const")])]
        return "choice", {json.dumps(each): str(each) for each in listed}
    if types == {"boolean"} or (not types and isinstance(value, bool)):
        return "choice", {"true": "Yes", "false": "No"}
    if types == {"string"} or (not types and isinstance(value, str)):
        if any(each.get("format") == "password" for each in options):
            return "secret", {}
        return "lines" if isinstance(value, str) and (len(value) > 80 or "\n" in value) else "text", {}
    if types == {"number", "string"}:
        # This is how pydantic describes a Decimal. As text, it keeps every digit.
        return "decimal" if value is ... or value is None or _NUMBER.fullmatch(str(value)) else "json", {}
    if types == {"integer"}:
        return "whole", {}
    return "number" if types == {"number"} or (not types and isinstance(value, int | float)) else "json", {}


def _text(widget: Widget, value: Any) -> str:
    if value is ... or value is None:
        return ""
    if widget == "choice":
        return json.dumps(value)
    return value if isinstance(value, str) and widget != "json" else as_json(value)


def value_of(form: dict[str, str], shown: list[Input]) -> Any:
    """Return the whole value that a form's inputs make up."""
    if [each.path for each in shown] == [""]:
        return shown[0].read(form)
    whole: dict[str, Any] = {}
    for each in shown:
        *outer, last = each.path.split(".")
        inner = whole
        for key in outer:
            inner = inner.setdefault(key, {})
        if (value := each.read(form)) is not ...:
            inner[last] = value
    return whole


def edits_of(form: dict[str, str], shown: list[Input]) -> dict[str, Any]:
    """Return the new value of each input that was changed, by its field's path."""
    return {each.path: each.read(form) for each in shown if each.is_changed(form)}
