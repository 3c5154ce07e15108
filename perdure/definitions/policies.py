"""The rules of an approval: who decides, how many must agree, what they may change, and who is reminded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from perdure.definitions.options import Duration, at_least, flag, names, of_type, seconds, text
from perdure.errors import DefinitionError
from perdure.values import fields
from perdure.values.masking import Schema, has_secrets


class Escalate:
    """Hands a request that is still open `after` some time to more people.

    Those who have one of `roles` are told, and may then decide it too. Votes so far still count.
    """

    def __init__(self, *, after: Duration, roles: Sequence[str]) -> None:
        self.after = seconds(after, "Escalate: after") or 0.0
        self.roles = names(roles, "Escalate: roles")
        if not self.after or not self.roles:
            raise DefinitionError("Escalate needs a time in after=, and at least one role in roles=.")


@dataclass(frozen=True)
class ApprovalPolicy:
    """The checked options of an `Approval`, a tool or a step. The docstring of `Approval` explains them."""

    roles: list[str] = field(default_factory=list)
    expires: float | None = None
    quorum: int = 1
    exclude_starter: bool = False
    editable: list[str] = field(default_factory=list)
    remind: float | None = None
    escalate: Escalate | None = None
    amount: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any], label: str) -> Self:
        """Check the options that belong to a policy, and ignore the others."""
        policy = cls(
            names(options.get("roles", ()), f"{label}: roles"),
            seconds(options.get("expires"), f"{label}: expires"),
            at_least(options.get("quorum", 1), 1, f"{label}: quorum"),
            flag(options.get("exclude_starter", False), f"{label}: exclude_starter"),
            names(options.get("editable", ()), f"{label}: editable"),
            seconds(options.get("remind"), f"{label}: remind"),
            of_type(options.get("escalate"), Escalate | None, f"{label}: escalate", "an Escalate"),
            text(options.get("amount"), f"{label}: amount"),
        )
        for name, after in (
            ("remind", policy.remind),
            ("escalate", policy.escalate and policy.escalate.after),
        ):
            if after and policy.expires and after > policy.expires:
                raise DefinitionError(f"{label}: the request expires before {name}= is due.")
        return policy

    @property
    def given(self) -> list[str]:
        """The names of the options that do not have their default."""
        return [name for name, default in vars(ApprovalPolicy()).items() if getattr(self, name) != default]

    def check_fields(self, schemas: Mapping[str, Schema], label: str) -> None:
        """Refuse an `editable` or `amount` that names no field. `schemas` has each argument's, by name."""
        for name in self.editable:
            if any(map(has_secrets, _meanings(name, schemas, f"{label}: editable"))):
                raise DefinitionError(f"{label}: {name!r} holds a secret, which no approver sees or edits.")
        if self.amount is not None:
            _meanings(self.amount, schemas, f"{label}: amount")


def schema_of(path: str, schemas: Mapping[str, Schema]) -> Schema | None:
    """Return the schema of a field, given each argument's by name. None if there is no such field."""
    argument, _, rest = path.partition(".")
    return fields.schema_at(schemas[argument], rest) if argument in schemas else None


def _meanings(name: str, schemas: Mapping[str, Schema], what: str) -> list[Schema]:
    """Return the schema of each field that a name can mean. Only untyped values leave more than one."""
    paths = fields.candidates(name, schemas, lambda path: schema_of(path, schemas) is not None)
    if not paths or not name:
        raise DefinitionError(f"{what} names {name!r}, which is no field of: {', '.join(schemas)}.")
    if len(typed := [path for path in paths if schema_of(path, schemas)]) > 1:
        raise DefinitionError(
            f"{what} names {name!r}, which could be {' or '.join(typed)}. Write one of those."
        )
    return [schema_of(path, schemas) or {} for path in paths]
