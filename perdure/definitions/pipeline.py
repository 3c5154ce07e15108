"""A pipeline: its steps, and the rules that hold for all of them."""

import contextlib
import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol

from typing_extensions import TypeForm, TypeVar

from perdure.definitions.actions import Action, Step
from perdure.definitions.agents import Agent
from perdure.definitions.commands import Command
from perdure.definitions.constraints import Constraint, by_id
from perdure.definitions.models import APIS
from perdure.definitions.options import Duration, at_least, by_text, check_name, flag, of_type, seconds, text
from perdure.definitions.planner import Planner
from perdure.definitions.prices import Dollars, dollars, published
from perdure.definitions.schedules import Schedule, pipeline_schedules
from perdure.definitions.shapes import bare, fits, type_name
from perdure.errors import DefinitionError
from perdure.messages.models import TokenCounts
from perdure.messages.plan import Plan
from perdure.values import Contract, Misfit, Stored, capture

Migration = Callable[[Any], Any]

# Covariant, so that mypy takes a list of pipelines with different inputs for a list of pipelines.
InputT = TypeVar("InputT", covariant=True, default=Any)
ResultT = TypeVar("ResultT", covariant=True, default=Any)
AcceptedT = TypeVar("AcceptedT")


class PipelineAccepting(Protocol[AcceptedT, ResultT]):
    """A `Pipeline` whose input type is exactly `AcceptedT`. Only type checkers use it.

    With `Pipeline[T]` and `input: T` in one signature, they would widen `T` until any input fitted.
    """

    # A list is invariant, which keeps `AcceptedT` exact.
    def _types(self) -> tuple[list[AcceptedT], ResultT]: ...


class Pipeline(Generic[InputT, ResultT]):
    """A named list of steps. Each execution of it is a run, and its name is the Temporal workflow type.

    It is checked as it is constructed: a read that nothing writes earlier, types that disagree, or a name
    that is used twice raises `DefinitionError`.

    - `steps`: agents, functions decorated with `@step` or `@check`, and steps such as `Approval` and
      `Each`. They run in order, and each writes the partition that has its name.
    - `input`: the type of a run's input. By default, any JSON.
    - `output`: the partition that is the run's result. By default, the last one written.
    - `result_type`: that partition's type, for type checkers, which then know what `run.result()` returns.
      It is checked against the step that writes the partition, and changes nothing in a run.
    - `description`: text that every agent is shown.
    - `constraints`: rules that stay in the agents' prompts, as text or as `Constraint`s.
    - `version`: a label that is recorded with each write.
    - `policy`: a label for the business rules in force. Deploying a new one voids open decisions.
    - `max_turns`, `max_tokens`: budgets for a whole run.
    - `max_cost`: the dollars that a run's model calls may cost. A run that reaches it waits to be given more.
    - `local_activities`: makes short calls faster, but they can't heartbeat or be seen one by one in
      Temporal's UI.
    - `undo_on_failure`: runs the undo hooks if the run fails or is rejected.
    - `decisions`: with `"api"`, only decisions that come through the HTTP API are accepted.
    - `migrations`: for each partition, functions that each convert its stored JSON to the next version of
      its type.
    - `schedules`: maps names to cron lines, such as `"0 6 * * MON"`, to intervals, or to `Schedule`s. Each
      tick starts one run.
    - `timezone`: the zone of the cron lines, such as `"Europe/Paris"`.
    - `keep`: how long a run is kept once it has ended. By default, as long as its tenant keeps runs.
    """

    def __init__(
        self,
        name: str,
        *,
        steps: Sequence[Any],
        input: TypeForm[InputT] = Any,
        output: str | None = None,
        result_type: TypeForm[ResultT] = Any,
        description: str = "",
        constraints: Sequence[str | Constraint] = (),
        version: str | int = "1",
        policy: str | int = "1",
        max_turns: int | None = None,
        max_tokens: int | None = None,
        max_cost: Dollars | None = None,
        local_activities: bool = False,
        undo_on_failure: bool = False,
        decisions: Literal["any", "api"] = "any",
        migrations: Mapping[str, Sequence[Migration]] | None = None,
        schedules: Mapping[str, str | Duration | Schedule] | None = None,
        timezone: str = "UTC",
        keep: Duration | None = None,
    ) -> None:
        self.name = check_name(name, "a pipeline")
        label = f"Pipeline {name!r}"
        if not isinstance(steps, Sequence) or isinstance(steps, str) or not steps:
            raise DefinitionError(f"{label} needs steps=[...], with at least one step.")
        if decisions not in ("any", "api"):
            raise DefinitionError(f"{label}: decisions must be 'any' or 'api'.")
        self.description = text(description, f"{label}: description") or ""
        self.max_turns = None if max_turns in (None, 0) else at_least(max_turns, 1, f"{label}: max_turns")
        self.max_tokens = None if max_tokens in (None, 0) else at_least(max_tokens, 1, f"{label}: max_tokens")
        self.max_cost = None if max_cost is None else dollars(max_cost, f"{label}: max_cost")
        self.version, self.policy = _label(version, f"{label}: version"), _label(policy, f"{label}: policy")
        self.migrations = by_text(migrations, Sequence, f"{label}: migrations", "lists of functions")
        if not all(callable(each) for listed in self.migrations.values() for each in listed):
            raise DefinitionError(f"{label}: migrations takes a dict of names to lists of functions.")
        of_type(output, str | None, f"{label}: output", "a partition's name")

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
            local_activities=flag(local_activities, f"{label}: local_activities"),
            undo_on_failure=flag(undo_on_failure, f"{label}: undo_on_failure"),
            api_decisions_only=decisions == "api",
        )
        self.schedules = pipeline_schedules(schedules, timezone, self.contracts["input"], label)
        self.keep = seconds(keep, f"{label}: keep")
        self._check_result_type(result_type, label)
        if self.max_cost is not None:
            self._check_prices(label)

    def _check_prices(self, label: str) -> None:
        """Refuse a cap over a model with no known price. One named by the environment is checked later."""
        for step in self.code.values():
            for model in step.models if isinstance(step, Agent | Command) else ():
                if (
                    model.name
                    and not model.price
                    and not any(
                        published(model.name, api, model.base_url, TokenCounts()) is not None
                        for api in ([model.api] if model.api else APIS)
                    )
                ):
                    raise DefinitionError(
                        f"{label} has a max_cost, but the price of the model {model.name!r} is not known. "
                        "Give it Model(price=Price(input=..., output=...))."
                    )

    if TYPE_CHECKING:
        # This makes it a `PipelineAccepting`.
        def _types(self) -> tuple[list[InputT], ResultT]: ...

    def _check_result_type(self, declared: Any, label: str) -> None:
        """Refuse a `result_type` that would promise type checkers something that the plan does not."""
        if declared is Any or declared is object:
            return
        output = self.plan.output
        written = self.contracts[output].type if output else type(None)
        declared = type(None) if declared is None else declared
        # `fits` lets `Any` pass for every type, but `result()` does not convert the value.
        if bare(written) is Any or not fits(written, declared):
            source = f"{output!r}, which is written as {type_name(written)}" if output else "always None"
            raise DefinitionError(
                f"{label}: result_type is {type_name(declared)}, but its result is {source}. "
                "Make the two types agree."
            )

    def schema_version(self, partition: str) -> int:
        """Return the current version of a partition's type: 1, plus 1 for each of its migrations."""
        return len(self.migrations.get(partition, ())) + 1

    def migrated(self, partition: str, stored: Stored, version: int) -> Stored:
        """Convert a value that was written in schema `version` to the current one. Raises `Misfit`."""
        pending = list(enumerate(self.migrations.get(partition, ()), 1))[version - 1 :]
        if not pending:
            return stored
        value = copy.deepcopy(stored.whole())
        for number, migration in pending:
            try:
                value = migration(value)
            except (Exception, SystemExit) as error:
                raise Misfit(f"Migration {number} of {partition!r} raised {type(error).__name__}.") from error
        lifted, contract = capture(value), self.contracts[partition]
        if lifted.exact or not contract.declared.is_plain:
            # A value that does not fit is returned as it is, and refused later by whoever reads it.
            with contextlib.suppress(Misfit):
                return contract.store(contract.restore(Stored(lifted.whole())))
        return lifted

    def result_of(self, step: str, tool: str) -> Contract | None:
        """Return the result contract of a step or an agent's tool. None for other calls, such as an undo."""
        code = self.code.get(step)
        action = code.tools.get(tool) if isinstance(code, Agent) else code
        return action.result if isinstance(action, Action) and action.name == tool else None

    def describe(self) -> dict[str, Any]:
        """Return all that a client with no app code needs to know of the pipeline, as JSON data."""
        actions = self._actions()
        return {
            "name": self.name,
            "description": self.description,
            "version": self.version,
            "policy": self.policy,
            "max_cost": None if self.max_cost is None else f"{self.max_cost:f}",
            "schedules": {name: str(each.rule) for name, each in self.schedules.items()},
            "plan": self.plan.pack(),
            "results": {
                step: {each.name: each.result.schema for each in listed} for step, listed in actions.items()
            },
            "without_undo": {
                step: [each.name for each in listed if each.changes_world and not each.undo]
                for step, listed in actions.items()
            },
            # Any other tool of these agents has no undo.
            "only_undo": {
                name: [each.name for each in code.tools.values() if each.undo]
                for name, code in self.code.items()
                if isinstance(code, Agent) and code.has_unknown_tools
            },
            "partitions": {
                name: {"version": self.schema_version(name), "schema": contract.schema}
                for name, contract in self.contracts.items()
            },
        }

    def _actions(self) -> dict[str, list[Action]]:
        """Return each step's function, or each agent's tools, by the step's name."""
        return {
            name: [code] if isinstance(code, Step) else list(code.tools.values())
            for name, code in self.code.items()
            if isinstance(code, Step | Agent)
        }

    def __repr__(self) -> str:
        return f"<pipeline {self.name}>"


def _label(given: Any, what: str) -> str:
    """Return a version or policy label as text. A collection is refused: its text can differ by process."""
    if callable(given) or isinstance(given, Mapping | list | set):
        raise DefinitionError(f"{what} takes a label such as '2', not {given!r:.200}.")
    return str(given)
