"""Refuses a value that can't fit its contract, before anything is recorded."""

from typing import Any

from pydantic import ValidationError

from perdure.definitions import Pipeline
from perdure.definitions.values import as_json, problems
from perdure.errors import InvalidInput
from perdure.messages.depth import check_depth
from perdure.store import payloads

MAX_PAGE = 1000
# A worker has the last word, with the app's own validators. These are the faults that none can mend.
_CERTAIN = ("required", "type", "enum", "const", "additionalProperties")


def check_page(limit: int, start: int | None = None, most: int = MAX_PAGE) -> int:
    if not 1 <= limit <= most:
        raise InvalidInput(f"A page holds 1 to {most} items, not {limit}.")
    if not 0 <= (start or 0) < 2**63:
        raise InvalidInput(f"{start} is no item's number.")
    return limit


def json_data(value: Any, what: str) -> Any:
    if isinstance(value, dict | list):
        check_depth(value, what)
    return payloads.checked(as_json(value), what)


def by_code(pipeline: Pipeline, partition: str, value: Any, what: str) -> None:
    try:
        pipeline.contracts[partition].load(value)
    except ValidationError as error:
        raise InvalidInput(f"{what}: {problems(error)}.") from None


def by_schema(
    description: dict[str, Any], partition: str, value: Any, what: str, strict: bool = False
) -> None:
    from jsonschema import Draft202012Validator

    schema = description["partitions"].get(partition, {}).get("schema", {})
    errors = [e for e in Draft202012Validator(schema).iter_errors(value) if strict or e.validator in _CERTAIN]
    lines = [f"{'.'.join(map(str, e.path))}: {e.message[-200:]}".removeprefix(": ") for e in errors[:10]]
    if lines:
        raise InvalidInput(f"{what}: {'; '.join(lines)}.")
