"""What tools, steps and checks have in common: a user's function, with its name and its options."""

import functools
from collections.abc import Callable, Sequence
from typing import (
    Any,
    Generic,
    ParamSpec,
    Self,
    TypedDict,
    get_args,
)

from typing_extensions import TypeVar

from perdure.definitions.arguments import arguments_contract
from perdure.definitions.functions import Function
from perdure.definitions.injected import Evidence, Later
from perdure.definitions.methods import Method
from perdure.definitions.options import Duration, at_least, check_name, seconds, text
from perdure.definitions.policies import ApprovalPolicy, Escalate
from perdure.errors import DefinitionError
from perdure.messages.plan import Effect
from perdure.values import Contract

Target = Callable[..., Any]
DEFAULT_TIMEOUT = 300.0
DEFAULT_RETRIES = 3

P = ParamSpec("P")
R = TypeVar("R")
# The type of the decorated function. The classes are generic in this, and not in `P` and `R`, because
# mypy would then infer `list[object]` for a list of tools whose parameters differ.
FunctionT = TypeVar("FunctionT", covariant=True, default=Any)


class Options(TypedDict, total=False):
    """The options that `@tool` and `@step` share. The docstring of `tool` explains them."""

    name: str
    timeout: Duration
    retries: int
    key_ttl: Duration | None
    approval: bool | Target
    roles: Sequence[str]
    expires: Duration | None
    quorum: int
    exclude_starter: bool
    editable: Sequence[str]
    remind: Duration | None
    escalate: Escalate | None
    amount: str | None
    reconcile: Target | None
    undo: Target | None
    counts: Target | None


class Decorated(Generic[FunctionT]):
    """A user's function under a name. Calling it calls the function directly, as a unit test would."""

    __name__: str

    def __init__(self, target: Target, name: str | None, kind: str) -> None:
        given = text(name, f"A {kind}'s name")
        self.function = Function(target, f"The {kind} {given or getattr(target, '__name__', target)!r}")
        functools.update_wrapper(self, target, updated=())
        self.name = self.__name__ = check_name(given or self.function.name, f"a {kind}")
        self.label = self.function.owner = f"The {kind} {self.name!r}"
        self.description = self.__doc__ = self.function.description

    def __call__(self: "Decorated[Callable[P, R]]", /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.function.target(*args, **kwargs)
        return result

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} {self.name}>"


class Action(Decorated[FunctionT]):
    """A tool or a step. The ledger records an intent before each call, and a completion after it."""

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
        self.policy = ApprovalPolicy.of(options, self.label)
        approval = options.get("approval", False)
        self.approval = approval if isinstance(approval, bool) else self._hook("approval", approval)
        self.reconcile = self._hook("reconcile", options.get("reconcile"))
        self.undo = self._hook("undo", options.get("undo"), "result")
        self.counts = self._counts_hook(options.get("counts"))
        self._options = options
        # For `is_from`: its own function, and those of the actions that it is a partial of.
        self._targets = [target]
        self._check_options()

    def _hook(self, name: str, target: Target | None, *extra: str) -> Function | None:
        if target is None:
            return None
        hook = Function(target, f"{self.label}: its {name} hook")
        return hook.limit_to(
            [*self.function.offers, *extra, *(hook.types if self.function.takes_any else ())]
        )

    def _counts_hook(self, target: Target | None) -> Function | None:
        if target is None:
            return None
        if not callable(target):
            raise DefinitionError(f"{self.label}: counts takes a function of the result, not {target!r}.")
        # Unlike the other hooks it is called by position, so it may be `len` or an `itemgetter`.
        return Function(lambda result: target(result), f"{self.label}: its counts hook")

    def _check_options(self) -> None:
        if (self.reconcile or self.undo) and not self.changes_world:
            raise DefinitionError(f"{self.label} changes nothing, so drop its reconcile and undo hooks.")
        if self.counts and self.effect != "read":
            raise DefinitionError(f"{self.label}: counts= is for effect='read', whose results are rechecked.")
        if (given := self.policy.given) and not self.approval:
            raise DefinitionError(f"{self.label} has {given[0]} but no approval. Add approval=True.")

    def is_from(self, other: "Action") -> bool:
        """Return whether this is `other` or a partial of it. Each `bank.pay` is a new object."""
        return self.name == other.name and any(_same(other.function.target, each) for each in self._targets)

    def partial(self, fixed: "functools.partial[Any]") -> Self:
        """Return a copy of this action with the arguments of `fixed` bound, under the same name."""
        target = functools.partial(self.function.target, *fixed.args, **fixed.keywords)
        made = type(self)(target, self.effect, self._options | {"name": self.name})  # type: ignore[call-arg]
        made._targets += self._targets
        return made

    @property
    def changes_world(self) -> bool:
        """Whether a call is an effect, which can be in doubt and can be undone."""
        return self.effect in ("idempotent", "once")

    @functools.cached_property
    def result(self) -> Contract:
        """The contract of the result. `Later` is left out of it, since it only says that one will follow."""
        returns = self.function.returns
        if Later in get_args(returns):
            returns = functools.reduce(lambda a, b: a | b, [t for t in get_args(returns) if t is not Later])
        return self._result_contract(Any if returns is Later else returns)

    def _result_contract(self, returns: Any) -> Contract:
        return Contract(returns, self.label)

    @functools.cached_property
    def arguments(self) -> Contract:
        """The contract of all the arguments that a caller gives, as one object."""
        return arguments_contract(self.function)


def _same(target: Any, other: Any) -> bool:
    if isinstance(target, functools.partial) and isinstance(other, functools.partial):
        return (target.func, target.args, target.keywords) == (other.func, other.args, other.keywords)
    return bool(target == other)


def unwrapped(given: Any) -> Any:
    """Return the definition that an item in a list of tools or steps stands for.

    A `functools.partial` of a tool or step becomes a tool or step. A method with no instance is refused.
    """
    if isinstance(given, Method):
        raise DefinitionError(
            f"{given.name!r} is a method, and needs an instance: write, say, bank.{given.name}."
        )
    if isinstance(given, functools.partial) and isinstance(given.func, Action):
        return given.func.partial(given)
    return given
