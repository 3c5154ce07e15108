"""The arguments of a tool that is known only by its JSON Schema."""

from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from pydantic import BaseModel, ConfigDict, model_validator
from referencing import Registry
from referencing.exceptions import Unresolvable

from perdure.logs import logger
from perdure.values import Contract


def schema_contract(schema: dict[str, Any], owner: str) -> Contract:
    """The type of a tool's arguments, which validates them against a JSON Schema."""
    kind = validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError:
        logger.warning("%s has a malformed schema, so its arguments are left to the tool.", owner)
        schema = {}
    # With an empty registry, no reference in the schema makes this worker fetch anything.
    validator = kind(schema, registry=Registry())

    class Arguments(BaseModel):
        model_config = ConfigDict(extra="allow")

        @model_validator(mode="before")
        @classmethod
        def fit(cls, given: Any) -> Any:
            try:
                problem = best_match(validator.iter_errors(given)) if schema else None
            except Unresolvable:
                logger.info("%s has a schema with a broken reference, so the tool checks the call.", owner)
                return given
            if problem:
                raise ValueError(f"{problem.json_path}: {problem.message[:500]}")
            return given

    return Contract(Arguments, owner)
