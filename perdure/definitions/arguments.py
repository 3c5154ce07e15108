"""A tool's parameters as one type, which a model's arguments must fit."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from perdure.definitions.functions import Function
from perdure.values import Contract


def arguments_contract(function: Function) -> Contract:
    """Return the contract of a pydantic model that has one field for each of the function's parameters."""
    # Aliases, because a parameter may bear a name that BaseModel reserves, such as `json` or `schema`.
    fields: dict[str, Any] = {
        f"p{index}": (Annotated[annotation, Field(alias=name)], function.defaults.get(name, ...))
        for index, (name, annotation) in enumerate(function.types.items())
    }
    for name, annotation in function.types.items():
        Contract(annotation, f"{function.owner}: its parameter {name!r}")
    reserved = {*function.bound, *function.injected}

    def nothing_reserved(given: Any) -> Any:
        if isinstance(given, dict) and (taken := reserved & given.keys()):
            raise ValueError(f"{min(taken)} can't be set")
        return given

    # Through **kwargs, a model could otherwise override the `Call` or what a partial has bound.
    guards: dict[str, Any] = {}
    if function.takes_any and reserved:
        guards["nothing_reserved"] = model_validator(mode="before")(staticmethod(nothing_reserved))
    config = ConfigDict(extra="allow" if function.takes_any else "forbid")
    model = create_model("arguments", __config__=config, __validators__=guards, **fields)
    contract = Contract(model, function.owner)
    contract.schema.pop("title")
    return contract


def by_name(arguments: BaseModel) -> dict[str, Any]:
    """Turn a value of an `arguments_contract` into keyword arguments for the function."""
    fields = type(arguments).model_fields
    named = {str(field.alias): getattr(arguments, name) for name, field in fields.items()}
    return named | (arguments.model_extra or {})
