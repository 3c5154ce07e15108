"""`@tool`, `@step` and `@check` on methods: `bank.pay` is a tool that is bound to `bank`."""

from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar, cast

from perdure.definitions.signatures import is_unbound_method

T = TypeVar("T")


class Method:
    """The descriptor for a decorated method. Reading it from an instance makes a definition bound to that."""

    def __init__(self, target: Any, define: Callable[[Any, Any], Any], options: Any) -> None:
        self._target, self._define, self._options = target, define, options
        # Bind it once to a dummy instance, so that a mistake is raised where the class is defined.
        self.name = self._bound_to(self, Method).name

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None and not isinstance(self._target, classmethod):
            return self
        return self._bound_to(instance, owner)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._target(*args, **kwargs)

    def _bound_to(self, instance: Any, owner: type) -> Any:
        """Make the definition for an instance. Hooks that are methods of its class are bound to it too."""

        def bind(each: Any) -> Any:
            if isinstance(each, Method | classmethod):
                return each.__get__(instance, owner)
            return MethodType(each, instance) if is_unbound_method(each) else each

        return self._define(bind(self._target), {name: bind(each) for name, each in self._options.items()})


def defining(define: Callable[[Any, Any], T], options: Any) -> Callable[[Any], T]:
    """Return a decorator that calls `define(function, options)` at once, or when a method is bound."""

    def decorate(target: Any) -> T:
        if is_unbound_method(target):
            return cast(T, Method(target, define, options))
        return define(target.__func__ if isinstance(target, staticmethod) else target, options)

    return decorate
