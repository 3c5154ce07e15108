"""The templates' filters, which format values for people."""

import difflib
import json
from datetime import UTC, datetime
from typing import Any

from rich.filesize import decimal

from perdure.client import Request
from perdure.definitions.files import SHA256
from perdure.store.ledger.waivers import RETURNED_FALSE
from perdure.values import fields
from perdure.workers.api.paths import quoted
from perdure.workers.cli.terminal import one_line

_STALE_SECONDS = 3600
_SPANS = ((86400, "day"), (3600, "hour"), (60, "minute"))
# Past this, comparing line by line could take minutes.
_MOST_DIFF_LINES = 2000


def label(name: Any) -> str:
    """Turn a name such as `unit_price` into `Unit price`."""
    words = str(name).replace("_", " ")
    return words[:1].upper() + words[1:]


def is_cents(name: Any, value: Any) -> bool:
    return type(value) is int and (name == "cents" or str(name).endswith("_cents"))


def money(cents: int) -> str:
    """Format cents as `1,234.56`, with no currency sign, since the data does not name the currency."""
    whole, part = divmod(abs(cents), 100)
    return f"{'-' * (cents < 0)}{whole:,}.{part:02}"


def field_label(name: str, value: Any) -> str:
    if is_cents(name, value):
        return label("amount" if name == "cents" else name.removesuffix("_cents"))
    return label(name)


def _main_value(value: Any) -> Any:
    """Return the first of a step's partitions, which is usually what matters. Other values pass through."""
    if value and isinstance(value, dict) and all(isinstance(each, dict) for each in value.values()):
        return next(iter(value.values()))
    return value


def gist(value: Any, width: int = 110) -> str:
    """Summarize a value on one line, for lists. The page where a person decides shows it in full."""
    value = _main_value(value)
    if is_file(value):
        return one_line(value["path"], width)
    if isinstance(value, list):
        return one_line(
            ", ".join(gist(each, width) for each in value[:10]) + ", …" * (len(value) > 10), width
        )
    if not isinstance(value, dict):
        return one_line(value[: 10 * width] if isinstance(value, str) else value, width)
    parts = [
        f"{field_label(name, each)}: {money(each) if is_cents(name, each) else gist(each)}"
        for name, each in list(value.items())[:10]
    ]
    return one_line(" · ".join(parts), width)


def amount(request: Request) -> str:
    """Return the sum that a request is about, if its app names the field. It is never guessed."""
    value = fields.value_at(request.arguments, request.amount) if request.amount else ...
    if value is ... or not request.amount:
        return ""
    return money(value) if is_cents(request.amount.rpartition(".")[2], value) else gist(value, 60)


def is_file(value: Any) -> bool:
    """Whether a value is a `File` and nothing more, so that a link to it hides no field."""
    if not isinstance(value, dict) or not value.keys() <= {"path", "sha256", "size"}:
        return False
    named = isinstance(value.get("path"), str) and isinstance(value.get("size"), int | None)
    return named and bool(SHA256.fullmatch(str(value.get("sha256"))))


def says_more(why: str) -> bool:
    """Whether a failed check's reason says anything but that it failed."""
    return why not in ("", RETURNED_FALSE)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2, default=str)


def _moment(at: datetime | str) -> datetime:
    return (datetime.fromisoformat(at) if isinstance(at, str) else at).astimezone(UTC)


def when(at: datetime | str, form: str = "%d %b %Y, %H:%M UTC") -> str:
    return _moment(at).strftime(form)


def age(at: datetime | str) -> float:
    return (datetime.now(UTC) - _moment(at)).total_seconds()


def stale(observations: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [each for each in observations if age(each["at"]) > _STALE_SECONDS]


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def ago(at: datetime | str) -> str:
    seconds = age(at)
    for length, unit in _SPANS:
        if abs(seconds) >= length:
            span = counted(round(abs(seconds) / length), unit)
            return f"{span} ago" if seconds > 0 else f"in {span}"
    return "just now" if seconds > -1 else "in under a minute"


def differences(was: Any, now: Any) -> list[tuple[str, str]]:
    """Return a diff of two values, as lines marked `+`, `-`, ` `, or `@` for a gap."""
    old, new = ((each if isinstance(each, str) else as_json(each)).split("\n") for each in (was, now))
    if max(len(old), len(new)) > _MOST_DIFF_LINES:
        return [("-", "\n".join(old)), ("+", "\n".join(new))]
    lines = list(difflib.unified_diff(old, new, n=4, lineterm=""))[3:]
    return [(line[0], "…" if line[0] == "@" else line[1:]) for line in lines]


def run_url(run_id: str) -> str:
    return f"/runs/{quoted(run_id)}"


_NAMED = (
    label,
    money,
    field_label,
    gist,
    amount,
    says_more,
    as_json,
    when,
    stale,
    counted,
    ago,
    run_url,
    quoted,
)
FILTERS: dict[str, Any] = {each.__name__: each for each in _NAMED}
FILTERS |= {"size": decimal, "number": "{:,}".format}
