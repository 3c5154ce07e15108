"""Tools, steps and checks: the functions that users decorate."""

from collections.abc import Callable, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    ParamSpec,
    Self,
    TypeVar,
    Unpack,
    overload,
)

from perdure.definitions import shapes
from perdure.definitions.decorated import DEFAULT_TIMEOUT, Action, Decorated, FunctionT, Options, Target
from perdure.definitions.functions import Function
from perdure.definitions.injected import Call, Later
from perdure.definitions.methods import defining
from perdure.definitions.options import Duration, seconds
from perdure.definitions.planner import Place, Planner
from perdure.definitions.policies import ApprovalPolicy
from perdure.errors import DefinitionError
from perdure.messages.plan import Effect, Node
from perdure.values import Contract, fields
from perdure.values.json_schemas import portable

__all__ = ["DEFAULT_TIMEOUT", "Action", "Check", "Step", "Target", "Tool", "check", "step", "tool"]

P = ParamSpec("P")
R = TypeVar("R")
Instance = TypeVar("Instance")


class Tool(Action[FunctionT]):
    """A function that an agent's model may call. `@tool` makes one."""

    def __init__(self, target: Target, effect: Effect | None, options: Options) -> None:
        super().__init__(target, effect, options, "tool")
        self.schema: dict[str, Any] = {
            "type": "function",
            "function": {
                "name": self.name,
                "description": self.description,
                "parameters": portable(self.arguments.schema),
            },
        }
        # The arguments of an MCP server's tool are not known until it is listed.
        if not self.function.takes_any:
            self.policy.check_fields(self.argument_schemas, self.label)

    @property
    def argument_schemas(self) -> dict[str, dict[str, Any]]:
        """The JSON Schema of each declared argument, by name."""
        whole = self.schema["function"]["parameters"]
        return {name: fields.schema_at(whole, name) or {} for name in whole.get("properties", ())}

    def _result_contract(self, returns: Any) -> Contract:
        """Fall back to `Any`. The result goes to the model as it is, so its type needs no schema."""
        try:
            return super()._result_contract(returns)
        except DefinitionError:
            return super()._result_contract(Any)

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        raise planner.error(f"{self.label} is listed as a step. Give it to an Agent, or use @step.")

    if TYPE_CHECKING:
        # Tells type checkers what `Method.__get__` does at run time. The four cases are a class method,
        # a method read from its class, a method read from an instance, and a function with no `self`.
        @overload
        def __get__(
            self: "Tool[Callable[Concatenate[type[Instance], P], R]]",
            instance: object,
            owner: type[Instance],
            /,
        ) -> "Tool[Callable[P, R]]": ...
        @overload
        def __get__(self, instance: None, owner: type, /) -> Self: ...
        @overload
        def __get__(
            self: "Tool[Callable[Concatenate[Instance, P], R]]", instance: Instance, owner: type, /
        ) -> "Tool[Callable[P, R]]": ...
        @overload
        def __get__(self, instance: object, owner: type, /) -> Self: ...
        def __get__(self, instance: Any, owner: Any, /) -> Any: ...


class Step(Action[FunctionT]):
    """A function that is a step of a pipeline. `@step` makes one."""

    def __init__(self, target: Target, effect: Effect | None, options: Options) -> None:
        super().__init__(target, effect, options, "step")

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        check_callback(self, planner)
        node = planner.add_step("step", self, place, guarded=True, effect=self.effect)
        node.has_predicate = isinstance(self.approval, Function)
        node.reads = planner.read_parameters(self.label, self.function, place)
        self.policy.check_fields(planner.schemas(node.reads), self.label)
        return planner.write_result(node, self.result, place)

    if TYPE_CHECKING:
        # As in `Tool`. Python's typing can't say "this class with another argument" in a base class.
        @overload
        def __get__(
            self: "Step[Callable[Concatenate[type[Instance], P], R]]",
            instance: object,
            owner: type[Instance],
            /,
        ) -> "Step[Callable[P, R]]": ...
        @overload
        def __get__(self, instance: None, owner: type, /) -> Self: ...
        @overload
        def __get__(
            self: "Step[Callable[Concatenate[Instance, P], R]]", instance: Instance, owner: type, /
        ) -> "Step[Callable[P, R]]": ...
        @overload
        def __get__(self, instance: object, owner: type, /) -> Self: ...
        def __get__(self, instance: Any, owner: Any, /) -> Any: ...


class Check(Decorated[FunctionT]):
    """A predicate that is a step of a pipeline. `@check` makes one."""

    def __init__(
        self, target: Target, name: str | None, roles: Sequence[str], timeout: Duration | None
    ) -> None:
        super().__init__(target, name, "check")
        self.policy = ApprovalPolicy.of({"roles": roles}, self.label)
        self.timeout = seconds(timeout, f"{self.label}: timeout") or DEFAULT_TIMEOUT
        if shapes.bare(self.function.returns) not in (bool, Any):
            raise DefinitionError(f"{self.label} must return bool.")
        if self.function.wants(Call):
            raise DefinitionError(f"{self.label} takes a Call, but a check calls nothing. Take Evidence.")

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        node = planner.add_step("check", self, place, writes=False)
        node.reads = planner.read_parameters(self.label, self.function, place)
        place.guards += (self.name,)
        return node

    if TYPE_CHECKING:
        # As in `Tool`.
        @overload
        def __get__(
            self: "Check[Callable[Concatenate[type[Instance], P], R]]",
            instance: object,
            owner: type[Instance],
            /,
        ) -> "Check[Callable[P, R]]": ...
        @overload
        def __get__(self, instance: None, owner: type, /) -> Self: ...
        @overload
        def __get__(
            self: "Check[Callable[Concatenate[Instance, P], R]]", instance: Instance, owner: type, /
        ) -> "Check[Callable[P, R]]": ...
        @overload
        def __get__(self, instance: object, owner: type, /) -> Self: ...
        def __get__(self, instance: Any, owner: Any, /) -> Any: ...


def check_callback(action: Action, planner: Planner) -> None:
    """Refuse a tool or step that returns `Later` but takes no `Call`, whose key the result must bear."""
    if Later in shapes.options(action.function.returns) and not action.function.wants(Call):
        raise planner.error(f"{action.label} returns Later, so it must take a Call and hand call.key on.")


def tool(
    target: None = None, /, *, effect: Effect | None = None, **options: Unpack[Options]
) -> Callable[[Callable[P, R]], Tool[Callable[P, R]]]:
    """Make a function or method a tool, which an agent's model may call.

    The model is shown its name, docstring and parameters. It may be sync or async, and can still be called
    directly, with its own signature. A parameter of type `Call` is filled in by Perdure.

    `effect` is required. It says what the tool does to the outside world, and so what happens if a crash
    interrupts a call:

    - `"pure"`: the result depends only on the arguments. The call is made again.
    - `"read"`: it observes the world. The call is made again, and also before an approval is used.
    - `"idempotent"`: it changes the world, and the receiver ignores a repeat of `call.key`. The call is
      made again with the same key.
    - `"once"`: it changes the world, and a repeat would do so twice. The call is in doubt until `reconcile`
      or a person says whether it happened.

    The other options are:

    - `name`: what the model calls it. By default, the function's name.
    - `timeout`: seconds or a `timedelta` for each attempt. By default, 300 seconds.
    - `retries`: how many more attempts may follow an exception. By default, 3.
    - `key_ttl`: how long the receiver remembers a key. After that, a call is in doubt and is not retried.
    - `approval`: `True`, or a predicate over the arguments, to have a person approve a call first.
    - `roles`, `expires`, `quorum`, `exclude_starter`, `editable`, `remind`, `escalate`, `amount`: the rules
      of that approval, as for `Approval`. Fields are named among the arguments.
    - `reconcile`: a hook that resolves a call in doubt. It returns the call's result, raises `ToolError` if
      the call did not happen and no longer can, or returns `None` to ask a person.
    - `undo`: a hook that reverses the call.
    - `counts`: for a `read`, a function that picks the part of the result that is compared in a recheck.

    `approval`, `reconcile` and `undo` may take any of the tool's arguments by name, and `call`. `undo` may
    also take `result`.
    """
    if target is not None:
        Tool(target, None, options)
    return defining(lambda function, given: Tool(function, effect, given), options)


@overload
def step(target: Callable[P, R], /) -> Step[Callable[P, R]]: ...
@overload
def step(
    *, effect: Effect = "pure", **options: Unpack[Options]
) -> Callable[[Callable[P, R]], Step[Callable[P, R]]]: ...
def step(
    target: Target | None = None, /, *, effect: Effect = "pure", **options: Unpack[Options]
) -> Step | Callable[[Target], Step]:
    """Make a function or method a step of a pipeline. Write `@step`, or `@step(...)` with options.

    Each parameter names a partition to read: `input`, or an earlier step. The result is written to the
    partition that has the step's name. The annotations are checked against each other when the pipeline is
    constructed.

    It takes the same options as `tool`, but `effect` is `"pure"` unless you give one. The function may be
    sync or async, and can still be called directly, with its own signature.
    """
    define = defining(lambda function, given: Step(function, effect, given), options)
    return define if target is None else define(target)


@overload
def check(target: Callable[P, R], /) -> Check[Callable[P, R]]: ...
@overload
def check(
    *, name: str | None = None, roles: Sequence[str] = (), timeout: Duration | None = None
) -> Callable[[Callable[P, R]], Check[Callable[P, R]]]: ...
def check(
    target: Target | None = None,
    /,
    *,
    name: str | None = None,
    roles: Sequence[str] = (),
    timeout: Duration | None = None,
) -> Check | Callable[[Target], Check]:
    """Make a predicate a step that the run must pass. Write `@check`, or `@check(...)` with options.

    Each parameter names a partition to read, except that one of type `Evidence` is given the run's reads and
    writes so far. If the check returns false, raises, or takes longer than `timeout` (300 seconds by
    default), the run waits for a person. `roles` says who may waive it.

    A check may be run again before a later effect, so it must have no effects of its own.
    """
    define = defining(lambda function, _: Check(function, name, roles, timeout), {})
    return define if target is None else define(target)
