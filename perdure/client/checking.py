"""Checks a caller's values and page sizes, before anything is recorded."""

from typing import Any

from perdure.definitions import Pipeline
from perdure.errors import InvalidInput
from perdure.messages.depth import check_depth
from perdure.messages.positions import split_path
from perdure.store import payloads
from perdure.store.ledger.entries import Entry
from perdure.values import Misfit, Stored, capture
from perdure.values.json_schemas import portable
from perdure.values.masking import masked, masked_path
from perdure.values.problems import wrong_shape
from perdure.values.tree import MASK

MAX_PAGE = 1000
# The JSON Schema keywords whose failure is taken as final. Others are left to the worker, where the app's own
# validators may still accept the value.
_CERTAIN_FAULTS = ("required", "type", "enum", "const", "additionalProperties")


def check_page(limit: int, start: int | None = None, most: int = MAX_PAGE) -> int:
    """Return `limit`, or raise `InvalidInput` if it or the page's `start` is out of range."""
    if not 1 <= limit <= most:
        raise InvalidInput(f"A page holds 1 to {most} items, not {limit}.")
    if not 0 <= (start or 0) < 2**63:
        raise InvalidInput(f"{start} is no item's number.")
    return limit


def stored(value: Any, what: str, schema: dict[str, Any] | None = None) -> Stored:
    """Convert a caller's value to its stored form, and mask the secrets that `schema` declares.

    `what` names the value in the `InvalidInput` that is raised if it can't be stored.
    """
    if isinstance(value, dict | list):
        check_depth(value, what)
    captured = capture(value)
    if captured.problem:
        raise InvalidInput(f"{what} can't be stored: {captured.problem}.")
    return masked(payloads.checked(captured, what), schema or {})


def json_data(value: Any, what: str) -> Any:
    """Convert a caller's value to plain JSON data for a resident's queue, refusing any secret in it."""
    given = stored(value, what)
    if given.secrets():
        raise InvalidInput(
            f"{what} has a secret, {masked_path(given.data)}, which a resident's model would see."
        )
    return given.data


def partition_schema(described: dict[str, Any] | None, partition: str) -> dict[str, Any]:
    """Return a partition's JSON Schema from its pipeline's description, or {} if it is unknown."""
    return dict((described or {}).get("partitions", {}).get(split_path(partition)[0], {}).get("schema", {}))


def result_schema(described: dict[str, Any] | None, call: Entry) -> dict[str, Any]:
    """Return the JSON Schema of the result of the call that an intent or a request is about, or {}."""
    of_step = (described or {}).get("results", {}).get(split_path(call.step or "")[0], {})
    return dict(of_step.get(call.subject, {}))


def check_contract(pipeline: Pipeline, partition: str, value: Stored, what: str) -> None:
    """Raise `InvalidInput` unless the value fits the partition's Python type."""
    try:
        pipeline.contracts[partition].admit(value)
    except Misfit as error:
        raise InvalidInput(f"{what}: {error}.") from None


def check_json_schema(schema: dict[str, Any], value: Stored, what: str, strict: bool = False) -> None:
    """Raise `InvalidInput` if the value does not fit the schema. Without `strict`, only certain faults count.

    An instance of a model is left to the worker, since its JSON need not be what its type takes as input.
    """
    from jsonschema import Draft202012Validator

    if value.has_records:
        return
    errors = [
        error
        for error in Draft202012Validator(portable(schema)).iter_errors(value.data)
        if (strict or error.validator in _CERTAIN_FAULTS) and error.instance != MASK
    ]
    lines = [f"{'.'.join(map(str, e.path))}: {e.message[-200:]}".removeprefix(": ") for e in errors[:10]]
    if lines:
        raise wrong_shape(what, "; ".join(lines), schema)
