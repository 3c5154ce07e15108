"""`--file FIELD=PATH`: uploads a file, and puts it in a run's input."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from perdure.errors import InvalidInput

if TYPE_CHECKING:
    from perdure.client import Client


async def with_files(client: Client, value: Any, options: list[str]) -> Any:
    """Return the input with the files in it.

    A field may be nested, as in `order.scan`. `scans[]` adds to a list, and `.` is the whole input.
    """
    for option in options:
        field, _, path = option.partition("=")
        if not (field and path):
            raise InvalidInput(f"--file takes FIELD=PATH, as in scan=invoice.pdf, not {option[:100]!r}.")
        names = [name for name in field.removesuffix("[]").split(".") if name]
        value = _placed(value, names, (await client.upload(path)).model_dump(), field)
    return value


def _placed(value: Any, names: list[str], file: dict[str, Any], field: str) -> Any:
    if names and isinstance(value, dict | None):
        return (value or {}) | {names[0]: _placed((value or {}).get(names[0]), names[1:], file, field)}
    if not names and field.endswith("[]") and isinstance(value, list | None):
        return [*(value or ()), file]
    if value is None:
        return file
    raise InvalidInput(
        f"The input has another value where --file puts {field}. For a list, write FIELD[]=PATH."
    )
