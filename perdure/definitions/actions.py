"""Tools, steps and checks: the functions that users decorate."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypedDict, Unpack, get_args, overload

from pydantic import BaseModel, ConfigDict, Field, create_model

from perdure.definitions.functions import Duration, Function, at_least, check_name, names, seconds
from perdure.definitions.injected import Call, Evidence, Later
from perdure.definitions.values import Contract, bare
from perdure.errors import DefinitionError
from perdure.messages.plan import Effect

Target = Callable[..., Any]
DEFAULT_TIMEOUT = 300.0
DEFAULT_RETRIES = 3


class Options(TypedDict, total=False):
    name: str
    timeout: Duration
    retries: int
    key_ttl: Duration | None
    approval: bool | Target
    roles: Sequence[str]
    expires: Duration | None
    reconcile: Target | None
    undo: Target | None
    counts: Target | None


class _Decorated:
    """Still callable as the plain function, for unit tests."""

    __name__: str

    def __init__(self, target: Target, name: str | None, kind: str) -> None:
        functools.update_wrapper(self, target, updated=())
        self.name = self.__name__ = check_name(name or getattr(target, "__name__", None), f"a {kind}")
        self.label = f"The {kind} {self.name!r}"
        self.function = Function(target, self.label)
        self.description = inspect.getdoc(target) or ""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function.target(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} {self.name}>"


class Action(_Decorated):
    """A function that runs under an intent and a completion."""

    def __init__(self, target: Target, effect: Effect | None, options: Options, kind: str) -> None:
        super().__init__(target, options.get("name"), kind)
        if effect not in get_args(Effect):
            raise DefinitionError(
                f"{self.label} must say what it does to the world: effect='pure', 'read', "
                "'idempotent' (the receiver honours call.key) or 'once' (it does not)."
            )
        if unknown := options.keys() - Options.__annotations__.keys():
            raise DefinitionError(
                f"{self.label} has no option {min(unknown)!r}. Use: {', '.join(Options.__annotations__)}."
            )
        if self.function.wants(Evidence):
            raise DefinitionError(f"{self.label} takes Evidence, which only a @check is given.")
        self.effect: Effect = effect  # type: ignore[assignment]
        self.timeout = seconds(options.get("timeout"), f"{self.label}: timeout") or DEFAULT_TIMEOUT
        self.retries = at_least(options.get("retries", DEFAULT_RETRIES), 0, f"{self.label}: retries")
        self.key_ttl = seconds(options.get("key_ttl"), f"{self.label}: key_ttl")
        self.roles = names(options.get("roles", ()), f"{self.label}: roles")
        self.expires = seconds(options.get("expires"), f"{self.label}: expires")
        approval = options.get("approval", False)
        self.approval = approval if isinstance(approval, bool) else self._hook("approval", approval)
        self.reconcile = self._hook("reconcile", options.get("reconcile"))
        self.undo = self._hook("undo", options.get("undo"), "result")
        self.counts = options.get("counts")
        self._check_options()

    def _hook(self, name: str, target: Target | None, *extra: str) -> Function | None:
        if target is None:
            return None
        hook = Function(target, f"{self.label}: its {name} hook")
        return hook.limit_to([*self.function.types, *extra, *(hook.types if self.function.takes_any else ())])

    def _check_options(self) -> None:
        if (self.reconcile or self.undo) and not self.changes_world:
            raise DefinitionError(f"{self.label} changes nothing, so drop its reconcile and undo hooks.")
        if self.counts and self.effect != "read":
            raise DefinitionError(f"{self.label}: counts= is for effect='read', whose results are rechecked.")
        if (self.roles or self.expires) and not self.approval:
            raise DefinitionError(f"{self.label} has roles or expires but no approval. Add approval=True.")

    @property
    def changes_world(self) -> bool:
        return self.effect in ("idempotent", "once")

    @functools.cached_property
    def result(self) -> Contract:
        returns = self.function.returns
        if Later in get_args(returns):
            returns = functools.reduce(lambda a, b: a | b, [t for t in get_args(returns) if t is not Later])
        return Contract(Any if returns is Later else returns, self.label)

    @functools.cached_property
    def arguments(self) -> Contract:
        return arguments_contract(self.function)


def arguments_contract(function: Function) -> Contract:
    # Aliases, because a parameter may bear a name that BaseModel reserves, such as `json` or `schema`.
    fields: dict[str, Any] = {
        f"p{index}": (Annotated[annotation, Field(alias=name)], function.defaults.get(name, ...))
        for index, (name, annotation) in enumerate(function.types.items())
    }
    for annotation in function.types.values():
        Contract(annotation, function.owner)
    config = ConfigDict(extra="allow" if function.takes_any else "forbid")
    contract = Contract(create_model("arguments", __config__=config, **fields), function.owner)
    contract.schema.pop("title")
    return contract


def by_name(arguments: BaseModel) -> dict[str, Any]:
    """A loaded `arguments_contract` as keyword arguments."""
    fields = type(arguments).model_fields
    named = {str(field.alias): getattr(arguments, name) for name, field in fields.items()}
    return named | (arguments.model_extra or {})


class Tool(Action):
    """A function that a model may call."""

    def __init__(self, target: Target, effect: Effect | None, options: Options) -> None:
        super().__init__(target, effect, options, "tool")
        self.schema = {
            "type": "function",
            "function": {
                "name": self.name,
                "description": self.description,
                "parameters": self.arguments.schema,
            },
        }


class Step(Action):
    """A function that reads the partitions its parameters name, and writes the one that bears its name."""

    def __init__(self, target: Target, effect: Effect | None, options: Options) -> None:
        super().__init__(target, effect, options, "step")


class Check(_Decorated):
    """A predicate over partitions. If it is false, the run halts for a person."""

    def __init__(self, target: Target, name: str | None, roles: Sequence[str]) -> None:
        super().__init__(target, name, "check")
        self.roles = names(roles, f"{self.label}: roles")
        if bare(self.function.returns) not in (bool, Any):
            raise DefinitionError(f"{self.label} must return bool.")
        if self.function.wants(Call):
            raise DefinitionError(f"{self.label} takes a Call, but a check calls nothing. Take Evidence.")


def tool(
    target: None = None, /, *, effect: Effect | None = None, **options: Unpack[Options]
) -> Callable[[Target], Tool]:
    """Make a function a tool. `effect` is required: it decides what happens after a crash."""
    if target is not None:
        Tool(target, None, options)
    return lambda function: Tool(function, effect, options)


@overload
def step(target: Target, /) -> Step: ...
@overload
def step(*, effect: Effect = "pure", **options: Unpack[Options]) -> Callable[[Target], Step]: ...
def step(
    target: Target | None = None, /, *, effect: Effect = "pure", **options: Unpack[Options]
) -> Step | Callable[[Target], Step]:
    """Make a function a step of a pipeline."""
    if target is not None:
        return Step(target, effect, options)
    return lambda function: Step(function, effect, options)


@overload
def check(target: Target, /) -> Check: ...
@overload
def check(*, name: str | None = None, roles: Sequence[str] = ()) -> Callable[[Target], Check]: ...
def check(
    target: Target | None = None, /, *, name: str | None = None, roles: Sequence[str] = ()
) -> Check | Callable[[Target], Check]:
    """Make a predicate a step of a pipeline. `roles` says who may waive it."""
    if target is not None:
        return Check(target, name, roles)
    return lambda function: Check(function, name, roles)
