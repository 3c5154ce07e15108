"""A pipeline: its steps, and the rules that hold for all of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from perdure.definitions.constraints import Constraint, by_id
from perdure.definitions.functions import at_least, check_name
from perdure.definitions.planner import Planner
from perdure.definitions.values import Contract
from perdure.errors import DefinitionError
from perdure.messages.plan import Plan

Migration = Callable[[Any], Any]


class Pipeline:
    """Checked as it is constructed. Its name is the Temporal workflow type.

    `policy` labels the business rules in force: deploying a new label voids open decisions.
    `max_turns` and `max_tokens` are budgets for a whole run.
    `migrations` maps a partition to functions that each lift its JSON by one schema version.
    """

    def __init__(
        self,
        name: str,
        *,
        steps: Sequence[Any],
        input: Any = Any,
        output: str | None = None,
        description: str = "",
        constraints: Sequence[str | Constraint] = (),
        version: str | int = "1",
        policy: str | int = "1",
        max_turns: int | None = None,
        max_tokens: int | None = None,
        local_activities: bool = False,
        undo_on_failure: bool = False,
        decisions: Literal["any", "api"] = "any",
        migrations: Mapping[str, Sequence[Migration]] | None = None,
    ) -> None:
        self.name = check_name(name, "a pipeline")
        label = f"Pipeline {name!r}"
        if not isinstance(steps, Sequence) or not steps:
            raise DefinitionError(f"{label} needs steps=[...], with at least one step.")
        if decisions not in ("any", "api"):
            raise DefinitionError(f"{label}: decisions must be 'any' or 'api'.")
        self.description = description
        self.max_turns = max_turns and at_least(max_turns, 1, f"{label}: max_turns")
        self.max_tokens = max_tokens and at_least(max_tokens, 1, f"{label}: max_tokens")
        self.version, self.policy = str(version), str(policy)
        self.migrations = dict(migrations or {})

        planner = Planner(name, Contract(input, f"{label}: its input"))
        root = planner.sequence(steps, planner.top)
        self.code = planner.code
        self.contracts = planner.contracts
        self.constraints = by_id(constraints, self.code, label)
        if output is not None and output not in planner.top.visible:
            raise DefinitionError(
                f"{label}: output={output!r} is not written on every path. "
                f"Use one of: {', '.join(planner.top.visible)}."
            )
        if unknown := self.migrations.keys() - self.contracts.keys():
            raise DefinitionError(f"{label} has migrations for {min(unknown)!r}, which is no partition.")
        self.plan = Plan(
            pipeline=name,
            version=self.version,
            root=root,
            output=output or root.gives,
            partitions=planner.partitions,
            sandboxes=planner.sandboxes,
            local_activities=local_activities,
            undo_on_failure=undo_on_failure,
            api_decisions_only=decisions == "api",
        )

    def schema_version(self, partition: str) -> int:
        return len(self.migrations.get(partition, ())) + 1

    def describe(self) -> dict[str, Any]:
        """All that a client needs to know of the pipeline, as JSON data."""
        return {
            "name": self.name,
            "description": self.description,
            "version": self.version,
            "policy": self.policy,
            "plan": self.plan.pack(),
            "partitions": {
                name: {"version": self.schema_version(name), "schema": contract.schema}
                for name, contract in self.contracts.items()
            },
        }

    def __repr__(self) -> str:
        return f"<pipeline {self.name}>"
